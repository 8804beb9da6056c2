import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.utils.validation import check_is_fitted

from rul_predictors import PRESETS, DataWarning, InputError, Recipe, RULPredictor, load_fleet, simulate_fleet

BOUNDS = ["rul", "lower", "upper"]


@pytest.fixture
def table(in_service):
    return in_service.to_frame()


def test_it_learns_and_its_intervals_cover_and_narrow(fitted, split):
    figures, cases = fitted.evaluate(split[1]), fitted.compare(split[1])
    assert figures["r2"] > 0.4
    assert 0.8 < figures["coverage"] < 0.99
    width = cases["upper"] - cases["lower"]
    assert width[cases["truth"] < 10].mean() < 0.5 * width[cases["truth"] > 30].mean()
    assert cases["rul"].between(cases["lower"], cases["upper"]).all()


def test_a_small_budget_beats_the_paper_on_fd001(cmapss_dir):
    predictor = RULPredictor(network=Recipe(batches=300, trained_folds=2)).fit("FD001")
    figures = predictor.evaluate("FD001")
    assert figures["rmse"] < 11.5
    assert figures["rmse_uncapped"] > figures["rmse"]
    assert figures["coverage"] > 0.8


def test_a_prediction_ignores_the_other_units_in_the_call(fitted, in_service):
    alone = pd.concat(fitted.predict(in_service.select([n])) for n in range(8))
    np.testing.assert_allclose(alone[BOUNDS], fitted.predict(in_service)[BOUNDS], rtol=1e-4)


def test_history_is_what_would_have_been_predicted_then(fitted, split):
    history = fitted.history(split[1], split[1].units[2])
    then = fitted.predict(split[1].select([2] * 4, [1, 2, 9, 30]))
    np.testing.assert_allclose(history[BOUNDS].iloc[[0, 1, 8, 29]], then[BOUNDS], rtol=1e-4)


def test_units_of_time_and_scale_leave_no_trace(fitted, split, table, tiny):
    def convert(frame):
        return frame.assign(
            time=frame["time"] * 0.37, sensor1=frame["sensor1"] * 1.8 + 32, sensor2=frame["sensor2"] / 1e6
        )

    converted = RULPredictor(network=tiny, device="cpu").fit(convert(split[0].to_frame())).predict(convert(table))
    np.testing.assert_allclose(converted[BOUNDS] / 0.37, fitted.predict(table)[BOUNDS], rtol=1e-4)


def test_column_order_and_extra_columns_do_not_matter(fitted, table):
    pd.testing.assert_frame_equal(fitted.predict(table[table.columns[::-1]].assign(note="x")), fitted.predict(table))


def test_one_sensor_and_units_far_shorter_than_the_window(tiny):
    fleet = simulate_fleet(9, life=12, sensors=1, useless_sensors=0, conditions=1)
    predictor = RULPredictor(500, 10_000, network=tiny).fit(fleet.select(range(6), [1, *fleet.lengths[1:6]]))
    assert np.isfinite(predictor.predict(fleet.select([6, 7, 8], [1, 2, 5]))[BOUNDS]).all(axis=None)


def test_too_few_units(fleet, tiny):
    with pytest.raises(InputError, match="too few units"):
        RULPredictor(network=tiny).fit(fleet.select([0, 1]))


def test_running_units_give_bounds_not_failures(fitted, split, tiny):
    training, test = split
    lengths = np.where(np.arange(30) % 2, training.lengths // 2, training.lengths)
    censored = training.select(range(30), lengths)
    mislabelled = replace(censored, failed=np.ones(30, bool))
    models = fitted, *(RULPredictor(network=tiny).fit(f) for f in (censored, mislabelled))
    whole, right, wrong = (model.compare(test)["rul"].mean() for model in models)
    assert wrong < whole - 5 < right < whole + 5


def test_the_cap(split, tiny):
    predictions = RULPredictor(network=tiny, rul_cap=25).fit(split[0]).predict(split[1].select(range(9), [5] * 9))
    assert (predictions["upper"] == 25).all()
    assert 20 < predictions["rul"].mean() < predictions["rul"].max() <= 25


def test_for_units_lowers_the_error_on_units_like_them(split, tiny):
    training, others = split
    dying = others.select(range(40), lengths=others.lengths - 2 - np.arange(40) % 8)
    young = others.select(range(40), lengths=5 + np.arange(40) % 8)
    neighbours_only = replace(tiny, background=0, trees=0)

    def error_on_dying_units(for_units):
        predictor = RULPredictor(n_neighbors=30, network=neighbours_only).fit(training, for_units)
        return predictor.evaluate(dying)["rmse"]

    personalised = error_on_dying_units(for_units=dying)
    assert personalised < 0.7 * error_on_dying_units(for_units=None)
    assert personalised < 0.25 * error_on_dying_units(for_units=young)


def test_evaluating_on_training_units_warns(fitted, split):
    with pytest.warns(DataWarning, match="30 of 30 units were in the training data"):
        fitted.evaluate(split[0])


@pytest.mark.parametrize("name", [name for name in PRESETS if name not in ("hybrid", "hybrid-alone")])
def test_the_papers_presets_fit_and_reload(name, split, in_service, tmp_path):
    predictor = RULPredictor(8, network=replace(PRESETS[name], epochs=None, batches=2)).fit(split[0])
    predictor.save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        RULPredictor.load(tmp_path / "model").predict(in_service), predictor.predict(in_service)
    )


class Perceptron(torch.nn.Sequential):
    def __init__(self, sensors, points, context):
        super().__init__(torch.nn.Linear(sensors * points + context, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))

    def forward(self, windows, context):
        return super().forward(torch.cat([windows.flatten(1), context], 1))


