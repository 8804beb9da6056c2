"""Putting a log's rows in order, machine by machine."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading.lives.cuts import Cuts
from rul_predictors.reading.log import Log
from rul_predictors.reading.table import Ledger
from rul_predictors.support.wording import counted, listing

_MIN_RUN = 3  # Time that starts again gives two rising runs of at least this many rows over the same times.


def find_row_numbers(log: Log) -> list[str]:
    """List the columns that number the rows of the file, and so differ even between repeats of a row.

    Args:
        log: The rows, in the file's order.

    Returns:
        Their names.
    """
    found = []
    for name, column in log.readings.items():
        head = column.to_numpy()[:100] if column.dtype == float else np.array([np.nan])
        if (head % 1 != 0).any() or len(set(head)) < len(head):
            continue
        steps = np.diff(column.to_numpy())
        counts_by_one = len(steps) > 1 and (steps == 1).all()
        is_long = len(steps) > 20
        rises_through_all = is_long and len(log.machines) > 2 and (steps > 0).all()
        is_shuffled_count = is_long and np.ptp(column.to_numpy()) == len(steps) and column.is_unique
        if counts_by_one or rises_through_all or is_shuffled_count:
            found.append(name)
    return found


def put_in_order(log: Log, restarts: bool, row_numbers: list[str], ledger: Ledger) -> tuple[Log, np.ndarray]:
    """Sort the rows by the machine's name and then by time, and drop exact repeats.

    Args:
        log: The rows, in the file's order.
        restarts: Whether a life begins wherever the clock starts again.
        row_numbers: Columns that do not count in comparing rows.
        ledger: Is told of repeats, and of rows that contradict each other.

    Returns:
        The sorted log, and whether each of its rows is a machine's first or follows a restart.
    """
    log = _with_sorted_names(log)
    times = log.clock.values
    # numpy sorts small whole numbers in one pass.
    by_machine = np.argsort(log.machine.astype(np.min_scalar_type(-len(log.machines) - 1)), kind="stable")
    stretch = np.empty(len(log), int)
    stretch[by_machine] = np.cumsum(_begins_stretch(log, by_machine, restarts))

    is_sorted = ((np.diff(times[by_machine]) > 0) | (np.diff(stretch[by_machine]) > 0)).all()
    order = by_machine if is_sorted else _sort_without_repeats(log, by_machine, stretch, row_numbers, ledger)
    if not log.schema.time:
        _warn_of_repeats(log, ledger)
    log, begins = log.take(order), np.diff(stretch[order], prepend=0) > 0

    if restarts and not log.schema.unit and len(log.machines) == 1:
        # Nothing says that these lives are one machine's, so each is predicted, and they may go into different folds.
        machine = np.cumsum(begins) - 1
        log = replace(log, machine=machine, machines=[str(n + 1) for n in range(machine[-1] + 1)])
    return log, begins


def set_aside_faulty(log: Log, cuts: Cuts, ledger: Ledger) -> dict[str, str]:
    """Take out the machines in service that have a faulty row, so that the others can still be predicted.

    Args:
        log: The sorted rows.
        cuts: Its `set_aside` is filled in.
        ledger: Is told of the rows that go.

    Returns:
        The first fault of each, by its name.

    Raises:
        InputError: If no machine is left.
    """
    faulty_rows = np.flatnonzero(log.table.faults > 0)
    if len(faulty_rows) == 0:
        return {}
    machines, firsts = np.unique(log.machine[faulty_rows], return_index=True)
    faults = {log.machine[row]: ledger.faults[log.table.faults[row]] for row in faulty_rows[firsts]}
    cuts.set_aside = np.isin(log.machine, machines)
    if cuts.set_aside.all():
        raise InputError(next(iter(faults.values())))

    if nameless := np.count_nonzero(log.machine < 0):
        ledger.drop(nameless, "they name no unit")
        ledger.warn(f"{faults.pop(-1)}; such rows ({nameless} in all) were dropped")
    unread = {log.machines[machine]: fault for machine, fault in faults.items()}
    if unread:
        ledger.drop(np.count_nonzero(cuts.set_aside) - nameless, f"unit {listing(list(unread), 5)} has faulty rows")
        ledger.warn(
            f"{counted(len(unread), 'unit')} could not be read; the first fault is at {next(iter(unread.values()))}"
        )
    return unread


def by_name(names: list[str]) -> list[int]:
    """Sort machines' names, as numbers if they all are.

    Args:
        names: The names.

    Returns:
        Their positions, in order.
    """
    if all(name.isdecimal() for name in names):
        return sorted(range(len(names)), key=lambda n: (len(names[n].lstrip("0")), names[n].lstrip("0"), names[n]))
    return sorted(range(len(names)), key=names.__getitem__)


def _with_sorted_names(log: Log) -> Log:
    ranking = by_name(log.machines)
    new_number = np.append(np.argsort(ranking), -1)  # A row with no machine keeps its -1.
    return replace(log, machines=[log.machines[n] for n in ranking], machine=new_number[log.machine])


def _begins_stretch(log: Log, rows: np.ndarray, restarts: bool) -> np.ndarray:
    """Tell which rows, in the file's order within each machine, are its first or follow a restart."""
    begins = np.diff(log.machine[rows], prepend=-2) != 0
    if not restarts:
        return begins
    if not log.schema.time:
        raise InputError(f"{log.table.source}: restarts needs a clock, and none was found; name it with time= (--time)")
    times = log.clock.values[rows]
    before = np.roll(times, 1)
    falls = (times < before) & ~begins
    if falls.sum() > (~begins).sum() / 3:
        raise InputError(f"{log.table.source}: to find restarts, each machine's rows must be in order, oldest first")
    # A row that is only a little out of order is no restart. The clock must fall at least half of the way back.
    earliest = pd.Series(times).groupby(log.machine[rows]).transform("min").to_numpy()
    return begins | (falls & (times - earliest < (before - earliest) / 2))


