"""From a user's files to a `Fleet`. Loads no torch.

The names below are those that the other two packages use, beside the public `load_fleet`.
"""

from rul_predictors.reading.loading import Data, is_cmapss
from rul_predictors.reading.summary import summarise

__all__ = ["Data", "is_cmapss", "summarise"]
