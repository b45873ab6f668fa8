"""Start a Ray cluster on this machine alone, to try jobs on. Ctrl-C stops it."""

import shlex
from argparse import Namespace
from contextlib import suppress

from swm_ray.cli.arguments import Answer, Parser
from swm_ray.log import notice


def declare(parser: Parser) -> None:
    """It has no arguments."""


def run(arguments: Namespace) -> Answer:
    from swm_ray.cluster.practice import serve_jobs

    def announce(variables: dict[str, str]) -> None:
        notice("Ray is running until you press Ctrl-C. In another terminal, first run:")
        notice(shlex.join(["export", *map("=".join, variables.items())]))

    with suppress(KeyboardInterrupt):
        serve_jobs(announce)
    return Answer("")