def _sort_without_repeats(
    log: Log, by_machine: np.ndarray, stretch: np.ndarray, row_numbers: list[str], ledger: Ledger
) -> np.ndarray:
    times = log.clock.values
    order = np.lexsort((times, stretch))
    is_tied = (np.diff(stretch[order]) == 0) & (np.diff(times[order]) == 0)
    earlier, later = order[:-1][is_tied], order[1:][is_tied]
    is_repeat = np.ones(len(later), bool)
    for _, column in log.readings.drop(columns=row_numbers).items():
        first, second = (column.iloc[rows].reset_index(drop=True) for rows in (earlier, later))
        is_repeat &= (first == second).to_numpy(bool, na_value=False) | (first.isna() & second.isna()).to_numpy()
    ledger.drop(is_repeat.sum(), "each repeats another")
    order = np.delete(order, np.flatnonzero(is_tied)[is_repeat] + 1)

    advice = f"{log.say_keys()}; if that is wrong, pass unit= (--unit) or time= (--time)"
    ledger.blame(
        log.table,
        _find_restarts(by_machine[~np.isin(by_machine, later[is_repeat])], stretch, times),
        lambda row: (
            f"time starts again within unit {log.machine_at(row)!r}. If a new life begins there, pass restarts=True "
            f"(--restarts). {advice}"
        ),
    )
    rival = dict(zip(later[~is_repeat], earlier[~is_repeat], strict=True))
    ledger.blame(
        log.table,
        later[~is_repeat],
        lambda row: (
            f"unit {log.machine_at(row)!r} already has a different row for this time, at "
            f"{log.table.place(rival[row])}. Keep one. {advice}"
        ),
    )
    return order


def _find_restarts(rows: np.ndarray, stretch: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the rows at which time starts again. Shuffled rows make only short rising runs, and so give none."""
    times = times[rows]
    is_new = np.diff(stretch[rows]) != 0
    falls = (np.diff(times) < 0) & ~is_new
    if falls.sum() > (~is_new).sum() / 8:
        return np.empty(0, int)

    found = []
    edges = np.concatenate([[0], np.flatnonzero(falls | is_new) + 1, [len(rows)]])
    for start, at, stop in zip(edges[:-2], edges[1:-1], edges[2:], strict=True):
        if falls[at - 1]:
            before, after = times[start:at], times[at:stop]
            covered_again = np.count_nonzero((before >= after[0]) & (before <= after[-1]))
            if min(covered_again, np.count_nonzero(after <= before[-1])) >= _MIN_RUN:
                found.append(rows[at])
    return np.array(found, int)


def _warn_of_repeats(log: Log, ledger: Ledger) -> None:
    readings = log.readings
    if readings.shape[1] <= 3:  # With so few columns, rows may well be the same by chance.
        return
    hashes = pd.util.hash_pandas_object(readings, index=False).to_numpy()
    repeats = np.flatnonzero(pd.DataFrame({"machine": log.machine, "row": hashes}).duplicated())
    if len(repeats):
        first = f"{log.table.place(repeats[0])} repeats an earlier row ({len(repeats)} such rows in all)"
        ledger.warn(f"{first}; without a time column, each counts as a step of life")
