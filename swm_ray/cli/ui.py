"""Open a run, or a sweep's comparison, in MLflow's dashboard."""

import os
from argparse import Namespace

from swm_ray.buckets.path import BucketPath
from swm_ray.cli.arguments import Answer, Parser


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("run", nargs="?", default="runs", metavar="RUN", help="a run, a sweep or a folder of them")
    add("--no-browser", action="store_true", help="print the address, and open no browser")
    add("--port", type=int, default=5000, help="the port on 127.0.0.1 (default: 5000)")


def run(arguments: Namespace) -> Answer:
    from swm_ray.storage.locations import find_run, tracking_folder
    from swm_ray.sweep.relogging import entry_of, log_again
    from swm_ray.tracking.dashboard import serve

    entry = entry_of(folder := find_run(arguments.run))
    if isinstance(folder, BucketPath):
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            log_again(folder, tracking_folder(folder))
        folder = tracking_folder(folder)
    serve(folder, arguments.port, entry, browse=not arguments.no_browser)
    return Answer("")
