"""All the hand-tuned code, behind a few plain functions. The rest of the project imports only the names below.

Each has a slower counterpart that the tests hold it to: tslearn for DTW, scikit-learn for trees, NumPy for the loops,
and autograd for the tape. Each loads on first use, because most need numba, which is slow to import.
"""

from typing import TYPE_CHECKING

from rul_predictors.support.lazy import lazy_names

if TYPE_CHECKING:
    from rul_predictors.kernels.dtw import cpu_dtw as cpu_dtw
    from rul_predictors.kernels.dtw import cpu_nearest as cpu_nearest
    from rul_predictors.kernels.dtw import gpu_dtw as gpu_dtw
    from rul_predictors.kernels.dtw_plain import is_small_dtw as is_small_dtw
    from rul_predictors.kernels.dtw_plain import plain_dtw as plain_dtw
    from rul_predictors.kernels.lanes import describe_processor as describe_processor
    from rul_predictors.kernels.loops import find_rows as find_rows
    from rul_predictors.kernels.loops import integral_intercepts as integral_intercepts
    from rul_predictors.kernels.loops import interpolate as interpolate
    from rul_predictors.kernels.loops import run_trees as run_trees
    from rul_predictors.kernels.tape.checking import record_checked as record_checked
    from rul_predictors.kernels.tape.recorder import UnsupportedNetworkError as UnsupportedNetworkError
    from rul_predictors.kernels.trees import grow_trees as grow_trees

__all__, __getattr__ = lazy_names(
    __name__,
    cpu_dtw="dtw",
    cpu_nearest="dtw",
    gpu_dtw="dtw",
    is_small_dtw="dtw_plain",
    plain_dtw="dtw_plain",
    describe_processor="lanes",
    find_rows="loops",
    integral_intercepts="loops",
    interpolate="loops",
    run_trees="loops",
    record_checked="tape.checking",
    UnsupportedNetworkError="tape.recorder",
    grow_trees="trees",
)
