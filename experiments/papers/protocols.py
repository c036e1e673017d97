"""The two protocols for preparing a record for forecasting.

Both papers scale and decompose the *whole record* and then split it, so every input sample depends on later ones.
The *causal* protocol scales by the training rows and decomposes each window alone. The forecast origins, which are the
last rows of the windows, are the same in both. Result tables give the protocol in a column named "way".
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from experiments.papers.store import ExperimentOptions, NamedArrays, load_or_compute
from owtjax import InputError, signal
from owtjax.forecast.series import gather_futures, gather_windows, subsample_evenly
from owtjax.forecast.training import Examples

WHOLE_RECORD = "whole record"
CAUSAL = "causal"
PROTOCOLS = (WHOLE_RECORD, CAUSAL)
PAPER_TRIAL_COUNTS = {"ceemdan": 300, "ceemdan-issa": 300, "ceemdan-pearson": 200}  # for a whole record
QUICK_TRIAL_COUNT = 4
MAX_TRAINING_ORIGINS = {"quick": 300, "default": 3000, "paper": 10**9}
TRAINING_TO_TEST_ORIGIN_RATIO = 3  # of the two caps
TRAINING_FRACTION = 0.8
VALIDATION_BLOCK_COUNT = 4
VALIDATION_BLOCK_START = 0.85  # the training origins form equal blocks; each is for validation from this fraction on


@dataclass(frozen=True, eq=False)
class ForecastTask:
    """A forecasting problem. The first 80% of the first record is for training, and all that follows for the test.

    Attributes:
        options: The script's options.
        records: Tables with a column for each channel and a row for each sample.
        target: The channel to forecast.
        inputs: The channels that the models read.
        method: The decomposition, "ceemdan-issa" or "ceemdan-pearson".
        window: The number of past samples that a forecast reads.
        horizon: The number of samples that it predicts.
    """

    options: ExperimentOptions
    records: tuple[pd.DataFrame, ...]
    target: str
    inputs: tuple[str, ...]
    method: str
    window: int
    horizon: int

    @cached_property
    def values(self) -> np.ndarray:
        """The concatenated records, with shape (rows, inputs + 1) and the target last."""
        return np.concatenate([record[[*self.inputs, self.target]].to_numpy(float) for record in self.records])

    @cached_property
    def record_boundaries(self) -> np.ndarray:
        """The row of `values` at which each record after the first starts."""
        return np.cumsum([len(record) for record in self.records])[:-1]

    @property
    def training_row_count(self) -> int:
        """The number of leading rows of `values` that are for training and validation."""
        return int(TRAINING_FRACTION * len(self.records[0]))

    @cached_property
    def origins(self) -> NamedArrays:
        """Evenly spaced rows of `values` to forecast from, under "training", "validation" and "testing"."""
        example_length = self.window + self.horizon
        if self.training_row_count < 2 * example_length or min(map(len, self.records)) < example_length:
            raise InputError(f"a record is too short for a window of {self.window} and a horizon of {self.horizon}.")
        max_count = MAX_TRAINING_ORIGINS[self.options.size]
        fitting_origins = subsample_evenly(
            np.arange(self.window - 1, self.training_row_count - self.horizon), max_count
        )
        position_in_block = np.linspace(0, VALIDATION_BLOCK_COUNT, len(fitting_origins), endpoint=False) % 1
        is_validation = position_in_block >= VALIDATION_BLOCK_START
        return {
            "training": fitting_origins[~is_validation],
            "validation": fitting_origins[is_validation],
            "testing": self._select_test_origins(max_count),
        }

    def _select_test_origins(self, max_training_count: int) -> np.ndarray:
        """Return the origins after the training rows whose window and horizon lie within one record.

        Their stride leaves the first record at most about a third of `max_training_count`.
        """
        first_target_rows = [self.training_row_count, *(self.record_boundaries + self.window)]
        end_rows = [*self.record_boundaries, len(self.values)]
        stride = 1 + TRAINING_TO_TEST_ORIGIN_RATIO * (end_rows[0] - self.training_row_count) // max_training_count
        row_ranges = zip(first_target_rows, end_rows, strict=True)
        return np.concatenate([np.arange(first - 1, end - self.horizon, stride) for first, end in row_ranges])

    def call_cached(self, function: Callable[..., NamedArrays], *arguments: object) -> NamedArrays:
        """Return `function(self, *arguments)`, cached on disk for any task with the same samples, sizes and origins."""
        task_key = (self.values.tobytes(), self.method, self.window, self.horizon, self.options.quick)
        origins_key = [origins.tobytes() for origins in self.origins.values()]
        cache_key = (function.__name__, task_key, origins_key, arguments)
        return load_or_compute(self.options, cache_key, partial(function, self, *arguments))

    def extract_test_targets(self, series: np.ndarray) -> np.ndarray:
        """Return the samples of `series` (rows,) that follow each test origin, with shape (origins, horizon)."""
        return gather_futures(series[:, None], self.origins["testing"], self.horizon, (0,))[..., 0]


@dataclass(frozen=True)
class StandardizedRecord:
    """A task's inputs and target as a model receives them, with zero mean and unit variance."""

    series: np.ndarray  # (rows, channels), the inputs
    target: np.ndarray  # (rows,)
    target_mean: float
    target_std: float

    def unscale_target(self, standardized: np.ndarray) -> np.ndarray:
        """Return `standardized` values of the target in its physical unit."""
        return self.target_mean + self.target_std * standardized


