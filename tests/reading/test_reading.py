"""Files as people save them, bad files, and the limits."""

import gzip
import io
import json
import re
import sys

import pytest
import yaml

import reprieve
from reprieve.cluster import state_of
from reprieve.reading import limits
from tests import builders as b
from tests.shared import ROOT, shared

TEXT = (ROOT / "examples/gpu-cluster.yaml").read_text()
ITEMS = yaml.safe_load(TEXT)["items"]
DOCUMENTS = yaml.safe_dump_all(ITEMS)


def plans(*paths):
    cluster = reprieve.load(*paths)
    return [reprieve.solve(cluster, name) for name in cluster.pending()]


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def as_json(value, **options):
    return json.dumps(value, default=lambda moment: moment.isoformat(), **options)


CLEAN = plans(ROOT / "examples/gpu-cluster.yaml")
FORMS = {
    "crlf.yaml": TEXT.replace("\n", "\r\n"),
    "bom.yaml": "\ufeff" + TEXT,
    "powershell.yaml": TEXT.encode("utf-16"),
    "bom.json": "\ufeff" + as_json({"apiVersion": "v1", "items": ITEMS, "kind": "List"}, indent=4),
    "array.json": as_json(ITEMS),
    "two-lists.json": "".join(
        as_json({"items": each, "kind": "List"}, indent=2) for each in (ITEMS[:3], ITEMS[3:])
    ),
    "escapes.json": as_json(ITEMS).replace(":00", "\\u003a00"),
    "lines.jsonl": "\n".join(map(as_json, ITEMS)),
    "json-in-a.yaml": as_json({"kind": "List", "apiVersion": "v1", "items": ITEMS}),
    "no-suffix": DOCUMENTS,
    "empty-documents.yaml": "---\n# nothing\n---\n"
    + DOCUMENTS.replace("---\n", "---\n\n--- # next\n")
    + "---\n",
    "packed.yaml.gz": gzip.compress(TEXT.encode()),
    "quoted.yaml": re.sub(r"(priority|count): (\d+)", r'\1: "\2"', TEXT),
    "unquoted.yaml": TEXT.replace("'16'", "16").replace("'True'", "True"),
    "warnings.yaml": "Warning: v1beta1 is deprecated. Use v1beta2: it is newer\n" * 2 + TEXT,
    "warnings.json": "W1227 10:00:00.000001    7 warnings.go:70] old\nNo resources found\n" + as_json(ITEMS),
    "powershell.json": ("Warning: old\r\n" + as_json(ITEMS, indent=4)).encode("utf-16"),
    "big-endian.json.gz": gzip.compress(("\ufeff" + as_json(ITEMS)).encode("utf-16-be")),
    "other-kinds.yaml": DOCUMENTS + "---\n{apiVersion: apps/v1, kind: Deployment}\n"
    "---\n{apiVersion: other.io/v1, kind: Workload, metadata: {name: x}}\n",
    "twice.yaml": f"{DOCUMENTS}---\n{DOCUMENTS}",
}


@pytest.mark.parametrize("name", FORMS)
def test_another_way_of_saving_gives_the_same_plans(name, tmp_path):
    assert FORMS[name] != TEXT and CLEAN[0].victims
    assert plans(saved(tmp_path / name, FORMS[name])) == CLEAN


def test_a_folder_is_read_with_its_subfolders_but_not_its_hidden_or_other_files(tmp_path):
    for index, item in enumerate(ITEMS):
        saved(tmp_path / item["kind"] / f"{index}.yml", yaml.safe_dump(item))
    saved(tmp_path / ".git/x.yaml", "{")
    saved(tmp_path / "README.md", "{")
    assert plans(tmp_path) == CLEAN


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT.encode()))))
    assert plans("-") == CLEAN


def test_anchors_and_merge_keys(tmp_path):
    text = """
- &flavor {apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: a}}
- {<<: *flavor, metadata: {name: no}}
"""
    assert (
        reprieve.load(saved(tmp_path / "x.yaml", text)).source("ResourceFlavor", "no")["kind"]
        == "ResourceFlavor"
    )


def test_the_recorded_dump_gives_the_same_plans_however_it_is_saved(tmp_path):
    path = shared("recordings/classical/mid.yaml")
    text, clean = path.read_text(), plans(path)
    items = yaml.load(text, yaml.CSafeLoader)["items"]
    for index in range(3):
        saved(
            tmp_path / f"parts/{index}.yaml",
            "# part\n---\n---\n" + yaml.dump_all(items[index::3], Dumper=yaml.CSafeDumper),
        )
    windows = saved(tmp_path / "windows.yaml", "\ufeff" + text.replace("\n", "\r\n"))
    assert len(clean) > 20
    for each in (tmp_path / "parts", windows, saved(tmp_path / "all.json", as_json(items))):
        assert plans(each) == clean


def test_both_api_versions_of_an_object_read_to_the_same_model():
    old, new = (
        state_of(reprieve.load(shared(f"recordings/classical/{name}.yaml"))).store
        for name in ("mid-v1beta1", "mid")
    )
    compared = set()
    for kind, entries in old.kinds.items():
        for key, entry in entries.items():
            other = new.entries(kind).get(key)
            if (
                other
                and len({each.manifest()["metadata"]["resourceVersion"] for each in (entry, other)}) == 1
            ):
                assert entry.model == other.model, key
                compared.add(kind)
    assert compared >= {"ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor", "Workload"}


