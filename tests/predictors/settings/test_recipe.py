import inspect
import re
from dataclasses import fields

import pytest

from rul_predictors import InputError, Recipe
from rul_predictors.settings import DualAttentionSize, EnsembleSettings, HybridSize, StepSettings


def test_every_field_reaches_a_stage():
    read = Recipe().fields_read_by(StepSettings) | Recipe().fields_read_by(EnsembleSettings)
    assert set(read) == {field.name for field in fields(Recipe)}


def test_a_stage_gets_its_own_settings_and_no_others():
    step = Recipe(scaling="minmax", learning_rate=0.5, folds=7).settings_for(StepSettings)
    assert step.training_set.scaler.scaling == "minmax"
    assert step.member.network.learning_rate == 0.5
    assert step == Recipe(scaling="minmax", learning_rate=0.5, folds=2).settings_for(StepSettings)


@pytest.mark.parametrize("settings", [Recipe, HybridSize, DualAttentionSize])
def test_every_field_says_what_it_means(settings):
    arguments = inspect.getdoc(settings).partition("Args:")[2].partition("Raises:")[0]
    assert re.findall(r"(?m)^    (\w+): ", arguments) == [field.name for field in fields(settings)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scaling": "log"}, "one of ranks, standard, minmax"),
        ({"folds": 1}, "at least 2"),
        ({"noise": -1}, "at least 0"),
    ],
)
def test_a_bad_value_is_a_clear_error(change, message):
    with pytest.raises(InputError, match=message):
        Recipe(**change)
