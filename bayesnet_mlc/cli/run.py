"""Run one command, and turn whatever stops it into one line and an exit status."""

import os
import signal
import sys
import threading
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import NoReturn

from bayesnet_mlc import __version__
from bayesnet_mlc.cli.arguments import Options
from bayesnet_mlc.cli.messages import PROGRAM, WarningPrinter, as_flag, describe, printable, tell
from bayesnet_mlc.cli.usage import COMMANDS
from bayesnet_mlc.errors import option_style

_FAILED, _MISUSED, _SIGNALLED = 1, 2, 128  # As in shells, a signal's number is added to the last.


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``bayesnet-mlc`` with these arguments, and give its exit status."""
    arguments = _parse(argv)
    try:
        with warnings.catch_warnings(), ExitStack() as stack:
            warnings.showwarning = WarningPrinter()
            stack.callback(option_style.reset, option_style.set(partial(as_flag, arguments)))
            _exit_cleanly_on_signals(stack)
            _run(arguments, stack)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as head, has all that it wants. Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        tell("interrupted")
        return _SIGNALLED + signal.SIGINT
    except Exception as error:
        if arguments.traceback:
            raise
        tell(f"error: {describe(error)}")
        return _FAILED
    return 0


def _run(arguments: Namespace, stack: ExitStack) -> None:
    """Check where the results will go, do the work, and write any tables that it gives."""
    from bayesnet_mlc._files import rereadable
    from bayesnet_mlc.cli import output  # Only now is the numerical stack loaded.

    output.check_outputs(arguments)
    if getattr(arguments, "data", None):
        arguments.data = stack.enter_context(rereadable(arguments.data))
    module = import_module(f"bayesnet_mlc.cli.commands.{arguments.module}")
    if (tables := getattr(module, arguments.command)(arguments)) is not None:
        output.write_tables(tables, arguments)


def _exit_cleanly_on_signals(stack: ExitStack) -> None:
    """Let a request to terminate unwind the stack, which removes any file that is half written."""
    if threading.current_thread() is not threading.main_thread():
        return
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT"):
        # One that is ignored, as under nohup, or that a calling program handles, is left alone.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(_SIGNALLED + received))
            stack.callback(signal.signal, number, signal.SIG_DFL)


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        line = printable(" ".join(message.splitlines()))
        self.exit(_MISUSED, f"{PROGRAM}: error: {line}. See '{self.prog} --help'.\n")


def _parse(argv: Sequence[str] | None) -> Namespace:
    """Read the command line, or exit with the help or with one line on what is wrong."""
    parser = _Parser(prog=PROGRAM, description="Classification with explicit Bayesian networks.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for module, commands in COMMANDS.items():
        for declare in commands:
            summary = declare.__doc__
            command = subparsers.add_parser(declare.__name__, help=summary, description=summary)
            declare(add := Options(command))
            add("--traceback", "show where an error arose")
            command.set_defaults(module=module)
    arguments, rest = parser.parse_known_args(argv)
    if arguments.command == "query" and not any(word.startswith("-") for word in rest):
        arguments.variables += rest  # argparse takes no more of a list once an option has come.
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments
