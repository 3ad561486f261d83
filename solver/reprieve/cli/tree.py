"""The command `reprieve tree`, which draws cohorts and queues with their use of quota."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated

from reprieve.cli import inputs
from reprieve.cli.arguments import option
from reprieve.cli.formats import Format, TextOrJson, write_answer
from reprieve.cli.inputs import ClusterSource, Overlay, Running, with_source
from reprieve.cli.progress import progress_bar
from reprieve.cli.review_view import cell, in_words
from reprieve.cli.terminal import Terminal
from reprieve.diagnosis.phrases import listed
from reprieve.reviewing import proposal, queue_tree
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
"""The most reasons that are listed for why queues may not get their quota back."""


@with_source
def run(
    source: ClusterSource,
    resources: Annotated[
        list[str] | None, option("NAME", "Show only this resource. Repeatable.", "--resource")
    ] = None,
    running: Running = None,
    overlay: Overlay = None,
    output: TextOrJson = Format.TEXT,
) -> None:
    """Show the tree of cohorts and queues, with the quota that each uses, borrows and lends.

    It also points out settings that do not work as they read.
    """
    cluster = inputs.staged(source.open(proposal.completed), running)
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
        cells = [_cells(each, has_flavors) for each in lines] or [[]]
        rows += [head + line for head, line in zip(heads, cells, strict=False)]
    headings = ["Flavor", "Resource"] if has_flavors else ["Resource"]
    headings += [f">{each}" for each in _AMOUNTS]
    terminal.table(["Queue", ">Running", ">Pending", *headings], rows)
    for title, is_inherent in (
        ("Quota that a queue is not sure to get back", False),
        ("Limits of the scheduler itself", True),
    ):
        own = [
            (node.name, each) for node, *_ in drawn for each in node.obstacles if each.inherent == is_inherent
        ]
        doubts = [f"{name}: {in_words(each)}" for name, each in own[:_MOST_DOUBTS]]
        if own[_MOST_DOUBTS:]:
            doubts.append(f"And {len(own) - _MOST_DOUBTS} more. `reprieve review` has them all.")
        terminal.section(title, doubts)
    findings = [each for node, *_ in drawn for each in node.findings]
    terminal.section("Settings that do not work as they read", (each.message for each in findings))
    if warnings := [each for each in tree.warnings if each not in findings]:
        terminal.say()
        terminal.warn(warnings)


def _drawn(node: QueueNode, first: str, rest: str) -> Iterator[tuple[QueueNode, str, str]]:
    """Yield each node with the branches that go before its first row, and before its others."""
    yield node, first, rest + ("│" if node.children else "")
    for child in node.children:
        is_last = child is node.children[-1]
        yield from _drawn(child, rest + ("└─ " if is_last else "├─ "), rest + ("   " if is_last else "│  "))


def _cells(line: QuotaLine, with_flavor: bool) -> list[str]:
    def spelled(field: str) -> str:
        amount = getattr(line, field)
        is_shown = amount or field in ("quota", "limit", "used") or (field == "sure" and line.quota)
        return cell(line.resource, amount) if is_shown else ""

    flavor = [line.flavor or ""] if with_flavor else []
    return [*flavor, line.resource, *map(spelled, _AMOUNTS.values())]
