"""What the verbs share that take a trained run under other settings."""

from argparse import Namespace

from swm_ray.buckets.path import reached
from swm_ray.cli.arguments import Answer
from swm_ray.config.layers import COMMAND_LINE, parse_overrides
from swm_ray.config.resolve import Settings, config_text
from swm_ray.config.run import RunConfig
from swm_ray.config.yaml_text import read_yaml


def given_settings(arguments: Namespace) -> list[tuple[str, Settings]]:
    """Those of `--config`, and then `--seed` and the command line's."""
    sources: list[tuple[str, Settings]] = []
    if arguments.config:
        sources.append((arguments.config, read_yaml(reached(arguments.config)).items()))
    seed = [] if arguments.seed is None else [("eval.seed", arguments.seed)]
    return [*sources, (COMMAND_LINE, seed + parse_overrides(arguments.words))]


def dry_run(config: RunConfig, as_json: bool) -> Answer:
    if as_json:
        return Answer.of_json({"config": config.model_dump(mode="json")})
    return Answer(config_text(config).rstrip())
