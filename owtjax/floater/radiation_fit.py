"""A sparse, passive fit of oscillator pairs to a hull's added mass A and radiation damping B.

    A(ω) - i B(ω) / ω ≈ A∞ + Σ u uᵀ H(ω; Ω, σ),    H = 1 / (Ω² - ω² + 2 i σ ω) - ½ / (Ω² - ω² + 4 i σ ω)

The problem is convex in the matrices u uᵀ of a fixed set of candidate poles (Ω, σ). It is solved by matching pursuit:
each round adds the atoms (a pole and a direction u) that lower the residual fastest, and non-negative least squares
weights them all. Everything here is dimensionless: frequencies and added masses are of order 1.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize
from jaxtyping import Complex, Float, Int
from scipy.interpolate import Akima1DInterpolator

MAX_REFINEMENT = 3  # of the frequency grid
REFINEMENT_BUDGET = 300  # about the most frequencies that the refinement adds
WEIGHT_CORNER_FREQUENCY = 0.1  # the error's weight falls as 1 / ω above it
WEIGHT_ROLLOFF_ORDER = 6  # and by this further power above ω = 1

POLE_DAMPING_RATIOS = 0.5 ** np.arange(1, 9)  # σ / Ω
MAX_POLE_FREQUENCY_RATIO = 1.25  # of the highest tabulated frequency
MIN_EXTRAPOLATED_RESOLUTION = 0.1  # of Ω, for poles above the highest tabulated frequency

GROWTH_ROUNDS = 30
PRUNING_ROUNDS = 4
NEW_ATOMS_PER_MOTION = 15  # in each growth round
TOLERANCE = 4e-4  # a pair must lower the residual by about this fraction of the added mass
NEW_ATOM_WEIGHT = 1e-2  # assumed for the sparsity penalty
MIN_ATOM_WEIGHT = 1e-6
GRAM_REGULARIZATION = 1e-9
NNLS_ITERATIONS_PER_ATOM = 50

Frequencies = Float[np.ndarray, " frequencies"]
Matrices = Complex[np.ndarray, "frequencies motions motions"]
PoleResponses = Complex[np.ndarray, "poles frequencies"]


class OscillatorFit(NamedTuple):
    """The fitted model of one group of coupled motions."""

    added_mass: Float[np.ndarray, "motions motions"]  # A∞
    poles: Float[np.ndarray, "2 pairs"]  # (Ω, σ)
    vectors: Float[np.ndarray, "pairs motions"]  # u


class Atoms(NamedTuple):
    """Terms of the fit. Each is weight × its pole's response × direction directionᵀ."""

    pole_index: Int[np.ndarray, " atoms"]
    direction: Float[np.ndarray, "atoms motions"]  # unit vectors
    weight: Float[np.ndarray, " atoms"]

    @property
    def outer_products(self) -> Float[np.ndarray, "atoms motions*motions"]:
        """Each direction's outer product with itself, flattened."""
        motion_count = self.direction.shape[1]
        return np.einsum("ni,nj->nij", self.direction, self.direction).reshape(-1, motion_count**2)


def compute_pair_response(
    natural_omega: Float[np.ndarray, " poles"], decay: Float[np.ndarray, " poles"], omega: Frequencies
) -> PoleResponses:
    """Return H: what a pair with u = 1, Ω = `natural_omega` and σ = `decay` adds to A - i B / ω at each `omega`."""
    detuning = natural_omega[:, None] ** 2 - omega**2
    damping = 2j * decay[:, None] * omega
    return 1 / (detuning + damping) - 0.5 / (detuning + 2 * damping)


def fit_oscillator_pairs(omega: Frequencies, complex_mass: Matrices) -> OscillatorFit:
    """Return A∞ and the oscillator pairs that best fit `complex_mass` = A - i B / ω, tabulated at `omega`."""
    poles = _list_candidate_poles(omega)
    omega, complex_mass = _refine_frequency_grid(omega, complex_mass)
    weight = _compute_frequency_weights(omega, complex_mass)
    response = compute_pair_response(poles[0], poles[1], omega)

    # The best A∞ is the weighted mean of the residual's real part, so subtracting the means removes it from the fit.
    mean_added_mass = np.tensordot(weight, complex_mass.real, 1)
    basis = (response - (response.real @ weight)[:, None]) * np.sqrt(weight)
    basis_norm = np.linalg.norm(basis, axis=1)
    target = (complex_mass - mean_added_mass) * np.sqrt(weight)[:, None, None]
    atoms = _run_matching_pursuit(basis / basis_norm[:, None], target)

    vectors = atoms.direction * np.sqrt(atoms.weight)[:, None] / np.sqrt(basis_norm[atoms.pole_index])[:, None]
    added_mass = mean_added_mass - (vectors.T * (response[atoms.pole_index].real @ weight)) @ vectors
    return OscillatorFit(added_mass, poles[:, atoms.pole_index], vectors)


def _list_candidate_poles(omega: Frequencies) -> Float[np.ndarray, "2 poles"]:
    """Return the rows Ω and σ of peaks of every width, down to the narrowest that the grid `omega` can resolve."""
    spacing = np.diff(omega, prepend=0)
    poles = []
    for damping_ratio in POLE_DAMPING_RATIOS:
        natural = np.exp(np.arange(np.log(omega[0]), np.log(MAX_POLE_FREQUENCY_RATIO * omega[-1]), damping_ratio / 2))
        decay = damping_ratio * natural
        resolution = spacing[np.searchsorted(omega, natural).clip(max=len(omega) - 1)]
        extrapolated_resolution = np.maximum(resolution, MIN_EXTRAPOLATED_RESOLUTION * natural)
        resolution = np.where(natural > omega[-1], extrapolated_resolution, resolution)
        is_kept = (decay > resolution / 2) | (damping_ratio == POLE_DAMPING_RATIOS.max())
        poles.append(np.array([natural, decay])[:, is_kept])
    return np.hstack(poles)


