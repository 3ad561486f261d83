"""The options for checkpoints and restarts, and the sentence that states them."""

from datetime import timedelta

import pytest

from reprieve.measures.assumptions import assumed_costs, checkpoint_seconds, span_seconds
from reprieve_models import InputError


@pytest.mark.parametrize(
    ("checkpoint", "restart", "words"),
    [
        ("1h", "0s", "save every 1h and restart at no cost"),
        ("none", "5m", "save no checkpoints and take 5m to restart"),
        (None, 0.5, "save no checkpoints and take 0.5s to restart"),
        ("continuous", 90, "save continuously and take 1m30s to restart"),
        (timedelta(days=1, minutes=5), timedelta(0), "save every 24h5m and restart at no cost"),
    ],
)
def test_the_sentence_says_what_was_given(checkpoint, restart, words):
    said = assumed_costs(checkpoint_seconds(checkpoint), span_seconds(restart, "restart"))
    assert said.startswith(f"Assumes that jobs {words}, unless")


@pytest.mark.parametrize("checkpoint", ["0", "soon", -1, timedelta(0)])
def test_an_unclear_interval_is_refused(checkpoint):
    with pytest.raises(InputError, match="checkpoint"):
        checkpoint_seconds(checkpoint)
