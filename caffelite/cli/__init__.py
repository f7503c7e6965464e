"""The `caffelite` command: finds the subcommand, parses its flags and reports its errors."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence

import caffelite
from caffelite import logs, system
from caffelite.cli import commands, import_flag, log_flags
from caffelite.cli.flags import Parser, is_bare_flag
from caffelite.errors import CaffeliteError, UsageError, suggestion

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, given without the program's name, and return its exit status."""
    level = logs.logger.level
    logs.init_log()
    try:
        words = list(sys.argv[1:] if argv is None else argv)
        if argv is None and not _runs_a_program(words):  # Else the streams are a program's.
            system.set_output_encoding()
        _dispatch(words)
        sys.stdout.flush()
    except (CaffeliteError, OSError, MemoryError) as error:
        if system.is_closed_pipe(error):  # As in `caffelite summary net.prototxt | head`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        else:
            logs.logger.critical("%s", str(error) or "out of memory")
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        logs.logger.setLevel(level)  # For a program that calls this and goes on.
    return 0


def _runs_a_program(words: list[str]) -> bool:
    position = _find_command(words)
    return position is not None and words[position] == "run"


def _dispatch(words: list[str]) -> None:
    position = _find_command(words)
    if position is None:
        print(_without_command(words))
        return
    name = words.pop(position)
    if name == "help":
        _dispatch([*words[:1], "-help"])
        return
    try:
        args = _parser(name).parse(words)
    except SystemExit:  # The help has been printed.
        return
    with log_flags.applied(args):
        import_flag.apply(args)
        commands.load(name).run(args)


def _parser(name: str) -> Parser:
    command = commands.load(name)
    parser = Parser(f"caffelite {name}", command.__doc__)
    command.add_arguments(parser)
    import_flag.add_arguments(parser)
    log_flags.add_arguments(parser)
    return parser


def _find_command(words: list[str]) -> int | None:
    """The first word that is neither a flag nor a flag's value, as in `-phase test time`."""
    known = commands.names()
    for position, word in enumerate(words):
        flag = words[position - 1] if position and is_bare_flag(words[position - 1]) else None
        if word in known and not (flag and _parser(word).takes_value(flag)):
            return position
        if word == "help" and not flag:
            return position
        if not (flag or word.startswith("-")):
            hint = suggestion(word, known) or " Run `caffelite` for a list."
            raise UsageError(f'there is no command "{word}".{hint}')
    return None


def _without_command(words: list[str]) -> str:
    flags = {word.lstrip("-") for word in words}
    if "version" in flags:
        return f"caffelite version {caffelite.__version__}"
    if flags and flags.isdisjoint(("h", "help")):
        raise UsageError("no command is given. Run `caffelite` for a list.")
    names = commands.names()
    width = max(map(len, names), default=0)
    lines = "".join(f"  {name:{width}}  {commands.summary_of(name)}\n" for name in names)
    return (
        f"usage: caffelite COMMAND [FLAGS]\n\n{lines}\n"
        "A flag takes one dash or two, and `=` or a space. `caffelite COMMAND -help` lists them."
    )
