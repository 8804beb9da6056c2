import pytest


@pytest.mark.parametrize(
    "choice",
    [
        "pass",
        "torch.set_float32_matmul_precision('medium'); cudnn.allow_tf32 = False",
        "cuda.matmul.fp32_precision = 'tf32'; cudnn.conv.fp32_precision = 'ieee'",
    ],
)
def test_both_kinds_of_switch_can_be_read_inside_and_are_as_before_afterwards(choice, python):
    program = f"""
import torch
from torch.backends import cuda, cudnn, mkldnn
from rul_predictors.support.arithmetic import matrix_precision, repeatable

def read_all():
    found = [layer.fp32_precision for layer in (cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul)]
    for read in (lambda: cudnn.allow_tf32, lambda: cuda.matmul.allow_tf32, torch.get_float32_matmul_precision):
        try:
            found.append(read())
        except RuntimeError:
            found.append("refused")
    return found

{choice}
before = read_all()
with repeatable():
    with matrix_precision(tf32=True):
        assert read_all() == ["tf32", "tf32", "tf32", "ieee", True, True, "high"], read_all()
    assert read_all() == ["ieee"] * 4 + [False, False, "highest"], read_all()
    with cudnn.flags(enabled=False):
        pass
print(read_all() == before)
"""
    assert python("-c", program) == "True\n"
