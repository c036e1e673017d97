"""The longest explicit step that resolves every rate of a moored body."""

import numpy as np

from owtjax.floater.body import Body
from owtjax.floater.linear import compute_taut_stiffness
from owtjax.floater.mooring.lines import MooringLines

# The most that a step may be, as a multiple of 1 / rate. Resonances need accuracy, and the others only stability.
RESONANCE_LIMIT = 0.2
TAUT_LINE_LIMIT = 0.3
DISSIPATION_LIMIT = 0.6
DAMPING_AMPLITUDE = 0.2  # rad at the radius of gyration: quadratic damping is linearised at a resonance this large


def compute_max_step(body: Body, lines: MooringLines | None) -> float:
    """Return the longest step in s for `body`'s resonances, taut `lines`, radiation memory and damping."""
    radiation = body.radiation
    mass = body.mass_matrix + radiation.added_mass

    def compute_max_eigenvalue(matrix: np.ndarray) -> float:
        return max(np.abs(np.linalg.eigvals(np.linalg.solve(mass, matrix))).max(), 1e-30)

    stiffness = body.hydrostatic + body.extra_stiffness
    natural_rate = compute_max_eigenvalue(stiffness) ** 0.5
    taut_rate = compute_max_eigenvalue(stiffness + (0 if lines is None else compute_taut_stiffness(lines))) ** 0.5
    memory_rate = max(radiation.omega.max(), compute_max_eigenvalue(radiation.shape @ radiation.shape.T / 2) ** 0.5)
    speeds = DAMPING_AMPLITUDE * natural_rate * np.repeat([np.sqrt(mass[3, 3] / mass[1, 1]), 1], 3)
    damping_rate = compute_max_eigenvalue(body.extra_damping + body.quadratic_damping * speeds)
    return min(
        RESONANCE_LIMIT / natural_rate, TAUT_LINE_LIMIT / taut_rate, DISSIPATION_LIMIT / max(memory_rate, damping_rate)
    )
