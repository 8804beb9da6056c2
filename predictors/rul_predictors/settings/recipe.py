"""`Recipe`: every setting between a fleet and a trained predictor, in one place for users."""

from dataclasses import Field, dataclass, fields

from rul_predictors.errors import InputError
from rul_predictors.settings.architectures import Architecture, HybridSize
from rul_predictors.settings.stages import Stage

USUAL_BETAS = (0.9, 0.999)  # Torch's own, which the papers use.

_CHOICES = {
    "scaling": ("ranks", "standard", "minmax"),
    "neighbors": ("attention", "equal", "random", "all"),
    "matching": ("brief", "full"),
    "schedule": ("cosine", "restarts", "constant"),
}
_MINIMUMS = {
    "points": 2,
    "background": 0,
    "stretch": 0,
    "late_starts": 0,
    "noise": 0,
    "baseline_noise": 0,
    "learning_rate": 0,
    "quick_rate": 0,
    "weight_decay": 0,
    "batches": 1,
    "epochs": 1,
    "quick_batches": 1,
    "batch_size": 1,
    "quick_batch_size": 1,
    "folds": 2,
    "trained_folds": 1,
    "networks_a_fold": 1,
    "trees": 0,
}


@dataclass(frozen=True)
class Recipe:
    """Every setting between a fleet and a trained predictor, apart from the window length L and neighbour count M.

    Pass one as `network=` to `RULPredictor` or `gym.make`. "The final fit" is `RULPredictor.fit`, which trains an
    ensemble. An env step trains the same kinds of member, briefly.

    Args:
        architecture: A `HybridSize`, a `DualAttentionSize`, or a factory `(sensors, points, context) -> module`.
        scaling: How each sensor is scaled. "standard" gives a mean of 0 and a spread of 1, and "minmax" the range 0
            to 1. "ranks" standardises, and then maps each value's rank to a normal distribution.
        by_condition: Whether to scale within each operating condition, so that a change of load is not read as wear.
        points: The points that a window is resampled to, whatever L is. None gives one for each sampling step.
        smooth: Whether the points come from Functional Alignment Resampling (FAR). False picks raw readings.
        age: Whether networks and trees read the unit's age. With it they predict the share of life left, and without
            it the remaining life itself.
        baseline: Whether the env's network, and its like in the final fit, read the unit's baseline: the mean of its
            own first readings.
        neighbors: How a query's M neighbours are chosen. "attention" takes the nearest under learnt sensor weights, and
            "equal" under equal ones. "random" takes windows at random, and "all" does without neighbours.
        matching: "brief" compares 6 points of the 4 weightiest sensors, and the units' ages. Each unit's neighbours
            then also correct its prediction. "full" compares the networks' whole windows, as the paper does, and only
            to choose training windows.
        background: How often a network draws a window that is no query's neighbour, relative to one that is. 0 trains
            on neighbours alone, and 1 draws all alike, as trees always do.
        stretch: Each training example is read as if its unit had lived up to this share longer or shorter.
        late_starts: The share of training examples whose unit's early rows are hidden, as when a log begins in
            mid-life.
        noise: The noise that is added to training windows, as a share of each sensor's own noise.
        baseline_noise: The noise added to the baseline and attributes in training, in scaled units. It keeps a
            network from recognising a training unit by its baseline.
        batches: The batches that each network of the final fit trains for. None gives 224 to 700, as the fleet grows.
        epochs: If set, replaces `batches` by as many as this many passes over the network's training rows would take.
            The batches come from a sample of at most 32,768 windows, so in a larger fleet some rows go unseen.
        quick_batches: The batches that each network of an env step trains for.
        quick_batch_size: The windows in each of those.
        quick_rate: An env step's learning rate, as a share of `learning_rate`. A lower one gives steadier results.
        batch_size: The windows in a batch of the final fit.
        learning_rate: AdamW's highest learning rate.
        weight_decay: AdamW's weight decay.
        schedule: How the learning rate changes. "cosine" warms up and then falls to 0, "restarts" is a cosine with
            warm restarts, and "constant" does not change.
        patience: If set, a network is checked on its held-out units after each pass over its sample of windows. It
            stops after this many checks with no gain, and keeps its best weights. The intervals are calibrated on the
            same units, so they become a little optimistic. Final fit only.
        folds: The groups that the final fit splits the units into. Each network is trained without one of them.
        trained_folds: If set, networks are trained for only this many of the folds.
        networks_a_fold: The networks that the final fit trains for each fold.
        baseline_scales: Further kinds of network for the final fit. Each reads the baseline, and a window of this
            share of L. The networks take turns: the env's kind first, then each of these.
        trees: The extremely randomised trees of the final fit. A Gaussian process comes with them, and the errors on
            held-out units set how much each kind of member counts. With 0, only networks predict from a sound log,
            and an env step grows no trees either.
        summaries: Whether networks read the unit's levels, trends and drift beside their window, as
            the trees do. They do not with under 10 units and no trees. A network of your own never does.
        betas: AdamW's rates of decay for the mean gradient and its square. Low ones suit a short training.

    Raises:
        InputError: If a choice is unknown, or a number is too small.

    Example:
        >>> print(Recipe(batches=2000, trees=0))
        Recipe(batches=2000, trees=0)
    """

    architecture: Architecture = HybridSize()  # noqa: RUF009 (it is frozen, so recipes can share it)

    # What a network reads
    scaling: str = "ranks"
    by_condition: bool = True
    points: int | None = 12
    smooth: bool = True
    age: bool = True
    baseline: bool = False

    # Which windows it trains on
    neighbors: str = "attention"
    matching: str = "brief"
    background: float = 0.5
    stretch: float = 0.15
    late_starts: float = 0.05
    noise: float = 0.25
    baseline_noise: float = 0.15

    # How it trains
    batches: int | None = None
    epochs: int | None = None
    quick_batches: int = 128
    quick_batch_size: int = 32
    quick_rate: float = 0.5
    batch_size: int = 128
    learning_rate: float = 0.02
    weight_decay: float = 0.1
    schedule: str = "cosine"
    patience: int | None = None

    # The final ensemble
    folds: int = 4
    trained_folds: int | None = None
    networks_a_fold: int = 1
    baseline_scales: tuple[float, ...] = (0.55, 0.3, 1.0)
    trees: int = 96
    summaries: bool = True
    betas: tuple[float, float] = (0.85, 0.95)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
        for name, minimum in _MINIMUMS.items():
            value = getattr(self, name)
            if value is not None and value < minimum:
                raise InputError(f"{name} must be at least {minimum}; got {value}")

    def __str__(self) -> str:
        """Show only the fields that differ from their defaults. `repr` shows them all."""
        changed = []
        for field in fields(self):
            value = getattr(self, field.name)
            if value != field.default:
                changed.append(f"{field.name}={value!r}")
        return f"Recipe({', '.join(changed)})"

    def settings_for[StageT: Stage](self, stage: type[StageT]) -> StageT:
        """Take the settings that one stage reads.

        Args:
            stage: A class from `settings.stages`, such as `StepSettings`.

        Returns:
            An instance of it, with this recipe's values.
        """
        values = {}
        for field in fields(stage):
            inner = _inner_stage(field)
            values[field.name] = self.settings_for(inner) if inner else getattr(self, field.name)
        return stage(**values)

    def fields_read_by(self, stage: type[Stage]) -> dict[str, object]:
        """List the fields that can change one stage's result.

        Args:
            stage: A class from `settings.stages`. The stages inside it count too.

        Returns:
            Those fields' names and values, in the recipe's order.
        """
        names = _field_names(stage)
        return {name: value for name, value in vars(self).items() if name in names}


def _inner_stage(field: Field[object]) -> type[Stage] | None:
    """Return the stage that a field of another stage holds, or None if the field is a plain setting."""
    if isinstance(field.type, type) and issubclass(field.type, Stage):
        return field.type
    return None


def _field_names(stage: type[Stage]) -> set[str]:
    names = set()
    for field in fields(stage):
        inner = _inner_stage(field)
        names |= _field_names(inner) if inner else {field.name}
    return names
