"""Fill the cache of compiled code, as in an image's build step."""

from argparse import ArgumentParser, Namespace

from bayesnet_mlc.cli.messages import tell


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    parser.epilog = (
        "The cache is the first of these folders that can be written: NUMBA_CACHE_DIR, the "
        "package's own, the user's cache. For other processors, set NUMBA_CPU_NAME=generic both "
        "here and where the code runs."
    )


def run(arguments: Namespace) -> None:
    """Compile every loop that is not cached yet, and say where the code is."""
    from bayesnet_mlc._numba_internals import writable_folder
    from bayesnet_mlc.evaluation.warm_up import warm_up

    folder = writable_folder()
    warm_up(lambda part: tell(f"compiling {part}"))
    tell(f"the compiled code is in {folder}")
