"""The objective for spectra and means, used when the loads are not known.

    residual(f) = log(g S_model(f) + n) - log S_record(f)

S_model is the mean over a few seeds, which stay the same throughout the fit. Each channel's load level g and white
sensor noise n are nuisance parameters, fitted again for every trial. The rotor's harmonics are masked, and the Cauchy
loss keeps any other peak that the model lacks from dominating the fit.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.ndimage
import scipy.signal
from jaxtyping import Float

from owtjax.simulation.record_simulator import ChannelSeries, ObservedRecord, RecordSimulator

SpectralStatistics = Float[np.ndarray, "channels bands+1"]  # the spectral density in each band, then the mean
SpectralResiduals = Float[np.ndarray, "channels bands+2"]  # one for each band, then for log g, then for the mean
BandDensities = Float[np.ndarray, "channels bands"]
FrequencyBands = tuple[tuple[float, float], ...]  # (low, high) in Hz

BAND_COLUMNS = slice(None, -2)  # of `SpectralResiduals`
TINY_DENSITY = 1e-60  # keeps the logarithm of a zero density finite

# Welch's method.
SEGMENT_COUNT = 6  # that would fit end to end in the record
MIN_SEGMENT_LENGTH = 32  # samples
MAX_SEGMENT_LENGTH = 4096  # samples, unless that is shorter than MAX_SEGMENT_DURATION
MAX_SEGMENT_DURATION = 200  # s
OVERLAP_GAIN = 1.8  # independent averages that overlapping gives for each end-to-end segment
LEAKAGE_FLOOR = 1e-6  # of a channel's peak density

# Frequency bands.
MAX_NYQUIST_FRACTION = 0.8
BAND_SPACING = 1.5  # band widths
MIN_UNMASKED_BIN_COUNT = 4

# The error model.
MODEL_ERROR_STD = 0.15  # of a log density, even for a good model
CAUCHY_SCALE = 2.0  # standard deviations at which a residual has half weight
FREE_LOG_LEVEL_STD = 2.0  # the prior of log g
FIXED_LOG_LEVEL_STD = 0.03  # the prior of log g when a key of the loads is being fitted
MEAN_ERROR_PER_STD = 0.3  # the error of a channel's mean has a part in proportion to its standard deviation,
MEAN_ERROR_PER_MEAN = 0.05  # and a part in proportion to the mean itself

# The fit of the nuisance parameters.
NUISANCE_ITERATIONS = 25
NUISANCE_WARMUP_ITERATIONS = 5  # by ordinary least squares, before the Cauchy loss applies
MAX_NUISANCE_STEP = 2  # in log g and log n

# Rotor harmonics.
BLADE_COUNT = 3
ROTOR_HARMONICS = (1, 3, 6, 9, 12)  # multiples of the rotor speed
MIN_ROTOR_SPEED = 3  # rpm
ROTOR_SPEED_PERCENTILES = (15, 85)
BLADE_PASSING_CANDIDATES = np.arange(0.25, 1.2, 0.002)  # Hz
BLADE_PASSING_TOLERANCE = 0.02  # relative
BACKGROUND_HALF_WIDTH = 0.15  # Hz, of the median filter under a spectral line
MIN_LINE_PROMINENCE = 2.5  # density over the background


@dataclass(frozen=True)
class SpectralObjective:
    """The Cauchy loss between the log spectra, and the means, of one record and of the model.

    Attributes:
        simulator: Runs the model at the record's times.
        seeds: The seeds over which the model's statistics are averaged.
        masked_bands: The frequency bands to exclude.
        fixes_load_level: Whether the load level g is held near 1, as it must be when a key of the loads is fitted.
        band_width: The standard deviation of each Gaussian band, relative to its frequency.
    """

    simulator: RecordSimulator
    seeds: tuple[int, ...]
    masked_bands: FrequencyBands
    fixes_load_level: bool
    band_width: float

    def compute_residuals(self, values: dict[str, float]) -> SpectralResiduals:
        """Simulate every seed with the parameter `values`, and return the residuals in standard deviations."""
        return self.compare_statistics(self.simulate_statistics(values), self.observed_statistics)

    def compute_cost(self, residuals: SpectralResiduals) -> float:
        """Return the Cauchy loss of `residuals`, summed with each band's importance."""
        return float(CAUCHY_SCALE**2 / 2 * (self._importance * np.log1p((residuals / CAUCHY_SCALE) ** 2)).sum())

    def compute_weights(self, residuals: SpectralResiduals) -> SpectralResiduals:
        """Return the factors on `residuals` with which least squares has the gradient of `compute_cost`."""
        return np.sqrt(self._importance / (1 + (residuals / CAUCHY_SCALE) ** 2))

    def simulate_statistics(self, values: dict[str, float]) -> SpectralStatistics:
        """Return the model's band densities and means at the parameter `values`, averaged over the seeds."""
        runs = (self.simulator.predict_channels({**values, "seed": seed}) for seed in self.seeds)
        return np.mean([self.compute_statistics(series) for series in runs], axis=0)

    def compute_statistics(self, series: ChannelSeries) -> SpectralStatistics:
        """Return, for each channel of `series`, its spectral density in each band and then its mean."""
        _, density, mean = estimate_spectra(self.simulator.observed, series)
        return np.column_stack([density @ self._filter_bank.T, mean])

    @cached_property
    def observed_statistics(self) -> SpectralStatistics:
        """The record's band densities and means."""
        return self.compute_statistics(self.simulator.observed.values)

    def compare_statistics(self, model: SpectralStatistics, record: SpectralStatistics) -> SpectralResiduals:
        """Return the residuals of `model` against `record` in standard deviations, at the best g and n."""
        log_level, noise = self._fit_nuisance_parameters(model, record)
        fitted_density = np.exp(log_level) * self._add_density_floor(model) + noise
        band_residuals = np.log(fitted_density / self._add_density_floor(record)) / self._log_density_std
        channel_std = np.nanstd(self.simulator.observed.values, axis=1)
        mean_std = np.hypot(MEAN_ERROR_PER_STD * channel_std, MEAN_ERROR_PER_MEAN * self.observed_statistics[:, -1])
        mean_residuals = (model[:, -1] - record[:, -1]) / mean_std
        return np.column_stack([band_residuals, log_level / self._log_level_std, mean_residuals])

    def estimate_sensor_noise(self, model: SpectralStatistics) -> BandDensities:
        """Return n / g for each band: the density of the record's sensor noise at the load level of `model`."""
        log_level, noise = self._fit_nuisance_parameters(model, self.observed_statistics)
        return np.broadcast_to(noise / np.exp(log_level), model[:, :-1].shape)

    def compute_amplitude_error(self, model: SpectralStatistics) -> Float[np.ndarray, " channels"]:
        """Return each channel's RMS difference in log spectral amplitude between `model` and the record."""
        band_residuals = self.compare_statistics(model, self.observed_statistics)[:, BAND_COLUMNS]
        return np.sqrt((band_residuals**2).mean(axis=1)) * self._log_density_std / 2

    @property
    def model_error_fraction(self) -> float:
        """The fraction of a band residual's variance that is attributed to model error, and not to sampling."""
        return (MODEL_ERROR_STD / self._log_density_std) ** 2

    def _fit_nuisance_parameters(
        self, model: SpectralStatistics, record: SpectralStatistics
    ) -> tuple[Float[np.ndarray, "channels 1"], Float[np.ndarray, "channels 1"]]:
        """Return each channel's log g and n that best fit g `model` + n to `record`.

        Reweighted Gauss-Newton steps on log g and log n solve all channels at once. n starts at the record's lowest
        density, and stays below e times that.
        """
        log_target = np.log(self._add_density_floor(record))
        model_density = self._add_density_floor(model)
        precision = self._log_density_std**-2.0
        prior_precision = self._log_level_std**-2.0
        min_log_density = log_target.min(axis=1, keepdims=True)
        log_level = np.zeros_like(min_log_density)
        log_noise = min_log_density
        for iteration in range(NUISANCE_ITERATIONS):
            signal = np.exp(log_level) * model_density
            total = signal + np.exp(log_noise)
            residuals = np.log(total) - log_target
            is_robust = iteration >= NUISANCE_WARMUP_ITERATIONS
            weights = precision / (1 + is_robust * precision * (residuals / CAUCHY_SCALE) ** 2)
            jacobian = np.stack([signal / total, 1 - signal / total], axis=1)
            hessian = (jacobian * weights[:, None]) @ jacobian.transpose(0, 2, 1) + np.diag([prior_precision, 1.0])
            gradient = jacobian @ (weights * residuals)[..., None]
            gradient[:, 0] += prior_precision * log_level
            step = np.clip(np.linalg.solve(hessian, gradient), -MAX_NUISANCE_STEP, MAX_NUISANCE_STEP)
            log_level = log_level - step[:, 0]
            log_noise = np.minimum(log_noise - step[:, 1], min_log_density + 1)
        return log_level, np.exp(log_noise)

    def _add_density_floor(self, statistics: SpectralStatistics) -> BandDensities:
        """Return the band densities in `statistics`, raised by the level of spectral leakage and rounding error."""
        peak_density = self.observed_statistics[:, :-1].max(axis=1, keepdims=True)
        return statistics[:, :-1] + LEAKAGE_FLOOR * peak_density + TINY_DENSITY

    @property
    def _log_level_std(self) -> float:
        """The prior standard deviation of log g, the logarithm of the load level."""
        return FIXED_LOG_LEVEL_STD if self.fixes_load_level else FREE_LOG_LEVEL_STD

    @cached_property
    def _importance(self) -> SpectralResiduals:
        """Each residual's weight: 1 for log g and the mean, and for a band the root of its relative amplitude.

        Models match the faint parts of a record's spectrum least well.
        """
        density = self._add_density_floor(self.observed_statistics)
        band_importance = (density / density.max(axis=1, keepdims=True)) ** 0.25
        return np.pad(band_importance, ((0, 0), (0, 2)), constant_values=1)

    @cached_property
    def _filter_bank(self) -> Float[np.ndarray, "bands frequencies"]:
        """Gaussian averages over the unmasked frequencies, evenly spaced in log frequency where resolution allows."""
        observed = self.simulator.observed
        frequency = estimate_spectra(observed, observed.values)[0]
        is_used = frequency < MAX_NYQUIST_FRACTION * self.simulator.nyquist_frequency
        is_used[:2] = False  # removing each segment's mean biases these bins
        is_masked = np.any([(frequency > low) & (frequency < high) for low, high in self.masked_bands], axis=0)
        if (is_used & ~is_masked).sum() >= MIN_UNMASKED_BIN_COUNT:
            is_used &= ~is_masked
        log_frequency = np.log(frequency[is_used])
        _, centre_indices = np.unique(np.round(log_frequency / (BAND_SPACING * self.band_width)), return_index=True)
        distance = (log_frequency - log_frequency[centre_indices, None]) / self.band_width
        filters = np.zeros((len(centre_indices), len(frequency)))
        filters[:, is_used] = np.exp(-0.5 * distance**2)
        return filters / filters.sum(axis=1, keepdims=True)

    @cached_property
    def _log_density_std(self) -> float:
        """The standard deviation of a band's log density, from sampling and model error.

        A narrow peak fills only one frequency of a band, so a wider band does not reduce it.
        """
        observed = self.simulator.observed
        segment_count = len(observed.time) / _choose_segment_length(observed)
        sampling_variance = (1 + 1 / len(self.seeds)) / (OVERLAP_GAIN * segment_count)
        return (sampling_variance + MODEL_ERROR_STD**2) ** 0.5


