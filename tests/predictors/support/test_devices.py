"""A GPU's faults, made on purpose. None of these tests needs one."""

import os
import re

import numpy as np
import pytest
import torch

from rul_predictors import InputError, RULPredictor, kernels
from rul_predictors.gpu_check import GpuCheck
from rul_predictors.members.engines import EagerEngine
from rul_predictors.support import devices, gpu_verdicts
from rul_predictors.support.devices import CPU, can_train_here, find_device, works_on_gpu
from rul_predictors.support.fresh_process import FreshProcess
from rul_predictors.support.gpu_verdicts import DTW_KERNEL, GRAPH

GPU = torch.device("cuda", 0)


def start_anew():
    """Forget what a new process would not know."""
    gpu_verdicts.check_gpu.cache_clear()
    devices._passed.cache_clear()


class FakeCheck:
    def __init__(self):
        self.faults, self.runs = {}, 0

    def card(self):
        self.runs += 1
        return "a card"

    def __getattr__(self, part):
        if part in self.faults:
            raise RuntimeError(f"{self.faults[part]}\nand a page of advice")
        return lambda: None


@pytest.fixture
def check(monkeypatch, empty_cache):
    fake = FakeCheck()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(gpu_verdicts, "_start_check", lambda index: fake)
    start_anew()
    yield fake
    start_anew()


def test_a_gpu_is_checked_once_for_each_machine_and_set_of_versions(check, monkeypatch):
    for _ in range(2):
        assert find_device("auto") == find_device("cuda") == GPU
        assert works_on_gpu(GRAPH, GPU) and works_on_gpu(DTW_KERNEL, GPU)
        start_anew()
    assert check.runs == 1
    changes = [
        (gpu_verdicts, "_gpu_software", lambda: ("torch 3",)),
        (gpu_verdicts.platform, "node", lambda: "another"),
    ]
    for runs, change in enumerate(changes, start=2):
        monkeypatch.setattr(*change)
        find_device("auto")
        assert check.runs == runs
        start_anew()


def test_an_old_card_ends_in_the_cpus_result_and_one_line(check, split, tiny, fitted):
    check.faults["operation"] = "no kernel image is available"
    with pytest.warns(RuntimeWarning) as caught:
        predictor = RULPredictor(network=tiny).fit(split[0])
        find_device("auto")
    assert [str(one.message) for one in caught] == [
        "using the CPU, since the GPU failed its check: no kernel image is available"
    ]
    assert predictor.predict(split[1]).equals(fitted.predict(split[1]))
    with pytest.raises(InputError, match=r"does not work \(no kernel image is available\); use 'auto' or 'cpu'"):
        find_device("cuda")


@pytest.mark.parametrize(("broken", "sound"), [(GRAPH, DTW_KERNEL), (DTW_KERNEL, GRAPH)])
def test_a_part_that_fails_costs_only_that_part(broken, sound, check):
    check.faults[broken] = "it broke"
    with pytest.warns(RuntimeWarning, match="slower.*: it broke$") as caught:
        assert find_device("auto") == GPU
        assert [works_on_gpu(part, GPU) for part in (broken, broken, sound)] == [False, False, True]
    assert len(caught) == 1


@pytest.mark.parametrize("fault", ["CUDA error: out of memory", "all CUDA-capable devices are busy or unavailable"])
def test_a_gpu_that_was_only_busy_is_tried_again(fault, check):
    check.faults["operation"] = fault
    with pytest.warns(RuntimeWarning):
        assert find_device("auto") == CPU
    check.faults.clear()
    start_anew()
    assert find_device("auto") == GPU


@pytest.mark.parametrize("in_callers_process", [False, True])
def test_no_fault_is_kept_for_ever(in_callers_process, check, empty_cache, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: in_callers_process)
    check.faults["operation"] = "an unknown error"
    assert gpu_verdicts.check_gpu(0).faults
    check.faults.clear()
    start_anew()
    assert bool(gpu_verdicts.check_gpu(0).faults) != in_callers_process
    os.utime(next(empty_cache.glob("gpu-checks/*")), (0, 0))
    start_anew()
    assert not gpu_verdicts.check_gpu(0).faults


def test_a_damaged_verdict_is_made_again(check, empty_cache):
    find_device("auto")
    next(empty_cache.glob("gpu-checks/*")).write_text("[")
    start_anew()
    assert (find_device("auto"), check.runs) == (GPU, 2)


def test_the_cpu_and_small_predictions_ask_nothing_of_the_gpu(check, fitted, tmp_path):
    fitted.save(tmp_path / "model")
    assert find_device("cpu") == RULPredictor.load(tmp_path / "model").model.device == CPU
    assert check.runs == 0


@pytest.mark.slow
def test_the_real_check_fails_cleanly_on_a_gpu_that_is_not_there():
    assert re.search("CUDA|NVIDIA driver|device", gpu_verdicts._run_check(index=99).faults["operation"])


def test_the_check_notices_wrong_results(monkeypatch):
    check = GpuCheck(CPU)
    check.operation()

    def dtw(*tensors, factor):
        return torch.from_numpy(kernels.cpu_dtw(*(tensor.numpy() for tensor in tensors))) * factor

    monkeypatch.setattr(kernels, "gpu_dtw", lambda *tensors: dtw(*tensors, factor=1))
    check.dtw_kernel()
    for factor in (1.001, np.nan):
        monkeypatch.setattr(kernels, "gpu_dtw", lambda *tensors, factor=factor: dtw(*tensors, factor=factor))
        with pytest.raises(ArithmeticError, match="differs from the CPU's"):
            check.dtw_kernel()

    class StuckOnItsFirstBatch(EagerEngine):
        def __init__(self, *arguments, must_capture):
            super().__init__(*arguments)

        def backward(self, batch):
            super().backward(vars(self).setdefault("first", batch))

    monkeypatch.setattr("rul_predictors.gpu_check.GraphEngine", StuckOnItsFirstBatch)
    with pytest.raises(ArithmeticError, match="differs from the CPU's"):
        check.graph()


def test_a_worker_finds_out_that_a_fork_has_spoilt_torch(monkeypatch):
    def refuse(*_):
        raise RuntimeError("Unable to handle autograd's threading in combination with fork-based multiprocessing")

    monkeypatch.setattr(devices.multiprocessing, "parent_process", lambda: "a parent")
    with torch.inference_mode():
        assert can_train_here(CPU)
    monkeypatch.setattr(torch.Tensor, "backward", refuse)
    assert not can_train_here(CPU)


def test_a_fresh_process_passes_on_results_errors_crashes_and_hangs():
    numbers = FreshProcess(lambda: [3, 1])
    numbers.append(7)
    assert numbers.copy() == [3, 1, 7]
    with pytest.raises(ValueError, match="not in list"):
        numbers.index(5)
    assert FreshProcess(lambda: __import__("builtins")).print("This must not be taken for a reply.") is None
    with pytest.raises(ChildProcessError, match="died with status 3"):
        FreshProcess(lambda: __import__("os"))._exit(3)
    with pytest.raises(ChildProcessError, match="took too long"):
        FreshProcess(lambda: __import__("time"), timeout=1).sleep(60)

    process = numbers._process
    del numbers
    assert process.poll() is not None
