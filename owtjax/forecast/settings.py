"""The training options that a user may set."""

from typing import Literal

from owtjax.schema import Table, static_field

DEFAULT_BUDGET = 60.0  # s


class TrainingSettings(Table):
    """The options of `owtjax.train` that all its models share."""

    horizon: int = static_field(..., "samples", "How far ahead to forecast.", ge=1, le=10_000)
    window: int | None = static_field(None, "samples", "How many past samples a forecast reads.", ge=2, le=100_000)
    decompose: Literal["none", "ceemdan-issa", "ceemdan-pearson"] = static_field(
        "none", "", "How each window is decomposed."
    )
    trials: int | None = static_field(None, "", "CEEMDAN's noise trials for each window.", ge=1, le=10_000)
    test_fraction: float = static_field(0.2, "", "The end of each record that is held out for scoring.", ge=0, lt=1)
    preset: Literal["default", "paper"] = static_field("default", "", "Sizes for two cores, or the papers' own.")
    pure: bool = static_field(False, "", "The network forecasts alone, instead of correcting a linear forecast.")
    update: bool = static_field(False, "", "Refit the linear part as samples arrive.")
    budget: float = static_field(DEFAULT_BUDGET, "s", "Caps each model's work at about this much of one core.", gt=0)
    steps: int | None = static_field(None, "", "The limit on training steps.", ge=1)
    batch_size: int | None = static_field(None, "", "Windows in each step.", ge=1, le=65_536)
    learning_rate: float | None = static_field(None, "", "Adam's peak learning rate.", gt=0)
    seed: int = static_field(0, "", "Fixes the weights, the batches and the decomposition's noise.", ge=0, lt=2**31)

    @property
    def relative_budget(self) -> float:
        """`budget` as a multiple of its default. It scales operation counts, so results never depend on a clock."""
        return self.budget / DEFAULT_BUDGET
