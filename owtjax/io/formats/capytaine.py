"""Read a hull from the NetCDF file that Capytaine exports.

Capytaine's complex amplitudes multiply exp(-i ω t), and its rotations may be about any point. A `Hull` uses
exp(+i ω t) and rotations about the origin, so both conventions are converted here.
"""

from pathlib import Path

import numpy as np
import xarray as xr
from jaxtyping import Complex, Float

from owtjax.errors import InputError
from owtjax.floater import MOTIONS, FloaterTable
from owtjax.floater.hull import Hull, WaveCoefficients, build_point_transform

FORCE_DIMENSION = "influenced_dof"
MOTION_DIMENSION = "radiating_dof"
HEADING_DIMENSION = "wave_direction"
RADIATION_VARIABLES = ("omega", "added_mass", "radiation_damping", FORCE_DIMENSION, MOTION_DIMENSION, "rho")
SINGLE_VALUED_DIMENSIONS = ("rho", "g", "water_depth", "forward_speed", "body", "body_name")
DRIFT_MOTION_INDICES = {"drift_force_surge": 0, "drift_force_sway": 1, "drift_force_yaw": 5}


def read_capytaine(path: Path, table: FloaterTable) -> Hull:
    """Read a hull's hydrodynamic coefficients, skipping frequencies at which Capytaine's solver left NaN.

    Args:
        path: The NetCDF file.
        table: The case's floater table, for `rotation_centre` and `stiffness_includes_weight`.

    Returns:
        The coefficients in SI units, about the origin on the still waterline.

    Raises:
        InputError: If the file is damaged, or does not describe one rigid body over a range of frequencies.
    """
    try:
        dataset = xr.load_dataset(path, decode_timedelta=False)
    except (OSError, ValueError, KeyError, TypeError, IndexError, RuntimeError):
        raise InputError(
            f"{path} is damaged or is not a NetCDF file.", advice="Export it from Capytaine again."
        ) from None
    try:
        _check_required_variables(dataset)
        dataset = _select_rigid_body(dataset)
        dataset = _index_by_frequency(dataset)
        return _build_hull(_combine_complex_parts(dataset), table)
    except InputError as error:
        raise error.add_context(path) from None
    except (ValueError, KeyError) as error:
        raise InputError(f"{path} does not have the dimensions of a Capytaine result: {error}") from None


def _check_required_variables(dataset: xr.Dataset) -> None:
    """Raise InputError unless `dataset` holds radiation results and the hydrostatic stiffness."""
    for name in RADIATION_VARIABLES:
        if name not in dataset.variables:
            raise InputError(f'"{name}" is missing, so this is not a Capytaine result with radiation problems.')
    if "hydrostatic_stiffness" not in dataset:
        raise InputError(
            '"hydrostatic_stiffness" is missing.', advice="Give the body a center_of_mass, and export it again."
        )


def _select_rigid_body(dataset: xr.Dataset) -> xr.Dataset:
    """Return `dataset` without its single-valued dimensions, with forces and motions ordered from surge to yaw."""
    for name in SINGLE_VALUED_DIMENSIONS:
        if dataset.sizes.get(name, 1) > 1:
            raise InputError(
                f'there are results for {dataset.sizes[name]} values of "{name}".',
                advice="Select one, and export it again.",
            )
        if name in dataset.dims:
            dataset = dataset.squeeze(name)
    forward_speed = float(dataset.get("forward_speed", 0))
    if forward_speed != 0:
        raise InputError(f"the body has a forward speed of {forward_speed:g} m/s; a moored body has none.")
    for dimension in (FORCE_DIMENSION, MOTION_DIMENSION):
        labels = dataset[dimension].values.astype(str)
        motions = [label.lower().rpartition("__")[2] for label in labels]  # Capytaine may prefix "<body>__"
        if sorted(motions) != sorted(MOTIONS):
            raise InputError(f'"{dimension}" has the motions {", ".join(labels)}; expected the six of one rigid body.')
        dataset = dataset.isel({dimension: [motions.index(name) for name in MOTIONS]})
    return dataset


def _index_by_frequency(dataset: xr.Dataset) -> xr.Dataset:
    """Return `dataset` along the dimension "omega", at its distinct finite positive frequencies in ascending order."""
    if dataset.omega.ndim != 1:
        raise InputError('"omega" holds a single frequency; the radiation memory needs a range of them.')
    if "omega" not in dataset.dims:
        dataset = dataset.swap_dims({dataset.omega.dims[0]: "omega"})
    dataset = dataset.sortby("omega").drop_duplicates("omega")
    omega = dataset.omega.values
    return dataset.isel(omega=np.isfinite(omega) & (omega > 0))


