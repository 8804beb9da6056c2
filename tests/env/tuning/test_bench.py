import gzip
import warnings
from collections import defaultdict
from dataclasses import replace

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_for_sb3

from rul_env import Objective, RecordedObjective, load_landscapes, save_landscapes
from rul_predictors import InputError
from rul_predictors.fleets import varied_fleet


def test_both_checkers_pass_without_warnings():
    env = gym.make("RULTuningBench-v0")
    with warnings.catch_warnings(action="error"):
        check_env(env.unwrapped)
        check_for_sb3(env)


def test_it_needs_no_torch_and_no_data(python, tmp_path):
    program = """
import sys, gymnasium as gym
env = gym.make("rul_env:RULTuningBench-v0")
env.reset(seed=0, options={"split": "test"})
print([env.step([1, 0])[3] for _ in range(10)].index(True), {"torch", "numba"} & set(sys.modules))
"""
    assert python("-c", program, RUL_DATA_DIR="", RUL_CACHE_DIR=str(tmp_path / "cache")) == "9 set()\n"
    assert not (tmp_path / "cache").exists()


def test_each_fleet_has_two_seeds_and_each_family_one_side():
    sides, errors = defaultdict(set), defaultdict(set)
    for landscape in load_landscapes():
        sides[landscape.family].add(landscape.split)
        errors[landscape.name].add(landscape(*landscape.untuned).mse)
    assert {len(own) for own in sides.values()} == {1}
    assert {len(own) for own in errors.values()} == {2}
    assert sum(not name.startswith("simulated") for name in errors) == 13


@pytest.mark.parametrize(
    ("arguments", "options", "split"),
    [({}, None, "train"), ({}, {"split": "test"}, "test"), ({"split": "test"}, None, "test")],
)
def test_episodes_draw_every_landscape_of_their_split_and_no_other(arguments, options, split):
    env = gym.make("RULTuningBench-v0", **arguments).unwrapped
    drawn = set()
    for seed in range(600):
        env.reset(seed=seed, options=options)
        drawn.add((env.current.landscape.objective.name, env.current.landscape.objective.seed))
    assert drawn == {(own.name, own.seed) for own in load_landscapes() if own.split == split}


@pytest.mark.slow
def test_the_shipped_landscapes_are_what_a_step_gives_today():
    """If this fails on purpose, rebuild them. Another processor rounds differently, which moves an error a little."""
    shipped = next(own for own in load_landscapes() if (own.name, own.seed) == ("simulated fleet 3", 1))
    objective = Objective(varied_fleet(3), training_seed=1, store=False, device="cpu")
    for point in (shipped.lattice.points[0], shipped.untuned):
        assert objective(*point).mse == pytest.approx(shipped(*point).mse, rel=0.05)
        assert objective(*point).dtw_similarity == pytest.approx(shipped(*point).dtw_similarity, rel=0.005)


@pytest.fixture
def own_file(small, tmp_path):
    objective = Objective(**small)
    known = {point: objective(*point) for point in objective.lattice.points}
    recorded = RecordedObjective("mine, too", "mine", "train", 0, objective.lattice, objective.untuned, known)
    save_landscapes(tmp_path / "mine.csv.gz", [recorded])
    return tmp_path / "mine.csv.gz"


def test_a_recorded_fleet_plays_as_the_live_one(own_file, small):
    episodes = []
    for env in (gym.make("RULTuningBench-v0", landscapes=own_file), gym.make("RULTuning-v0", **small)):
        env.reset(options={"window": 8, "n_neighbors": 3})
        steps = [env.step([1, 0.7]) for _ in range(4)]
        episodes.append([value for observation, reward, *_ in steps for value in (*observation, reward)])
    assert episodes[0] == pytest.approx(episodes[1], abs=1e-4)


def test_a_file_that_lacks_a_point_is_a_clear_error(own_file):
    lines = gzip.decompress(own_file.read_bytes()).splitlines()
    own_file.write_bytes(gzip.compress(b"\n".join(lines[:-1])))
    with pytest.raises(InputError, match="lacks a point"):
        gym.make("RULTuningBench-v0", landscapes=own_file)


@pytest.mark.parametrize("arguments", [{"split": "validation"}, {"data": "FD001"}, {"landscapes": __file__}])
def test_wrong_arguments_are_clear_errors(arguments):
    with pytest.raises(InputError):
        gym.make("RULTuningBench-v0", **arguments)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({}, "two landscapes"), ({"seed": 7, "split": "test"}, "both training and test"), ({"split": "Test"}, "must be")],
)
def test_landscapes_that_cannot_go_together_are_not_saved(changes, message, tmp_path):
    first = load_landscapes()[0]
    with pytest.raises(InputError, match=message):
        save_landscapes(tmp_path / "file", [first, replace(first, **changes)])
    assert not (tmp_path / "file").exists()


def test_the_fleets_env_has_none_of_the_benchmarks_fleets():
    names = {env.name for env in gym.make("RULTuningFleets-v0").unwrapped.envs["train"]}
    assert len(names - {own.name for own in load_landscapes()}) == 8
