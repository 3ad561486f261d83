"""The `reprieve` command. Each subcommand is the function `run` of a module, imported only to run it."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from reprieve.cli.stdout import guard_stdout
from reprieve.cli.terminal import tell
from reprieve.cli.writer import WORDS
from reprieve.common.collector import YOUNG_OBJECTS, collector_paused
from reprieve_models import InputError

COMMANDS = {
    "assess": "Say whether reprieve is worth it on your jobs, and with which policy.",
    "solve": "Show whom the scheduler would evict, and whether fewer would do.",
    "explain": "Say why a workload waits, and what would start it.",
    "tree": "Show the quota that each queue uses, borrows and lends.",
    "review": "Check that each queue can get the quota that it is promised.",
    "drain": "Empty nodes, or make room for a gang, at the least harm.",
    "audit": "Find the past preemptions that evicted more than was needed.",
    "record": "Follow a live cluster, and write the history that audit reads.",
    "simulate": "Replay jobs to compare preemption policies or quotas.",
    "serve": "Run an HTTP service, or kube-scheduler's preemption extender.",
    "control": "Run a controller that proposes or makes Kueue's preemptions.",
}


class _Commands(TyperGroup):
    """The group of subcommands. It knows their summaries, and imports only the one that is run."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with collector_paused(bulk=0):  # typer imports pydantic here.
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        if name is None:
            return None, None, rest
        one = typer.Typer(add_completion=False, rich_markup_mode=None)
        with collector_paused(bulk=0):
            one.command(name)(import_module(f"{__name__}.{name}").run)
        return name, typer.main.get_command(one), rest


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
)
for _name, _summary in COMMANDS.items():
    app.command(_name, short_help=_summary)(lambda: None)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"reprieve {version('reprieve')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find the fewest evictions that let a job start in Kueue or YuniKorn, and explain why jobs wait.

    Start with `reprieve solve FILE`, where FILE is a dump of the cluster's objects.
    Only `control --mode act` and `drain --execute` change a cluster.
    """


def main(prog_name: str = "reprieve", obj: object = None) -> None:
    """Exit with 0 for an answer, 1 for findings at --fail-on, and 2 for bad input, usage or output."""
    guard_stdout()
    WORDS.set(str)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a thread for each core.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # pydantic would search every installed package.
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # A last search for cycles would only delay the exit.
    try:
        try:
            app(prog_name=prog_name, obj=obj)
        finally:
            print(end="", flush=True)
    except InputError as error:
        with suppress(OSError):
            tell(str(error))
        sys.exit(2)
