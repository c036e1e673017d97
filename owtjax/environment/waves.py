"""Linear (Airy) waves as a sum of components, and the time series of anything that is linear in them.

    η(x, y, t) = Re Σ a exp(i (ω t - k x cos β - k y sin β)),    ω² = g k tanh(k h)

The heading β is where a component travels to, from +x towards +y. A quantity with the transfer function H per metre
of wave is Re Σ H a exp(i ω t). It is synthesised once, before the time loop, so a step costs one look-up.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Complex, Float, PRNGKeyArray, Scalar

from owtjax.channels import Fault
from owtjax.environment.constants import HYDRODYNAMIC_GRAVITY
from owtjax.environment.jonswap import compute_jonswap_amplitudes, sample_directional_spreading
from owtjax.environment.series import CubicSeries, list_sample_indices
from owtjax.schema import Table, continuous_field, static_field

# Both are irrational, so that no round duration or period lies where a plan changes.
MIN_PERIOD_COUNT = 4 * math.pi  # peak periods before a sea may repeat
SAMPLES_PER_PERIOD = 10 * math.pi  # cubic interpolation is then accurate to 4e-5 at the peak

# A traced period may be about twice or half the planned one.
MIN_TRACED_PERIOD_COUNT = MIN_PERIOD_COUNT / 2
MIN_TRACED_SAMPLES_PER_PERIOD = 16

MIN_GRID_SAMPLES = 16
MAX_TERMS_PER_BATCH = 2**20  # bounds the memory of a direct sum over components
DISPERSION_ITERATIONS = 4

PERIOD_UNRESOLVED = Fault(
    "waves.period_unresolved", "waves.period is too far from the case's own; set a nearer one before tracing it"
)


class WavesTable(Table):
    """The sea. It is calm unless a height or a file is given."""

    spectrum: Literal["jonswap", "regular", "none"] = static_field("jonswap", "", "Irregular, regular or no waves")
    height: float | None = continuous_field(None, "m", "Significant height, or crest to trough if regular", ge=0)
    period: float = continuous_field(10.0, "s", "Peak period, or the period if regular", sizing=True, gt=0)
    heading: float = continuous_field(0.0, "deg", "Where the waves travel to: 0 is +x, 90 is +y")
    spread: float = continuous_field(
        0.0, "deg", "Half-width of the cos² directional spreading: 0 is long-crested, 90 the usual", ge=0, le=180
    )
    peak_factor: float = continuous_field(3.3, "", "JONSWAP's γ; 1 gives the Pierson-Moskowitz spectrum", ge=1, le=20)
    file: str | None = static_field(None, "", "A measured elevation or a table of components, in place of the spectrum")
    channel: str | None = static_field(None, "", "The file's elevation channel, if its name does not tell")
    probe_x: float = continuous_field(0.0, "m", "Where the file's elevation was measured")
    probe_y: float = continuous_field(0.0, "m", "Where the file's elevation was measured")

    @property
    def active(self) -> bool:
        """Whether there are waves."""
        return self.spectrum != "none" and (self.height is not None or self.file is not None)


@dataclass(frozen=True)
class WavePlan:
    """The uniform time grid on which a sea's series are synthesised."""

    samples: int
    span: float  # s
    harmonic: bool  # whether component n has n cycles in the span, so that an inverse FFT sums them

    @property
    def step(self) -> float:
        """The time between samples, in s."""
        return self.span / self.samples


