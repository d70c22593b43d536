"""One module for each command.

A module's docstring is its line in ``--help``. ``add_arguments(parser)`` declares its options, and
``run(arguments)`` does its work. Every module is imported for ``--help``, so it reaches the library
through the lazy names of ``bayesnet_mlc`` and ``bayesnet_mlc.cli``, or imports inside a function.
"""

COMMANDS = (
    "demo",
    "evaluate",
    "fit",
    "refit",
    "replace",
    "predict",
    "query",
    "explain",
    "effects",
    "drift",
    "report",
    "bootstrap",
    "conformal",
    "show",
    "plot",
    "page",
    "reproduce",
    "compile",
)
