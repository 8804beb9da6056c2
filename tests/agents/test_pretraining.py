from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
import safetensors.numpy

from rul_agents import PretrainedPolicy, pretraining, rollout
from rul_env import Evaluation, RecordedObjective, load_landscapes, save_landscapes
from rul_env.tuning import RULTuningEnv
from rul_predictors import InputError
from rul_predictors.fleets import Lattice

LATTICE = Lattice.of(range(10, 111, 10), [2, 5, 12, 30, 75, 150, 400])


def valley(name, best_window, seed, split="train"):
    rng = np.random.default_rng([seed, best_window])
    errors = {point: (20 + abs(point[0] - best_window)) * rng.uniform(1, 1.02) for point in LATTICE.points}
    known = {point: Evaluation(mse, aic=1, dtw_similarity=1, score=1) for point, mse in errors.items()}
    return RecordedObjective(name, name, split, seed, LATTICE, untuned=(60, 150), known=known)


def test_the_shipped_policy_is_what_the_shipped_training_fleets_give(tmp_path):
    save_landscapes(tmp_path / "train.csv.gz", [own for own in load_landscapes() if own.split == "train"])
    pretraining.pretrain(tmp_path / "policy", landscapes=tmp_path / "train.csv.gz")
    rebuilt = safetensors.numpy.load_file(tmp_path / "policy")
    for name, shipped in safetensors.numpy.load_file(files("rul_agents") / "policy.safetensors").items():
        np.testing.assert_allclose(rebuilt[name], shipped, atol=1e-9)


@pytest.mark.parametrize("best_window", [20, 100])
def test_a_policy_goes_first_where_its_training_fleets_were_best(best_window, rul):
    landscapes = [valley(name, best_window, seed) for name in "ab" for seed in (0, 1)]
    landscapes += [valley(name, 120 - best_window, seed, "test") for name in "cdef" for seed in (0, 1)]
    save_landscapes("mine.csv.gz", landscapes)
    rul("pretrain", "--landscapes", "mine.csv.gz", "--out", "policy")
    policy = PretrainedPolicy("policy")
    search = rollout(policy, policy.wrap(RULTuningEnv(objective=landscapes[-1], max_move=0.5)))
    assert search["window"][1] == best_window
    assert LATTICE.nearest(*policy.about["best_fixed_list"][0])[0] == best_window


def test_further_simulated_fleets_are_never_the_benchmarks(tmp_path, monkeypatch):
    names = []

    def record(fleet, name, seeds, progress):
        names.append(name)
        return [valley(name, 50, seed) for seed in seeds]

    monkeypatch.setattr(pretraining, "record_landscapes", record)
    pretraining.pretrain(tmp_path / "policy", fleets=3)
    assert PretrainedPolicy(tmp_path / "policy").about["fleets"] == PretrainedPolicy().about["fleets"] + 3
    assert not set(names) & {own.name for own in load_landscapes()}


def test_one_seed_is_not_enough_to_learn_from(tmp_path):
    one = valley("a", 50, seed=0)
    save_landscapes(tmp_path / "few.csv.gz", [one, replace(one, name="b")])
    with pytest.raises(InputError, match="two training seeds"):
        pretraining.pretrain(tmp_path / "policy", landscapes=tmp_path / "few.csv.gz")
