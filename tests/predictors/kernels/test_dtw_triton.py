import numpy as np
import pytest


def test_the_gpu_kernel_in_tritons_interpreter(python):
    pytest.importorskip("triton")
    program = """
import torch
from rul_predictors import attention_dtw
from rul_predictors.kernels import dtw_triton
torch.manual_seed(0)
dtw_triton.PROGRAMS = 3  # fewer than the jobs, so that scratch rows are reused
q, c = torch.randn(2, 4, 2), torch.randn(150, 5, 2)
for w in torch.rand(2, 150, 2), torch.rand(2).expand(2, 150, 2):
    print(float((dtw_triton.scan(q, c, w) - attention_dtw(q, c, w)).abs().max()))
"""
    errors = python("-c", program, TRITON_INTERPRET="1").split()
    np.testing.assert_allclose(np.array(errors, float), [0, 0], atol=1e-5)


def test_the_gpu_kernel_compiles_for_an_a100(python, tmp_path):
    pytest.importorskip("triton")
    program = """
import triton
from triton.backends.compiler import GPUTarget
from rul_predictors.kernels.dtw_triton import BLOCK, _scan
constants = {"sensors": 14, "query_points": 12, "points": 12, "block": BLOCK}
kinds = dict(zip(_scan.arg_names, ["*fp32"] * 5 + ["i32"] * 5 + ["constexpr"] * 4))
print(triton.compile(triton.compiler.ASTSource(_scan, kinds, constants), GPUTarget("cuda", 80, 32)).asm["ptx"])
"""
    assert "min.f32" in python("-c", program, TRITON_CACHE_DIR=str(tmp_path))
