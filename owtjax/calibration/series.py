"""The objective for time series, used when the loads are known.

The residual e = model - record is treated as noise with an unknown spectrum in each channel. With E its Fourier
transform and S the moving average of |E|² over a few frequencies, Whittle's likelihood reduces to

    cost = Σ log S(f).

So each channel and frequency is weighted by how well it can be matched, and no weights need choosing. A mistuned
resonance makes S large at its peak, so the fit follows the flanks, where a wrong phase creates no local minimum.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.ndimage
import scipy.signal
from jaxtyping import Complex, Float

from owtjax.simulation.record_simulator import ChannelSeries, RecordSimulator

FourierCoefficients = Complex[np.ndarray, "channels frequencies"]
Spectrum = Float[np.ndarray, "channels frequencies"]

SMOOTHING_BIN_COUNT = 9  # frequencies in the moving average
TAPER_FRACTION = 0.06  # of the record, at its two ends together
NOISE_FLOOR = 1e-4  # of a channel's standard deviation: a smaller residual is rounding error
MEAN_WEIGHT = 0.01  # of a channel's mean, which adds to its standard deviation in the noise floor
MISFIT_TOLERANCE = 0.15  # of a channel's standard deviation
WHITE_NOISE_MARGIN = 4  # standard errors, added to the estimated power of white noise
MIN_PHASE_COHERENCE = 0.6  # power-weighted mean over frequency bands


@dataclass(frozen=True)
class SeriesObjective:
    """Whittle's likelihood of one record's time series."""

    simulator: RecordSimulator

    def compute_residuals(self, values: dict[str, float]) -> FourierCoefficients:
        """Simulate with the parameter `values`, and return E, the Fourier transform of model minus record."""
        return self.transform_series(self.simulator.predict_channels(values) - self.simulator.observed.values)

    def compute_cost(self, residuals: FourierCoefficients) -> float:
        """Return Σ log S(f), the negative log-likelihood of the Fourier `residuals` up to a constant."""
        return float(np.log(self._estimate_noise_power(residuals)).sum())

    def compute_weights(self, residuals: FourierCoefficients, extra_variance: Spectrum | float = 0.0) -> Spectrum:
        """Return the factors that give the real and imaginary part of each of the `residuals` unit variance.

        Least squares with these weights has the gradient of `compute_cost`. `extra_variance` is added to the noise S.
        """
        precision = 1 / (self._estimate_noise_power(residuals) + extra_variance)
        return np.sqrt(2 * np.hstack([precision[:, :1], _compute_moving_average(precision[:, 1:])]))

    def transform_series(
        self, series: Float[np.ndarray, "*batch channels samples"]
    ) -> Complex[np.ndarray, "*batch channels frequencies"]:
        """Return the Fourier coefficients of the tapered `series`, scaled so that white noise keeps its variance.

        The first coefficient holds the untapered mean. The last is below the record's and the model's Nyquist limits.
        """
        observed = self.simulator.observed
        centred, mean = observed.remove_mean(series)
        sample_count = centred.shape[-1]
        taper = scipy.signal.get_window(("tukey", TAPER_FRACTION), sample_count)
        coefficients = np.fft.rfft(centred * taper, norm="ortho")
        coefficients[..., 0] = mean * np.sqrt(sample_count)
        frequency_count = int(sample_count * self.simulator.nyquist_frequency / observed.sample_rate + 1e-6)
        return coefficients[..., :frequency_count]

    def compute_misfit_ratio(self, residuals: FourierCoefficients) -> Float[np.ndarray, " channels"]:
        """Return each channel's RMS of `residuals` beyond white noise, over its tolerance. Above 1 is a poor fit."""
        power = np.abs(residuals[:, 1:]) ** 2
        white_power = np.median(power, axis=1) / np.log(2)  # the mean of an exponential distribution, from its median
        white_power_limit = white_power * (1 + WHITE_NOISE_MARGIN / np.sqrt(power.shape[1]))
        excess_power = np.maximum(power.mean(axis=1) - white_power_limit, 0)
        signal_power = (np.abs(self.transform_series(self.simulator.observed.values)[:, 1:]) ** 2).mean(axis=1)
        return np.sqrt(excess_power / signal_power) / MISFIT_TOLERANCE

    def _estimate_noise_power(self, residuals: FourierCoefficients) -> Spectrum:
        """Return S, the smoothed power of `residuals`. Frequency zero is not smoothed: a sensor may have any offset."""
        power = np.abs(residuals) ** 2
        noise_power = _compute_moving_average(power[:, 1:]) + self._min_noise_power
        return np.hstack([noise_power[:, :1] + power[:, :1], noise_power])

    @cached_property
    def _min_noise_power(self) -> Float[np.ndarray, "channels 1"]:
        """The power of each channel's rounding error, which keeps log S finite for a noise-free record."""
        values = self.simulator.observed.values
        signal_power = np.nanvar(values, axis=1) + (MEAN_WEIGHT * np.nanmean(values, axis=1)) ** 2
        return NOISE_FLOOR**2 * signal_power[:, None]


def is_phase_coherent(simulator: RecordSimulator, predicted: ChannelSeries) -> bool:
    """Return whether any channel of the `simulator`'s record is phase-coherent with the model's `predicted` one.

    That happens only if both had the same gusts and waves. Their phases then differ by a constant within each narrow
    frequency band, however wrong the model's parameters are.
    """
    objective = SeriesObjective(simulator)
    observed_bands = _split_into_bands(objective.transform_series(_clip_spikes(simulator.observed.values)))
    predicted_bands = _split_into_bands(objective.transform_series(predicted))
    phase_difference = np.angle(observed_bands * predicted_bands.conj())
    has_signal = (np.abs(predicted_bands) > 0).all(-1)
    coherence = np.abs(np.exp(1j * phase_difference).mean(-1)) ** 2 * has_signal
    band_power = np.median(np.abs(observed_bands) ** 2, axis=-1)
    return bool(((coherence * band_power).sum(-1) > MIN_PHASE_COHERENCE * band_power.sum(-1)).any())


def _clip_spikes(series: ChannelSeries) -> ChannelSeries:
    """Clip each channel of `series` to its central 99% range, widened by a quarter on each side."""
    low, high = np.nanpercentile(series, [0.5, 99.5], axis=1, keepdims=True)
    margin = (high - low) / 4
    return np.clip(series, low - margin, high + margin)


def _split_into_bands(coefficients: FourierCoefficients) -> Complex[np.ndarray, "channels bands bins"]:
    """Group the Fourier `coefficients` above frequency zero into bands of equal width, dropping the remainder."""
    bin_count = 2 * SMOOTHING_BIN_COUNT
    band_count = (coefficients.shape[1] - 1) // bin_count
    return coefficients[:, 1 : 1 + band_count * bin_count].reshape(len(coefficients), band_count, bin_count)


def _compute_moving_average(spectrum: Spectrum) -> Spectrum:
    """Return the centred mean of `spectrum` over `SMOOTHING_BIN_COUNT` frequencies."""
    # A convolution, since a cumulative sum would lose small values next to large ones.
    return scipy.ndimage.convolve1d(spectrum, np.full(SMOOTHING_BIN_COUNT, 1 / SMOOTHING_BIN_COUNT), mode="reflect")
