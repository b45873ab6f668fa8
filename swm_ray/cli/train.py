"""Train a method and evaluate it. The same command resumes a run."""

import os
import re
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swm_ray.buckets.path import AnyPath, reached
from swm_ray.cli.arguments import Answer, Parser, refuse_empty_folders
from swm_ray.errors import InputError, suggest

if TYPE_CHECKING:
    from swm_ray.config.run import RunConfig


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "words",
        nargs="*",
        metavar="METHOD | key=value",
        help="swm, dreamer or module:Class, then any settings",
    )
    add(
        "--env",
        help="a shipped environment, gym:ID, gym:MODULE:ID or a YAML card "
        "(default: wall for swm, catch for dreamer)",
    )
    add("--data", metavar="DIR", action="append", help="an imported data set. It may be repeated")
    add("--init", metavar="RUN", help="start from that run's weights and settings")
    add("--preset", help="smoke, cpu or paper (default: cpu)")
    add("--config", metavar="FILE", help="YAML settings, such as a run's config.yaml")
    add("--out", metavar="DIR", help="the run folder (default: under runs/)")
    add("--seed", type=int, help="seeds data, models and evaluation (default: 0)")
    add("--until", metavar="STAGE", help="stop after this stage, such as encode")
    add(
        "--dry-run",
        action="store_true",
        help="print all settings and the expected disk use, and train nothing",
    )
    parser.add_trust()
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    from swm_ray.cluster.lasting import warn_if_it_dies_with_the_node
    from swm_ray.config.layers import COMMAND_LINE, make_layer, parse_overrides
    from swm_ray.config.methods import find_method
    from swm_ray.config.resolve import config_text, keys_in
    from swm_ray.config.trust import record_as_own
    from swm_ray.engine import disk
    from swm_ray.engine.checks import check_machine, check_training, fitted
    from swm_ray.engine.keys import stages_of
    from swm_ray.engine.resume import check_accepts
    from swm_ray.storage.locations import locate
    from swm_ray.storage.run_folder import RunFolder

    refuse_empty_folders(arguments, "out", "data", "init")
    method = find_method((config := _resolve(arguments)).method)
    until, stages = arguments.until and arguments.until.lower(), [s.name for s in method.stages]
    if until is not None and until not in stages:
        raise InputError(f"--until: unknown stage '{until}'. {suggest(until, stages_of(config))}")
    places = locate(config, arguments.out or _default_out(config, arguments.env))
    given = make_layer(
        type(config), COMMAND_LINE, parse_overrides([w for w in arguments.words if "=" in w])
    )
    keys = [*map(".".join, given.values), *keys_in(_config_file(arguments), type(config))]
    config = fitted(config, folder := RunFolder(places.run), keys, arguments.env)
    if arguments.out or not arguments.dry_run:
        check_accepts(folder, config)
    sizes = (forecast := check_training(config, folder)).disk
    if arguments.dry_run:
        if arguments.json:
            return Answer.of_json({"config": config.model_dump(mode="json"), "disk_bytes": sizes})
        return Answer(f"{config_text(config)}# Expected disk use: {disk.describe_disk(sizes)}")
    check_machine(config)
    record_as_own(config)
    if stages_of(config)[-2] not in folder.finished:
        disk.warn_if_disk_is_short(sizes, places.cache)

    from swm_ray.engine.pipeline import train

    warn_if_it_dies_with_the_node(arguments.out, places.run)
    folder = train(config, places, until, frames=forecast.frames)
    warn_if_it_dies_with_the_node(arguments.out, places.run)
    if arguments.json:
        return Answer.of_json({"out": str(folder.path), "metrics": folder.metrics()})

    import shlex

    rows = method.summary(folder.metrics(), config)
    if folder.results_path.exists():
        rows += [("Results", str(folder.results_path)), ("Report", str(folder.report_path))]
    else:
        rows.append(("Stopped", f"after {until}. The same command without --until goes on"))
    return Answer.of_rows([*rows, ("MLflow", f"swm-ray ui {shlex.quote(str(folder.path))}")])


def _resolve(arguments: Namespace) -> "RunConfig":
    from swm_ray.config.layers import parse_overrides
    from swm_ray.config.resolve import resolve
    from swm_ray.config.trust import require_trust
    from swm_ray.storage.locations import find_input, find_run

    words = list(arguments.words)
    method = words.pop(0) if words and re.fullmatch(r"[^=.]*|[^=]*:[^=]*", words[0]) else None
    flags: list[tuple[str, Any]] = [
        ("method", method),
        ("preset", arguments.preset),
        ("seed", arguments.seed),
        ("data.path", arguments.data and [*map(find_input, arguments.data)]),
        ("init.run", arguments.init and str(find_run(arguments.init))),
    ]
    settings = [flag for flag in flags if flag[1] is not None] + parse_overrides(words)
    file = _config_file(arguments)
    return require_trust(resolve(arguments.env, file, settings), file)


def _config_file(arguments: Namespace) -> AnyPath | None:
    from swm_ray.storage.locations import find_input

    return None if arguments.config is None else reached(find_input(arguments.config))


def _default_out(config: "RunConfig", env: str | None) -> Path:
    """`runs/wall`, with a suffix for another preset or other settings. Budgets add none."""
    from swm_ray.config.resolve import resolve
    from swm_ray.engine.keys import budgets
    from swm_ray.hashing import digest

    settings = [("method", config.method), ("preset", config.preset)]
    if not config.env.entry_point:
        settings.append(("data.path", config.flat()["data.path"]))
    plain = resolve(env, settings=settings).flat()
    free = (*config.incidental, *budgets(config))
    own = config.flat()
    for flat in (own, plain):  # a budget that is set is no longer fitted
        flat["fit"] = [key for key in flat.get("fit", ()) if not key.startswith(free)]
    changed = {k: v for k, v in own.items() if v != plain.get(k) and not k.startswith(free)}
    parts = [
        ":" in config.method and config.method.partition(":")[2].lower(),
        config.env.name,
        config.preset != "cpu" and config.preset,
        changed and digest(changed)[:6],
    ]
    name = "-".join(part for part in parts if isinstance(part, str)).replace("/", "-")
    return Path("runs", os.fsdecode(name.encode()))  # an ASCII locale could not name it otherwise
