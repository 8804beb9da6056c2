"""The recipes that are chosen by name."""

from dataclasses import replace

from rul_predictors.errors import InputError
from rul_predictors.settings.architectures import DualAttentionSize, HybridSize, NetworkFactory
from rul_predictors.settings.recipe import USUAL_BETAS, Recipe

# What both papers do: one network, with none of our additions. Neither says that it scales within each operating
# condition, but their figures on FD002 and FD004 are out of reach without that.
_AS_IN_THE_PAPERS = Recipe(
    points=None,
    age=False,
    summaries=False,
    matching="full",
    background=0,
    stretch=0,
    late_starts=0,
    noise=0,
    learning_rate=1e-3,
    betas=USUAL_BETAS,
    folds=10,
    trained_folds=1,
    networks_a_fold=1,
    baseline_scales=(),
    trees=0,
)
_HYBRID_PAPER = replace(
    _AS_IN_THE_PAPERS,
    architecture=HybridSize(
        stem=64,
        filters=(64, 128, 256, 512),
        kernels=(3, 5, 7, 9),
        hidden=(64, 128, 256),
        heads=8,
        fusion=512,
        head=128,
    ),
    scaling="standard",
    epochs=200,
    batch_size=64,
    weight_decay=0.01,
    schedule="restarts",
    patience=20,
)
_DUAL_ATTENTION = replace(
    _AS_IN_THE_PAPERS,
    architecture=DualAttentionSize(),
    scaling="minmax",
    smooth=False,
    neighbors="all",
    epochs=32,
    weight_decay=0,
    schedule="constant",
)

PRESETS = {
    "hybrid": Recipe(),
    "hybrid-alone": Recipe(trees=0),
    "hybrid-paper": _HYBRID_PAPER,
    "dual-attention": _DUAL_ATTENTION,
    "dual-attention-no-cam": replace(_DUAL_ATTENTION, architecture=DualAttentionSize(channel_attention=False)),
    "dual-attention-no-sam": replace(_DUAL_ATTENTION, architecture=DualAttentionSize(self_attention=False)),
}


def find_recipe(network: str | Recipe | NetworkFactory) -> Recipe:
    """Turn a user's `network=` argument into a recipe.

    Args:
        network: A preset's name, a `Recipe`, or a factory for a network of the user's own.

    Returns:
        The recipe. For a factory it is the default one without trees, so that it alone reads a sound log.

    Raises:
        InputError: If the name is not a preset's.
    """
    if isinstance(network, Recipe):
        return network
    if callable(network):
        return Recipe(architecture=network, trees=0)
    if network not in PRESETS:
        raise InputError(f"unknown network {network!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[network]
