"""Train a forecaster on records, and score it beside the baselines on the same origins."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from owtjax.errors import InputError
from owtjax.forecast.network_correction import NetworkSize
from owtjax.forecast.registry import ModelChoice, get_model_spec
from owtjax.forecast.settings import TrainingSettings
from owtjax.io.store.output import PathLike
from owtjax.workflows.forecast_inputs import Sources
from owtjax.workflows.model_comparison import TrainedForecaster, fit_and_score_models
from owtjax.workflows.training_data import ChannelSelection

if TYPE_CHECKING:
    from owtjax.simulation.case import Case

type Names = str | Sequence[str]  # a list, or one string with commas


# NumPy's and SciPy's thread pools contend with each other, which is ten times slower on a busy machine.
@threadpool_limits.wrap(limits=1, user_api="blas")
def train(
    records: Sources,
    *,
    target: Names,
    horizon: int,
    model: ModelChoice = "auto",
    inputs: Names | None = None,
    ahead: Names | Mapping[str, int] = (),
    compare: Sequence[ModelChoice] = (),
    sizes: Mapping[str, NetworkSize] | None = None,
    case: "Case | None" = None,
    match: Mapping[str, str] | None = None,
    noise: float = 0.05,
    checkpoints: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> TrainedForecaster:
    """Train a forecaster on records, and score it beside the linear model and persistence.

    Args:
        records: One record (a path or a table) or a list of them. No window spans two.
        target: The channel or channels to forecast.
        horizon: How many samples ahead to forecast.
        model: "auto", "linear", "f-transformer", "transformer", "cnn-bilstm-attention", "persistence", "physics", or a
            subclass of `flax.nnx.Module`.
        inputs: The channels to forecast from. By default, every channel.
        ahead: The inputs that are known in advance: names, for the whole horizon, or a mapping to numbers of samples.
        compare: More models to score on the same origins.
        sizes: Constructor arguments of the networks, such as `{"width": 64}`.
        case: The calibrated case of the "physics" model.
        match: For the "physics" model, the case's channel for each of the record's channels that has another name.
        noise: For the "physics" model, the sensors' noise as a fraction of their standard deviation.
        checkpoints: A directory for unfinished network training, from which the same call resumes.
        progress: Whether to show progress bars.
        **options: The fields of `TrainingSettings`: window, decompose, trials, test_fraction, preset, pure, update,
            budget, steps, batch_size, learning_rate and seed. None selects the default.

    Returns:
        The model with its `scores`. It is a pytree whose leaves are its weights.

    Raises:
        InputError: If an argument is invalid, or the records lack a channel or are too short.
    """
    if (model == "physics") != (case is not None):
        raise InputError("the physics model needs a case (--case), and no other model takes one.", parameter="case")
    given_options = {name: value for name, value in options.items() if value is not None}
    settings = TrainingSettings.parse({"horizon": horizon, **given_options})
    selection = ChannelSelection(
        targets=_split_names(target),
        inputs=None if inputs is None else _split_names(inputs),
        previews=ahead if isinstance(ahead, Mapping) else dict.fromkeys(_split_names(ahead), settings.horizon),
    )
    if case is not None:
        if compare or sizes or settings.decompose != "none":
            raise InputError(
                "the physics model has no network, so it takes no --compare, --size or --decompose.", parameter="model"
            )
        from owtjax.workflows.physics import train_physics_model  # the simulator is slow to import

        return train_physics_model(records, case, selection, settings, match or {}, noise, progress)
    compared_models = _split_names(compare) if isinstance(compare, str) else compare
    models = [get_model_spec(choice) for choice in (model, *compared_models)]
    return fit_and_score_models(
        records, selection, models, settings, sizes=sizes, checkpoint_directory=checkpoints, progress=progress
    )


def _split_names(names: Names) -> list[str]:
    """Return `names` as a list, splitting a single string at its commas."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return list(names)
