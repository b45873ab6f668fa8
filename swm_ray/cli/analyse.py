"""Look inside a finished run. Adds to its analysis.json, its report and MLflow."""

from argparse import Namespace

from swm_ray.cli.arguments import Answer, Parser, refuse_empty_folders
from swm_ray.errors import InputError


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add("words", nargs="*", metavar="key=value", help="such as analysis.tasks=50")
    add(
        "--baseline",
        metavar="RUN",
        help="a run to compare with, trained alike but with dynamics.regime=dense",
    )
    add(
        "--only",
        metavar="NAME,...",
        action="append",
        help="run only these analyses, such as probes,atlas. It may be repeated",
    )
    add("--data", metavar="DIR", action="append", help="where each of the run's data sets is now")
    add("--config", metavar="FILE", help="a YAML file of settings")
    add("--seed", type=int, help="seeds the tasks and the planner (default: the run's)")
    add("--dry-run", action="store_true", help="print the resolved config")
    parser.add_trust()
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    from swm_ray.cli.revising import dry_run, given_settings
    from swm_ray.config.analyses import named_parts
    from swm_ray.engine.analysis import analyse_run, analyst_of, finished_config
    from swm_ray.engine.checks import check_evaluation
    from swm_ray.storage.analysis_record import read_analysis
    from swm_ray.storage.locations import find_run, locate
    from swm_ray.storage.run_folder import RunFolder

    refuse_empty_folders(arguments, "baseline", "data")
    folder = RunFolder.open(find_run(arguments.run))
    config = finished_config(folder, arguments.data, *given_settings(arguments))
    known = [*(analyst := analyst_of(config)).parts]
    try:
        parts = named_parts(config.method, known, ",".join(arguments.only or known))
    except ValueError as error:
        raise InputError(f"--only: {error}") from None
    if not parts:
        raise InputError(f"--only is empty. Choose from: {', '.join(known)}")
    baseline = find_run(arguments.baseline) if arguments.baseline else None
    places = locate(config, folder.path)
    analyst.check(folder, config, parts, baseline)
    read_analysis(folder.path)
    if arguments.dry_run:
        return dry_run(config, arguments.json)
    check_evaluation(config)
    record = analyse_run(config, places, parts, baseline)
    if arguments.json:
        return Answer.of_json(record)
    rows = [("Numbers", str(folder.analysis_path)), ("Report", str(folder.report_path))]
    tables = (analyst.table(part, record[part]).as_text() for part in parts)
    return Answer("\n\n".join([*tables, Answer.of_rows(rows).text]))
