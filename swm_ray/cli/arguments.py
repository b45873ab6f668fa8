"""What the verbs share: how arguments are read, and how an answer is laid out."""

import argparse
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from swm_ray.buckets.path import as_path, is_url
from swm_ray.errors import InputError, suggest


class Answer(NamedTuple):
    """A verb's standard output and exit status."""

    text: str
    status: int = 0

    @classmethod
    def of_json(cls, record: Mapping[str, Any], status: int = 0) -> "Answer":
        return cls(json.dumps(record, indent=1), status)

    @classmethod
    def of_rows(cls, rows: Iterable[tuple[str, str]], status: int = 0) -> "Answer":
        return cls("\n".join(f"{label:<9} {text}" for label, text in rows), status)


def refuse_empty_folders(arguments: argparse.Namespace, *flags: str) -> None:
    """An unset shell variable gives an empty name, which would mean the current folder."""
    for flag in flags:
        if "" in (given if isinstance(given := getattr(arguments, flag), list) else [given]):
            raise InputError(f"--{flag} is empty. Name a folder")


class _Once(argparse.Action):
    """argparse would keep the last of two values."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None
    ) -> None:
        given = vars(namespace).setdefault("flags_given", [])
        if flag and flag in given:
            raise InputError(f"{flag} is given twice, and takes one value. Keep one")
        given.append(flag)
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str | None) -> None:
        super().__init__(name, description=description, allow_abbrev=False)
        self._branches: Mapping[str, ModuleType] = {}
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`")

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print one JSON object")

    def add_trust(self) -> None:
        self.add_argument(
            "--trust-code",
            action="store_true",
            help="allow someone else's run to import the code that its config names",
        )

    def add_actions(self, actions: Mapping[str, ModuleType]) -> None:
        """The first word picks a module, which declares the other arguments as a verb does."""
        self._branches = actions
        self.usage = f"{self.prog} {'|'.join(actions)} ..."
        self.formatter_class = argparse.RawDescriptionHelpFormatter
        self.description = "".join(f"  {name:<10}{actions[name].__doc__}\n" for name in actions)
        self.epilog = f"`{self.prog} ACTION --help` lists an action's arguments."
        self.add_argument("action", metavar="ACTION", help=argparse.SUPPRESS)

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        if self._branches and words and words[0] not in ("-h", "--help"):
            if (name := words[0].lower()) not in self._branches:
                raise InputError(f"unknown action '{words[0]}'. {suggest(name, self._branches)}")
            branch = Parser(f"{self.prog} {name}", self._branches[name].__doc__)
            self._branches[name].declare(branch)
            branch.set_defaults(action=name)
            return branch.read(words[1:])
        for word in words:
            flag = word.partition("=")[0]
            if flag.startswith("--") and flag not in self._option_string_actions:
                hint = suggest(flag, self._option_string_actions)
                if "." in flag:
                    hint = f"A setting has no dashes: {flag[2:]}=VALUE"
                if flag in ("--resume", "--continue"):
                    hint = "The same command resumes without it"
                raise InputError(f"unknown flag '{flag}'. {hint}")
        _refuse_urls(words)
        return self.parse_intermixed_args(words)


def _refuse_urls(words: Sequence[str]) -> None:
    """Those that name no bucket."""
    for before, word in pairwise(["", *words]):
        flag, _, value = word.partition("=") if word.startswith("--") else (before, "", word)
        try:
            if flag != "--url" and is_url(value):
                as_path(value)
        except InputError as error:
            raise InputError(f"{flag}: {error}" if flag.startswith("--") else str(error)) from None
