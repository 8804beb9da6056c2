"""Where a sorted log is cut into lives. Restarts, events and marks of failure each add their cuts."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

OPEN, FAILED, REPLACED = 0, 1, 2


@dataclass
class Cuts:
    """What happens at each row of a sorted log. Each array has shape (rows,).

    Attributes:
        begins: Whether a life begins at the row for a reason of its own. One also begins after each ending.
        ending: `FAILED` or `REPLACED` if a life ends at the row, or else `OPEN`.
        unlogged: At an ending, the time from the row to the event, on the log's clock.
        born: At a life's first row, the time on the log's clock at which it was new. NaN if no event says so.
        after_failure: Whether the row was logged while the machine was failed, and so is in no life.
        set_aside: Whether the row's machine is in service and has a faulty row, so that it has no lives at all.
        renewed: The machines whose current life began after their last row.
    """

    begins: np.ndarray
    ending: np.ndarray
    unlogged: np.ndarray
    born: np.ndarray
    after_failure: np.ndarray
    set_aside: np.ndarray
    renewed: set[int] = field(default_factory=set)

    @classmethod
    def at(cls, begins: np.ndarray) -> Self:
        """Start from the rows at which a machine's log begins, or its clock starts again."""
        return cls(
            begins=begins.copy(),
            ending=np.full(len(begins), OPEN, np.int8),
            unlogged=np.zeros(len(begins)),
            born=np.full(len(begins), np.nan),
            after_failure=np.zeros(len(begins), bool),
            set_aside=np.zeros(len(begins), bool),
        )

    def offsets(self) -> np.ndarray:
        """Give the first row of each stretch between the cuts so far, and then the number of rows."""
        starts = self.begins | np.append(True, self.ending[:-1] != OPEN)
        return np.append(np.flatnonzero(starts), len(starts))


def find_runs(is_true: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the runs of true rows. None crosses from one stretch into the next.

    Args:
        is_true: Shape (rows,).
        offsets: Each stretch's first row, and then the number of rows.

    Returns:
        Each run's first row, and its last.
    """
    continues = np.append(False, is_true[1:] & is_true[:-1])
    continues[offsets[:-1]] = False
    return np.flatnonzero(is_true & ~continues), np.flatnonzero(is_true & ~np.append(continues[1:], False))


def stretch_of(rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Find the stretch that each of some rows lies in."""
    return np.searchsorted(offsets, rows, side="right") - 1