def _refine_frequency_grid(omega: Frequencies, complex_mass: Matrices) -> tuple[Frequencies, Matrices]:
    """Return `omega` subdivided, and `complex_mass` interpolated to it.

    Fitted at a file's frequencies alone, the narrowest peaks would ripple between them.
    """
    refinement = min(MAX_REFINEMENT, 1 + REFINEMENT_BUDGET // len(omega))
    fractional_indices = np.linspace(0, len(omega) - 1, (len(omega) - 1) * refinement + 1)
    fine_omega = np.interp(fractional_indices, np.arange(len(omega)), omega)
    real = Akima1DInterpolator(omega, complex_mass.real, method="makima")(fine_omega)
    imaginary = Akima1DInterpolator(omega, complex_mass.imag, method="makima")(fine_omega)
    return fine_omega, real + 1j * imaginary


def _compute_frequency_weights(omega: Frequencies, complex_mass: Matrices) -> Frequencies:
    """Return the weight of the squared error at each `omega`, normalised to sum to 1.

    Short waves move a body little, and an error matters less where `complex_mass` is large.
    """
    magnitude = np.linalg.norm(complex_mass, 2, axis=(1, 2)).clip(min=1)
    weight = 1 / (WEIGHT_CORNER_FREQUENCY + omega) / (1 + omega**WEIGHT_ROLLOFF_ORDER) / magnitude**2
    return weight / weight.sum()


def _run_matching_pursuit(basis: PoleResponses, target: Matrices) -> Atoms:
    """Return few atoms that minimise |`target` - Σ weight × row of `basis` × direction directionᵀ|."""
    motion_count = target.shape[-1]
    flat_target = target.reshape(-1, motion_count**2)
    residual = flat_target
    atoms = Atoms(np.zeros(0, int), np.zeros((0, motion_count)), np.zeros(0))
    for new_count in [NEW_ATOMS_PER_MOTION * motion_count] * GROWTH_ROUNDS + [0] * PRUNING_ROUNDS:
        correlation = (basis.conj() @ residual).real.reshape(-1, motion_count, motion_count)
        atoms = _add_best_atoms(atoms, correlation, new_count)
        if not len(atoms.weight):
            break
        atoms = _solve_atom_weights(atoms, basis, flat_target)
        residual = flat_target - (basis[atoms.pole_index].T * atoms.weight) @ atoms.outer_products
        atoms = _merge_atoms_by_pole(atoms)
    return atoms


def _add_best_atoms(atoms: Atoms, correlation: Float[np.ndarray, "poles motions motions"], count: int) -> Atoms:
    """Return `atoms` with the `count` new ones that lower the residual fastest.

    These are eigenvectors of each pole's `correlation` with the residual, at the largest local maxima over the poles.
    """
    gains, eigenvectors = np.linalg.eigh(correlation)
    is_local_maximum = (gains >= np.roll(gains, 1, 0)) & (gains >= np.roll(gains, -1, 0))
    best = np.argsort(-gains * is_local_maximum, axis=None)[:count]
    pole_index, column = np.unravel_index(best, gains.shape)
    return Atoms(
        np.r_[atoms.pole_index, pole_index],
        np.r_[atoms.direction, eigenvectors[pole_index, :, column]],
        np.r_[atoms.weight, np.full(len(best), NEW_ATOM_WEIGHT)],
    )


def _solve_atom_weights(
    atoms: Atoms, basis: PoleResponses, target: Complex[np.ndarray, "frequencies motions*motions"]
) -> Atoms:
    """Return `atoms` with the non-negative weights that best fit `target`, by penalised least squares.

    The L1 penalty is inversely proportional to each atom's previous weight, which keeps the bank small.
    """
    responses = basis[atoms.pole_index]
    outer_products = atoms.outer_products
    gram = (responses.conj() @ responses.T).real * (outer_products @ outer_products.T)
    cholesky_factor = scipy.linalg.cholesky(gram + GRAM_REGULARIZATION * np.eye(len(gram)))
    penalty = TOLERANCE**2 / atoms.weight
    correlation = ((responses.conj() @ target).real * outer_products).sum(axis=1) - penalty
    right_side = scipy.linalg.solve_triangular(cholesky_factor, correlation, trans="T")
    weight, _ = scipy.optimize.nnls(cholesky_factor, right_side, maxiter=NNLS_ITERATIONS_PER_ATOM * len(right_side))
    return atoms._replace(weight=weight)


def _merge_atoms_by_pole(atoms: Atoms) -> Atoms:
    """Return `atoms` with those that share a pole replaced by their sum's eigenvectors, less any negligible ones."""
    motion_count = atoms.direction.shape[1]
    pole_index, group = np.unique(atoms.pole_index, return_inverse=True)
    sums = np.zeros((len(pole_index), motion_count**2))
    np.add.at(sums, group, atoms.weight[:, None] * atoms.outer_products)
    eigenvalues, eigenvectors = np.linalg.eigh(sums.reshape(-1, motion_count, motion_count))
    row, column = np.nonzero(eigenvalues > MIN_ATOM_WEIGHT)
    return Atoms(pole_index[row], eigenvectors[row, :, column], eigenvalues[row, column])
