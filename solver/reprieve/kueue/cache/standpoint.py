"""A cohort tree as one of its queues sees it. It depends on nothing but who is under whom."""

from collections.abc import Sequence

import numpy as np

from reprieve.common.arrays import Ints


class Standpoint:
    def __init__(self, paths: Ints, path: Sequence[int]) -> None:
        """`paths` is `Tree.paths`, and `path` the queue's own."""
        size = paths.shape[1]
        self.ours = np.zeros(size + 1, dtype=bool)
        """Marks the members of our path. One more, unmarked, stands for no member."""
        levels = [len(path) - 1] * size
        for level, index in enumerate(path):
            self.ours[index], levels[index] = True, level
        self.level: Ints = np.minimum.reduce(np.array(levels).take(paths))
        """For each member, how far above our queue its path joins ours."""
        self.joins: Ints = self.ours.take(paths).argmax(axis=0) * size + paths[0]
        """For each member, where in `paths.flat` that is."""
        self.branches: dict[int, Sequence[int]] = {}
