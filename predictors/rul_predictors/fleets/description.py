"""A fleet, and how it was read, in a few lines of plain words."""

from collections import defaultdict

from rul_predictors.fleets.schema import LEFT_OUT, Reading, Role
from rul_predictors.support.wording import counted, listing


def describe_size(lives_by_end: dict[str, int], machines: int | None, rows: int) -> str:
    """Say how much a fleet holds.

    Args:
        lives_by_end: How many lives ended in each way.
        machines: How many machines they belong to, or None if each has one.
        rows: The number of rows.

    Returns:
        Such as "3 lives of 2 machines (1 failed, 2 running), 7 rows".
    """
    lives = counted(sum(lives_by_end.values()), "life", "lives")
    if machines is not None:
        lives += f" of {counted(machines, 'machine')}"
    ends = ", ".join(f"{count:,} {end}" for end, count in lives_by_end.items() if count)
    return f"{lives} ({ends}), {counted(rows, 'row')}"


def describe_reading(roles: dict[str, Role], reading: Reading) -> list[str]:
    """Say what became of a table's columns and rows.

    Args:
        roles: Each column's role.
        reading: What was done to the rows.

    Returns:
        The lines.
    """
    by_role = defaultdict(list)
    left_out_by_reason = defaultdict(list)
    for name, (role, reason) in roles.items():
        by_role[role].append(name)
        if role == LEFT_OUT:
            left_out_by_reason[reason].append(name)

    keys = [f"{role}: {listing(by_role[role])}" for role in ("unit", "time") if by_role[role]]
    if reading.schema.failure:
        keys.append(f"failure: {reading.schema.failure}")
    lines = ["; ".join(keys)] if keys else []
    lines += [f"{role}s: {listing(by_role[role])}" for role in ("sensor", "setting", "attribute") if by_role[role]]
    lines += [f"left out {listing(names)}: {reason}" for reason, names in left_out_by_reason.items()]
    return [*lines, *reading.changes()]
