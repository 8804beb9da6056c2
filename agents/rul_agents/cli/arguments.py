"""From a command's parsed options to the arguments of the Python API."""

from argparse import Namespace
from dataclasses import fields, replace
from typing import Any

from rul_predictors import Fleet, Recipe, load_fleet
from rul_predictors.settings import ReadingOptions


def given(options: Namespace, *names: str) -> dict[str, Any]:
    """Pick the options that have a value, so that the API's own defaults apply to the rest.

    Args:
        options: The command's options.
        *names: Which to pick. A name that this command does not have is passed over.

    Returns:
        Their values, by name.
    """
    values = {name: getattr(options, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def reading_options(options: Namespace) -> dict[str, Any]:
    """Pick the options for reading the command's data.

    Args:
        options: The command's options.

    Returns:
        Arguments for `load_fleet`.
    """
    names = [field.name for field in fields(ReadingOptions)]
    return given(options, *names)


def read_second_table(data: str, first: Fleet, options: Namespace) -> Fleet:
    """Read a test set, or the units in service, as the training table was read.

    Args:
        data: Its path, or a C-MAPSS name.
        first: The training fleet.
        options: The command's options.

    Returns:
        The fleet.
    """
    shared = given(options, "decimal", "date_format", "truth", "events")  # One table of events serves both.
    return load_fleet(data, split="test", like=first.schema, **shared)


def with_batches(recipe: Recipe, batches: int | None) -> Recipe:
    """Apply `--batches` to a recipe.

    Args:
        recipe: The recipe.
        batches: The option's value, or None.

    Returns:
        A recipe whose final networks train for that many batches, and whose env steps train for no more.
    """
    if batches is None:
        return recipe
    return replace(recipe, batches=batches, epochs=None, quick_batches=min(batches, recipe.quick_batches))
