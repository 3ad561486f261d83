"""`reprieve tree`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated

import typer

from reprieve.cli import inputs
from reprieve.cli.formats import Format, TextOrJson, write_answer
from reprieve.cli.inputs import Overlay, Running, Source, with_source
from reprieve.cli.plan_view import show_warnings
from reprieve.cli.progress import progress_bar
from reprieve.cli.review_view import cell, in_words
from reprieve.cli.terminal import Terminal
from reprieve.cli.what_if_view import section
from reprieve.diagnosis.phrases import listed
from reprieve.reviewing import queue_tree
from reprieve_models import InputError
from reprieve_models.reviews import QueueNode, QueueTree, QuotaLine

_AMOUNTS = {
    "Quota": "quota",
    "Limit": "limit",
    "Used": "used",
    "Borrowed": "borrowed",
    "Lent": "lent",
    "Sure of": "sure",
    "Can reclaim": "reclaimable",
}
_MOST_DOUBTS = 10


@with_source
def run(
    source: Source,
    resources: Annotated[
        list[str] | None, typer.Option("--resource", metavar="NAME", help="Draw only this one. Repeatable.")
    ] = None,
    running: Running = None,
    overlay: Overlay = None,
    output: TextOrJson = Format.TEXT,
) -> None:
    """Draw cohorts and queues with what each uses, borrows and lends, and point out idle settings."""
    cluster = inputs.staged(source.open(), running)
    with progress_bar("Adding up"):
        tree = queue_tree(inputs.with_overlay(cluster, overlay))
    write_answer(tree, output, partial(_show, resources=resources or ()))


def _show(terminal: Terminal, tree: QueueTree, resources: Sequence[str]) -> None:
    drawn = [each for root in tree.roots for each in _drawn(root, "", "")]
    known = sorted({line.resource for node, *_ in drawn for line in node.quotas})
    if unknown := [name for name in resources if name not in known]:
        raise InputError(
            f"no queue has {unknown[0]!r}, only {listed(known, 10) or 'nothing'}", field="--resource"
        )
    has_flavors, rows = any(node.kind != "Queue" for node in tree.roots), []
    for node, first, rest in drawn:
        lines = [each for each in node.quotas if each.resource in (resources or known)]
        name = f"{node.name} (cohort)" if node.kind == "Cohort" else node.name
        heads = [[first + name, str(node.running), str(node.pending)], *[[rest, "", ""]] * len(lines)]
        cells = [_cells(each)[not has_flavors :] for each in lines] or [[]]
        rows += [head + line for head, line in zip(heads, cells, strict=False)]
    headings = ["Flavor", "Resource", *(f">{each}" for each in _AMOUNTS)][not has_flavors :]
    terminal.table(["Queue", ">Running", ">Pending", *headings], rows)
    doubts = [f"{node.name}: {in_words(each)}" for node, *_ in drawn for each in node.obstacles]
    if doubts[_MOST_DOUBTS:]:
        doubts[_MOST_DOUBTS:] = [f"And {len(doubts) - _MOST_DOUBTS} more. `reprieve review` has them all."]
    section(terminal, "Quota that a queue is not sure to get back", doubts)
    findings = [each for node, *_ in drawn for each in node.findings]
    section(terminal, "Settings that do not work as they read", (each.message for each in findings))
    if warnings := [each for each in tree.warnings if each not in findings]:
        terminal.say()
        show_warnings(terminal, warnings)


def _drawn(node: QueueNode, first: str, rest: str) -> Iterator[tuple[QueueNode, str, str]]:
    """Yield each node with the branches that go before its first row, and before its others."""
    yield node, first, rest + ("│" if node.children else "")
    for child in node.children:
        is_last = child is node.children[-1]
        yield from _drawn(child, rest + ("└─ " if is_last else "├─ "), rest + ("   " if is_last else "│  "))


def _cells(line: QuotaLine) -> list[str]:
    def spelled(field: str) -> str:
        amount = getattr(line, field)
        is_shown = amount or field in ("quota", "limit", "used") or (field == "sure" and line.quota)
        return cell(line.resource, amount) if is_shown else ""

    return [line.flavor or "", line.resource, *map(spelled, _AMOUNTS.values())]
