"""This module bounds the cost of bundles that share victims, far above what a split of costs can prove.

A split lets a plan take a little of very many bundles, and so share each victim among all its places. A real
plan takes few, and in a scattered cluster few places share much. The least eigenvalue of a matrix sees that.

Let y be 1 for each bundle of a plan and 0 for the others, and let their gains g add up to exactly K. Then:

1. A victim costs at least `2t - t*t` times its price, where t is any weighted sum of the y of its bundles.
   That factor is never above 1, and it is 0 if none of them is taken.
2. `y[a] * (g @ y / K - y[a])` is 0, so any multiple of it may be added.
3. `y[a] * y[b]` is never negative, and is 0 for two bundles of one place, so it may be subtracted.

As `y[a]` is its own square, the sum is a quadratic form in `sqrt(g) * y`, whose squared length is K. So the
plan costs at least K times the least eigenvalue of that form. This holds for any weights and multiples, and
an ascent only makes it tighter. It is the dual of a semidefinite relaxation of minimum k-union.
"""

from collections import deque
from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Floats, Ints
from reprieve.search.bounds import MARGIN
from reprieve.search.bundles import Bundles

_MOST_BUNDLES = 1100
"""The most bundles for which this bound is tried. A step takes time in the cube of their number."""
_SMOOTHING = np.geomspace(0.15, 0.0007, 70)
"""For each step, how near to the least eigenvalue the others still count, if a unit of gain costs about 1."""
_MEMORY = 7
"""The steps from which the ascent estimates the curvature."""
_TRIES = 4
"""The most lengths at which a step is tried."""


class _Point(NamedTuple):
    """A choice of weights and multiples, with the eigenvalues of its form in rising order."""

    multiples: Floats
    values: Floats
    vectors: Floats
    least: float
    """No plan costs less, whatever was lost in rounding."""


class _Slope(NamedTuple):
    """A smooth stand-in for the bound at one point."""

    value: float
    gradient: Floats
    scale: Floats
    """How far each multiple should move for its gradient. Those of seldom taken bundles move further."""


def has_spectral_bound(bundles: Bundles) -> bool:
    return bundles.complete and len(bundles.gain) + int(bundles.gain.max()) <= _MOST_BUNDLES


def spectral_bounds(bundles: Bundles, each: Ints) -> Iterator[int]:
    """After each step, yield a sum of these costs that no plan goes below. They rise, though not always."""
    from threadpoolctl import threadpool_limits  # Few decisions come this far.

    unit = max(bundles.split(each).least, 1) / bundles.needed
    # On a busy machine, numpy's threads wait for each other many times longer than the work takes.
    with threadpool_limits(1, "blas"):
        for least in _ascend(_Form(bundles, each[bundles.rows] / unit)):
            yield ceil(least * unit)


def _ascend(form: "_Form") -> Iterator[float]:
    """Yield the bound at each point that is tried, on a climb whose smoothing falls at each step."""
    point = form.at(form.start)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    for smoothing in _SMOOTHING:
        here = form.slope(point, smoothing)
        step = _direction(here, history, smoothing)
        for _ in range(_TRIES):
            trial = form.at(point.multiples + step)
            yield trial.least
            if (there := form.slope(trial, smoothing)).value >= here.value:
                point, change = trial, here.gradient - there.gradient
                if step @ change > MARGIN:
                    history.append((step, change))
                break
            step = step / 3
        else:
            history.clear()


def _direction(slope: _Slope, history: deque[tuple[Floats, Floats]], smoothing: float) -> Floats:
    """Return the step of L-BFGS, from earlier steps and the fall of the gradient along each."""
    direction, parts = slope.gradient.copy(), []
    for step, change in reversed(history):
        parts.append(step @ direction / (step @ change))
        direction -= parts[-1] * change
    length = smoothing / 5
    if history:
        step, change = history[-1]
        length = float(step @ change / (change * slope.scale @ change))
    direction *= slope.scale * length
    for step, change in history:
        direction += step * (parts.pop() - change @ direction / (step @ change))
    return direction


class _Form:
    """The quadratic form, as a function of one vector that has the multiples of rules 1, 2 and 3 in turn."""

    def __init__(self, bundles: Bundles, prices: Floats) -> None:
        # A plan with no needless bundle overshoots by less than one gain. Free fillers make its sum exact.
        fillers = np.arange(bundles.gain.max() - 1)
        self._gain = np.append(bundles.gain, np.ones_like(fillers))
        self._total = bundles.needed + len(fillers)
        self._norm = np.outer(self._gain, self._gain) ** -0.5
        place, size = np.append(bundles.place, -1 - fillers), len(self._gain)
        self._rivals = (place[:, None] == place) & ~np.eye(size, dtype=bool)
        # A victim of one bundle is simply part of its price.
        counts = np.bincount(bundles.member)
        shared = counts[bundles.member] > 1
        self._own = np.bincount(bundles.owner, prices[bundles.member] * ~shared, size)
        self._bundle = bundles.owner[shared]
        victims, self._victim = np.unique(bundles.member[shared], return_inverse=True)
        self._roots = np.sqrt(prices[victims])
        weights = (self._roots / counts[victims])[self._victim]
        self.start = np.concatenate([weights, np.zeros(size), np.full(size * size, 0.1 / self._total**0.5)])

    def at(self, multiples: Floats) -> _Point:
        weights, sums, pairs = self._parts(multiples)
        matrix = np.outer(sums, self._gain / self._total) - weights @ weights.T
        matrix -= np.where(self._rivals, pairs, pairs * pairs)
        matrix += np.diag(self._own + 2 * weights @ self._roots - sums)
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 * self._norm)
        magnitude = self._own.max() + self._roots @ self._roots + multiples @ multiples + len(sums)
        return _Point(multiples, values, vectors, self._total * (values[0] - MARGIN * magnitude))

    def slope(self, point: _Point, smoothing: float) -> _Slope:
        """Take a soft minimum of the eigenvalues, as the least alone has a kink wherever two of them meet."""
        weights, _, pairs = self._parts(point.multiples)
        shares = np.exp((point.values[0] - point.values) / smoothing)
        near = shares > 1e-6
        vectors = point.vectors[:, near] * np.sqrt(
            shares[near] / shares.sum() * self._total / self._gain[:, None]
        )
        together = vectors @ vectors.T
        taken, bundle, victim = together.diagonal(), self._bundle, self._victim
        overlap = (vectors[bundle] * (weights.T @ vectors)[victim]).sum(axis=1)
        gradient = [
            2 * (taken[bundle] * self._roots[victim] - overlap),
            together @ self._gain / self._total - taken,
            (-together * np.where(self._rivals, 1, 2 * pairs)).ravel(),
        ]
        scale = (taken + taken.mean() / 4) ** -0.5
        return _Slope(
            self._total * (point.values[0] - smoothing * np.log(shares.sum())),
            np.concatenate(gradient),
            np.concatenate([scale[bundle], scale, np.outer(scale, scale).ravel()]),
        )

    def _parts(self, multiples: Floats) -> tuple[Floats, Floats, Floats]:
        """Each weight comes multiplied by the root of its victim's price."""
        size = len(self._gain)
        listed, sums, pairs = np.split(multiples, [len(self._bundle), len(self._bundle) + size])
        weights = np.zeros((size, len(self._roots)))
        weights[self._bundle, self._victim] = listed
        return weights, sums, pairs.reshape(size, size)