def standardize_record(task: ForecastTask, protocol: str, decomposed: bool) -> StandardizedRecord:
    """Standardize the records of `task` by all their rows, or under the causal `protocol` by the training rows.

    If `decomposed` under the whole-record protocol, each channel is replaced by the components that `task.method`
    keeps of it, and the target by their sum.
    """
    reference_rows = task.values if protocol == WHOLE_RECORD else task.values[: task.training_row_count]
    standardized = (task.values - reference_rows.mean(axis=0)) / reference_rows.std(axis=0)
    channels = []
    for column in standardized.T:
        if decomposed and protocol == WHOLE_RECORD:
            record_signals = np.array_split(column, task.record_boundaries)
            channels.append(np.concatenate([_compute_kept_components(task, samples) for samples in record_signals]))
        else:
            channels.append(column[:, None])
    *input_channels, target_components = channels
    reference_target = reference_rows[:, -1]
    return StandardizedRecord(
        np.hstack(input_channels), target_components.sum(axis=1), reference_target.mean(), reference_target.std()
    )


def build_examples(task: ForecastTask, protocol: str, decomposed: bool, subset: str) -> Examples:
    """Return a network's input windows and targets for the "training", "validation" or "testing" `subset` of `task`.

    If `decomposed`, the inputs are the components that `task.method` keeps under `protocol`.
    """
    record = standardize_record(task, protocol, decomposed)
    origins = task.origins[subset]
    inputs = record.series
    targets = gather_futures(record.target[:, None], origins, task.horizon, (0,))
    if decomposed and protocol == CAUSAL:  # each window has its own components, so the windows are concatenated
        inputs = np.concatenate(task.call_cached(_decompose_windows)[subset])
        origins = np.arange(task.window - 1, len(inputs), task.window)
    elif decomposed and task.method == "ceemdan-issa":  # each component is an example, with its own future as target
        origins = np.concatenate([origins + offset for offset in range(0, inputs.size, len(inputs))])
        inputs = inputs.T.reshape(-1, 1)
        targets = gather_futures(inputs, origins, task.horizon, (0,))
    return Examples(inputs, task.window, origins, None, targets)


def decompose_record(options: ExperimentOptions, samples: np.ndarray, method: str) -> signal.SignalDecomposition:
    """Decompose a whole record's `samples` by `method`, with its paper's number of noise trials unless quick."""
    return signal.decompose(samples, method, trials=QUICK_TRIAL_COUNT if options.quick else PAPER_TRIAL_COUNTS[method])


def _compute_kept_components(task: ForecastTask, samples: np.ndarray) -> np.ndarray:
    """Return what `task.method` keeps of one record's `samples`, with shape (rows, channels). Cached on disk.

    CEEMDAN-ISSA keeps every component but the noise. CEEMDAN-Pearson keeps one channel, the sum of correlated modes.
    """

    def compute_components() -> NamedArrays:
        decomposition = decompose_record(task.options, samples, task.method)
        if task.method == "ceemdan-issa":
            return {"kept": decomposition.components[decomposition.kept].T}
        return {"kept": decomposition.filtered[:, None]}

    cache_key = (task.method, task.options.quick, samples.tobytes())
    return load_or_compute(task.options, cache_key, compute_components)["kept"]


def _decompose_windows(task: ForecastTask) -> NamedArrays:
    """Decompose each input window of `task` alone, and return the kept (origins, window, channels) of each subset.

    CEEMDAN-ISSA keeps every component but the noise. CEEMDAN-Pearson keeps, for each input, the sum of the modes that
    are correlated with it over the training windows.
    """
    trial_count = QUICK_TRIAL_COUNT if task.options.quick else signal.WINDOW_TRIALS
    channels: dict[str, list[np.ndarray]] = {subset: [] for subset in task.origins}
    for samples in standardize_record(task, CAUSAL, decomposed=False).series.T.astype(np.float32):
        modes_by_subset = {
            subset: signal.decompose_windows(
                gather_windows(samples, origins, task.window), task.method, trials=trial_count
            )
            for subset, origins in task.origins.items()
        }
        if task.method == "ceemdan-issa":
            for subset, modes in modes_by_subset.items():
                channels[subset].extend(modes.swapaxes(0, 1)[1:])  # the first component is the noise
        else:
            is_kept = signal.choose_modes(modes_by_subset["training"])
            for subset, modes in modes_by_subset.items():
                channels[subset].append(signal.keep_modes(modes, is_kept))
    return {subset: np.stack(subset_channels, axis=-1) for subset, subset_channels in channels.items()}
