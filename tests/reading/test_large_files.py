"""Files that are read one object at a time: odd values, faults far down, and the limit on size."""

import gzip
import json
import random

import pytest
import yaml

import reprieve
from reprieve.reading import limits
from reprieve.reading.files import read_file, read_paths
from reprieve.reading.manifests import entries
from reprieve.reading.objects import api_objects
from tests.reading.test_reading import ITEMS, TEXT, as_json, saved

WORDS = [
    *(
        "a",
        "no",
        "null",
        "true",
        "True",
        "~",
        "",
        " ",
        "007",
        "12",
        "-3",
        "1.5",
        "1e3",
        "12:30",
        "a: b",
        "a #b",
    ),
    *(
        "- a",
        "a\nb",
        "a\n\n",
        " a\n- b\n---\n",
        "it's",
        'say "x"',
        "\\",
        '\\"',
        "]}",
        "[{",
        "é\u2028",
        "&a",
        "*a",
    ),
    *("<<", "=", "x " * 60, "items", "\t", "nvidia.com/gpu"),
]
SLIPS = [
    "\n",
    " ",
    "  ",
    "- ",
    ": ",
    "#",
    " # c\n",
    '"',
    "'",
    "&a ",
    "*a",
    "---\n",
    "\t",
    "|",
    "[",
    "]",
    "}",
    ",",
]


def value(dice, depth):
    match dice.randrange(5 if depth else 2):
        case 0:
            return dice.choice(WORDS)
        case 1:
            return dice.choice([None, True, 0, -7, 2**70, 0.25, "word"])
        case 2:
            return [value(dice, depth - 1) for _ in range(dice.randrange(4))]
    keys = [dice.choice(WORDS if dice.random() < 0.1 else "abcde") for _ in range(dice.randrange(4))]
    return {key: value(dice, depth - 1) for key in keys}


@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_odd_values_are_read_as_they_were_written(suffix, tmp_path):
    dice = random.Random(0)
    items = [{"apiVersion": "v1", "kind": "Thing", "spec": value(dice, 4)} for _ in range(400)]
    whole = {"apiVersion": "v1", "items": items, "kind": "List"}
    text = json.dumps(whole, indent=2) if suffix == "json" else yaml.dump(whole, Dumper=yaml.CSafeDumper)
    documents = read_file(str(saved(tmp_path / f"x.{suffix}", text)))
    found = [each for document in documents for each in api_objects(document)]
    assert found == json.loads(json.dumps(items), parse_float=str)


@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_a_slip_anywhere_is_read_or_refused_and_never_crashes(suffix, tmp_path):
    dice, refused = random.Random(0), 0
    clean = as_json(ITEMS[:6], indent=1) if suffix == "json" else yaml.safe_dump(ITEMS[:6])
    for _ in range(300):
        place = dice.randrange(len(clean))
        text = clean[:place] + dice.choice(["", *SLIPS]) + clean[place + dice.randrange(3) :]
        try:
            list(entries(read_paths([saved(tmp_path / f"x.{suffix}", text)])))
        except reprieve.InputError:
            refused += 1
    assert 0 < refused < 300


def test_a_fault_far_down_is_named_by_its_line(tmp_path):
    text = "items:\n" + "".join(yaml.safe_dump([each]) for each in ITEMS) * 100
    line = text.count("\n") + 2
    for rest, said in [(b"- a: b\n\tc: d\n", "not valid YAML"), (b"- a: b\n  c: \xe9t\n", "not UTF-8")]:
        with pytest.raises(reprieve.InputError, match=f"line {line}: {said}"):
            reprieve.load(saved(tmp_path / "x.yaml", text.encode() + rest + b"kind: List\n"))


@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_a_fault_in_a_large_file_names_the_file_the_object_and_the_field(suffix, tmp_path):
    bad = yaml.safe_load(TEXT.replace("count: 1", "count: many", 1))["items"]
    items = json.loads(as_json([*ITEMS * 100, *bad, *ITEMS]))
    text = json.dumps(items) if suffix == "json" else yaml.dump(items, Dumper=yaml.CSafeDumper)
    with pytest.raises(reprieve.InputError, match="not 'many'") as caught:
        reprieve.load(path := saved(tmp_path / f"x.{suffix}", text))
    error = caught.value
    assert (error.file, error.field) == (str(path), "spec.podSets[0].count")
    assert error.object.startswith("Workload ")


HUGE = {
    "document": lambda lines: f"apiVersion: v1\nkind: ConfigMap\ndata:\n{lines}",
    "second": lambda lines: f"a: b\n---\ndata:\n{lines}---\nc: d\n",
    "inner-items": lambda lines: f"kind: Pod\nspec:\n  items:\n{lines}",
    "item": lambda lines: f"apiVersion: v1\nitems:\n- kind: ConfigMap\n  data:\n{lines}kind: List\n",
    "flow": lambda lines: "{kind: ConfigMap, data: [" + lines.replace("  - x\n", "1,2,3,") + "]}",
}


@pytest.mark.parametrize("shape", HUGE)
def test_a_huge_yaml_object_is_refused(shape, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "OBJECT_BYTES", 1 << 20)
    with pytest.raises(reprieve.InputError, match="one object is larger than the limit of 1 MiB"):
        reprieve.load(saved(tmp_path / "x.yaml", HUGE[shape]("  - x\n" * 200_000)))


@pytest.mark.parametrize("name", ["block.yaml", "flow.yaml", "list.json"])
def test_the_limit_is_on_each_item_and_not_on_their_list(name, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "OBJECT_BYTES", 200_000)
    whole = {"apiVersion": "v1", "items": json.loads(as_json(ITEMS * 100)), "kind": "List"}
    text = yaml.dump(whole, Dumper=yaml.CSafeDumper) if name == "block.yaml" else json.dumps(whole)
    assert len(text) > 2 * limits.OBJECT_BYTES
    assert reprieve.load(saved(tmp_path / name, text)).pending() == reprieve.from_objects(ITEMS).pending()


@pytest.mark.parametrize("count", [3, 30_000])
def test_records_without_a_kind_come_one_by_one_even_from_a_cut_file(count, tmp_path):
    records = [{"message": str(number)} for number in range(count)]
    text = json.dumps({"events": records, "next": "x"})
    assert list(read_file(str(saved(tmp_path / "a.json", text)), ["events"]))[:count] == records
    assert list(read_file(str(saved(tmp_path / "b.json", json.dumps(records)))))[:count] == records
    found = []
    with pytest.raises(EOFError):
        found.extend(read_file(str(saved(tmp_path / "c.gz", gzip.compress(text.encode())[:-9])), ["events"]))
    assert found[: count - 1] == records[:-1]
