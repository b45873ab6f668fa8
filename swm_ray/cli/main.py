"""Dispatch to a verb, and turn its ending into an exit status."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from swm_ray.cli import (
    analyse,
    bench,
    cluster,
    compare,
    dataset,
    doctor,
    evaluate,
    export,
    train,
    tune,
    ui,
)
from swm_ray.cli.arguments import Parser
from swm_ray.cluster.local import joins_cluster, wait_passively
from swm_ray.errors import InputError, RunError, suggest
from swm_ray.log import notice
from swm_ray.version import __version__

_VERBS = {
    "train": train,
    "evaluate": evaluate,
    "analyse": analyse,
    "export": export,
    "tune": tune,
    "compare": compare,
    "dataset": dataset,
    "ui": ui,
    "cluster": cluster,
    "bench": bench,
    "doctor": doctor,
}


def main(words: Sequence[str] | None = None) -> int:
    """0: done. 1: failed. 2: the input was refused. 130: interrupted."""
    wait_passively()
    if joins_cluster():
        from swm_ray.cluster.worker import restore_home

        restore_home()  # in a job of `swm-ray cluster`
    words = sys.argv[1:] if words is None else list(words)
    # `python -m` can import from the current folder, so `swm-ray` can too. A run is only data.
    if os.getcwd() not in sys.path and not os.path.exists("state.json"):
        sys.path.append(os.getcwd())
    if isinstance(sys.stdout, io.TextIOWrapper):  # YAML and JSON are UTF-8 in any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _dispatch(words)
    except InputError as error:
        notice(f"error: {error}")
        return 2
    except (RunError, OSError) as error:
        notice(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        notice("Stopped. The same command resumes from the last checkpoint")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)


def _dispatch(words: list[str]) -> int:
    if not words or words[0] in ("-h", "--help", "help"):
        verbs = "".join(f"  {name:<10}{verb.__doc__}\n" for name, verb in _VERBS.items())
        print(
            f"usage: swm-ray VERB ...\n\n{verbs}\n`swm-ray VERB --help` lists a verb's arguments."
        )
        return 0
    if words[0] == "--version":
        print(f"swm-ray {__version__}")
        return 0
    if words[0] not in _VERBS:
        raise InputError(f"unknown command '{words[0]}'. {suggest(words[0], _VERBS)}")
    verb = _VERBS[words[0]]
    parser = Parser(f"swm-ray {words[0]}", verb.__doc__)
    verb.declare(parser)
    arguments = parser.read(words[1:])
    from swm_ray.config.trust import trusting

    # Whatever a library or an environment prints must not mix with the answer.
    with redirect_stdout(sys.stderr), trusting(getattr(arguments, "trust_code", False)):
        answer = verb.run(arguments)
    if answer.text:
        try:
            print(answer.text, flush=True)
        except BrokenPipeError:  # as under `| head`. Python would flush again at its exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return int(answer.status)
