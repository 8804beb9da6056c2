import time

import torch

from rul_predictors.support.runtime import in_threads, seeded


def test_threads_that_seed_torch_do_not_disturb_each_other(monkeypatch):
    def draw(seed):
        with seeded(seed):
            time.sleep(0.02)  # Another thread would seed the generator now, if it could.
            return torch.rand(1).item()

    expected = [draw(seed) for seed in range(4)]
    monkeypatch.setattr("rul_predictors.support.runtime.allowed_threads", lambda: 4)
    assert in_threads(draw, range(4)) == expected
