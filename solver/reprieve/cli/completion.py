"""Finds the names that a shell offers on Tab. It reads a live cluster only if the command itself would."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import typer

from reprieve.cli.names import PLUGIN, WorkloadNames, files_and_names
from reprieve.cluster import Cluster, from_objects, load
from reprieve.contract.naming import NamedWorkload, Stage
from reprieve_models import InputError

_SECONDS = 3
"""The longest that the shell waits for each read of a live cluster."""


def contexts(ctx: typer.Context, incomplete: str) -> list[str]:
    from reprieve.client.kubeconfig import Login

    return _offered(Login(ctx.params.get("kubeconfig")).contexts, incomplete)


def workloads(ctx: typer.Context, incomplete: str) -> list[str]:
    def names() -> Iterator[str]:
        listings, namespace = _listings(ctx)
        for each in listings:
            kind, name = each.names[-1]
            if namespace == each.namespace or not each.namespace:
                yield name if incomplete and name.startswith(incomplete) else f"{kind.lower()}/{name}"
            elif not namespace:
                yield f"{each.namespace}/{name}"

    return _offered(names, incomplete)


def namespaces(ctx: typer.Context, incomplete: str) -> list[str]:
    return _offered(lambda: (each.namespace for each in _listings(ctx, everywhere=True)[0]), incomplete)


def queues(ctx: typer.Context, incomplete: str) -> list[str]:
    def names() -> Iterator[str]:
        return (name for each in _listings(ctx)[0] for name in each.queues if "/" not in name)

    return _offered(names, incomplete)


def _offered(names: Callable[[], Iterable[str]], start: str) -> list[str]:
    """Return the names that begin so and are one word to a shell. Bad input offers none, silently."""
    try:
        found = {each for each in names() if each.startswith(start)}
    except InputError:
        return []
    return sorted(each for each in found if each and all(c.isalnum() or c in "-_./:@" for c in each))


def _listings(ctx: typer.Context, everywhere: bool = False) -> tuple[list[NamedWorkload], str]:
    """Return the unfinished workloads, and the namespace that the command is about."""
    given, is_plugin = ctx.params, ctx.obj == PLUGIN
    everywhere = everywhere or bool(given.get("all_namespaces"))
    namespace = "" if everywhere else given.get("namespace") or ""
    is_live = given.get("kubeconfig") is not None or given.get("context") is not None
    files = files_and_names(given.get("files") or ctx.args, True, is_plugin)[0]
    files = [each for each in (*files, *(given.get("filenames") or ())) if each != "-"]
    if is_live or (is_plugin and not files):
        cluster, namespace = _live(given, namespace, is_plugin and not everywhere)
    else:
        cluster = load(*files)
    return [each for each in WorkloadNames(cluster).listings if each.stage != Stage.FINISHED], namespace


def _live(given: Mapping[str, Any], namespace: str, has_default: bool) -> tuple[Cluster, str]:
    from reprieve.client.apiserver import ApiServer
    from reprieve.kueue.live.objects import kueue_kinds

    acting: dict[str, Any] = {name: given.get(name) for name in ("as_user", "as_groups")}
    with closing(ApiServer(given.get("kubeconfig"), given.get("context"), current=True, **acting)) as server:
        server.longest_wait = _SECONDS
        if has_default:
            namespace = namespace or server.namespace
        kinds = kueue_kinds(server)
        resources = [replace(kinds[kind], namespace=namespace) for kind in ("LocalQueue", "Workload")]
        return from_objects([each for one in resources for each in server.items(one, dict)]), namespace
