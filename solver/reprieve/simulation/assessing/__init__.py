"""This package is `assess`, which says whether reprieve is worth installing, from replays of a history.

`options` lists what an operator could do, `trials` replays one option on one part of the history, and
`choosing` picks among them. `quotas` proposes other quotas. `run` joins these steps, and `words` tells them.
"""
