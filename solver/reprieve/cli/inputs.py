"""The options by which a command gets its cluster, from files or from an API server."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import wraps
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reprieve.cli import completion
from reprieve.cli.arguments import FeatureGates, KueueVersion, Now, parse_time, with_parameters
from reprieve.cli.names import PLUGIN, full_name
from reprieve.cli.progress import progress_bar
from reprieve.cli.workers import Exclude
from reprieve.cli.writer import WORDS, shown
from reprieve.cluster import Cluster, from_documents, state_of
from reprieve.common.collector import kept_to_the_end
from reprieve.kueue.versions.release import stated
from reprieve.reading.files import read_paths
from reprieve.reading.folders import PassedOver
from reprieve.reading.foreign import claim
from reprieve.reading.objects import objects_in
from reprieve.store import PLAIN_KIND, Store
from reprieve_models import InputError
from reprieve_models.errors import located

if TYPE_CHECKING:
    from reprieve.client.apiserver import ApiServer

Documents = Iterable[tuple[str, Any]]

FilesOrLive = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE...", help="YAML or JSON files, gzipped or not; folders; - for standard input."
    ),
]
Filenames = Annotated[
    list[str] | None,
    typer.Option("--filename", "-f", metavar="FILE", help="A file or a folder, as kubectl names one."),
]
Kubeconfig = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Read this live cluster. It only reads. Needs the extra `cluster`."),
]
Context = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Read the live cluster of this kubeconfig context.",
        autocompletion=completion.contexts,
    ),
]
AsUser = Annotated[str | None, typer.Option("--as", metavar="USER", help="Read it as this user.")]
AsGroups = Annotated[
    list[str] | None, typer.Option("--as-group", metavar="GROUP", help="And in this group. Repeatable.")
]
Running = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMESPACE/NAME", help="Start this pending job first. Repeatable, in order."),
]
Overlay = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE", help="Changed manifests or a queues.yaml, laid over the cluster. Repeatable."
    ),
]


@dataclass
class ClusterSource:
    """The options that name a cluster. Files add to a live one."""

    files: FilesOrLive = None
    filenames: Filenames = None
    exclude: Exclude = None
    kubeconfig: Kubeconfig = None
    context: Context = None
    as_user: AsUser = None
    as_groups: AsGroups = None
    kueue_version: KueueVersion = None
    feature_gates: FeatureGates = None
    now: Now = None
    is_plugin: bool = field(default=False, kw_only=True)
    """kubectl ran us, so its current context is read unless the files hold a cluster."""

    @property
    def paths(self) -> list[str]:
        return [*(self.files or ()), *(self.filenames or ())]

    @property
    def names_a_server(self) -> bool:
        return self.kubeconfig is not None or self.context is not None

    def open(self, complete: Callable[[Store], Store] | None = None) -> Cluster:
        """`complete` may add stand-ins for what files lack."""
        parse_time("--now", self.now)
        gates = None if self.feature_gates is None else ",".join(self.feature_gates)
        options = [("the command line", each) for each in stated(self.kueue_version, gates)]
        documents = self._files()
        is_live = self.names_a_server
        if self.is_plugin and not is_live:
            documents = list(documents)
            is_live = not any(_is_cluster(each) for _, each in one_by_one(documents))
        if is_live:
            with closing(self.connect()) as server:
                server.log_in()
                with progress_bar("reading the cluster"):
                    cluster = self._live(server, chain(documents, options))
                # In a quiet cluster, the newest time in the objects can be long past.
                return cluster.update(now=server.clock[0]) if server.clock and not self.now else cluster
        if not self.paths:
            raise InputError("give files to read, or --kubeconfig or --context for a live cluster")
        if self.as_user or self.as_groups:
            raise InputError("--as and --as-group are for a live cluster")
        with progress_bar("reading the cluster"):
            return self._built(chain(documents, options), ", ".join(self.paths), complete)

    def _files(self) -> Documents:
        return read_paths(self.paths, self.exclude or ())

    def connect(self) -> "ApiServer":
        from reprieve.client.apiserver import ApiServer

        return ApiServer(
            self.kubeconfig,
            self.context,
            current=self.is_plugin,
            as_user=self.as_user,
            as_groups=self.as_groups,
        )

    def _live(self, server: "ApiServer", added: Documents) -> Cluster:
        from reprieve.kueue.live.reading import ORIGIN, LiveReading

        return self._built(chain(LiveReading(server), added), ORIGIN)

    def _built(
        self, documents: Documents, origin: str, complete: Callable[[Store], Store] | None = None
    ) -> Cluster:
        cluster = from_documents(documents, parse_time("--now", self.now), origin, complete)
        return in_its_words(kept_to_the_end(cluster))


def in_its_words(cluster: Cluster) -> Cluster:
    """Return the cluster. If it is of plain queues and jobs, the views speak of those from now on."""
    if (store := state_of(cluster).store).entries(PLAIN_KIND):
        from reprieve.plain.results import words_of

        WORDS.set(words_of(store))
    return cluster


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of its parameter `source`, which is a `ClusterSource` or a subclass."""
    own = inspect.signature(command)
    kind = own.parameters["source"].annotation
    options = [each for each in inspect.signature(kind).parameters.values() if each.name != "is_plugin"]

    @wraps(command)
    def run(invocation: typer.Context, **given: Any) -> None:
        values = {each.name: given.pop(each.name) for each in options}
        command(source=kind(**values, is_plugin=invocation.obj == PLUGIN), **given)

    first = inspect.Parameter("invocation", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    others = [each for each in own.parameters.values() if each.name != "source"]
    return with_parameters(run, (first, *options, *others))


def one_by_one(documents: Documents) -> Iterator[tuple[str, Any]]:
    """Open Lists into plain objects. A scheduler's own dump, and the note on skipped files, stay whole."""
    for origin, document in documents:
        with located(file=origin):
            objects = [document] if isinstance(document, PassedOver) else objects_in(document)
            yield from ((origin, each) for each in objects)


def _is_cluster(manifest: object) -> bool:
    return isinstance(manifest, Mapping) and (manifest.get("kind") == "ClusterQueue" or bool(claim(manifest)))


def staged(cluster: Cluster, running: list[str] | None, namespace: str = "") -> Cluster:
    """What was assumed goes to standard error, so that JSON stays alone on standard output."""
    for name in running or ():
        from reprieve.diagnosis.staging import with_running

        cluster, how = with_running(cluster, full_name(cluster, name, namespace))
        typer.echo(shown(how), err=True)
    return cluster


def with_overlay(cluster: Cluster, paths: list[str] | None) -> Cluster:
    if not paths:
        return cluster
    from reprieve.reviewing import overlay

    return overlay.with_overlay(cluster, read_paths(paths))
