"""The entry point: finding the commands, and turning errors into a few lines and an exit code."""

import io
import os
import pkgutil
import sys
import traceback
from importlib import import_module
from typing import Annotated

import typer

from tokenkiln.base.errors import TokenkilnError, explain
from tokenkiln.base.proxies import exempt_loopback
from tokenkiln.base.version import VERSION
from tokenkiln.cli import commands

_VERBOSE = ("--verbose", "-v")
_INTERRUPTED = 130


def _print_version(wanted: bool) -> None:
    if wanted:
        print(VERSION)
        raise typer.Exit


def _options(
    verbose: Annotated[
        bool, typer.Option(*_VERBOSE, help="Show tracebacks and Prefect's log.")
    ] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Prepare training data for language models. To resume a run, run it again."""
    os.environ.setdefault("DO_NOT_TRACK", "1")
    exempt_loopback()
    if not verbose:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")


def build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_options)
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # any text can be shown in any locale
        sys.stdout.reconfigure(errors="backslashreplace")
    # --verbose is accepted after a command too.
    arguments = sorted(sys.argv[1:], key=lambda argument: argument not in _VERBOSE)
    try:
        build_app()(arguments, prog_name="tokenkiln")
    except Exception as error:
        if arguments and arguments[0] in _VERBOSE:
            traceback.print_exc()
        from tokenkiln.cli.display import printable

        print(f"error: {printable(explain(error))}", file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, TokenkilnError) else 1)
    except SystemExit as leaving:
        if leaving.code == _INTERRUPTED:
            print("Interrupted. Run the same command to go on from here.", file=sys.stderr)
        raise
