"""Look inside a finished run. Adds to its analysis.json, its report and MLflow."""

from argparse import Namespace

from swm_ray.cli.arguments import Answer, Parser, refuse_empty_folders
from swm_ray.errors import InputError


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add("words", nargs="*", metavar="key=value", help="such as analysis.tasks=50")
    add("--baseline", metavar="RUN", help="the same run with dynamics.regime=dense")
    add("--only", metavar="NAME,...", action="append", help="some analyses, such as probes,atlas")
    add("--data", metavar="DIR", help="where the run's imported data set is now")
    add("--config", metavar="FILE", help="YAML with settings")
    add("--seed", type=int, help="seeds the tasks and the planner (default: the run's)")
    add("--dry-run", action="store_true", help="print the resolved config")
    parser.add_trust()
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    from swm_ray.analysis.inside.request import check_request, finished_config
    from swm_ray.cli.revising import dry_run, given_settings
    from swm_ray.config.analysis import PARTS, named_parts
    from swm_ray.data.analysis_record import read_analysis
    from swm_ray.data.run_folder import RunFolder
    from swm_ray.runtime.locations import find_run, locate
    from swm_ray.runtime.preflight import check_evaluation, check_machine
    from swm_ray.trust import require_trust

    refuse_empty_folders(arguments, "baseline", "data")
    folder = RunFolder.open(find_run(arguments.run))
    config = finished_config(folder, arguments.data, *given_settings(arguments))
    config = require_trust(config, folder.config_path, arguments.trust_code)
    try:
        parts = named_parts(config.method, ",".join(arguments.only or PARTS[config.method]))
    except ValueError as error:
        raise InputError(f"--only: {error}") from None
    if not parts:
        raise InputError(f"--only is empty. Choose from: {', '.join(PARTS[config.method])}")
    baseline = find_run(arguments.baseline) if arguments.baseline else None
    places = locate(config, folder.path)
    check_request(folder, config, parts, baseline)
    read_analysis(folder.path)
    if arguments.dry_run:
        return dry_run(config, arguments.json)
    check_machine(config)
    check_evaluation(config)

    from swm_ray.report.inside.tables import as_text
    from swm_ray.runtime.analysis import analyse_run

    record = analyse_run(config, places, parts, baseline)
    if arguments.json:
        return Answer.of_json(record)
    rows = [("Numbers", str(folder.analysis_path)), ("Report", str(folder.report_path))]
    return Answer(
        f"{as_text({part: record[part] for part in parts})}\n\n{Answer.of_rows(rows).text}"
    )
