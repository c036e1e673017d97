"""Compute the built-in twin hull's coefficients with Capytaine (`pip install capytaine`).

The length, width, draught and depth are those of Zheng et al. 2026; docs/floater.md lists what is assumed.
The package ships the result as owtjax/floater/data/twin_hull.nc.
"""

import argparse
import logging
from pathlib import Path

import capytaine as cpt
import numpy as np
import xarray as xr
from capytaine.io.xarray import separate_complex_values
from capytaine.post_pro.mean_drift_force import far_field_mean_drift_force

LENGTH = 30.0  # m
WIDTH = 21.0  # m, over both hulls
DRAUGHT = 2.07  # m
DEPTH = 70.0  # m
DENSITY = 1025.0  # kg/m³
HULL_WIDTH = 3.4  # m; makes the displacement the paper's 432 t
CENTRE_OF_GRAVITY = 1.43  # m above the waterline
RADII_OF_GYRATION = np.array([7.5, 8.0, 10.6])  # m, about the centre of gravity
# The water between the hulls resonates from 1.5 to 2.3 rad/s, in peaks that need a fine grid.
FREQUENCIES = np.r_[np.arange(0.1, 1.49, 0.05), np.arange(1.5, 2.31, 0.02), np.arange(2.4, 4.01, 0.1)]
HEADINGS = np.deg2rad(np.arange(0, 181, 15))
LID_DEPTH = 0.01  # m
FACE_TOLERANCE = 1e-6  # m
NEGATIVE_DAMPING_TOLERANCE = 1e-3  # of a motion's median damping
OUTPUT_PATH = Path("results/twin_hull_coefficients/twin_hull.nc")


def compute_mass_matrix() -> np.ndarray:
    """Return the body's 6 × 6 mass matrix about the waterline origin, in SI units."""
    mass = DENSITY * 2 * LENGTH * HULL_WIDTH * DRAUGHT
    to_centre_of_gravity = np.eye(6)
    to_centre_of_gravity[0, 4] = CENTRE_OF_GRAVITY
    to_centre_of_gravity[1, 3] = -CENTRE_OF_GRAVITY
    return to_centre_of_gravity.T @ np.diag(mass * np.r_[1, 1, 1, RADII_OF_GYRATION**2]) @ to_centre_of_gravity


def build_twin_hull(panel_counts: tuple[int, int, int]) -> cpt.FloatingBody:
    """Return two box hulls, mirrored from the forward half of the port one, which has `panel_counts` along x, y and z.

    A lid suppresses the irregular frequencies.
    """
    centre = LENGTH / 4, (WIDTH - HULL_WIDTH) / 2, -DRAUGHT / 2
    box = cpt.mesh_parallelepiped(size=(LENGTH / 2, HULL_WIDTH, DRAUGHT), center=centre, resolution=panel_counts)
    x, _, z = box.faces_centers.T
    wetted_faces = box.extract_faces(np.flatnonzero((x > FACE_TOLERANCE) & (z < -FACE_TOLERANCE)))
    lid = box.extract_faces(np.flatnonzero(z < FACE_TOLERANCE - DRAUGHT)).translated_z(DRAUGHT - LID_DEPTH)

    def mirror_quarter(mesh: cpt.Mesh) -> cpt.ReflectionSymmetricMesh:
        return cpt.ReflectionSymmetricMesh(cpt.ReflectionSymmetricMesh(mesh, plane="yOz"), plane="xOz")

    dofs = cpt.rigid_body_dofs(rotation_center=(0, 0, 0))
    return cpt.FloatingBody(
        mirror_quarter(wetted_faces), dofs, lid_mesh=mirror_quarter(lid), center_of_mass=(0, 0, CENTRE_OF_GRAVITY)
    )


def solve_coefficients(body: cpt.FloatingBody, frequencies: np.ndarray, kochin_angle_count: int) -> xr.Dataset:
    """Return the radiation, excitation and far-field mean drift of the freely floating `body` at `frequencies` (rad/s).

    The drift integrates the Kochin functions over `kochin_angle_count` directions. Frequencies at which the damping
    is negative are dropped.
    """
    problems = {
        "omega": frequencies,
        "wave_direction": HEADINGS,
        "radiating_dof": list(body.dofs),
        "theta": np.arange(-2, kochin_angle_count + 3) / kochin_angle_count * 2 * np.pi,
        "water_depth": DEPTH,
        "rho": DENSITY,
    }
    dataset = cpt.BEMSolver().fill_dataset(xr.Dataset(coords=problems), body, progress_bar=False)
    dataset["inertia_matrix"].values = compute_mass_matrix()
    drift = far_field_mean_drift_force(cpt.post_pro.rao(dataset), dataset)
    for name, heading_pairs in drift.items():
        dataset[name] = (("omega", "wave_direction"), np.einsum("wkk->wk", heading_pairs.values).real)
    # A mesh this coarse cannot resolve the sharpest resonances, and gives negative damping there.
    damping = np.einsum("wii->wi", dataset.radiation_damping.values)
    is_valid = (damping > -NEGATIVE_DAMPING_TOLERANCE * np.median(np.abs(damping), axis=0)).all(axis=1)
    print(f"dropped for negative damping: {frequencies[~is_valid].round(2)} rad/s")
    names = ["added_mass", "radiation_damping", "excitation_force", "hydrostatic_stiffness", "inertia_matrix", *drift]
    return dataset[names].assign_coords(rotation_center=("space_coordinate", np.zeros(3))).isel(omega=is_valid)


def write_coefficients(dataset: xr.Dataset, path: Path) -> None:
    """Write Capytaine's `dataset` to the NetCDF file `path`, with its frequency-dependent arrays compressed."""
    dataset = separate_complex_values(dataset).drop_attrs()
    dof_names = {name: dataset[name].values.astype(str) for name in ("influenced_dof", "radiating_dof")}
    dataset = dataset.assign_coords(dof_names)
    encoding = {name: {"dtype": "float32", "zlib": True} for name in dataset.data_vars if "omega" in dataset[name].dims}
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.to_netcdf(path, engine="h5netcdf", encoding=encoding)


def main() -> None:
    """Solve the twin hull, print its heave added mass, and write the coefficients."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a coarse mesh and three frequencies")
    quick = parser.parse_args().quick
    logging.getLogger("capytaine").setLevel(logging.ERROR)
    body = build_twin_hull((6, 2, 2) if quick else (15, 5, 3))
    frequencies = np.array([0.5, 1.0, 1.3]) if quick else FREQUENCIES
    dataset = solve_coefficients(body, frequencies, kochin_angle_count=48 if quick else 240)
    print(f"{body.mesh.nb_faces} hull panels")
    print(dataset.added_mass.sel(influenced_dof="Heave", radiating_dof="Heave").to_series().iloc[::8])
    write_coefficients(dataset, OUTPUT_PATH)
    print(f"wrote {OUTPUT_PATH}")


if __name__ == "__main__":
    main()
