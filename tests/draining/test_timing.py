"""When each victim of a drain goes, and what `--execute` refuses before it reaches any cluster."""

import json
from datetime import datetime

import pytest

import reprieve
from tests import builders as b
from tests.cli.test_review import command, written


@pytest.fixture
def minutes(tmp_path):
    """A job of 4 GPUs has run for 45 minutes. Return when it goes, and what it waits for."""

    def planned(*flags, interval=None, more=()):
        job = b.running("q/job", 4, hosts=["n1"], minutes=45)
        job["metadata"]["annotations"] = {"reprieve/checkpoint-interval": interval} if interval else {}
        file = written(tmp_path / "c.json", *b.topology(), b.node("n1"), *b.queue("q", 8), job, *more)
        [victim] = json.loads(command("drain", file, "--node=n1", f"--now={b.ago(0)}", "-ojson", *flags)[1])[
            "victims"
        ]
        goes = datetime.fromisoformat(victim["evict_at"] or b.ago(0))
        return (goes - b.NOW).total_seconds() / 60, victim["waits_for"]

    return planned


def test_a_victim_waits_in_proportion_to_the_harm_and_never_past_a_limit(minutes):
    assert minutes() == (0, None)
    assert minutes("--patience") == ((1 + 3) * 20 / 2, "finish")
    assert minutes("--deadline=10m") == minutes("--patience", "--max-hold=queue:q=10m") == (10, "finish")
    assert minutes(f"--deadline={b.ago(-7)}") == (7, "finish")
    assert minutes(f"--deadline={b.ago(7)}") == (0, None)
    assert minutes(more=[b.policy(patience={"maxHold": "5m"})]) == (5, "finish")


def test_a_victim_goes_just_after_a_checkpoint_that_comes_before_the_deadline(minutes):
    assert minutes("--patience", interval="30m") == (16, "checkpoint")
    assert minutes("--deadline=15m", interval="30m") == (15, "finish")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--execute"], "needs a live Kueue"),
        (["--execute", "dump.yaml"], "takes no files"),
        (["--execute", "--overlay=change.yaml"], "takes no --overlay"),
        (["--execute", "--running=q/job"], "takes no --running"),
        (["--yes"], "without --execute"),
        (["--deadline=soon"], "a duration such as"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(flags, cause):
    with pytest.raises(reprieve.InputError, match=cause):
        command("drain", "--node=n1", *flags)
