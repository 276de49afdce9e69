"""The command line: `morphwright ...` and `blender --command morphwright ...`."""

import argparse
import importlib
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from glob import glob
from typing import NoReturn

from ...core.errors import USER_ERRORS, InputError, format_error
from ...core.filesystem import collect_inputs
from ...core.notices import collect_notices
from ...core.ownership import use_producer
from . import commands


class _ArgumentParser(argparse.ArgumentParser):
    """A parser that raises `InputError` for invalid arguments instead of exiting."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def make_parser() -> argparse.ArgumentParser:
    """Return the top-level parser, with one subparser per module of `commands`."""
    parser = _ArgumentParser(prog="morphwright", description="Learn a morphable model from meshes, and use it.")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").add_parser(subparsers)
    return parser


def run_cli(arguments: Sequence[str]) -> int:
    """Run one command and return its exit code: 0, 2 for invalid input, 1 for another failure, 130 after Ctrl-C."""
    try:
        options = make_parser().parse_args(expand_wildcards(arguments) if sys.platform == "win32" else arguments)
        with use_producer(_get_command_name(options)), collect_inputs(), collect_notices() as notices:
            options.handler(options)
        sys.stdout.flush()
        for notice in notices:
            _print_error(notice)
    except BrokenPipeError:  # As in `morphwright info MODEL | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 1
    except USER_ERRORS as error:
        _print_error(format_error(error))
        return 2 if isinstance(error, InputError | OSError) else 1
    except KeyboardInterrupt:
        _print_error("interrupted")
        return 130
    except SystemExit as system_exit:  # Raised by --help. Inside Blender, the exit code must be returned.
        return int(system_exit.code or 0)
    return 0


def _get_command_name(options: argparse.Namespace) -> str:
    """Return the command that `options` select, such as "warp" or "landmarks align"."""
    return f"{options.handler.__name__.removeprefix('run_')} {getattr(options, 'action', '')}".strip()


def expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Return `arguments` with `*` and `?` patterns replaced by the matching paths, which Windows shells do not do."""
    expanded: list[str] = []
    for argument in arguments:
        pattern = argument.replace("[", "[[]")
        expanded += sorted(glob(pattern)) or [argument]  # noqa: PTH207
    return expanded


def main() -> int:
    """Run the console script of the pip installation."""
    # The solvers gain nothing from BLAS threads, and a single thread makes the results independent of --jobs.
    for variable in ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    # SIGTERM from a job scheduler and SIGHUP from a closed terminal get the same cleanup as Ctrl-C.
    for signal_number in signal.Signals:
        if signal_number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    return run_cli(sys.argv[1:])


def _print_error(message: str) -> None:
    """Print `message` as one line on standard error."""
    print("morphwright:", " ".join(message.splitlines()), file=sys.stderr)
