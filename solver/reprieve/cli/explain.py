"""The command `reprieve explain`, which says why a workload waits and what would start it."""

from collections.abc import Iterator, Sequence
from typing import Annotated, TextIO

from reprieve.cli import inputs
from reprieve.cli.arguments import option
from reprieve.cli.explanation_view import show_explanation, show_overview
from reprieve.cli.formats import Format, TextOrJson, write_answer, write_json
from reprieve.cli.inputs import Overlay, Running, with_source
from reprieve.cli.names import full_name, place_in_words
from reprieve.cli.progress import progress_bar, tracked
from reprieve.cli.query import ConfinedQuery
from reprieve.cli.terminal import Terminal
from reprieve.cli.what_if_view import show_what_if
from reprieve.cluster import Cluster
from reprieve.diagnosis import explain, overview
from reprieve.diagnosis.like_jobs import History
from reprieve.reviewing.comparing import compared
from reprieve_models import InputError
from reprieve_models.explanations import Explanation, Waiting
from reprieve_models.reviews import WhatIf


@with_source
def run(
    source: ConfinedQuery,
    victim: Annotated[str | None, option("NAME", "Say why this workload is evicted or spared.")] = None,
    running: Running = None,
    overlay: Overlay = None,
    history: Annotated[
        list[str] | None, option("FILE", "Past jobs, as simulate reads them, to estimate ends. Repeatable.")
    ] = None,
    time_limit: Annotated[float, option("SECONDS", "The time for each workload.", min=0)] = 10.0,
    output: TextOrJson = Format.TEXT,
) -> None:
    """Say why a workload is waiting, when it will start, and which changes would start it.

    Without a name, each pending workload gets one line. With --overlay, it says what a change of settings
    would do.
    """
    before = source.open()
    if (victim or running or overlay) and (visibility := source.visibility(before)) and visibility.is_partial:
        needs = "--victim, --running and --overlay need the whole cluster."
        raise InputError(f"{needs} {visibility.notices()[-1].message}")
    before = inputs.staged(before, running, source.scope)
    cluster, change = inputs.with_overlay(before, overlay), None
    if overlay:
        with progress_bar("comparing"):
            change = compared(before, cluster)
    answers = _Answers(source, cluster, change, victim, time_limit, _past_jobs(history))
    write_answer(answers, output, _show, {Format.JSON: _write_json})


def _past_jobs(paths: Sequence[str] | None) -> History | None:
    if not paths:
        return None
    from reprieve.simulation.traces.past import load_history

    with progress_bar("reading the history"):
        return load_history(*paths)


class _Answers:
    """The explanations that were asked for, less what rests on objects that a live cluster hides from us.

    Each is worked out only when it is read.
    """

    def __init__(
        self,
        source: ConfinedQuery,
        cluster: Cluster,
        change: WhatIf | None,
        victim: str | None,
        time_limit: float,
        history: History | None,
    ) -> None:
        self.source, self.cluster, self.change, self._history = source, cluster, change, history
        self._time_limit, self._visibility = time_limit, source.visibility(cluster)
        self.warnings = self._visibility.notices() if self._visibility else cluster.warnings
        self.named = source.named(cluster)
        self.victim = victim and full_name(cluster, victim)
        self.names = self.named or ([] if change and victim is None else source.pending(cluster))

    def explanations(self) -> Iterator[Explanation]:
        found = (
            explain(
                self.cluster, name, victim=self.victim, time_limit=self._time_limit, history=self._history
            )
            for name in self.names
        )
        return tracked(
            map(self._visibility.explanation, found) if self._visibility else found,
            len(self.names),
            "explained",
        )

    def rows(self, names: Sequence[str]) -> list[Waiting]:
        rows = overview(
            self.cluster, tracked(names, len(names), "explained"), self._time_limit, self._history
        )
        if not self._visibility:
            return rows
        return sorted(
            map(self._visibility.row, rows), key=lambda each: (each.queue, not each.place, each.place)
        )


def _write_json(answers: _Answers, stream: TextIO) -> None:
    dumps = [each.model_dump(mode="json") for each in answers.explanations()]
    whole = dumps[0] if len(answers.named) == 1 else {"schema_version": 1, "explanations": dumps}
    write_json(whole | {"what_if": answers.change}, stream)


def _show(terminal: Terminal, answers: _Answers) -> None:
    names, change = answers.names, answers.change
    if change:
        show_what_if(terminal, change)
    elif not names:
        terminal.say(_nothing_pending(answers.source, answers.cluster))
    if names[1:] and not (answers.named or answers.victim):
        show_overview(terminal, answers.rows(names), answers.cluster.now)
        terminal.paragraph("Name one to see its causes in full, and what would start it.", "dim")
    else:
        for position, each in enumerate(answers.explanations()):
            if position or change:
                terminal.say()
            show_explanation(terminal, each, with_diffs=len(names) == 1)
            terminal.warn([warning for warning in each.warnings if warning not in answers.warnings])
    if (siblings := answers.source.siblings(answers.cluster))[1:]:
        terminal.heading(
            f"That is one of its {len(siblings)} pending Workloads, which Kueue admits one by one."
        )
        show_overview(terminal, answers.rows(siblings), answers.cluster.now)
    terminal.warn(answers.warnings)


def _nothing_pending(source: ConfinedQuery, cluster: Cluster) -> str:
    where = place_in_words(source.scope, source.in_queue)
    others = len(cluster.pending())
    hint = ", which -A lists" if source.scope else ""
    elsewhere = f" The cluster has {others} elsewhere{hint}." if others else ""
    return f"No workload is pending{where}.{elsewhere}"
