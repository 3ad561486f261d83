"""Works out which words of a command line are files, and which workloads the others name."""

import os
import re
from collections.abc import Mapping, Sequence

from reprieve.cluster import Cluster, state_of
from reprieve.common.spelling import did_you_mean, near_names
from reprieve.common.wording import some
from reprieve.contract import naming
from reprieve.contract.naming import NamedWorkload, Naming
from reprieve.schedulers import part_of, parts
from reprieve_models import InputError
from reprieve_models.workloads import PLAIN

PLUGIN = "kubectl-reprieve"
"""The plug-in's program, and the mark on the commands that it runs."""

_MOST_COMPARED = 5000
"""The most workloads whose names are compared with a misspelt one."""
_PATH = re.compile(r"^[-.~/]|^[a-z]:|[\\*]|/$|\.(ya?ml|jsonl?|gz)$", re.IGNORECASE)


def files_and_names(words: Sequence[str], has_source: bool, is_plugin: bool) -> tuple[list[str], list[str]]:
    """Split arguments into files and names. Under kubectl `train` is a job, even beside such a folder."""
    is_file = {each: bool(_PATH.search(each)) or os.path.lexists(each) for each in words}
    if not (has_source or is_plugin or any(is_file.values())) or (all(is_file.values()) and not is_plugin):
        return list(words), []
    kinds = kind_words()
    for each in words if is_plugin else ():
        first, *rest = each.split("/")
        if not _PATH.search(each) and (not rest or naming.kind_of(first, kinds)):
            is_file[each] = False
    names = [each for each in words if not is_file[each]]
    if names[1:] and "/" not in "".join(names) and naming.kind_of(names[0], kinds):
        names = [f"{names[0]}/{each}" for each in names[1:]]
    return [each for each in words if is_file[each]], names


def place_in_words(namespace: str, queue: str | None) -> str:
    """Return " in namespace a in queue b", without the parts that are not given."""
    return "".join(
        f" in {noun} {name}" for noun, name in [("namespace", namespace), ("queue", queue)] if name
    )


def kind_words() -> Mapping[str, str]:
    return {word: kind for each in parts("naming") for word, kind in each.kinds.items()}


class WorkloadNames:
    """The workloads of one cluster, looked up by the names that a user of kubectl would type."""

    def __init__(self, cluster: Cluster) -> None:
        self._state = state_of(cluster)
        self._naming: Naming = part_of(self._state.scheduler, "naming")
        self.listings = list(self._naming.listings(self._state))
        self._queue = ""

    def meanings(self, text: str, namespace: str) -> list[naming.Wanted]:
        return naming.readings(text, namespace, self._naming.kinds)

    def whole(self, text: str, namespace: str) -> list[NamedWorkload]:
        keyed = [
            each
            for each in self.listings
            if each.key == text and ("/" not in text or each.namespace == PLAIN)
        ]
        return keyed or naming.whole(self.listings, self.meanings(text, namespace))

    def matching(self, text: str, namespace: str) -> list[NamedWorkload]:
        """Return the workloads of the one object that is meant, the most pressing first."""
        return self.whole(text, namespace) or naming.partial(self.listings, self.meanings(text, namespace))

    def key(self, text: str, namespace: str, may_be_a_file: bool = False) -> str:
        """Return the scheduler's name for what the user typed.

        A plain name that matches nothing is returned as it is, since the scheduler knows more kinds of name.
        """
        if found := self.matching(text, namespace):
            if found[0].fault:
                raise InputError(found[0].fault)
            return text if text == found[0].other_key else found[0].key
        meanings = self.meanings(text, namespace)
        has_kind = any(each.kind in self._naming.kinds.values() for each in meanings)
        if not (namespace or self._queue or may_be_a_file or has_kind):
            return text
        where = place_in_words(namespace if meanings[0].namespace == namespace else "", self._queue)
        missing = "No such file, and no job" if may_be_a_file else "no job"
        raise InputError(f"{text}: {missing} or workload has this name{where}{self._hint(text)}")

    def keep_to(self, queue: str) -> None:
        known = {*self._naming.queues(self._state), *(name for each in self.listings for name in each.queues)}
        if queue not in known:
            hint = did_you_mean(near_names(queue, known, 3)) or f"; there are {some(known) or 'none'}"
            raise InputError(f"there is no queue {queue!r}{hint}", field="--queue")
        self.listings = [each for each in self.listings if queue in each.queues]
        self._queue = queue

    def _hint(self, text: str) -> str:
        if os.path.lexists(text):
            return f"; for the file or folder, write ./{text}"
        titles = {
            each.names[-1][1]: naming.title(each, each.names[-1]) for each in self.listings[:_MOST_COMPARED]
        }
        name = text.rpartition("/")[2]
        near = [name] if name in titles else near_names(name, titles, 3)
        return did_you_mean(titles[each] for each in near)


def full_name(cluster: Cluster, text: str, namespace: str = "") -> str:
    return WorkloadNames(cluster).key(text, namespace)
