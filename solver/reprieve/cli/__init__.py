"""The `reprieve` command. Each subcommand has a module of its own."""

import sys
from importlib.metadata import version
from io import TextIOWrapper
from typing import Annotated

import typer

from reprieve.cli import audit, explain, record, serve, simulate, solve, tree
from reprieve.cli.terminal import printable
from reprieve_models import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("solve")(solve.run)
app.command("explain")(explain.run)
app.command("tree")(tree.run)
app.command("audit")(audit.run)
app.command("record")(record.run)
app.command("simulate")(simulate.run)
app.command("serve")(serve.run)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"reprieve {version('reprieve')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """The fewest legal evictions for a batch scheduler, with a proof. It never changes a cluster."""


def main() -> None:
    """Exit with 0 for an answer, 1 for findings at --fail-on, and 2 for bad input or usage."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="reprieve")
    except InputError as error:
        typer.echo(f"reprieve: {printable(str(error))}", err=True)
        sys.exit(2)