def estimate_spectra(observed: ObservedRecord, series: ChannelSeries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the frequencies in Hz, and the Welch spectral density and the mean of each channel of `series`.

    `series` is sampled at the times of `observed`. Samples that `observed` lacks are excluded from it too.
    """
    centred, mean = observed.remove_mean(series)
    length = _choose_segment_length(observed)
    frequency, density = scipy.signal.welch(centred, observed.sample_rate, nperseg=length, noverlap=2 * length // 3)
    return frequency, density, mean


def find_rotor_bands(observed: ObservedRecord, rotor_speeds: list[np.ndarray]) -> FrequencyBands:
    """Return the bands in Hz that hold the harmonics of each time series in `rotor_speeds`, which are in rpm.

    If `observed` has no rotor speed channel, add the harmonics of any rotor that its spectra show.
    """
    rotation_ranges = [
        np.nanpercentile(speed, ROTOR_SPEED_PERCENTILES) / 60
        for speed in rotor_speeds
        if np.nanmedian(speed) > MIN_ROTOR_SPEED
    ]
    if "rotor_speed" not in observed.names and (blade_passing := _detect_blade_passing_frequency(observed)):
        rotation_ranges.append(blade_passing / BLADE_COUNT * (1 + BLADE_PASSING_TOLERANCE * np.array([-1, 1])))
    resolution = observed.sample_rate / _choose_segment_length(observed)
    return tuple(
        (float(harmonic * low - resolution), float(harmonic * high + resolution))
        for low, high in rotation_ranges
        for harmonic in ROTOR_HARMONICS
    )


def _detect_blade_passing_frequency(observed: ObservedRecord) -> float | None:
    """Return the frequency in Hz at 1, 2 and 3 times which `observed` has narrow spectral lines, or None."""
    frequency, density, _ = estimate_spectra(observed, observed.values)
    log_density = np.log(density + TINY_DENSITY)
    filter_length = 2 * round(BACKGROUND_HALF_WIDTH / frequency[1]) + 1
    prominence = (log_density - scipy.ndimage.median_filter(log_density, (1, filter_length))).mean(axis=0)
    harmonics = np.outer([1, 2, 3], BLADE_PASSING_CANDIDATES)
    min_prominence = np.interp(harmonics, frequency, prominence, right=0).min(axis=0)
    if min_prominence.max() > np.log(MIN_LINE_PROMINENCE):
        return float(BLADE_PASSING_CANDIDATES[min_prominence.argmax()])
    return None


def _choose_segment_length(observed: ObservedRecord) -> int:
    """Return the number of samples in each segment of Welch's method, for the record `observed`."""
    sample_count = len(observed.time)
    max_length = max(MAX_SEGMENT_LENGTH, round(MAX_SEGMENT_DURATION * observed.sample_rate))
    return min(max(sample_count // SEGMENT_COUNT, MIN_SEGMENT_LENGTH), sample_count, max_length)
