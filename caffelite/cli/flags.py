"""Caffe's flag syntax on top of argparse: `-name value`, `--name=value`, `-switch`, `-noswitch`."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator, Sequence
from typing import NoReturn

from caffelite.errors import UsageError, suggestion

_FLAG = re.compile(r"--?([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)
_TRUE = ("1", "t", "true", "y", "yes")
_FALSE = ("0", "f", "false", "n", "no")


def comma_list(text: str) -> list[str]:
    """An argument type for `a,b`."""
    return [item for item in text.split(",") if item]


def positive_int(text: str) -> int:
    """An argument type for counts."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'must be a whole number of 1 or more, not "{text}"')
    return int(text)


def _boolean(text: str) -> bool:
    if text.lower() not in _TRUE + _FALSE:
        raise argparse.ArgumentTypeError(f'must be true or false, not "{text}"')
    return text.lower() in _TRUE


def is_bare_flag(word: str) -> bool:
    """Whether a word is a flag with no `=value`."""
    match = _FLAG.fullmatch(word)
    return match is not None and match[2] is None


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def _format_args(self, action: argparse.Action, default_metavar: str) -> str:
        return "" if action.type is _boolean else super()._format_args(action, default_metavar)

    def _get_help_string(self, action: argparse.Action) -> str:
        shown = action.default and action.default is not argparse.SUPPRESS
        return (action.help or "") + (" (default: %(default)s)" if shown else "")


class Parser(argparse.ArgumentParser):
    """Declare a flag with `add_argument("--name", ...)`, and a boolean one with `add_switch`."""

    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(
            prog, description=description, formatter_class=_Formatter, allow_abbrev=False
        )

    def add_switch(self, name: str, help: str, default: bool = False) -> None:
        self.add_argument(f"--{name}", type=_boolean, default=default, help=help)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.rstrip('.')} (see `{self.prog} -help`)")

    def takes_value(self, flag: str) -> bool:
        """Whether the word after this bare flag belongs to it."""
        name = flag.lstrip("-")
        return not (self._is_switch(name) or self._is_switch(name.removeprefix("no")))

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        """Flags may come anywhere, but not after the start of an `argparse.REMAINDER`."""
        verbatim = any(action.nargs == argparse.REMAINDER for action in self._actions)
        flags: list[str] = []
        positionals: list[str] = []
        rest = iter(words)
        for word in rest:
            if word == "--":
                positionals += rest
            elif match := _FLAG.fullmatch(word):
                flags.append(self._spelled_for_argparse(match[1], match[2], rest))
            else:
                positionals += [word, *rest] if verbatim else [word]
        separator = ["--"] if positionals and not verbatim else []
        return self.parse_args([*flags, *separator, *positionals])

    def _spelled_for_argparse(self, name: str, value: str | None, rest: Iterator[str]) -> str:
        if name in ("h", "help"):
            return "--help"
        if self._is_switch(name):
            return f"--{name}={'true' if value is None else value}"
        if value is None and name.startswith("no") and self._is_switch(name[2:]):
            return f"--{name[2:]}=false"
        if f"--{name}" not in self._option_string_actions:
            known = [flag.lstrip("-") for flag in self._option_string_actions]
            self.error(f"unknown flag -{name}.{suggestion(name, known)}")
        if value is None and (value := next(rest, None)) is None:
            self.error(f"-{name} needs a value")
        return f"--{name}={value}"

    def _is_switch(self, name: str) -> bool:
        action = self._option_string_actions.get(f"--{name}")
        return action is not None and action.type is _boolean
