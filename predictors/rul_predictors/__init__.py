"""Remaining useful life (RUL) from a fleet's logs. Each name loads on first use, so that the import is quick."""

from typing import TYPE_CHECKING

from rul_predictors.support.lazy import lazy_names

if TYPE_CHECKING:
    from rul_predictors.errors import DataWarning as DataWarning
    from rul_predictors.errors import InputError as InputError
    from rul_predictors.estimator import RULPredictor as RULPredictor
    from rul_predictors.fleets.fleet import Fleet as Fleet
    from rul_predictors.fleets.simulated import simulate_fleet as simulate_fleet
    from rul_predictors.reading.loading import load_fleet as load_fleet
    from rul_predictors.settings import PRESETS as PRESETS
    from rul_predictors.settings import Recipe as Recipe
    from rul_predictors.similarity.dtw import attention_dtw as attention_dtw

__all__, __getattr__ = lazy_names(
    __name__,
    DataWarning="errors",
    InputError="errors",
    RULPredictor="estimator",
    Fleet="fleets.fleet",
    simulate_fleet="fleets.simulated",
    load_fleet="reading.loading",
    PRESETS="settings",
    Recipe="settings",
    attention_dtw="similarity.dtw",
)
