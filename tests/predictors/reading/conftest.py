import numpy as np
import pandas as pd
import pytest


def make_lives(lengths, seed=0, failed=None):
    """Units P01, P02 ... whose `temp` and `vib` rise towards failure. A unit that has not failed is half worn."""
    rng = np.random.default_rng(seed)
    frames = []
    for n, length in enumerate(lengths):
        cycle = np.arange(1, length + 1)
        wear = (cycle / length) ** 2 * (1 if failed is None or failed[n] else 0.25)
        temp = (60 + 15 * wear + rng.normal(0, 0.5, length)).round(2)
        vib = (1 + 2 * wear + rng.normal(0, 0.05, length)).round(3)
        frames.append(pd.DataFrame({"unit": f"P{n + 1:02}", "cycle": cycle, "temp": temp, "vib": vib}))
    return pd.concat(frames, ignore_index=True)


@pytest.fixture
def lives():
    return make_lives


@pytest.fixture
def logs():
    return make_lives([40, 55, 33, 61, 47, 52])


@pytest.fixture
def half_failed():
    """Twelve units, of which the first six failed. `last` marks their last rows, and `all` all their rows."""
    failed = np.arange(12) < 6
    table = make_lives([58, 63, 76, 44, 42, 43, 37, 32, 30, 33, 20, 25], failed=failed)
    on_all = table["unit"] <= "P06"
    return table, {"all": on_all, "last": on_all & (table["unit"] != table["unit"].shift(-1))}


@pytest.fixture
def repaired():
    """Machine A has lives of 30, 40 and 5 days, and B of 35 and 25. `end` marks the last row of all but A's third."""
    table = make_lives([30, 40, 5, 35, 25], failed=[True, True, False, True, True])
    end = (table["unit"] != table["unit"].shift(-1)) & (table["unit"] != "P03")
    machine = np.where(table["unit"] <= "P03", "A", "B")
    date = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.groupby(machine).cumcount(), "D")
    return pd.DataFrame({"machine": machine, "date": date, "temp": table["temp"], "vib": table["vib"]}), end


@pytest.fixture
def table():
    rng, lives = np.random.default_rng(0), {"007": 31, "7": 25, "pump é": 40, "NA": 28}
    frame = pd.DataFrame(
        [(unit, n + 1) for unit, life in lives.items() for n in range(life)], columns=["unit", "cycle"]
    )
    return frame.assign(temp=rng.normal(1500, 9, len(frame)).round(3), vib=rng.normal(0, 1, len(frame)).round(4))
