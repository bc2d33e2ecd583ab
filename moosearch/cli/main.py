"""The ``moosearch`` command: it gathers the verbs, and turns errors into messages and exit statuses."""

import atexit
import gc
import importlib
import logging
import os
import sys
from typing import Annotated

import typer

from moosearch.errors import MoosearchError
from moosearch.inputs.names import printable
from moosearch.version import __version__

# Each is a module here with a function ``command``. They import the library only once they run, so that
# --help is quick.
VERBS = (
    "run",
    "resume",
    "show",
    "pick",
    "plot",
    "report",
    "compare",
    "estimate",
    "inspect",
    "list",
    "init",
    "front",
    "calibrate",
    "topology",
    "profile",
    "export",
    "verify",
)
INTERRUPTED = 130

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for _verb in VERBS:
    app.command(_verb)(importlib.import_module(f"moosearch.cli.{_verb}").command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"moosearch {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Which precision and pruning for each layer, on which hardware?"""


def main(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if os.environ.get("MOOSEARCH_DEBUG"):
        logging.basicConfig()
        logging.getLogger("moosearch").setLevel(logging.DEBUG)
    if arguments is None:
        # Collecting the objects of pandas and SciPy would only delay the exit.
        atexit.register(gc.freeze)
    try:
        app(args=arguments, prog_name="moosearch")
    except SystemExit as stop:
        # Typer turns Ctrl-C into an exit, and would drop what it has to say.
        cause = stop.__context__
        while cause is not None and not isinstance(cause, KeyboardInterrupt):
            cause = cause.__context__
        if cause is not None:
            print(printable(str(cause)) or "Stopped.", file=sys.stderr)
            return INTERRUPTED
        return stop.code if isinstance(stop.code, int) else 0
    except MoosearchError as error:
        print("\n".join(map(printable, str(error).splitlines())), file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Without this Python complains again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
