"""Serve MLflow's dashboard on this machine."""

import os
from argparse import Namespace

from swm_ray.buckets.path import BucketPath
from swm_ray.cli.arguments import Answer, Parser


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("run", nargs="?", default="runs", metavar="RUN", help="a run, or a folder of runs")
    add("--port", type=int, default=5000, help="the port on 127.0.0.1 (default: 5000)")


def run(arguments: Namespace) -> Answer:
    from swm_ray.storage.locations import find_run, tracking_folder
    from swm_ray.sweep.relogging import log_again
    from swm_ray.tracking.dashboard import serve

    if isinstance(folder := find_run(arguments.run), BucketPath):
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            log_again(folder, tracking_folder(folder))
        folder = tracking_folder(folder)
    serve(folder, arguments.port)
    return Answer("")
