"""The waves' force on the body at its rest position: first-order excitation, and second-order slow drift.

    excitation = Re Σ F a exp(i ω t)
    drift = Re[(Σ D a exp(i ω t)) conj(Σ a exp(i ω t))]

The excitation is the Froude-Krylov and diffraction forces together; Zheng et al. 2026 call it the diffraction force.
The drift is Newman's approximation, in which two components drive the body with the mean of their own mean drifts D.
"""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float, Int, Scalar

from owtjax.channels import Channel, Fault
from owtjax.dynamics import Load, Motion
from owtjax.dynamics.load import Sampled
from owtjax.environment.series import CubicSeries
from owtjax.environment.waves import Sea
from owtjax.floater.hull import WaveCoefficients

MAX_HEADING_GAP = np.deg2rad(45.5)  # between two tabulated headings that may be interpolated
HEADING_TOLERANCE = np.deg2rad(0.5)  # a heading this close to a tabulated one is covered by it
HEADING_DECIMALS = 3  # in degrees; headings equal to this precision are duplicates
FREQUENCY_TOLERANCE = 1e-3  # relative
MAX_UNCOVERED_VARIANCE = 0.1  # the fraction of a sea's variance that may lie beyond the tabulated frequencies
MAX_UNCOVERED_HEADING_VARIANCE = 0.005  # and outside the tabulated headings
GHOST_COUNT = 2  # entries added at each end of a grid, for the interpolation stencil
LOW_GHOST_FREQUENCIES = np.array([-1, 0])  # times the lowest tabulated frequency
HIGH_GHOST_FREQUENCIES = np.array([1.15, 1.3])  # times the highest

WAVE_ELEVATION = Channel("wave_elevation", "m")
HEADING_OUT_OF_RANGE = Fault("waves.heading_out_of_range", "the waves have a heading that the body's file lacks")
PERIOD_OUT_OF_RANGE = Fault("waves.period_out_of_range", "the waves have periods beyond those of the body's file")


class WaveForceInterpolator(eqx.Module):
    """A hull's wave force coefficients as a smooth function of frequency and heading. Both grids have ghost entries."""

    omega: Float[np.ndarray, " frequencies"]  # rad/s
    heading: Float[np.ndarray, " headings"]  # rad, one turn from zero
    force: Complex[np.ndarray, "frequencies headings 6"]

    def __init__(self, table: WaveCoefficients, decay_to_zero: bool) -> None:
        """Extend `table` periodically in heading, and as a constant in frequency.

        With `decay_to_zero`, the force instead falls to zero above the highest frequency.
        """
        wrapped_heading = np.deg2rad(np.rad2deg(table.heading).round(HEADING_DECIMALS) % 360)
        heading, source_index = np.unique(wrapped_heading, return_index=True)
        turn, index = np.divmod(np.arange(-GHOST_COUNT, len(heading) + GHOST_COUNT), len(heading))
        self.heading = heading[index] + 2 * np.pi * turn
        self.omega = np.r_[
            table.omega[0] * LOW_GHOST_FREQUENCIES, table.omega, table.omega[-1] * HIGH_GHOST_FREQUENCIES
        ]
        force = np.pad(table.force[:, source_index[index]], ((GHOST_COUNT, GHOST_COUNT), (0, 0), (0, 0)), mode="edge")
        if decay_to_zero:
            force[-GHOST_COUNT:] *= 0  # the signs of these zeros enter the fingerprints of stored calibrations
        self.force = force

    def __call__(
        self, omega: Float[Array, " components"], heading: Float[Array, " components"]
    ) -> Complex[Array, "components 6"]:
        """Return the coefficients of wave components with these `omega` (rad/s) and `heading` (rad).

        The bicubic interpolant has a continuous slope, so that the gradient at a tabulated heading is correct.
        """
        rows, row_weights = _compute_hermite_stencil(self.omega, jnp.minimum(omega, self.omega[-GHOST_COUNT]))
        columns, column_weights = _compute_hermite_stencil(self.heading, heading % (2 * np.pi))
        neighbours = jnp.asarray(self.force)[rows[:, :, None], columns[:, None, :]]
        return (row_weights[:, :, None, None] * column_weights[:, None, :, None] * neighbours).sum(axis=(1, 2))

    def lacks_heading(
        self, heading: Float[Array | np.ndarray, " components"]
    ) -> Bool[Array | np.ndarray, " components"]:
        """Return whether each `heading` in rad is neither tabulated nor in a gap narrow enough to interpolate."""
        difference = (heading[:, None] - self.heading[1:-1]) % (2 * np.pi)
        to_previous = difference.min(axis=1)
        to_next = 2 * np.pi - difference.max(axis=1)
        is_in_wide_gap = to_previous + to_next > MAX_HEADING_GAP
        return is_in_wide_gap & (to_previous > HEADING_TOLERANCE) & (to_next > HEADING_TOLERANCE)

    def lacks_frequency(
        self, omega: Float[Array | np.ndarray, " components"]
    ) -> Bool[Array | np.ndarray, " components"]:
        """Return whether each `omega` in rad/s is outside the tabulated range."""
        tabulated = self.omega[GHOST_COUNT:-GHOST_COUNT]
        return (omega < (1 - FREQUENCY_TOLERANCE) * tabulated[0]) | (omega > (1 + FREQUENCY_TOLERANCE) * tabulated[-1])

    def detect_coverage_faults(self, sea: Sea) -> dict[Fault, Scalar]:
        """Return whether too much of the variance of `sea` is at headings, or at periods, that are not tabulated."""
        variance = sea.amplitude.real**2 + sea.amplitude.imag**2
        outside_headings = (variance * self.lacks_heading(sea.heading)).sum()
        outside_periods = (variance * self.lacks_frequency(sea.omega)).sum()
        return {
            HEADING_OUT_OF_RANGE: outside_headings > MAX_UNCOVERED_HEADING_VARIANCE * variance.sum(),
            PERIOD_OUT_OF_RANGE: outside_periods > MAX_UNCOVERED_VARIANCE * variance.sum(),
        }


