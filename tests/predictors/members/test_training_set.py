import numpy as np
import pytest
import torch

from rul_predictors import Recipe
from rul_predictors.members.personalisation import training_queries
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.settings import TrainingSetSettings
from rul_predictors.similarity.retrieval import find_neighbors


@pytest.mark.parametrize("recipe", [Recipe(), Recipe(matching="full"), Recipe(neighbors="random")], ids=str)
def test_a_query_never_retrieves_its_own_unit(recipe, fleet):
    settings = recipe.settings_for(TrainingSetSettings)
    training_set = TrainingSet(fleet, settings, rul_cap=None, device=torch.device("cpu"), seed=0)
    queries = training_queries(training_set, window=20, in_service=None)
    found = find_neighbors(queries, training_set.candidates(20), count=100)
    assert len(np.unique(queries.groups)) == len(fleet)
    assert (fleet.unit_of_row[training_set.candidate_rows[found.indices]] != queries.groups[:, None]).all()