def test_a_users_own_network(split, tiny, tmp_path):
    RULPredictor(network=replace(tiny, architecture=Perceptron, trees=0, batches=200)).fit(split[0]).save(
        tmp_path / "m"
    )
    with pytest.raises(InputError, match="pass its factory"):
        RULPredictor.load(tmp_path / "m")
    assert RULPredictor.load(tmp_path / "m", network=Perceptron).evaluate(split[1])["r2"] > 0.2


def error_of_members(predictor, fleet):
    """The RMSE before calibration, which makes up for much of what an untrained network lacks."""
    model, cases = predictor.model, fleet.cases()
    return np.sqrt(np.mean((model.ensemble.estimate(model.scale(cases), cases.last_rows).rul - cases.truth) ** 2))


def test_fine_tuning_starts_from_the_fitted_weights(fitted, split, in_service, tiny):
    brief, before = replace(tiny, batches=1, trees=0), fitted.predict(in_service)
    few, test = split[1].select(range(6)), split[1].select(range(6, 40))
    tuned, scratch = fitted.fine_tune(few, network=brief), RULPredictor(network=brief).fit(few)
    assert error_of_members(tuned, test) < 0.7 * error_of_members(scratch, test)
    assert tuned.evaluate(test)["rmse"] < scratch.evaluate(test)["rmse"]
    other = simulate_fleet(24, seed=5, life=40, sensors=2, useless_sensors=0, fault_modes=1, noise=0.1)
    assert fitted.fine_tune(other.select(range(10))).evaluate(other.select(range(10, 24)))["r2"] > 0.3
    pd.testing.assert_frame_equal(fitted.predict(in_service), before)


def test_a_model_reads_new_tables_as_it_read_its_own(split, table, tiny):
    def disguise(frame):
        return frame.rename(columns={"unit": "Nr", "time": "Laufzeit"}).assign(machine="same", hours=1)

    predictor = RULPredictor(network=tiny).fit(load_fleet(disguise(split[0].to_frame()), unit="Nr", time="Laufzeit"))
    assert predictor.predict(disguise(table))["unit"].tolist() == [str(n) for n in range(31, 39)]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_asking_for_cuda_without_it():
    with pytest.raises(InputError, match="no such CUDA device"):
        RULPredictor(device="cuda").fit("simulated")


# scikit-learn's conventions


def test_the_constructor_only_stores_its_arguments():
    params = {"window": -1, "n_neighbors": "many", "network": Perceptron, "rul_cap": 0, "level": 7, "seed": None}
    params |= {"device": "tpu", "progress": True, "tuned_points": 3}
    predictor = RULPredictor(**params)
    assert vars(predictor) == predictor.get_params() == params


@pytest.mark.parametrize(
    "params", [{"window": 1}, {"n_neighbors": 0.5}, {"network": "cnn"}, {"rul_cap": 0}, {"level": 90}, {"seed": -1}]
)
def test_fit_checks_what_set_params_set(params, fleet):
    (name,) = params
    with pytest.raises(InputError, match=name):
        RULPredictor().set_params(**params).fit(fleet)


def test_an_unknown_parameter_changes_nothing():
    predictor = RULPredictor()
    with pytest.raises(InputError, match="no parameter 'neighbours'; it has window, n_neighbors"):
        predictor.set_params(window=5, neighbours=3)
    assert predictor.window is None


def test_a_clone_is_unfitted_and_fits_alike(fitted, split, in_service):
    copy = clone(fitted)
    check_is_fitted(fitted)
    with pytest.raises(NotFittedError):
        check_is_fitted(copy)
    with pytest.raises(InputError, match="not fitted"):
        copy.predict(in_service)
    assert copy.get_params() == fitted.get_params()
    pd.testing.assert_frame_equal(copy.fit(split[0]).predict(in_service), fitted.predict(in_service))


def test_the_point_that_was_used_is_apart_from_the_parameters(fitted, tmp_path):
    assert (fitted.window, fitted.n_neighbors) == (None, None)
    assert (fitted.window_, fitted.n_neighbors_) == (30, 150)
    fitted.save(tmp_path / "model")
    loaded = RULPredictor.load(tmp_path / "model")
    assert (loaded.window_, loaded.n_neighbors_) == (30, 150)


def test_new_parameters_leave_a_fitted_model_alone(fitted, in_service):
    changed = pickle.loads(pickle.dumps(fitted)).set_params(window=5, level=0.5, rul_cap=3, device="tpu")
    pd.testing.assert_frame_equal(changed.predict(in_service), fitted.predict(in_service), rtol=1e-5)


def test_repr_shows_what_differs_from_the_defaults():
    assert repr(RULPredictor()) == "RULPredictor()"
    predictor = RULPredictor(75, network=Recipe(trees=0), device="cpu")
    assert repr(predictor) == "RULPredictor(window=75, network=Recipe(trees=0), device='cpu')"


def test_a_subclass_that_passes_its_arguments_on_keeps_them_in_a_clone():
    class Labelled(RULPredictor):
        def __init__(self, label="", **params):
            super().__init__(**params)
            self.label = label

    assert repr(clone(Labelled("pumps", level=0.8))) == "Labelled(label='pumps', level=0.8)"


def test_a_grid_search_by_unit_finds_the_better_recipe(split, tiny):
    logs = split[0].to_frame()
    untrained = replace(tiny, batches=1, trees=0)
    search = GridSearchCV(
        RULPredictor(),
        {"network": [untrained, tiny]},
        scoring=lambda predictor, held_out, _=None: -predictor.evaluate(held_out)["rmse"],
        cv=GroupKFold(2),
        refit=False,
        error_score="raise",
    )
    assert search.fit(logs, groups=logs["unit"]).best_params_ == {"network": tiny}
