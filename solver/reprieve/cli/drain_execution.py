"""`reprieve drain --execute` in the terminal: it shows the plan, asks, and prints what happened."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass

import typer

from reprieve.cli.drain_view import show_execution, show_plan
from reprieve.cli.formats import Format, write_answer
from reprieve.cli.inputs import ClusterSource
from reprieve.cli.terminal import Terminal, tell
from reprieve.client.apiserver import ApiError
from reprieve.controller.draining.run import DrainOrder, DrainRun
from reprieve.controller.draining.session import Session
from reprieve.kueue.versions.release import stated
from reprieve_models import InputError
from reprieve_models.drains import Drain


@dataclass
class _AtTheTerminal:
    """The operator at this terminal. With JSON, all that is meant for them goes to standard error."""

    output: Format
    yes: bool
    has_agreed: bool = False

    def show(self, plan: Drain) -> None:
        with redirect_stdout(sys.stdout if self.output is Format.TEXT else sys.stderr):
            show_plan(terminal := Terminal(), plan)
            terminal.warn(plan.warnings)

    def confirm(self) -> None:
        if not self.yes:
            if not (sys.stdin and sys.stdin.isatty()):
                raise InputError("there is no terminal to ask at, so give --yes")
            typer.echo("Carry this out? [y/N] ", nl=False, err=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise InputError("you did not say yes")
        self.has_agreed = True


def carry_out(
    source: ClusterSource, order: DrainOrder, output: Format, yes: bool, allowed: Sequence[str]
) -> None:
    if not (source.names_a_server or source.is_plugin):
        raise InputError("it needs a live Kueue: give --kubeconfig or --context", field="--execute")
    gates = None if source.feature_gates is None else ",".join(source.feature_gates)
    given, operator = stated(source.kueue_version, gates, allowed), _AtTheTerminal(output, yes)
    server = source.connect()
    server.log_in()
    try:
        plan = DrainRun(Session(server, given, bool(order.asked)), order, operator).execute()
    except (KeyboardInterrupt, ApiError):
        if operator.has_agreed:
            tell("the drain is not finished. Run the same command again to go on with it")
        raise
    except InputError as error:
        raise error if operator.has_agreed else InputError(f"{error}. Nothing was changed") from None
    write_answer(plan, output, show_execution)
    if plan.execution and plan.execution.outcome != "done":
        raise typer.Exit(1)
