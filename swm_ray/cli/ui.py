"""Serve MLflow's dashboard on this machine."""

from argparse import Namespace

from swm_ray.cli.arguments import Answer, Parser


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("run", nargs="?", default="runs", metavar="RUN", help="a run, or a folder of runs")
    add("--port", type=int, default=5000, help="the port on 127.0.0.1 (default: 5000)")


def run(arguments: Namespace) -> Answer:
    from swm_ray.storage.locations import find_run
    from swm_ray.tracking.dashboard import serve

    serve(find_run(arguments.run), arguments.port)
    return Answer("")