def _compute_hermite_stencil(
    grid: Float[np.ndarray, " nodes"], x: Float[Array, " points"]
) -> tuple[Int[Array, "points 4"], Float[Array, "points 4"]]:
    """Return the four indices of the increasing `grid` around each `x`, and their interpolation weights.

    The interpolant is the Hermite cubic whose slope at a node is that of the parabola through it and its neighbours.
    """
    first_index = jnp.clip(jnp.searchsorted(grid, x, method="compare_all") - 2, 0, len(grid) - 4)
    indices = first_index[:, None] + np.arange(4)
    nodes = jnp.asarray(grid)[indices]
    left_width, width, right_width = jnp.diff(nodes).T
    s = (x - nodes[:, 1]) / width
    # The cubic is the chord, plus a term for the change of slope at each of its ends.
    left_term = s * (1 - s) ** 2 * width / (left_width + width)
    right_term = s**2 * (1 - s) * width / (width + right_width)
    left_outer = left_term * width / left_width
    right_outer = right_term * width / right_width
    blend = s - left_term + right_term
    return indices, jnp.stack([-left_outer, 1 - blend + left_outer, blend + right_outer, -right_outer], axis=-1)


class WaveExcitation(Load):
    """The first-order wave force, tabulated at the start, middle and end of each sample interval."""

    start_time: Sampled  # s
    forces: Sampled  # (3, 6), N and N m
    elevation: Sampled  # m
    interval: float = eqx.field(static=True)  # s

    def force(self, state: None, motion: Motion) -> Float[Array, " 6"]:
        """Return the force (N) and moment (N m) at `motion.time`, by quadratic interpolation in the interval."""
        s = (motion.time - self.start_time.values) / self.interval
        start, middle, end = self.forces.values
        return (2 * s - 1) * ((s - 1) * start + s * end) + 4 * s * (1 - s) * middle

    def channels(self, state: None, motion: Motion) -> dict[Channel, Scalar]:
        """Return the wave elevation at the origin."""
        return {WAVE_ELEVATION: self.elevation.values}


class PrescribedForce(Load):
    """A slowly varying force that is tabulated in advance."""

    slow: ClassVar[bool] = True
    values: Sampled  # (6,), N and N m

    def force(self, state: None, motion: Motion) -> Float[Array, " 6"]:
        """Return the force (N) and moment (N m) tabulated for this sample."""
        return self.values.values


def synthesize_newman_drift(sea: Sea, mean_drift: Complex[Array, "components 6"]) -> CubicSeries:
    """Return the slow-drift force's history by Newman's approximation.

    `mean_drift` is the mean force on each motion from each component of `sea`, per square metre of its amplitude.
    """
    elevation = sea.compute_analytic_signal(jnp.ones_like(sea.amplitude))
    return CubicSeries((sea.compute_analytic_signal(mean_drift) * elevation.conj()[:, None]).real, sea.plan.step)


def compute_ramp(time: Array, duration: Scalar) -> Array:
    """Return a factor that rises from 0 at `time` zero to 1 at `duration`, with two continuous derivatives."""
    s = jnp.where(time < duration, time / jnp.where(duration > 0, duration, 1), 1)
    return s**3 * (10 - 15 * s + 6 * s**2)