def _combine_complex_parts(dataset: xr.Dataset) -> xr.Dataset:
    """Return `dataset` with complex values in place of the "complex" dimension, which NetCDF needs to store them."""
    combined = {
        name: variable.sel(complex="re", drop=True) + 1j * variable.sel(complex="im", drop=True)
        for name, variable in dataset.data_vars.items()
        if "complex" in variable.dims
    }
    return dataset.assign(combined)


def _build_hull(dataset: xr.Dataset, table: FloaterTable) -> Hull:
    """Return the hull in `dataset`, transformed from its rotation centre to the origin and to exp(+i ω t)."""
    origin_to_centre = build_point_transform(_get_rotation_centre(dataset, table))

    def transform_to_origin(name: str) -> Float[np.ndarray, "... 6 6"]:
        matrix = dataset[name].transpose(..., FORCE_DIMENSION, MOTION_DIMENSION).values.astype(float)
        return origin_to_centre.T @ matrix @ origin_to_centre

    stiffness = transform_to_origin("hydrostatic_stiffness")
    mass = transform_to_origin("inertia_matrix") if "inertia_matrix" in dataset else None
    if not np.isfinite(stiffness).all() or (mass is not None and not np.isfinite(mass).all()):
        raise InputError('the file is damaged: "hydrostatic_stiffness" or "inertia_matrix" holds NaN.')

    added_mass = transform_to_origin("added_mass")
    damping = transform_to_origin("radiation_damping")
    is_solved = np.isfinite(added_mass + damping).all(axis=(1, 2))

    excitation = None
    if (force := _extract_excitation_force(dataset)) is not None:
        excitation = _build_wave_coefficients(dataset, force.conj() @ origin_to_centre)
    drift = None
    if any(name in dataset for name in DRIFT_MOTION_INDICES):
        drift = _build_wave_coefficients(dataset, _extract_mean_drift(dataset))

    return Hull(
        omega=dataset.omega.values[is_solved],
        added_mass=added_mass[is_solved],
        damping=damping[is_solved],
        stiffness=stiffness,
        includes_weight=table.stiffness_includes_weight is not False,
        excitation=excitation,
        drift=drift,
        density=float(dataset.rho),
        depth=float(dataset.get("water_depth", np.inf)),
        mass=mass,
    )


def _get_rotation_centre(dataset: xr.Dataset, table: FloaterTable) -> Float[np.ndarray, " 3"]:
    """Return the point in m that the file's rotations are about: `table.rotation_centre`, or else the file's own."""
    centre = table.rotation_centre or dataset.get("rotation_center")
    if centre is None or not np.isfinite(centre).all():
        raise InputError(
            'there is no "rotation_center", the point that the rotations are about.',
            parameter="floater.rotation_centre",
            advice="Set floater.rotation_centre=[x,y,z]; Capytaine's own default is the centre of mass.",
        )
    return np.asarray(centre, float).reshape(3)


def _extract_excitation_force(dataset: xr.Dataset) -> Complex[np.ndarray, "frequencies headings 6"] | None:
    """Return the excitation force or the sum of its two terms, in Capytaine's conventions; None if there is neither."""
    names = ["excitation_force"] if "excitation_force" in dataset else ["diffraction_force", "Froude_Krylov_force"]
    if not all(name in dataset for name in names):
        return None
    return np.sum([_order_wave_axes(dataset[name]).astype(complex) for name in names], axis=0)


def _extract_mean_drift(dataset: xr.Dataset) -> Float[np.ndarray, "frequencies headings 6"]:
    """Return the far-field mean drift force in surge, sway and yaw. Its yaw moment is already about the origin."""
    drift = np.zeros((dataset.omega.size, dataset[HEADING_DIMENSION].size, 6))
    for name, motion_index in DRIFT_MOTION_INDICES.items():
        if name not in dataset:
            continue
        if f"{HEADING_DIMENSION}_k" in dataset[name].dims:  # tabulated for pairs of headings; use the equal pairs
            force = np.einsum("wkk->wk", dataset[name].transpose("omega", ...).values)
        else:
            force = _order_wave_axes(dataset[name])
        drift[..., motion_index] = force.real
    return drift


def _order_wave_axes(variable: xr.DataArray) -> np.ndarray:
    """Return the values of `variable` with shape (frequencies, headings, ...), even if it has a single heading."""
    if HEADING_DIMENSION not in variable.dims:
        variable = variable.expand_dims(HEADING_DIMENSION)
    return variable.transpose("omega", HEADING_DIMENSION, ...).values


def _build_wave_coefficients(dataset: xr.Dataset, force: np.ndarray) -> WaveCoefficients | None:
    """Return `force` (frequencies, headings, 6) at the frequencies where it is finite, or None if there are none."""
    is_solved = np.isfinite(force).all(axis=(1, 2))
    if not is_solved.any():
        return None
    headings = np.atleast_1d(dataset[HEADING_DIMENSION].values)
    return WaveCoefficients(dataset.omega.values[is_solved], headings, force[is_solved])
