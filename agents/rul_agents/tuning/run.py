"""`tune`: the main job, from a fleet's logs to a tuned model and its report."""

import io
import math
import os
import sys
from pathlib import Path
from typing import Any

import pandas as pd
from gymnasium.wrappers import TimeLimit

from rul_agents.algorithms import Algorithm, default_steps, make_agent, rollout
from rul_agents.pretrained import EVALUATIONS, MAX_MOVE, PretrainedPolicy
from rul_agents.recording import Listener, Recorder, visited_points
from rul_agents.reports.page import SearchRecord, write_report
from rul_agents.settings import find_algorithm
from rul_agents.tuning import folder
from rul_agents.tuning.logs import check_tensorboard, open_logs
from rul_env import EPISODE_STEPS, Objective, Weights
from rul_env.tuning import RULTuningEnv
from rul_predictors import Fleet, RULPredictor, load_fleet
from rul_predictors.fleets import Lattice, Point
from rul_predictors.reading import Data, is_cmapss
from rul_predictors.support import check_whole, to_json, torch_threads, write_atomically

_MOST_BLENDED_POINTS = 6
_LEAST_RATIO_OF_WINDOWS = 1.25  # Members with nearly the same window would err alike, and add nothing to each other.


def tune(
    data: Data = None,
    out: str | os.PathLike[str] = "runs/tune",
    *,
    algo: Algorithm = "td3",
    policy: str | os.PathLike[str] | None = None,
    steps: int | None = None,
    test: Data = None,
    weights: Weights | None = None,
    seed: int = 0,
    tensorboard: bool = False,
    overwrite: bool = False,
    progress: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Search for the window length L and neighbour count M, and blend the best points visited into the final predictor.

    The same call resumes a run that was stopped. It replays the search from the evaluations in the run's folder.
    If the run has finished, it returns the stored result and changes nothing.

    Args:
        data: A C-MAPSS name, a path, a DataFrame or a `Fleet`. The default is the simulated fleet.
        out: The folder for the model, the report and the logs. docs/agents.md lists its files.
        algo: The algorithm of an untrained agent, which learns as it searches. A name or a class, as for `make_agent`.
        policy: "pretrained", or a file from `rul pretrain`. That policy then searches, in place of an agent.
        steps: The env steps of the search. The default is what the method needs.
        test: Units to report the final error on. They have no part in any choice. A C-MAPSS name brings its own.
        weights: The reward's weights, if not the default ones.
        seed: Seeds the agent, the env's training and the final fit.
        tensorboard: Whether to log to TensorBoard too.
        overwrite: Whether to use `out` even if it holds something else, or this run finished.
        progress: Whether to show progress bars on standard error.
        **settings: Arguments of `Objective`, such as `network` or `windows`. The default lattice is a coarse one, of up
            to 11 values of L by 7 of M.

    Returns:
        What is written to `result.json`: the best `window` and `n_neighbors`, all the `tuned_points` that were blended
        in, the env's `validation_rmse` at the best, the final predictor's `cross_validation_rmse`, and more. With a
        test set, it has each figure of `RULPredictor.evaluate`, as `test_rmse` and so on. Figures that begin with
        `untuned_` are those of a plain fit, on the same cases. Only the test figures compare the two fairly, since the
        search saw the training units. Errors are in the fleet's unit of time.

    Raises:
        InputError: If the data or an argument cannot be used, or `out` is taken.

    Example:
        >>> from rul_predictors import Recipe, RULPredictor, simulate_fleet
        >>> fleet, brief = simulate_fleet(12, life=60), Recipe(batches=20, quick_batches=20, folds=3)
        >>> result = tune(fleet, "runs/example", policy="pretrained", network=brief)
        >>> RULPredictor.load("runs/example/model").window_ == result["window"]
        True
    """
    # All that can be refused is refused first, before anything is written or trained.
    out = Path(out)
    seed = check_whole("seed", seed, least=0)
    weights = weights or Weights()
    if policy:
        trained_policy = PretrainedPolicy(None if policy == "pretrained" else policy)
        method = str(policy)
        usual_steps = EVALUATIONS - 1
    else:
        trained_policy = None
        method = find_algorithm(algo) if isinstance(algo, str) else algo.__name__
        usual_steps = default_steps(algo)
    steps = usual_steps if steps is None else check_whole("steps", steps, least=1)
    if tensorboard:
        check_tensorboard()
    fleet = load_fleet(data, **(settings.pop("reading", None) or {}))
    fleet.check_enough_failures()
    lattice = Lattice.coarse(fleet, settings.pop("windows", None), settings.pop("neighbors", None))
    objective = Objective(fleet, windows=lattice.windows, neighbors=lattice.neighbors, training_seed=seed, **settings)
    if test is None and is_cmapss(data):
        test = data
    test_fleet = None if test is None else _read_test_set(test, objective)

    if earlier_result := folder.claim_folder(out, objective, weights, method, steps, test_fleet, overwrite):
        if progress:
            print(f"This run has already finished in {out}; overwrite=True (--force) does it again.", file=sys.stderr)
        return earlier_result
    objective.add_store(out)
    with open_logs(out, steps, tensorboard, progress) as listeners:
        if trained_policy is not None:
            search = _search_with_policy(trained_policy, objective, weights, steps, seed, listeners)
        else:
            search = _search_with_agent(algo, objective, weights, steps, seed, listeners, out / folder.AGENT)
    best = search.history.loc[search.history["reward_base"].idxmax()]

    predictor = _fit_with(best_points(search.history), objective, seed, progress)
    folder.save_model(out, predictor, overwrite)

    result = {
        "data": objective.fleet.name,
        "time_unit": objective.fleet.time_unit,
        "method": method,
        "seed": seed,
        "steps": steps,
        "evaluations": len(search.history.drop_duplicates(["window", "n_neighbors"])),
        "window": predictor.window_,
        "n_neighbors": predictor.n_neighbors_,
        "tuned_points": [list(point) for point in predictor.model.tuned_points],
        "validation_rmse": math.sqrt(best["mse"]),
        "aic": float(best["aic"]),
        "dtw_similarity": float(best["dtw_similarity"]),
        "untuned_validation_rmse": math.sqrt(objective(*objective.untuned).mse),
        "cross_validation_rmse": predictor.model.validation["rmse"],
        "untuned_cross_validation_rmse": predictor.untuned_.model.validation["rmse"],
    }
    if test_fleet is not None:
        for name, value in predictor.evaluate(test_fleet).items():
            result[f"test_{name}"] = value
        for name, value in predictor.untuned_.evaluate(test_fleet).items():
            if name in ("rmse", "score"):
                result[f"untuned_test_{name}"] = value
    write_report(out / folder.REPORT, result, search, predictor, objective.fleet, test_fleet)
    write_atomically(out / folder.RESULT, to_json(result))  # Last, since it marks the run as finished.
    return result


def _read_test_set(test: Data, objective: Objective) -> Fleet:
    """Read the test set, and refuse it now, not after the tuning, if it cannot be scored."""
    fleet = load_fleet(test, split="test", like=objective.fleet.schema)
    objective.validator.check_columns(fleet)
    fleet.cases()  # It raises if there is nothing to score.
    return fleet


def _search_with_policy(
    policy: PretrainedPolicy, objective: Objective, weights: Weights, steps: int, seed: int, listeners: list[Listener]
) -> SearchRecord:
    env = RULTuningEnv(objective=objective, weights=weights, max_move=MAX_MOVE)
    recorder = Recorder(env, listeners)
    rollout(policy, policy.wrap(recorder, evaluations=steps + 1), seed)
    return SearchRecord(env=env, history=recorder.table())


def _search_with_agent(
    algo: Algorithm,
    objective: Objective,
    weights: Weights,
    steps: int,
    seed: int,
    listeners: list[Listener],
    agent_path: Path,
) -> SearchRecord:
    """Let an agent learn, let it play one episode without exploration, and save it."""
    env = RULTuningEnv(objective=objective, weights=weights)
    recorder = Recorder(TimeLimit(env, EPISODE_STEPS), listeners)
    with torch_threads(1):  # The policy is too small to gain from more. Evaluations still use all the cores.
        agent = make_agent(algo, recorder, seed)
        agent.learn(steps)
    rollout(agent, recorder, seed)

    archive = io.BytesIO()
    agent.save(archive)
    write_atomically(agent_path, archive.getvalue())
    return SearchRecord(env=env, history=recorder.table())


def best_points(history: pd.DataFrame) -> list[Point]:
    """Pick the points whose members are to join the final blend.

    Args:
        history: Every reset and step of a search, from `Recorder.table`.

    Returns:
        The point with the best base reward, and then the next best, each with an L that is not close to an earlier one.
    """
    chosen: list[Point] = []
    for window, n_neighbors in visited_points(history.sort_values("reward_base", ascending=False, kind="stable")):
        if all(max(window, other) >= _LEAST_RATIO_OF_WINDOWS * min(window, other) for other, _ in chosen):
            chosen.append((window, n_neighbors))
    return chosen[:_MOST_BLENDED_POINTS]


def _fit_with(points: list[Point], objective: Objective, seed: int, progress: bool) -> RULPredictor:
    """Fit what `rul fit` would, and blend the tuned points' members into it."""
    # Each point costs a network, so a recipe that trains only one or two, as the papers' do, gets fewer points.
    n_folds = objective.recipe.trained_folds or objective.recipe.folds
    predictor = RULPredictor(
        tuned_points=points[: 2 * n_folds],
        network=objective.recipe,
        rul_cap=objective.rul_cap,
        seed=seed,
        device=objective.device_name,
        progress=progress,
    )
    return predictor.fit(objective.fleet)
