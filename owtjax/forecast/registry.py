"""The models by name. An entry declares how its `Predictor` is fitted, so no other file tests a model's name.

To add a model, write its recipe in `recipes.py` and add a `ModelSpec` to MODELS.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from flax import nnx

from owtjax.errors import InputError, suggest_choice
from owtjax.forecast import baselines, recipes
from owtjax.forecast.linear.stacking import Baseline, RidgeSearch
from owtjax.forecast.recipes import NetworkRecipe
from owtjax.forecast.settings import TrainingSettings
from owtjax.networks import FTransformer, Transformer

type ModelChoice = str | type[nnx.Module]
type FitBaseline = Callable[[RidgeSearch], Baseline]


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """How one model is fitted.

    Attributes:
        name: Its name in options, scores and reports.
        fit_baseline: Fits its regression.
        build_recipe: Gives the network that corrects the regression, or is None if the model has no network.
        fit_network_baseline: If set, the network corrects this other regression instead. The corrected forecast then
            competes with that of `fit_baseline` for a share at each lead, and the network is dropped if it wins none.
        needs_components: Whether it has its network only when the windows are decomposed.
        is_reference: Whether it is a yardstick for networks. It then keeps its regression under `pure`, and is not
            decomposed unless it is the model being trained.
        is_naive: Whether it learns nothing, and so is never decomposed, guarded or updated.
        is_always_guarded: Whether it has the drift fallback on a record of any length, not only on a short one.
    """

    name: str
    fit_baseline: FitBaseline = baselines.fit_tuned_ridge
    build_recipe: Callable[[TrainingSettings], NetworkRecipe] | None = None
    fit_network_baseline: FitBaseline | None = None
    needs_components: bool = False
    is_reference: bool = False
    is_naive: bool = False
    is_always_guarded: bool = False

    def is_decomposed(self, settings: TrainingSettings, is_main_model: bool) -> bool:
        """Return whether the model reads components under `settings`, as the model trained or as one compared."""
        return settings.decompose != "none" and not self.is_naive and (is_main_model or not self.is_reference)

    def is_pure(self, settings: TrainingSettings) -> bool:
        """Return whether the model's network forecasts alone under `settings`, instead of correcting a regression."""
        return settings.pure and not self.is_reference

    def select_recipe(self, settings: TrainingSettings, is_decomposed: bool) -> NetworkRecipe | None:
        """Return the model's network with its training under `settings`, or None if it then has no network."""
        if self.build_recipe is None or (self.needs_components and not is_decomposed):
            return None
        return self.build_recipe(settings).apply_settings(settings)


AUTO = ModelSpec(
    name="auto",
    fit_baseline=baselines.fit_stacked_ridge,
    build_recipe=recipes.build_mlp_recipe,
    # A network finds little in the errors of radial basis functions, but does well in competition with them.
    fit_network_baseline=baselines.fit_stacked_ridge_without_radial_basis,
    is_reference=True,
    is_always_guarded=True,
)
LINEAR = ModelSpec(
    name="linear", build_recipe=recipes.build_linear_map_recipe, needs_components=True, is_reference=True
)
PERSISTENCE = ModelSpec(name="persistence", fit_baseline=baselines.fit_persistence, is_naive=True)
# It replaces persistence in the scores when a target is not an input, and cannot be chosen by name.
TRAINING_MEAN = ModelSpec(name="mean", fit_baseline=baselines.fit_training_mean, is_naive=True)

MODELS = {
    spec.name: spec
    for spec in (
        AUTO,
        LINEAR,
        ModelSpec(name="f-transformer", build_recipe=partial(recipes.build_transformer_recipe, FTransformer)),
        ModelSpec(name="transformer", build_recipe=partial(recipes.build_transformer_recipe, Transformer)),
        ModelSpec(name="cnn-bilstm-attention", build_recipe=recipes.build_bilstm_recipe),
        PERSISTENCE,
    )
}


def get_model_spec(model: ModelChoice) -> ModelSpec:
    """Return the spec of `model`, which is a name in MODELS or a user's subclass of `nnx.Module`.

    Raises:
        InputError: If `model` is neither.
    """
    if isinstance(model, type) and issubclass(model, nnx.Module):
        return ModelSpec(name=model.__name__, build_recipe=partial(recipes.build_custom_recipe, model))
    if not isinstance(model, str):
        raise InputError(
            f"a model is a name or a subclass of flax.nnx.Module (the class itself), not {model!r:.60}.",
            parameter="model",
        )
    if model not in MODELS:
        raise InputError(f'unknown model "{model}".', parameter="model", advice=suggest_choice(model, MODELS))
    return MODELS[model]
