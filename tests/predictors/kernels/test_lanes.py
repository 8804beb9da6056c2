"""The kernels are right at each lane width, whichever this processor would choose."""

import pytest

# Only the choice of width sees the false features. The code is still compiled for the real processor, since LLVM
# splits a wide vector into those that it has.
RUN_TESTS = """
import sys
from unittest import mock
import numba, pytest

numba.njit(lambda: 0)()  # numba now knows the real processor
width, features, *tests = sys.argv[1:]
with mock.patch("numba.core.codegen.get_host_cpu_features", return_value=features):
    from rul_predictors.kernels import lanes
assert lanes.WIDTH == int(width)
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *tests]))
"""
KERNEL_TESTS = [
    "tests/predictors/similarity/test_dtw.py::test_distance_is_tslearns",
    "tests/predictors/similarity/test_retrieval.py::test_pruning_finds_the_full_scans_neighbours",
    "tests/predictors/kernels/test_tape.py::test_the_tapes_gradient_is_autograds",
]


@pytest.mark.slow
@pytest.mark.parametrize(("width", "features"), [(16, "+avx2"), (32, "+avx2,+avx512f")])
def test_each_lane_width(width, features, python, root, tmp_path):
    printed = python("-c", RUN_TESTS, width, features, *KERNEL_TESTS, cwd=root, NUMBA_CACHE_DIR=str(tmp_path))
    assert "24 passed" in printed
