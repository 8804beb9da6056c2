"""All the hand-tuned code, behind a few plain functions. The rest of the project imports only the names below.

Each has a slower counterpart that the tests hold it to: tslearn for DTW, scikit-learn for trees, NumPy for columns,
and autograd for the tape.
"""

from rul_predictors.kernels.columns import find_rows, integral_intercepts, interpolate
from rul_predictors.kernels.dtw import cpu_dtw, cpu_nearest, gpu_dtw, has_gpu_kernel
from rul_predictors.kernels.tape.checking import record_checked
from rul_predictors.kernels.tape.player import TapePlayer
from rul_predictors.kernels.tape.recorder import UnsupportedNetworkError
from rul_predictors.kernels.trees import grow_trees, run_trees

__all__ = [
    "TapePlayer",
    "UnsupportedNetworkError",
    "cpu_dtw",
    "cpu_nearest",
    "find_rows",
    "gpu_dtw",
    "grow_trees",
    "has_gpu_kernel",
    "integral_intercepts",
    "interpolate",
    "record_checked",
    "run_trees",
]
