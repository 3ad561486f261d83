"""This module lays a `queues.yaml` over the queues of a dump, for new settings with the same usage."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from reprieve.yunikorn.amounts import Amounts, above, spelled, total
from reprieve.yunikorn.queues import Queue, policy_of, unless_zero, user_limit
from reprieve_models import InputError, Notice
from reprieve_models.yunikorn_config import ChildTemplate, PartitionSection, QueueSection, parse_amounts

_Properties = Mapping[str, str]


class Overlay:
    """This is a partition's queues as a `queues.yaml` would leave them, with warnings about that file."""

    def __init__(self, dumped: Mapping[str, Queue], partition: PartitionSection) -> None:
        self.queues = dict(dumped)
        self.notices: list[Notice] = []
        self._templates: dict[str, tuple[ChildTemplate | None, _Properties]] = {}
        """For each configured queue, what its dynamic descendants get."""
        root = partition.root
        self._configure("root", root.model_copy(update={"limits": root.limits or partition.limits}), {}, None)
        for path in sorted(dumped.keys() - self._templates.keys()):
            self._keep(dumped[path])
        for path in sorted(self._templates):
            self.notices += self._rejections(self.queues[path])

    def _configure(
        self, path: str, section: QueueSection, handed: _Properties, template: ChildTemplate | None
    ) -> None:
        properties = {**handed, **section.properties}
        leaf = not (section.parent or section.queues or path == "root")
        old = self.queues.get(path, Queue(path, leaf))
        if old.leaf != leaf and any(old.allocated.values()):
            change = "a parent into a leaf" if leaf else "a leaf into a parent"
            raise InputError(
                f"it has running pods, so it cannot turn from {change}",
                object=f"queue {path}",
                field="parent",
            )
        new = self._with_settings(old, section, properties)
        self.queues[path] = replace(
            new,
            leaf=leaf,
            managed=True,
            max=old.max if path == "root" else new.max,
            limits=tuple(map(user_limit, section.limits)),
        )
        template, handed = section.child_template or template, _inherited(properties)
        self._templates[path] = template, handed
        for child in section.queues:
            self._configure(f"{path}.{child.name}", child, handed, template)

    def _with_settings(self, queue: Queue, settings: ChildTemplate, properties: _Properties) -> Queue:
        policy, unreadable = policy_of(properties)
        for key in unreadable:
            if key in settings.properties:
                text = (
                    f"YuniKorn cannot use {key}: {properties[key]!r} of {queue.path}, and takes the default."
                )
                self.notices.append(Notice(code="unreadable-property", message=text))
        if "cpu" in settings.resources.max or "cpu" in settings.resources.guaranteed:
            text = f"The cpu of {queue.path} constrains nothing: YuniKorn counts a pod's CPU as vcore."
            self.notices.append(Notice(code="cpu-is-vcore", message=text))
        return replace(
            queue,
            max=unless_zero(parse_amounts(settings.resources.max)),
            guaranteed=unless_zero(parse_amounts(settings.resources.guaranteed)),
            policy=policy,
            max_applications=settings.max_applications,
        )

    def _keep(self, queue: Queue) -> None:
        """Deal with a queue that the file does not name."""
        if queue.managed:
            text = f"queues.yaml leaves out {queue.path}. It keeps its settings until it is empty."
            self.notices.append(Notice(code="queue-removed", message=text))
            return
        template, handed = next(self._templates[path] for path in queue.lineage if path in self._templates)
        if template is None or not queue.leaf:
            return
        self.queues[queue.path] = self._with_settings(queue, template, {**handed, **template.properties})
        if self.queues[queue.path] != queue:
            text = (
                f"The dynamic queue {queue.path} is given the new childtemplate here. A running YuniKorn "
                "applies a template only when it creates the queue."
            )
            self.notices.append(Notice(code="template-applied", message=text))

    def _rejections(self, queue: Queue) -> Iterator[Notice]:
        """Warn of what would make YuniKorn refuse the file, but still answer questions about it."""
        for what, excess in self._contradictions(queue):
            if excess:
                text = f"YuniKorn would reject queues.yaml: in {queue.path}, {what} by {spelled(excess)}."
                yield Notice(code="invalid-configuration", message=text)

    def _contradictions(self, queue: Queue) -> Iterator[tuple[str, Amounts]]:
        if queue.path == "root":
            return
        yield "the guarantee exceeds the max", above(queue.guaranteed, queue.max)
        for path in queue.lineage[1:-1]:
            yield f"the max exceeds that of {path}", above(queue.max, self.queues[path].max)
        if not queue.leaf:
            children = (
                self.queues[path] for path in self._templates if path.rpartition(".")[0] == queue.path
            )
            promised = total(child.guaranteed for child in children)
            yield "the children's guarantees exceed its own", above(promised, queue.guaranteed)
            yield "the children's guarantees exceed its max", above(promised, queue.max)


def _inherited(properties: _Properties) -> _Properties:
    """Children inherit both delays and `disabled`, but no fence and no offset."""
    return {
        key: value
        for key, value in properties.items()
        if key.endswith("preemption.delay") or (key, value.lower()) == ("preemption.policy", "disabled")
    }
