"""Run a sweep, and compare its trials. The same command reruns only what is missing."""

from argparse import Namespace
from typing import TYPE_CHECKING

from swm_ray.buckets.path import reached
from swm_ray.cli.arguments import Answer, Parser, refuse_empty_folders
from swm_ray.errors import InputError

if TYPE_CHECKING:
    from swm_ray.engine.method import Method, Ranking
    from swm_ray.sweep.planning import Listed


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("spec", metavar="SPEC", help="a spec's path, or a shipped one's name, such as planners")
    add("words", nargs="*", metavar="key=value", help="settings for every trial")
    add("--out", metavar="DIR", help="the sweep's folder (default: under runs/)")
    add("--preset", help="smoke, cpu or paper (default: the spec's, or cpu)")
    add("--env", action="append", help="replaces those that the spec lists. It may be repeated")
    add(
        "--seed",
        action="append",
        type=int,
        help="replaces those that the spec lists. It may be repeated",
    )
    add("--data", metavar="DIR", action="append", help="an imported data set. It may be repeated")
    add("--init", metavar="RUN", help="start every trial from that run's weights")
    add("--config", metavar="FILE", help="a YAML file of settings. The spec overrides them")
    add("--cpus", type=int, help="the number of CPUs for each trial")
    add("--gpus", type=float, help="a trial's share of a GPU, from 0 to 1")
    add("--trials", type=int, metavar="N", help="stop after N more trials")
    add("--dry-run", action="store_true", help="list the trials and the stages that they share")
    parser.add_trust()
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    import shlex

    from swm_ray.cluster.lasting import warn_if_it_dies_with_the_node
    from swm_ray.config.layers import parse_overrides
    from swm_ray.config.methods import find_method
    from swm_ray.config.trust import record_as_own, require_trust
    from swm_ray.engine.checks import fitted
    from swm_ray.storage.locations import anchor, find_input, find_run
    from swm_ray.sweep.driver import open_queue, run_sweep
    from swm_ray.sweep.planning import check_trials, listing
    from swm_ray.sweep.specs import find_spec, read_spec
    from swm_ray.sweep.trials import Design

    refuse_empty_folders(arguments, "out", "data", "init")
    if arguments.trials is not None and arguments.trials < 1:
        raise InputError(f"--trials is {arguments.trials}. Give 1 or more")
    flags = {
        "preset": arguments.preset,
        "env": arguments.env,
        "seeds": arguments.seed,
        "resources.cpus": arguments.cpus,
        "resources.gpus": arguments.gpus,
    }
    path = find_spec(arguments.spec)
    file = None if arguments.config is None else reached(find_input(arguments.config))
    spec = read_spec(path, {key: value for key, value in flags.items() if value is not None}, file)
    overrides = parse_overrides(arguments.words)
    if arguments.data:
        overrides.append(("data.path", [*map(find_input, arguments.data)]))
    if arguments.init:
        overrides.append(("init.run", str(find_run(arguments.init))))
    design = Design(path, spec, file, overrides, lambda one: fitted(require_trust(one, file)))
    listed = design.trials()
    ranking, preset = check_trials(spec, listed), listed[0].config.preset
    out = anchor(arguments.out or f"runs/{path.stem}{'' if preset == 'cpu' else f'-{preset}'}")
    if arguments.dry_run:
        queue = open_queue(design, listed, ranking, out)
        if not arguments.json:
            return Answer(_table(listing(queue), queue.total, ranking, find_method(design.method)))
        trials = [trial._asdict() for trial in listing(queue)]
        return Answer.of_json({"trials": trials, "total": queue.total, **ranking._asdict()})

    for trial in listed:
        record_as_own(trial.config)
    warn_if_it_dies_with_the_node(arguments.out, out)
    queue, written = run_sweep(design, listed, ranking, out, arguments.trials)
    warn_if_it_dies_with_the_node(arguments.out, out)
    records = [queue.record(name) for name in queue.trials]
    failed = [record for record in records if record.status == "failed"]
    if arguments.json:
        trials = [{"name": r.name, "status": r.status, "error": r.error} for r in records]
        return Answer.of_json({"out": str(out), "trials": trials, **written.record}, bool(failed))
    rows = [("Failed", f"{r.name}: {r.error}. See {queue.folder.log(r.name)}") for r in failed]
    if left := queue.total - sum(r.status in ("finished", "pruned") for r in records):
        rows.append(("Left", f"{left} of {queue.total} trials. The same command runs them"))
    rows += [("Report", str(written.files[0])), ("MLflow", f"swm-ray ui {shlex.quote(str(out))}")]
    return Answer(f"{written.text}\n\n{Answer.of_rows(rows).text}", bool(failed))


def _table(rows: list["Listed"], total: int, ranking: "Ranking", method: "Method") -> str:
    lines = [f"{total} trials, ranked by {ranking.mode} {ranking.metric}."]
    if len(rows) < total:
        lines.append(f"Optuna chooses {total - len(rows)} of them as results come in.")
    if rows:
        used = {stage for row in rows for stage in row.stages}
        stages = [stage.name for stage in method.stages if stage.name in used]
        cells = [["trial", *stages, "status"]]
        cells += [
            [row.name, *(str(row.stages.get(stage, "-")) for stage in stages), row.status]
            for row in rows
        ]
        counts = (str(max(row.stages.get(stage, 0) for row in rows)) for stage in stages)
        cells.append(["distinct outputs", *counts, ""])
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines += [
            "Trials with the same number under a stage share its output.",
            "Each output is computed once, unless the cache already has it.",
            "",
        ]
        lines += ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
    return "\n".join(lines)
