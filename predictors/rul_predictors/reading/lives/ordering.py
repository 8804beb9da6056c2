"""Putting a log's rows in order, machine by machine."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading.lives.cuts import Cuts
from rul_predictors.reading.lives.restarts import find_restarts, find_unexpected_restarts
from rul_predictors.reading.log import Log, drop_repeats
from rul_predictors.reading.table import Ledger
from rul_predictors.support.wording import counted, listing


def find_row_numbers(log: Log) -> list[str]:
    """List the columns that number the rows of the file, and so differ even between repeats of a row.

    Args:
        log: The rows, in the file's order.

    Returns:
        Their names.
    """
    found = []
    for name, column in log.readings.items():
        if column.dtype != float:
            continue
        head = column.to_numpy()[:100]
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


def put_in_order(log: Log, row_numbers: list[str], ledger: Ledger) -> tuple[Log, np.ndarray]:
    """Sort the rows by the machine's name and then by time, and drop exact repeats.

    Args:
        log: The rows, in the file's order.
        row_numbers: Columns that do not count in comparing rows.
        ledger: Is told of repeats, and of rows that contradict each other.

    Returns:
        The sorted log, and whether each of its rows is a machine's first or follows a restart.
    """
    log = _with_sorted_names(log)
    readings = log.readings.drop(columns=row_numbers)
    if log.calendar is None:  # numpy sorts small whole numbers in one pass.
        as_logged = np.argsort(log.machine.astype(np.min_scalar_type(-len(log.machines) - 1)), kind="stable")
    else:
        as_logged = np.lexsort((log.calendar.values, log.machine))
    begins = np.append(True, np.diff(log.machine[as_logged]) != 0)
    if log.schema.restarts:
        begins |= find_restarts(log, as_logged, readings, ledger)
    stretch = np.empty(len(log), int)
    stretch[as_logged] = np.cumsum(begins)

    order = as_logged
    if not (np.diff(log.clock.values[as_logged]) > 0)[~begins[1:]].all():
        order = _sort_without_repeats(log, as_logged, stretch, readings, ledger)
    if not log.schema.time:
        _warn_of_repeats(log, ledger)
    log, begins = log.take(order), np.diff(stretch[order], prepend=0) > 0

    if log.schema.restarts and not log.schema.unit and len(log.machines) == 1:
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


def _sort_without_repeats(
    log: Log, as_logged: np.ndarray, stretch: np.ndarray, readings: pd.DataFrame, ledger: Ledger
) -> np.ndarray:
    times = log.clock.values
    order = as_logged[np.lexsort((times[as_logged], stretch[as_logged]))]
    dropped, rivals = drop_repeats(order, stretch, times, readings, ledger)
    if log.calendar is not None:
        dates = log.calendar.values
        idle = [row for row, earlier in rivals.items() if dates[row] > dates[earlier]]
        ledger.drop(len(idle), "the machine stood still, by its meter")
        dropped = np.append(dropped, np.array(idle, int))
        rivals = {row: earlier for row, earlier in rivals.items() if dates[row] <= dates[earlier]}

    advice = (
        f"{log.say_keys()}. If that is wrong, pass unit= (--unit) or time= (--time), each with one column or several, "
        "or for rows of tags and values, tags= (--tags)"
    )
    if len(log.table.parts) > 1:
        advice += ". To make a column of the files' names, such as a date, pass file_pattern= (--file-pattern)"
    kept = as_logged[~np.isin(as_logged, dropped)]
    ledger.blame(
        log.table,
        find_unexpected_restarts(kept, stretch, times),
        lambda row: (
            f"time starts again within unit {log.machine_at(row)!r}. {advice}. If a new life does begin there, pass "
            "restarts=True (--restarts)"
        ),
    )
    if log.calendar is not None:
        runs_back = (np.diff(times[kept]) < 0) & (np.diff(stretch[kept]) == 0)
        ledger.blame(log.table, kept[1:][runs_back], "the meter is lower than on the date before")
    ledger.blame(
        log.table,
        np.array(list(rivals), int),
        lambda row: (
            f"unit {log.machine_at(row)!r} already has a different row for this time, at "
            f"{log.table.place(rivals[row])}. Keep one. {advice}"
        ),
    )
    return order[~np.isin(order, dropped)]


def _warn_of_repeats(log: Log, ledger: Ledger) -> None:
    readings = log.readings
    if readings.shape[1] <= 3:  # With so few columns, rows may well be the same by chance.
        return
    hashes = pd.util.hash_pandas_object(readings, index=False).to_numpy()
    repeats = np.flatnonzero(pd.DataFrame({"machine": log.machine, "row": hashes}).duplicated())
    if len(repeats):
        first = f"{log.table.place(repeats[0])} repeats an earlier row ({len(repeats)} such rows in all)"
        ledger.warn(f"{first}; without a time column, each counts as a step of life")
