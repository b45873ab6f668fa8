"""Import your own episodes, inspect them, or fetch DAVIS's background clips."""

from argparse import Namespace

from swm_ray.cli.arguments import Answer, Parser
from swm_ray.cli.datasets import fetch, importing, inspect

_ACTIONS = {"import": importing, "inspect": inspect, "fetch": fetch}


def declare(parser: Parser) -> None:
    parser.add_actions(_ACTIONS)


def run(arguments: Namespace) -> Answer:
    return _ACTIONS[arguments.action].run(arguments)
