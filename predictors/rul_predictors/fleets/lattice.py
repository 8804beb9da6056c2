"""The window lengths L and neighbour counts M that are worth trying on a fleet."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from rul_predictors.errors import InputError
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.support.arguments import check_whole
from rul_predictors.support.indexing import spread_evenly

type Point = tuple[int, int]
"""(L, M): a window length in sampling steps, and a number of neighbours."""

_MAX_VALUE = 10_000_000
_MAX_TUNED_POINTS = 32
_NEIGHBOR_COUNTS = (2, 3, 5, 8, 12, 20, 30, 50, 75, 100, 150, 250, 400)
_PAPERS_NEIGHBORS = 150
_COARSE_WINDOWS, _COARSE_NEIGHBOR_COUNTS = 11, 7


@dataclass(frozen=True)
class Lattice:
    """A grid of points (L, M).

    A *position* is a pair (x, y), each from 0 to 1. The values of L are evenly spaced along x, and those of M along y.

    Args:
        windows: The values of L, in sampling steps, in rising order.
        neighbors: The values of M, in rising order.

    Example:
        >>> lattice = Lattice.of(windows=[10, 20, 30], neighbors=[5, 150])
        >>> lattice.nearest(0.4, 0.9)
        (20, 150)
        >>> lattice.position(25, 5)
        (0.75, 0.0)
    """

    windows: tuple[int, ...]
    neighbors: tuple[int, ...]

    @classmethod
    def of(cls, windows: Sequence[int], neighbors: Sequence[int]) -> Self:
        """Make a lattice from a user's values, in any order.

        Args:
            windows: The values of L, in sampling steps, each at least 2.
            neighbors: The values of M, each at least 1.

        Returns:
            The lattice, with repeats dropped.

        Raises:
            InputError: If an axis is empty, or a value is not a whole number in range.
        """
        if len(windows) == 0 or len(neighbors) == 0:
            raise InputError("windows and neighbors each need at least one value")
        lengths = {check_whole("window", value, least=2) for value in windows}
        counts = {check_whole("n_neighbors", value, least=1) for value in neighbors}
        return cls(windows=tuple(sorted(lengths)), neighbors=tuple(sorted(counts)))

    @classmethod
    def for_fleet(
        cls, fleet: Fleet, windows: Sequence[int] | None = None, neighbors: Sequence[int] | None = None
    ) -> Self:
        """Make the lattice that suits a fleet's lives and size.

        Args:
            fleet: The fleet.
            windows: The values of L, in place of the usual ones.
            neighbors: The values of M, in place of the usual ones.

        Returns:
            The lattice. For FD001, L is 10, 15 ... 150, and M is 2, 3, 5 ... 400.
        """
        if windows is None:
            windows = _window_choices(fleet)
        if neighbors is None:
            neighbors = _neighbor_choices(fleet)
        return cls.of(windows, neighbors)

    @classmethod
    def coarse(cls, fleet: Fleet, windows: Sequence[int] | None = None, neighbors: Sequence[int] | None = None) -> Self:
        """Thin a fleet's usual lattice. Points that lie closer together than these differ mostly by luck.

        Args:
            fleet: The fleet.
            windows: The values of L, in place of the thinned ones.
            neighbors: The values of M, in place of the thinned ones.

        Returns:
            Up to 11 values of L by 7 of M, with the default point among them.
        """
        default_window, default_neighbors = default_point(fleet)
        if windows is None:
            windows = _thinned(_window_choices(fleet), _COARSE_WINDOWS, kept=default_window)
        if neighbors is None:
            neighbors = _thinned(_neighbor_choices(fleet), _COARSE_NEIGHBOR_COUNTS, kept=default_neighbors)
        return cls.of(windows, neighbors)

    @property
    def points(self) -> list[Point]:
        """Every (L, M), in order of L and then of M."""
        return list(product(self.windows, self.neighbors))

    def nearest(self, x: float, y: float) -> Point:
        """Find the point nearest to a position.

        Args:
            x: The position along the values of L, from 0 to 1.
            y: The position along the values of M, from 0 to 1.

        Returns:
            (L, M).
        """
        column = round(x * (len(self.windows) - 1))
        row = round(y * (len(self.neighbors) - 1))
        return self.windows[column], self.neighbors[row]

    def position(self, window: float, n_neighbors: float) -> tuple[float, float]:
        """Find the position of any L and M. Values beyond the lattice go to its edge.

        Args:
            window: L, in sampling steps.
            n_neighbors: M.

        Returns:
            (x, y), each from 0 to 1.
        """
        x = np.interp(window, self.windows, np.linspace(0, 1, len(self.windows)))
        y = np.interp(n_neighbors, self.neighbors, np.linspace(0, 1, len(self.neighbors)))
        return float(x), float(y)

    def snap(self, point: Point) -> Point:
        """Move a point onto the lattice.

        Args:
            point: Any (L, M).

        Returns:
            The lattice's nearest (L, M).
        """
        x, y = self.position(*point)
        return self.nearest(x, y)


def _thinned(values: tuple[int, ...], most: int, kept: int) -> list[int]:
    """Take evenly spaced values, with `kept` in place of the one that is nearest to it."""
    some = spread_evenly(np.array(values), most)
    some[np.argmin(np.abs(some - kept))] = kept
    return some.tolist()


def _window_choices(fleet: Fleet) -> tuple[int, ...]:
    """Return about 30 evenly spaced lengths, up to at least 70% of the median life."""
    # The spacing is the round number (1, 2, 3, 5, 7, 10, 20 ...) that is nearest to a fortieth of the median life.
    round_numbers = np.outer(10 ** np.arange(8), [1, 2, 3, 5, 7]).ravel()
    misfit = np.abs(np.log(round_numbers * 40 / fleet.life))
    spacing = int(round_numbers[np.argmin(misfit)])

    last_multiple = max(30, round(0.7 * fleet.life / spacing))
    last_multiple = min(last_multiple, int(fleet.life / spacing))  # No window is longer than the median life,
    last_multiple = max(last_multiple, 3)  # unless that would leave fewer than two lengths.
    return tuple(spacing * multiple for multiple in range(2, last_multiple + 1))


def _neighbor_choices(fleet: Fleet) -> tuple[int, ...]:
    """Return roughly geometric counts, up to a tenth of the fleet's rows."""
    most = max(3, len(fleet.time) / 10)
    return tuple(count for count in _NEIGHBOR_COUNTS if count <= most)