@pytest.mark.parametrize(
    "files", [["classical/mid-v1beta1.yaml"], ["fair-sharing/mid.yaml", "fair-sharing/kueue-config.yaml"]]
)
def test_every_pending_workload_of_a_real_dump_is_answered(files):
    found = plans(*(shared(f"recordings/{each}") for each in files))
    assert {plan.proof for plan in found} == {"optimal"} and any(plan.victims for plan in found)


BAD = {
    "quantity.yaml": (
        TEXT.replace("'16'", "16 GPUs"),
        r"quantity.yaml: ClusterQueue speech: "
        r"spec.resourceGroups\[0\].flavors\[0\].resources\[0\].nominalQuota",
    ),
    "policy.yaml": (
        TEXT.replace(": Any", ": any"),
        "ClusterQueue speech: spec.preemption.reclaimWithinCohort",
    ),
    "version.yaml": (TEXT.replace("v1beta2", "v2"), "apiVersion: v2 is not known"),
    "cut.yaml": (TEXT[: len(TEXT) // 2], "truncated"),
    "cut.json": (as_json(ITEMS)[:-90], "truncated"),
    "cut.yaml.gz": (gzip.compress(TEXT.encode())[:-90], "truncated"),
    "joined.yaml": (DOCUMENTS.replace("---\n", ""), "`---` missing"),
    "conflict.yaml": (
        DOCUMENTS + "---\n" + DOCUMENTS.replace("cohortName: lab", "cohortName: other"),
        "ClusterQueue speech: spec.cohortName conflicts with the copy in .*conflict.yaml",
    ),
    "cycle.json": (
        as_json([*ITEMS, b.cohort("lab", "top"), b.cohort("top", "lab")]),
        "cycle.json: Cohort .*cycle",
    ),
    "kind.yaml": (TEXT.replace("kind: Workload", "kind: workload", 1), "did you mean Workload"),
    "tab.yaml": ("a:\n\tb: 1", "line 2: not valid YAML"),
    "helm.yaml": ("kind: Workload\nmetadata:\n  name: {{ .Values.name }}", "template"),
    "latin.yaml": (b"# \xe9t\xe9\n" + TEXT.encode(), "line 1: not UTF-8"),
    "forbidden.yaml": ("Error from server (Forbidden): no pods\n" + TEXT, "kubectl failed.*no pods"),
    "below.yaml": (TEXT + 'error: the server has no type "cohorts"\n', "kubectl failed.*cohorts"),
    "below.json": (as_json(ITEMS) + "\nError from server (Forbidden): no pods", "kubectl failed.*no pods"),
    "between.json": (f"{as_json(ITEMS)}\nWarning: old\n{as_json(ITEMS)}", "without `2>&1`: Warning: old"),
    "wrapped.json": ("kubectl : Warning: old\nAt line:1 char:1\n" + as_json(ITEMS), "without `2>&1`"),
    "empty.yaml": ("", "found no Kueue objects"),
    "table.txt": ("NAME  QUEUE\njob-1  main", "expected a Kubernetes object"),
    "deep.json": ('{"a":' * 100_000, "limit of 100 levels"),
    "deep.yaml": ("[" * 100_000, "limit of 100 levels|maximum nesting depth"),
    "laughs.yaml": (
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
        "alias",
    ),
    "large.json.gz": (gzip.compress(b'{"a": "' + b"x" * limits.OBJECT_BYTES + b'"}'), "limit of 16 MiB"),
    "deep-item.json": (
        as_json(ITEMS).replace('"spec": {', f'"x": {"[" * 100}{"]" * 100}, "spec": {{'),
        "100 levels",
    ),
    "key.json": (
        as_json(ITEMS).replace('"count": 1', '"count": 1, "count": 2'),
        "Workload .*count is given twice",
    ),
    "items.json": (f'{{"kind": "List", "items": {as_json(ITEMS)}, "items": []}}', "items is given twice"),
    "comma.json": (as_json(ITEMS, indent=1).replace(",", "", 1), "line 4: not valid JSON"),
    "comment.json": (f'{{\n// saved today\n"items": {as_json(ITEMS)}}}', "line 2: not valid JSON"),
    "latin.json": (as_json(ITEMS).encode().replace(b"speech", b"\xe9t\xe9"), "not valid JSON: .*UTF-8"),
    "chain.json": (as_json([b.cohort(f"c{n}", f"c{n + 1}") for n in range(5000)]), "limit of 100"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(name, tmp_path):
    content, said = BAD[name]
    with pytest.raises(reprieve.InputError, match=said) as caught:
        reprieve.load(saved(tmp_path / name, content))
    assert name in str(caught.value) and caught.value.file == str(tmp_path / name)


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.yaml").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(reprieve.InputError, match="limit of 2 GiB"):
        reprieve.load(tmp_path / "huge.yaml")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("speech/fintune", "did you mean speech/finetune"),
        ("finetune", "did you mean speech/finetune"),
        ("vision/eval", "already holds quota"),
    ],
)
def test_a_workload_that_is_not_pending_is_refused(name, said):
    with pytest.raises(reprieve.InputError, match=said):
        reprieve.solve(reprieve.from_objects(ITEMS), name)