class Sea(eqx.Module):
    """Wave components, with their phases at the origin at time zero."""

    omega: Float[Array, " components"]  # rad/s
    amplitude: Complex[Array, " components"]  # m
    heading: Float[Array, " components"]  # rad
    period: Scalar  # s, of the peak
    plan: WavePlan = eqx.field(static=True)

    def compute_analytic_signal(self, transfer: Complex[Array, "components ..."]) -> Complex[Array, "samples ..."]:
        """Return Σ H a exp(i ω t) at the sample times of a `CubicSeries`, where H is `transfer`.

        Its real part is the quantity's history, and its modulus is the envelope.
        """
        terms = jnp.einsum("n,n...->n...", self.amplitude, transfer)
        indices = list_sample_indices(self.plan.samples)
        if self.plan.harmonic:
            spectrum = jnp.concatenate([jnp.zeros_like(terms[:1]), terms])
            return jnp.fft.ifft(spectrum, self.plan.samples, axis=0, norm="forward")[indices % self.plan.samples]

        @jax.checkpoint
        def sum_components(time: Scalar) -> Array:
            return jnp.tensordot(jnp.exp(1j * self.omega * time), terms, 1, precision="highest")

        batch_size = max(1, MAX_TERMS_PER_BATCH // len(terms))
        return jax.lax.map(sum_components, jnp.asarray(indices * self.plan.step), batch_size=batch_size)

    def synthesize_series(self, transfer: Complex[Array, "components ..."]) -> CubicSeries:
        """Return the history of a quantity whose response per metre of wave amplitude is `transfer`."""
        return CubicSeries(self.compute_analytic_signal(transfer).real, self.plan.step)

    def synthesize_elevation(self) -> CubicSeries:
        """Return the history of the surface elevation at the origin, in m."""
        return self.synthesize_series(jnp.ones_like(self.amplitude))

    def compute_velocity_transfer(
        self, z: Float[Array, " points"], depth: ArrayLike
    ) -> Complex[Array, "components points 2"]:
        """Return the water's (x, y) velocity per metre of amplitude, under the origin at -`depth` ≤ `z` ≤ 0, in m."""
        k = compute_wave_number(self.omega, depth)[:, None]
        # cosh k(z + h) / sinh kh, written so that it cannot overflow
        decay = (jnp.exp(k * z) + jnp.exp(-k * (z + 2 * depth))) / -jnp.expm1(-2 * k * depth)
        direction = jnp.stack([jnp.cos(self.heading), jnp.sin(self.heading)], axis=-1)
        return (self.omega[:, None] * decay)[:, :, None] * direction[:, None, :] + 0j

    def compute_acceleration_transfer(
        self, z: Float[Array, " points"], depth: ArrayLike
    ) -> Complex[Array, "components points 2"]:
        """Return the water's (x, y) acceleration per metre of amplitude, under the origin at -`depth` ≤ `z` ≤ 0."""
        return 1j * self.omega[:, None, None] * self.compute_velocity_transfer(z, depth)


def compute_wave_number(omega: ArrayLike, depth: ArrayLike) -> Array:
    """Return the wave number k in rad/m for `omega` > 0 in rad/s and `depth` in m.

    Newton's method solves the dispersion relation ω² = g k tanh(k h) for kh, from Eckart's estimate.
    """
    deep_water_kh = jnp.asarray(omega) ** 2 * depth / HYDRODYNAMIC_GRAVITY
    kh = deep_water_kh / jnp.sqrt(jnp.tanh(deep_water_kh))
    for _ in range(DISPERSION_ITERATIONS):
        tanh = jnp.tanh(kh)
        kh -= (kh * tanh - deep_water_kh) / (tanh + kh * (1 - tanh**2))
    return kh / depth


def count_grid_samples(span: float, period: float) -> int:
    """Return the number of samples, a power of two, that resolves waves of peak `period` over `span`, both in s."""
    return max(MIN_GRID_SAMPLES, 2 ** math.ceil(math.log2(SAMPLES_PER_PERIOD * span / period)))


def plan_waves(table: WavesTable, duration: float, measured: Sea | None = None) -> WavePlan | None:
    """Return the time grid of the sea in `table` for a run of `duration` seconds, or None if the sea is calm.

    An irregular sea repeats no sooner than the run ends. `measured` is the sea read from `table.file`, if any, which
    has its own grid.
    """
    if not table.active:
        return None
    if measured is not None:
        return measured.plan
    period = table.get_nominal_value("period")
    span = duration * 2 ** max(0, math.ceil(math.log2(MIN_PERIOD_COUNT * period / duration)))
    return WavePlan(count_grid_samples(span, period), span, harmonic=table.spectrum == "jonswap")


def make_sea(
    table: WavesTable, plan: WavePlan, key: PRNGKeyArray, depth: ArrayLike, measured: Sea | None = None
) -> Sea:
    """Return the wave components that `table` describes, on the time grid `plan`, in `depth` metres of water.

    `key` draws an irregular sea's phases. `measured` is the sea read from `table.file`, if any, which replaces the
    spectrum.
    """
    if measured is not None:
        return _propagate_to_origin(measured, table, depth)
    if table.spectrum == "regular":
        return _make_regular_sea(table, plan)
    return _make_jonswap_sea(table, plan, key)


def _propagate_to_origin(measured: Sea, table: WavesTable, depth: ArrayLike) -> Sea:
    """Return `measured` rotated by `table.heading`, with its phases shifted from the probe's position to the origin."""
    heading = jnp.deg2rad(table.heading) + measured.heading
    distance = table.probe_x * jnp.cos(heading) + table.probe_y * jnp.sin(heading)
    phase_shift = jnp.exp(1j * compute_wave_number(measured.omega, depth) * distance)
    return replace(measured, amplitude=measured.amplitude * phase_shift, heading=heading)


def _make_regular_sea(table: WavesTable, plan: WavePlan) -> Sea:
    """Return one component with the height, period and heading in `table`, and a crest at the origin at time zero."""
    period = jnp.asarray(table.period, float)
    amplitude = jnp.asarray(table.height, float) / 2 + 0j
    return Sea(2 * jnp.pi / period[None], amplitude[None], jnp.deg2rad(table.heading)[None], period, plan)


def _make_jonswap_sea(table: WavesTable, plan: WavePlan, key: PRNGKeyArray) -> Sea:
    """Return harmonics of `plan.span` with the JONSWAP amplitudes of `table`, and phases and headings from `key`."""
    period = jnp.asarray(table.period, float)
    harmonics = np.arange(1, plan.samples // 4)  # up to half the Nyquist frequency
    omega = jnp.asarray(2 * np.pi * harmonics / plan.span)
    height = jnp.asarray(table.height, float)
    amplitude = compute_jonswap_amplitudes(omega * period / (2 * jnp.pi), height, table.peak_factor)
    # Drawn in float32 whatever the precision in use, so that a seed is the same sea in both.
    uniform = jax.random.uniform(key, (len(harmonics) + 1,), jnp.float32).astype(float)
    spreading = sample_directional_spreading(harmonics, uniform[0])
    heading = jnp.deg2rad(table.heading) + jnp.deg2rad(table.spread) * spreading
    return Sea(omega, amplitude * jnp.exp(2j * jnp.pi * uniform[1:]), heading, period, plan)


def detect_wave_faults(table: WavesTable, sea: Sea) -> dict[Fault, Scalar]:
    """Return whether a traced `table.period` is outside the range that the time grid of `sea` resolves."""
    if table.file is not None:
        return {}
    is_too_short = sea.period < MIN_TRACED_SAMPLES_PER_PERIOD * sea.plan.step
    is_too_long = sea.plan.harmonic & (sea.period > sea.plan.span / MIN_TRACED_PERIOD_COUNT)
    return {PERIOD_UNRESOLVED: is_too_short | is_too_long}
