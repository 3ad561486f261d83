"""Writes a review as JSON, and its counterexamples as files.

The counterexamples of one tree share its settings, which are most of each. Each object is therefore
serialised only once.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TextIO

from reprieve.cli.review_view import Key, counterexamples
from reprieve.common.outputs import replacing
from reprieve.diagnosis.editing import Json, as_yaml
from reprieve_models.reviews import Review

SUFFIX = ".counterexample.yaml"
_MOST_INDENTED = 5000
"""With more objects than this in its counterexamples, the JSON has one line for each guarantee."""


def _spelling(spell: Callable[[Json], str]) -> Callable[[Iterable[Json]], list[str]]:
    """Return a function that serialises objects, and remembers the text of each by its identity."""
    texts: dict[int, str] = {}
    return lambda objects: [
        texts.get(id(each)) or texts.setdefault(id(each), spell(each)) for each in objects
    ]


def write_json(found: Review, stream: TextIO) -> None:
    objects = sum(len(each.counterexample.objects) for each in found.guarantees if each.counterexample)
    if objects <= _MOST_INDENTED:
        stream.write(json.dumps(found.model_dump(mode="json"), indent=2) + "\n")
        return
    spelled = _spelling(json.dumps)
    stream.write(_left_open(found.model_dump(mode="json", exclude={"guarantees"})) + '"guarantees": [')
    for position, each in enumerate(found.guarantees):
        text = "null"
        if example := each.counterexample:
            rest = _left_open(example.model_dump(exclude={"objects"}))
            text = f'{rest}"objects": [{", ".join(spelled(example.objects))}]}}'
        rest = _left_open(each.model_dump(exclude={"counterexample"}))
        comma = "," if position else ""
        stream.write(f'{comma}\n{rest}"counterexample": {text}}}')
    stream.write("\n]}\n")


def _left_open(fields: Json) -> str:
    """Serialise an object to which one more field is yet to be added."""
    return json.dumps(fields).removesuffix("}") + ", "


def file_names(found: Review, folder: Path) -> dict[Key, Path]:
    names: dict[Key, Path] = {}
    taken = Counter[str]()
    for key in counterexamples(found):
        plain = re.sub(r"[^A-Za-z0-9.-]+", "-", "-".join(filter(None, key)))
        stem = plain[:150].strip(".-").lower() or "queue"
        taken[stem] += 1
        number = f"_{taken[stem]}" if taken[stem] > 1 else ""
        names[key] = folder / f"{stem}{number}{SUFFIX}"
    return names


def export_counterexamples(found: Review, files: Mapping[Key, Path]) -> None:
    spelled = _spelling(as_yaml)
    for key, example in counterexamples(found).items():
        if key in files:
            files[key].parent.mkdir(parents=True, exist_ok=True)
            with replacing(files[key]) as stream:
                stream.write("---\n".join(spelled(example.objects)))
