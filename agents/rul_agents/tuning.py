"""The main job: tune (L, M), fit the final predictor, and write it all to a folder."""

import csv
import io
import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gymnasium.wrappers import TimeLimit
from rul_predictors.data.loading import Data, is_cmapss, load_fleet
from rul_predictors.errors import InputError
from rul_predictors.estimator import RULPredictor
from rul_predictors.files import check_writable, to_json, write_atomically
from rul_predictors.runtime import torch_threads
from rul_predictors.settings import check_whole
from stable_baselines3.common.base_class import BaseAlgorithm
from tqdm import tqdm

from rul_agents.algorithms import default_steps, make_agent, rollout
from rul_agents.pretrained import EVALUATIONS, MAX_MOVE, PretrainedPolicy
from rul_agents.recording import COLUMNS, Recorder, Row
from rul_agents.report import write_report
from rul_agents.settings import find_algorithm
from rul_env import EPISODE_STEPS
from rul_env.env import RULTuningEnv
from rul_env.objective import Objective
from rul_env.reward import Weights
from rul_env.store import Store

FORMAT_VERSION = 1


def tune(
    data: Data = None,
    out: str | os.PathLike[str] = "runs/tune",
    *,
    algo: str | type[BaseAlgorithm] = "td3",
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
    """Tune, fit at the visited point with the best base reward, and return what goes into `out/result.json`.

    A fresh agent of `algo` learns for `steps`. With `policy`, "pretrained" or a policy's file, that searches instead.
    `test` only reports the result; a C-MAPSS name brings its own. `settings` are those of `Objective`.
    The same call resumes a run that was stopped: it is replayed from its remembered evaluations.
    """
    out, seed, weights = Path(out), check_whole("seed", seed, 0), weights or Weights()
    searcher = PretrainedPolicy(None if policy == "pretrained" else policy) if policy else None
    method = str(policy) if policy else find_algorithm(algo) if isinstance(algo, str) else algo.__name__
    steps = check_whole("steps", (EVALUATIONS - 1 if policy else default_steps(algo)) if steps is None else steps, 1)
    if tensorboard and not find_spec("tensorboard"):
        raise InputError("logging to TensorBoard needs the extra: pip install '.[tensorboard]' in the rul-env checkout")
    objective = Objective(data, training_seed=seed, **settings)
    test = data if test is None and is_cmapss(data) else test
    if test is not None:
        test = load_fleet(test, split="test", like=objective.fleet.reading)
        objective.trial.pipeline.scaler.check_columns(test)
        test.cases()  # a test set with nothing to score is refused now, not after the tuning
    run = {
        "format_version": FORMAT_VERSION,
        "data": objective.fleet.fingerprint,
        "objective": objective.key if objective.storable else None,
        "recipe": repr(objective.recipe) if objective.storable else None,
        "lattice": asdict(objective.lattice),
        "weights": asdict(weights),
        "method": method,
        "steps": steps,
        "test": test.fingerprint if test is not None else None,
    }
    _claim(out, run, overwrite)
    if objective.storable:
        objective.stores.append(Store(out / "evaluations.sqlite"))

    moves: Any = {"max_move": MAX_MOVE} if searcher else {}
    env = RULTuningEnv(objective=objective, weights=weights, **moves)
    with _logs(out, steps, tensorboard, progress) as listeners:
        recorder = Recorder(env if searcher else TimeLimit(env, EPISODE_STEPS), listeners)
        if searcher:
            path = rollout(searcher, searcher.wrap(recorder, steps + 1), seed)
        else:
            with torch_threads(1):  # for the small policy; evaluations keep all the cores
                agent = make_agent(algo, recorder, seed).learn(steps)
            path = rollout(agent, recorder, seed)
            agent.save(archive := io.BytesIO())
            write_atomically(out / "agent.zip", archive.getvalue())
    history = recorder.table()
    best = history.loc[history["reward_base"].idxmax()]
    point = int(best["window"]), int(best["n_neighbors"])

    shared: Any = {"network": objective.recipe, "rul_cap": objective.rul_cap, "device": str(objective.device)}
    predictor = RULPredictor(*point, seed=seed, progress=progress, **shared).fit(objective.fleet)
    predictor.save(out / "model", overwrite=True)
    result = {
        "data": objective.fleet.name,
        "time_unit": objective.fleet.time_unit,
        "method": method,
        "seed": seed,
        "steps": steps,
        "evaluations": len(history.drop_duplicates(["window", "n_neighbors"])),
        "window": point[0],
        "n_neighbors": point[1],
        "validation_rmse": math.sqrt(best["mse"]),
        "aic": float(best["aic"]),
        "dtw_similarity": float(best["dtw_similarity"]),
        "untuned_validation_rmse": math.sqrt(env.reference.mse),
        "cross_validation_rmse": predictor.model.validation["rmse"],
    }
    if test is not None:
        result |= {f"test_{name}": value for name, value in predictor.evaluate(test).items()}
    write_report(out, result, env, history, path, predictor, test)
    write_atomically(out / "result.json", to_json(result))
    return result


def _claim(out: Path, run: dict[str, Any], overwrite: bool) -> None:
    """Take `out` if it is free, or holds this same run."""
    manifest, text = out / "run.json", to_json(run)
    if manifest.is_file() and manifest.read_text() == text and (run["objective"] or not (out / "result.json").exists()):
        return
    check_writable(out, overwrite)
    for name in ("result.json", "report.html", "agent.zip"):
        (out / name).unlink(missing_ok=True)
    write_atomically(manifest, text)


@contextmanager
def _logs(out: Path, steps: int, tensorboard: bool, progress: bool) -> Iterator[list[Callable[[Row], object]]]:
    with ExitStack() as stack:
        table = csv.DictWriter(stack.enter_context((out / "steps.csv").open("w", 1, newline="")), COLUMNS)
        table.writeheader()
        bar = stack.enter_context(tqdm(total=steps, desc="Tuning", unit="step", disable=not progress, leave=False))
        board, done, best = None, 0, -math.inf
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            board = stack.enter_context(SummaryWriter(str(out / "tensorboard"), purge_step=0))

        def show(row: Row) -> None:
            nonlocal done, best
            done += row["step"] > 0
            if row["reward_base"] > best:
                best = row["reward_base"]
                bar.set_postfix_str(
                    f"best L={row['window']} M={row['n_neighbors']} RMSE={row['mse'] ** 0.5:.4g}", False
                )
            bar.update(min(done, steps) - bar.n)
            for name in COLUMNS[2:] if board and row["step"] else []:
                board.add_scalar(f"tuning/{name}", row[name], done)  # type: ignore[union-attr]

        yield [table.writerow, show]
