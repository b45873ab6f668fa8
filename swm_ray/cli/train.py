"""Collect, encode, train and plan. The same command resumes a run."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swm_ray.cli.arguments import Answer, Parser
from swm_ray.errors import InputError, suggest

if TYPE_CHECKING:
    from swm_ray.config.swm import SwmConfig


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("words", nargs="*", metavar="swm | key=value", help="the method, then any settings")
    add("--env", help="a shipped card's name, or a card's path (default: wall)")
    add("--preset", help="smoke, cpu or paper (default: cpu)")
    add("--config", type=Path, metavar="FILE", help="YAML settings, such as a run's config.yaml")
    add("--out", metavar="DIR", help="the run folder (default: under runs/)")
    add("--seed", type=int, help="seeds data, models and evaluation (default: 0)")
    add("--until", metavar="STAGE", help="stop after collect, encode, sae, dynamics or plan")
    add("--dry-run", action="store_true", help="print the resolved config and the disk use")
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    from swm_ray.config.resolve import config_text
    from swm_ray.config.stages import STAGES
    from swm_ray.data.run_folder import RunFolder
    from swm_ray.runtime import preflight
    from swm_ray.runtime.locations import locate

    config = _resolve(arguments)
    until = (arguments.until or STAGES[-1]).lower()
    if until not in STAGES:
        raise InputError(f"--until: unknown stage '{until}'. {suggest(until, STAGES)}")
    if arguments.out == "":
        raise InputError("--out is empty. Name a folder")
    places = locate(config, arguments.out or _default_out(config, arguments.env))
    folder = RunFolder(places.run)
    preflight.check_training(config, has_backbone="encode" in folder.finished)
    if not arguments.dry_run:
        preflight.check_machine(config)
    if arguments.out or not arguments.dry_run:
        folder.check_accepts(config)
    if arguments.dry_run:
        disk = preflight.expected_disk(config)
        if arguments.json:
            return Answer.of_json({"config": config.model_dump(mode="json"), "disk_bytes": disk})
        return Answer(f"{config_text(config)}# Expected disk use: {preflight.describe_disk(disk)}")

    from swm_ray.runtime.pipeline import train_swm

    folder = train_swm(config, places, until)
    if arguments.json:
        return Answer.of_json({"out": str(folder.path), "metrics": folder.metrics()})

    import shlex

    from swm_ray.report.results import summary

    rows = summary(folder.metrics(), config)
    if folder.report_path.exists():
        rows += [("Results", str(folder.results_path)), ("Report", str(folder.report_path))]
    else:
        rows.append(("Stopped", f"after {until}. The same command without --until goes on"))
    return Answer.of_rows([*rows, ("MLflow", f"swm-ray ui {shlex.quote(str(folder.path))}")])


def _resolve(arguments: Namespace) -> "SwmConfig":
    from swm_ray.config.cards import METHODS
    from swm_ray.config.layers import parse_overrides
    from swm_ray.config.resolve import resolve

    words = list(arguments.words)
    if words and "=" not in words[0] and "." not in words[0]:
        method = words.pop(0)
        if method.lower() not in METHODS:
            raise InputError(f"unknown method '{method}'. {suggest(method, METHODS)}")
    flags: list[tuple[str, Any]] = [("preset", arguments.preset), ("seed", arguments.seed)]
    settings = [flag for flag in flags if flag[1] is not None] + parse_overrides(words)
    return resolve(arguments.env, arguments.config and arguments.config.expanduser(), settings)


def _default_out(config: "SwmConfig", env: str | None) -> Path:
    """`runs/wall`, with a suffix for another preset or other settings. Budgets add none."""
    from swm_ray.config.resolve import resolve
    from swm_ray.config.stages import BUDGETS, digest

    plain = resolve(env, settings=[("preset", config.preset)]).flat()
    free = ("runtime.", "eval.animations", *BUDGETS.values())
    changed = {
        k: v for k, v in config.flat().items() if v != plain.get(k) and not k.startswith(free)
    }
    parts = [
        config.env.name,
        config.preset != "cpu" and config.preset,
        changed and digest(changed)[:6],
    ]
    return Path("runs", "-".join(part for part in parts if isinstance(part, str)).replace("/", "-"))
