"""Following a search as it runs: in `steps.csv`, on a progress bar, and in TensorBoard."""

import csv
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from rul_agents.recording import COLUMNS, MEASURES, Listener, Row
from rul_predictors import InputError

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


def check_tensorboard() -> None:
    """Check that TensorBoard is installed.

    Raises:
        InputError: If it is not. The message says what to install.
    """
    if not find_spec("tensorboard"):
        raise InputError("logging to TensorBoard needs the extra: pip install '.[tensorboard]' in the rul-env checkout")


@contextmanager
def open_logs(out: Path, steps: int, tensorboard: bool, progress: bool) -> Iterator[list[Listener]]:
    """Open a run's logs for a `with` block.

    Args:
        out: The run's folder.
        steps: The env steps that the search will take.
        tensorboard: Whether to log to TensorBoard too.
        progress: Whether to show a progress bar on standard error.

    Yields:
        Listeners for a `Recorder`.
    """
    with ExitStack() as stack:
        # Each line is written at once, so that a run that is killed keeps its log.
        file = stack.enter_context((out / "steps.csv").open("w", buffering=1, newline=""))
        table = csv.DictWriter(file, COLUMNS)
        table.writeheader()
        bar = stack.enter_context(tqdm(total=steps, desc="Tuning", unit="step", disable=not progress, leave=False))
        listeners: list[Listener] = [table.writerow, _ProgressListener(bar, steps)]
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            # A resumed run logs its steps again from 0, so the earlier ones are purged.
            writer = stack.enter_context(SummaryWriter(str(out / "tensorboard"), purge_step=0))
            listeners.append(_TensorBoardListener(writer))
        yield listeners


class _ProgressListener:
    """Moves a progress bar, and shows the best point so far."""

    def __init__(self, bar: tqdm, steps: int) -> None:
        self._bar = bar
        self._steps = steps
        self._best_reward = -math.inf

    def __call__(self, row: Row) -> None:
        if row["reward_base"] > self._best_reward:
            self._best_reward = row["reward_base"]
            rmse = math.sqrt(row["mse"])
            self._bar.set_postfix_str(f"best L={row['window']} M={row['n_neighbors']} RMSE={rmse:.4g}", refresh=False)
        # The episode that is played after learning goes beyond the bar's total.
        if row["step"] > 0 and self._bar.n < self._steps:
            self._bar.update()


class _TensorBoardListener:
    """Logs each step's measures. Resets are left out."""

    def __init__(self, writer: "SummaryWriter") -> None:
        self._writer = writer
        self._steps_done = 0

    def __call__(self, row: Row) -> None:
        if row["step"] == 0:
            return
        self._steps_done += 1
        for name in MEASURES:
            self._writer.add_scalar(f"tuning/{name}", row[name], self._steps_done)
