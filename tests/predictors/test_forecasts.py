"""A daily scoring job: each machine's current life, read by the model's schema, with a status."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rul_predictors import DataWarning, InputError, RULPredictor, load_fleet

BOUNDS = ["rul", "lower", "upper"]


@pytest.fixture(scope="module")
def model(plant, tiny, tmp_path_factory):
    """Fitted on the plant, saved and loaded."""
    folder = tmp_path_factory.mktemp("plant") / "model"
    RULPredictor(network=tiny).fit(load_fleet(plant.logs, events=plant.events)).save(folder)
    return RULPredictor.load(folder)


@pytest.fixture(scope="module")
def expected(model, plant):
    return model.predict(plant.logs, events=plant.events)


def test_each_machines_current_life_is_predicted(expected, plant):
    assert list(expected) == ["unit", *BOUNDS, "status", "age", "last_reading"]
    assert expected["unit"].tolist() == plant.now.index.tolist()
    assert expected["age"].tolist() == plant.now["age"].tolist()
    assert (expected["status"] == "ok").all()
    assert (expected["last_reading"] == plant.logs["date"].max()).all()
    error = expected["rul"].to_numpy() - plant.now["rul"]
    assert np.sqrt((error**2).mean()) < 0.5 * plant.now["rul"].std()


def test_earlier_lives_make_no_difference(model, expected, plant):
    age = plant.logs["machine"].map(plant.now["age"])
    current = plant.logs[plant.logs["date"] >= plant.logs["date"].max() - pd.to_timedelta(age, "D")]
    pd.testing.assert_frame_equal(model.predict(current, events="none"), expected, rtol=1e-4)


def test_a_short_export_takes_its_age_from_the_events(model, expected, plant):
    last_days = plant.logs[plant.logs["date"] > plant.logs["date"].max() - pd.Timedelta("5D")]
    assert (model.predict(last_days, events=plant.events)["age"] - expected["age"]).between(0, 1).all()


def test_a_life_that_has_ended_is_reported_so(model, expected, plant):
    today = plant.logs["date"].max()
    news = pd.DataFrame({"machine": ["M01", "M02"], "date": today, "kind": ["failure", "preventive"]})
    table = model.predict(plant.logs, events=pd.concat([plant.events, news]))
    assert table["status"][:3].tolist() == ["failed", "replaced, with no readings since", "ok"]
    assert (table.loc[0, BOUNDS] == 0).all() and table.loc[1, BOUNDS].isna().all()
    pd.testing.assert_frame_equal(table[2:], expected[2:])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop(columns="machine"), "no column 'machine', which was the unit in training"),
        (lambda t: t.rename(columns={"date": "timestamp"}), "no column 'date', which was the time in training"),
        (lambda t: t.drop(columns="model"), "'model', which the model needs, is missing"),
    ],
)
def test_prediction_never_guesses_again(spoil, message, model, plant):
    with pytest.raises(InputError, match=message):
        model.predict(spoil(plant.logs), events=plant.events)


def test_a_model_that_had_events_needs_them(model, plant):
    with pytest.raises(InputError, match="--events"):
        model.predict(plant.logs)


def test_what_the_user_names_wins_over_the_schema(model, expected, plant):
    renamed = plant.logs.rename(columns={"machine": "tag no"}).assign(asset="x", hours=1, status="on")
    pd.testing.assert_frame_equal(model.predict(renamed, events=plant.events, unit="tag no"), expected)


def test_dates_that_read_two_ways_are_read_as_in_training(plant):
    logs = plant.logs.assign(date=plant.logs["date"].dt.strftime("%d/%m/%Y"))
    fleet = load_fleet(logs[:9], like=load_fleet(logs, events=plant.events).schema, events="none")
    assert fleet.time.tolist() == list(range(9))


@pytest.mark.parametrize("value", ["Z9", None])
def test_an_unseen_category_is_predicted_with_a_status(value, model, expected, plant):
    logs = plant.logs.assign(model=plant.logs["model"].mask(plant.logs["machine"] == "M03", value))
    table = model.predict(logs, events=plant.events)
    assert table["status"][2] == ("unseen model 'Z9'" if value else "model is missing")
    assert table["rul"][2] == pytest.approx(expected["rul"][2], abs=15)
    pd.testing.assert_frame_equal(table.drop(2), expected.drop(2))


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("{date},M03,light,1,2", "already has a different row"),
        ("yesterday,M03,light,60,1", "neither a number nor a date"),
        (",M03,light,60,1", "is empty"),
        ("2099-01-01,M03,light,60,1", "reaches time"),
        ("2030-01-01,M03,60,1", "do not line up"),
        ('2030-01-01,M03,light,"60,5",1', "decimal mark"),
    ],
)
def test_bad_rows_cost_only_their_own_machine(line, fault, model, expected, plant, tmp_path):
    path = tmp_path / "today.csv"
    path.write_text(plant.logs.to_csv(index=False) + line.format(date=plant.logs["date"].max().date()) + "\n")
    with pytest.warns(DataWarning, match=fault):
        table = model.predict(path, events=plant.events)
    assert table["unit"][2] == "M03" and table.loc[2, BOUNDS].isna().all()
    assert table["status"][2].startswith("not predicted") and fault in table["status"][2]
    pd.testing.assert_frame_equal(table.drop(2), expected.drop(2), rtol=1e-4)


def test_a_bad_event_costs_only_its_own_machine_and_stops_a_score(model, expected, plant):
    events = pd.concat(
        [plant.events, pd.DataFrame({"machine": ["M03"], "date": plant.logs["date"][9], "kind": "trip"})]
    )
    with pytest.warns(DataWarning, match="'trip'"):
        fleet = model.read(plant.logs, events=events)
    pd.testing.assert_frame_equal(model.predict(fleet).drop(2), expected.drop(2), rtol=1e-4)
    for needs_it in (lambda: model.evaluate(fleet), lambda: model.history(fleet, "M03")):
        with pytest.raises(InputError, match="'trip'"):
            needs_it()


def test_a_threshold_in_service(plant, tiny):
    lives = load_fleet(plant.logs, events=plant.events).to_frame().drop(columns="failed")
    model = RULPredictor(network=tiny).fit(load_fleet(lives, failure="vib > 2.8"))
    past = lives[lives["unit"] == "M01 (life 1)"].assign(unit="past")
    clean = past[:-8].assign(unit="clean")
    glitch = clean.assign(unit="glitch", vib=clean["vib"].mask(clean["time"] == 9, 999))
    repaired = pd.concat([past, clean.assign(time=clean["time"] + len(past))]).assign(unit="repaired")
    table = model.predict(pd.concat([past, clean, glitch, repaired])).set_index("unit")
    assert table["status"].to_dict() == {"clean": "ok", "glitch": "ok", "past": "failed", "repaired": "ok"}
    assert table["rul"][["glitch", "repaired"]].tolist() == pytest.approx([table["rul"]["clean"]] * 2, rel=0.05)
    assert table["last_reading"]["past"] == past["time"].max()


@pytest.mark.parametrize("values", [["light", "heavy"], [3.0, 7.5]])
def test_networks_and_trees_both_read_attributes(values, tiny):
    """The sensor is noise, so only the attribute tells a life of about 30 from one of about 60."""
    rng = np.random.default_rng(0)
    lengths = np.tile([30, 60], 15) + rng.integers(-2, 3, 30)
    unit = np.repeat(range(30), lengths)
    table = pd.DataFrame({"unit": unit, "duty": np.array(values)[unit % 2], "x": rng.normal(size=len(unit))})
    fleet = load_fleet(table)
    model = RULPredictor(network=replace(tiny, batches=300)).fit(fleet.select(range(20))).model
    young = fleet.select(range(20, 30), [10] * 10)
    scaled, ensemble = model.scale(young), model.ensemble
    networks, trees, *_ = ensemble.run(scaled, young.last_rows).by_kind.T
    for output in (networks, trees):
        predicted = ensemble.target.decode(output, scaled.ages_at(young.last_rows))
        assert np.abs(predicted - young.truth).mean() < 7  # Without it, 15.


def test_an_explanation_never_shows_the_machines_own_lives(model, plant):
    neighbors = model.explain(model.read(plant.logs, events=plant.events), "M01", count=20).neighbors
    assert sorted(unit[:3] for unit in neighbors["unit"]) == plant.now.index[1:].tolist()
