"""The command `reprieve review`, which checks that each queue can get the quota that it is promised."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, TextIO

import typer

from reprieve.cli.arguments import FeatureGates, JsonFile, KueueVersion, option, parse_fail_on
from reprieve.cli.formats import Format, Writers, output_option, write_answer
from reprieve.cli.inputs import ClusterSource, in_its_words
from reprieve.cli.markdown import Markdown
from reprieve.cli.progress import progress_bar
from reprieve.cli.review_files import SUFFIX, export_counterexamples, file_names, write_json
from reprieve.cli.review_view import Key, show_review
from reprieve.cli.workers import Exclude
from reprieve.common.outputs import Outputs
from reprieve.kueue.versions.release import stated
from reprieve.reviewing import proposal
from reprieve.reviewing.run import deadline_after, reviewed
from reprieve_models import InputError
from reprieve_models.reviews import Guarantee, Review


def _broken(found: Review) -> list[Guarantee]:
    if found.changes:
        return [each.after for each in found.changes.guarantees if each.newly_broken and each.after]
    return [each for each in found.guarantees if each.holds is False]


def _is_unproven(found: Review) -> bool:
    if found.changes:
        return any(
            each.after and each.after.holds is None and (each.before is None or each.before.holds)
            for each in found.changes.guarantees
        )
    return any(each.holds is None for each in found.guarantees)


def _assured(guarantee: Guarantee | None) -> int:
    """Return what a queue is sure of. Where any job can get it all by an annotation, that counts too."""
    if guarantee is None:
        return 0
    return guarantee.nominal if guarantee.faults == {"topology-annotation"} else guarantee.sure


def _loses(found: Review) -> bool:
    changes = found.changes.guarantees if found.changes else ()
    return any(_assured(each.before) > _assured(each.after) for each in changes)


_FAILURES: Mapping[str, Callable[[Review], bool]] = {
    "broken-guarantee": lambda found: bool(_broken(found)),
    "broken-by-setting": lambda found: any(each.faults for each in _broken(found)),
    "unproven": _is_unproven,
    "rejected": lambda found: bool(found.rejections),
    "setting": lambda found: bool(found.settings),
    "loop": lambda found: found.loops is not None and found.loops.possible is not False,
    "loss": _loses,
    "eviction": lambda found: bool(
        found.changes and any(each.change == "evicted" for each in found.changes.running)
    ),
}


def _writers(exported: Mapping[Key, Path]) -> Writers[Review]:
    def write_markdown(found: Review, stream: TextIO) -> None:
        page = Markdown()
        show_review(page, found, exported)
        stream.write(page.text())

    return {Format.JSON: write_json, Format.MARKDOWN: write_markdown}


def run(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="NEW...",
            help="Kueue's objects or a queues.yaml: files, folders, or - for standard input. Each is laid "
            "over those before it.",
        ),
    ],
    base: Annotated[
        list[str] | None, option("OLD", "The files before the change, or a cluster's dump. Repeatable.")
    ] = None,
    is_partial: Annotated[
        bool | None,
        typer.Option(
            "--partial/--whole",
            help="Whether what NEW leaves out of the base stays, or is deleted. "
            "[default: partial if only the base has ResourceFlavors]",
            show_default=False,
        ),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        option(
            "WHAT,...",
            f"Exit with 1 on any of: {', '.join(_FAILURES)}. With --base, a guarantee counts only if "
            "the change broke it.",
        ),
    ] = None,
    export: Annotated[
        Path | None, option("DIR", "Write each counterexample as a file for solve and explain.")
    ] = None,
    markdown: Annotated[Path | None, option("FILE", "Also write the Markdown here.")] = None,
    json: JsonFile = None,
    exclude: Exclude = None,
    kubeconfig: Annotated[str | None, option("FILE", "Read the base from this live cluster.")] = None,
    context: Annotated[str | None, option("NAME", "Read the base from this kubeconfig context.")] = None,
    kueue_version: KueueVersion = None,
    feature_gates: FeatureGates = None,
    time_limit: Annotated[float, option("SECONDS", "The time for all searches.", min=0)] = 60.0,
    output: Annotated[Format, output_option(_writers({}))] = Format.TEXT,
) -> None:
    """Check that a queue configuration gives each queue its promised quota, whatever the others run.

    Each guarantee is proven, or shown broken by an example. With --base, it says what a change does.
    """
    failures = parse_fail_on(fail_on, _FAILURES)
    old = ClusterSource(
        base,
        exclude=exclude,
        kubeconfig=kubeconfig,
        context=context,
        kueue_version=kueue_version,
        feature_gates=feature_gates,
    )
    needing = [name for name in failures if name in ("loss", "eviction")]
    if needing and not (base or old.names_a_server):
        raise InputError(f"{needing[0]} needs --base", field="--fail-on")
    outputs = Outputs(
        {"--markdown": markdown, "--json": json},
        [*files, *old.paths, kubeconfig],
        {"--export": (export, f"*{SUFFIX}")},
    )
    release = stated(kueue_version, None if feature_gates is None else ",".join(feature_gates))
    before: proposal.Source | None = [*base, *release] if base else None
    if old.names_a_server:
        before = old.open()
    with progress_bar("Reading") as progress:
        deadline = deadline_after(time_limit)
        new, earlier, unread = proposal.sides([*files, *release], before, is_partial, exclude or ())
        found = reviewed(in_its_words(new), earlier, unread, deadline, progress)
    exported = file_names(found, export) if export else {}
    with outputs:
        write_answer(found, output, partial(show_review, exported=exported), _writers(exported), outputs)
        export_counterexamples(found, exported)
    # What could not be read may hide any failure.
    is_incomplete = not all(each.is_reviewed for each in found.rejections)
    if any(is_incomplete or _FAILURES[name](found) for name in failures):
        raise typer.Exit(1)
