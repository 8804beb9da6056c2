"""`TapePlayer`: a tape, with the working space to play it."""

import numpy as np

from rul_predictors.kernels import lanes
from rul_predictors.kernels.tape import replay
from rul_predictors.kernels.tape.builder import Tape


class TapePlayer:
    """Computes a recorded network's gradient, batch after batch. Each thread needs its own. `record_checked` makes one.

    Args:
        tape: The recording.
    """

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self._values, self._gradients = lanes.zeros(2, len(tape.initial_values))
        self._values[...] = tape.initial_values[:, None]

    def draw_dropout(self, windows: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the random numbers that decide what dropout drops in one batch.

        Args:
            windows: The batch's size.
            rng: The source of the numbers.

        Returns:
            float32 from 0 to 1, shape (windows, values that dropout acts on). One below its rate drops its value.
        """
        return rng.random((windows, len(self._tape.dropout_rates)), np.float32)

    def compute_gradient(
        self, parameters: np.ndarray, batch: np.ndarray, dropout_draws: np.ndarray, out: np.ndarray
    ) -> None:
        """Compute the gradient of a batch's mean loss.

        Args:
            parameters: The network's parameters, flat. float32, shape (parameters,).
            batch: Each window's inputs, flattened and side by side. float32, shape (windows, inputs).
            dropout_draws: From `draw_dropout`.
            out: Where the gradient is written. float32, shape (parameters,).
        """
        rates = self._tape.dropout_rates
        if len(rates) > 0:
            masks = (dropout_draws >= rates) / (1 - rates)
            batch = np.hstack([batch, masks])
        replay.mean_loss_gradient(self._tape.program, parameters, batch, self._values, self._gradients, out)
