"""Trees that read only a unit's last L steps and its age.

They see less than the other members, and so err differently. That helps the blend only at a length that suits the
fleet, which is why they join it at tuned points alone.
"""

from dataclasses import dataclass, replace

import numpy as np

from rul_predictors.members.forest import Forest
from rul_predictors.settings import InputSettings
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.summaries import repeat_among
from rul_predictors.signals.windows import cut_windows

_POINTS = 6


def window_features(scaled: ScaledFleet, rows: np.ndarray, window: int, settings: InputSettings) -> np.ndarray:
    """Describe the windows that end at given rows.

    Stored trees name their features by position, so any change to the features needs a new model format.

    Args:
        scaled: The units.
        rows: Shape (N,).
        window: L, in sampling steps.
        settings: Whether to smooth, and whether to read age.

    Returns:
        The unit's age; each sensor's level at the end, and its rise over the window and over the latter half; and the
        unit's attributes. float32, shape (N, features).
    """
    inputs = cut_windows(scaled.linear, rows, window, replace(settings, points=_POINTS, baseline=False))
    points = inputs.windows.cpu().numpy()
    first, middle, last = points[:, 0], points[:, _POINTS // 2], points[:, -1]
    by_sensor = np.hstack([last, last - first, last - middle])
    age, attributes = inputs.age[:, :1].cpu().numpy(), inputs.attributes.cpu().numpy()
    # Rounding keeps the last bits of a sum from deciding which side of a tree's split a row falls on.
    return np.hstack([repeat_among(age, by_sensor), by_sensor, repeat_among(attributes, by_sensor)]).round(4)


@dataclass(frozen=True)
class WindowForest:
    """Trees that were grown on `window_features`.

    Attributes:
        window: L, in sampling steps.
        forest: The trees.
    """

    window: int
    forest: Forest

    def predict(self, scaled: ScaledFleet, rows: np.ndarray, settings: InputSettings) -> np.ndarray:
        """Run the trees.

        Args:
            scaled: The units.
            rows: Shape (N,).
            settings: As when the trees were grown.

        Returns:
            The target. Shape (N,).
        """
        mean, _ = self.forest.predict(window_features(scaled, rows, self.window, settings))
        return mean
