"""Prints the report of a simulation in the terminal."""

from reprieve.cli.terminal import Terminal
from reprieve.simulation.report import conclusion, narration
from reprieve_models.simulations import SimulationReport

_MOST_ROWS = 60
"""The most rows of one table that the terminal shows."""


def show_simulation(terminal: Terminal, report: SimulationReport) -> None:
    terminal.warn(report.warnings)
    if report.warnings:
        terminal.say()
    terminal.say(narration.subject(report), "dim")
    terminal.say(conclusion.headline(report), "bold")
    terminal.say(report.assumed_costs, "dim")
    for sentence in conclusion.findings(report):
        terminal.item("-", sentence)
    for table in (*narration.totals(report), *narration.breakdowns(report)):
        terminal.heading(table.title)
        terminal.table(table.headings, table.rows[:_MOST_ROWS])
        if rest := table.rows[_MOST_ROWS:]:
            terminal.say(f"The other {len(rest)} rows are in --html FILE and -o json.", "dim", indent=2)
        if table.note:
            terminal.say(table.note, "dim", indent=2)
    terminal.section("What was assumed", (each.message for each in report.assumptions))
