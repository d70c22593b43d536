"""Run one command, and turn whatever stops it into one line and an exit status."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from bayesnet_mlc.cli.arguments import parse_arguments
from bayesnet_mlc.cli.messages import WarningPrinter, describe, tell

_FAILED, _INTERRUPTED = 1, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``bayesnet-mlc`` with these arguments, and give its exit status."""
    arguments = parse_arguments(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = WarningPrinter()
            # A command's module loads the numerical stack, so it waits until it is needed.
            import_module(f"bayesnet_mlc.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as head, has all that it wants. Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        tell("interrupted")
        return _INTERRUPTED
    except Exception as error:
        if arguments.traceback:
            raise
        tell(f"error: {describe(error)}")
        return _FAILED
    return 0
