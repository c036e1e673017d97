"""Each model's network, with its sizes and training schedule under the default and the papers' presets."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from flax import nnx

from owtjax.errors import InputError, suggest_choice
from owtjax.forecast.network_correction import BUILT_IN_NETWORKS, NetworkSize
from owtjax.forecast.settings import TrainingSettings
from owtjax.forecast.training import TrainingSchedule
from owtjax.networks import CNNBiLSTMAttention, Transformer
from owtjax.networks.mlp import MLPEnsemble

SUPPLIED_ARGUMENTS = ("self", "rngs", "window", "channels", "horizon", "targets", "series")  # so they are not sizes
SIZES_ALLOWING_ZERO = ("patch", "dropout", "decoder_layers")
MAX_INTEGER_SIZE = 4096

PAPER_SCHEDULE = TrainingSchedule(
    max_steps=None,
    max_epochs=25,
    batch_size=64,
    learning_rate=1e-3,
    weight_decay=0.0,
    anneal=False,
    early_stopping_rounds=25,
)


@dataclass(frozen=True)
class NetworkRecipe:
    """A network's class, its training schedule, and the constructor arguments `sizes` that replace its defaults."""

    network_class: type[nnx.Module]
    schedule: TrainingSchedule
    sizes: Mapping[str, NetworkSize] = field(default_factory=dict)

    @property
    def default_sizes(self) -> dict[str, object]:
        """The default of each constructor argument that a user may set."""
        parameters = inspect.signature(self.network_class.__init__).parameters
        return {name: parameter.default for name, parameter in parameters.items() if name not in SUPPLIED_ARGUMENTS}

    def apply_settings(self, settings: TrainingSettings) -> Self:
        """Return a copy whose schedule follows the budget, steps, batch size and learning rate of `settings`."""
        schedule = self.schedule
        if settings.steps:
            schedule = replace(schedule, max_steps=settings.steps, max_epochs=None)
        elif schedule.max_steps:
            schedule = replace(schedule, max_steps=max(round(schedule.max_steps * settings.relative_budget), 1))
        schedule = replace(
            schedule,
            batch_size=settings.batch_size or schedule.batch_size,
            learning_rate=settings.learning_rate or schedule.learning_rate,
        )
        return replace(self, schedule=schedule)


def build_transformer_recipe(network_class: type[Transformer], settings: TrainingSettings) -> NetworkRecipe:
    """Return the recipe of `network_class`, the Transformer or the F-Transformer, under `settings.preset`."""
    if settings.preset == "paper":
        sizes = {"patch": 1, "width": 32, "heads": 8, "encoder_layers": 2, "feedforward": 128, "dropout": 0.1}
        return NetworkRecipe(network_class, PAPER_SCHEDULE, sizes)
    # The loss has a plateau before it falls, so early stopping waits longer than for the other networks.
    schedule = TrainingSchedule(
        max_steps=4000, max_epochs=80, batch_size=64, learning_rate=8e-3, weight_decay=0.2, early_stopping_rounds=13
    )
    return NetworkRecipe(network_class, schedule)


def build_bilstm_recipe(settings: TrainingSettings) -> NetworkRecipe:
    """Return the recipe of CNN-BiLSTM-Attention under `settings.preset`."""
    if settings.preset == "paper":
        sizes = {"patch": 1, "filters": 64, "hidden": 128, "dropout": 0.2}
        return NetworkRecipe(CNNBiLSTMAttention, replace(PAPER_SCHEDULE, use_huber_loss=True), sizes)
    schedule = TrainingSchedule(max_steps=5000, max_epochs=40, weight_decay=0.2, use_huber_loss=True)
    return NetworkRecipe(CNNBiLSTMAttention, schedule)


def build_mlp_recipe(_settings: TrainingSettings) -> NetworkRecipe:
    """Return the recipe of the ensemble of perceptrons in `auto`, which is the same under both presets."""
    schedule = TrainingSchedule(
        max_steps=6000, max_epochs=120, batch_size=64, weight_decay=0.2, early_stopping_rounds=8
    )
    return NetworkRecipe(MLPEnsemble, schedule)


def build_linear_map_recipe(_settings: TrainingSettings) -> NetworkRecipe:
    """Return the recipe of one linear layer, by which the linear model reads a decomposition's components."""
    schedule = TrainingSchedule(max_steps=1000, max_epochs=30, batch_size=64, learning_rate=1e-3)
    return NetworkRecipe(MLPEnsemble, schedule, {"layers": 0, "members": 1, "lookback": 24})


def build_custom_recipe(network_class: type[nnx.Module], _settings: TrainingSettings) -> NetworkRecipe:
    """Return the recipe of a user's `network_class`, which is the same under both presets."""
    return NetworkRecipe(network_class, TrainingSchedule(max_steps=1500, max_epochs=60))


def apply_sizes(recipes: Mapping[str, NetworkRecipe], sizes: Mapping[str, NetworkSize]) -> dict[str, NetworkRecipe]:
    """Return `recipes`, keyed by model name, with each of `sizes` given to every network that has such an argument.

    Raises:
        InputError: If no network has one of `sizes`, or its value is invalid.
    """
    known_sizes = sorted({name for recipe in recipes.values() for name in recipe.default_sizes})
    for name in sizes:
        if name not in known_sizes:
            advice = suggest_choice(name, known_sizes) if known_sizes else "This model has no sizes."
            raise InputError(f'unknown size "{name}".', parameter="sizes", advice=advice)
    resized = {}
    for model_name, recipe in recipes.items():
        own_sizes = {name: value for name, value in sizes.items() if name in recipe.default_sizes}
        for name, value in own_sizes.items():
            _check_size(recipe, name, value)
        resized[model_name] = replace(recipe, sizes={**recipe.sizes, **own_sizes})
    return resized


def _check_size(recipe: NetworkRecipe, name: str, value: object) -> None:
    """Raise InputError if `value` cannot be saved, or is out of range for the argument `name` of a built-in network."""
    if not isinstance(value, bool | int | float | str):
        raise InputError(
            f'the size "{name}" is saved as JSON, so it must be a number, a bool or a string, not {value!r:.60}.',
            parameter="sizes",
        )
    if recipe.network_class not in BUILT_IN_NETWORKS.values():
        return
    default = recipe.default_sizes[name]
    if isinstance(default, bool):
        is_valid = isinstance(value, bool)
        expected = "true or false"
    elif isinstance(default, int):
        minimum = 0 if name in SIZES_ALLOWING_ZERO else 1
        is_valid = type(value) is int and minimum <= value <= MAX_INTEGER_SIZE
        expected = f"a whole number from {minimum} to {MAX_INTEGER_SIZE}"
    else:
        is_valid = not isinstance(value, str) and 0 <= value < 1
        expected = "at least 0 and less than 1"
    if not is_valid:
        raise InputError(f'the size "{name}" cannot be {value!r}: it must be {expected}.', parameter="sizes")