def default_point(fleet: Fleet) -> Point:
    """Choose L and M without tuning.

    Args:
        fleet: The training units.

    Returns:
        The paper's (75, 150) on FD001. Elsewhere L is about the same share of the median life, and M is smaller if
        the fleet has few rows.
    """
    windows = _window_choices(fleet)
    middle = max(0, len(windows) // 2 - 1)
    most_neighbors = _neighbor_choices(fleet)[-1]
    return windows[middle], min(_PAPERS_NEIGHBORS, most_neighbors)


def check_point(fleet: Fleet, window: int | None, n_neighbors: int | None) -> Point:
    """Check a user's L and M, and fill in either that is missing.

    Args:
        fleet: The training units, which set the defaults.
        window: L, in sampling steps, or None.
        n_neighbors: M, or None.

    Returns:
        (L, M) as plain integers.

    Raises:
        InputError: If either is not a whole number in range.
    """
    default_window, default_neighbors = default_point(fleet)
    if window is None:
        window = default_window
    if n_neighbors is None:
        n_neighbors = default_neighbors
    window = check_whole("window", window, least=2, most=_MAX_VALUE)
    n_neighbors = check_whole("n_neighbors", n_neighbors, least=1, most=_MAX_VALUE)
    return window, n_neighbors


def check_points(fleet: Fleet, points: Sequence[Point]) -> tuple[Point, ...]:
    """Check a user's list of points (L, M).

    Args:
        fleet: The training units.
        points: Pairs of whole numbers.

    Returns:
        The points, in order and without repeats.

    Raises:
        InputError: If one is not such a pair, or there are more than 32.
    """
    try:
        pairs = [(window, n_neighbors) for window, n_neighbors in points]
    except (TypeError, ValueError):
        raise InputError(f"tuned_points must be a list of pairs (L, M), such as [(100, 20)]; got {points!r}") from None
    if len(pairs) > _MAX_TUNED_POINTS:
        raise InputError(f"tuned_points may have up to {_MAX_TUNED_POINTS} points; got {len(pairs)}")
    return tuple(dict.fromkeys(check_point(fleet, *pair) for pair in pairs))
