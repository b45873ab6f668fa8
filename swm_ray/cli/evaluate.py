"""Measure a trained run under other settings. Its results.json stays as it is."""

from argparse import Namespace

from swm_ray.cli.arguments import Answer, Parser


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add(
        "words",
        nargs="*",
        metavar="key=value",
        help="settings under planner, eval, runtime or env.kwargs, such as planner.name=cem",
    )
    add("--config", metavar="FILE", help="a YAML file of those settings")
    add("--seed", type=int, help="seeds the tasks and the planner (default: the run's)")
    add("--fresh", action="store_true", help="play every episode again, for example to time it")
    add("--dry-run", action="store_true", help="print the resolved config")
    parser.add_trust()
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    from swm_ray.cli.revising import dry_run, given_settings
    from swm_ray.config.methods import find_method
    from swm_ray.config.resolve import revise
    from swm_ray.config.trust import require_trust
    from swm_ray.engine.checks import check_evaluation
    from swm_ray.engine.resume import trained_config
    from swm_ray.storage.locations import find_run
    from swm_ray.storage.run_folder import RunFolder

    folder = RunFolder.open(find_run(arguments.run))
    config = revise(trained_config(folder), *given_settings(arguments), also=["env.kwargs"])
    config = require_trust(config, folder.config_path)
    check_evaluation(config, here=not arguments.dry_run)
    if arguments.dry_run:
        return dry_run(config, arguments.json)

    from swm_ray.evaluation.stage import evaluate_run

    metrics = evaluate_run(folder, config, arguments.fresh)
    if arguments.json:
        return Answer.of_json({"metrics": metrics})
    return Answer.of_rows(find_method(config.method).summary(metrics, config))
