"""The NREL 5 MW reference turbine on the OC3 monopile.

Jonkman, Butterfield, Musial and Scott (2009, NREL/TP-500-38060); Jonkman and Musial (2010, NREL/TP-5000-48191). The
blade and airfoil tables beside this file are NREL's, under the Apache License 2.0.
"""

from functools import cache
from importlib.resources import files

import numpy as np

from owtjax.turbine.control.baseline import BaselineController
from owtjax.turbine.design import Design, Drivetrain, Nacelle, Tube, build_part
from owtjax.turbine.rotor.blade import BladeGeometry, BladeStructure, build_blade

BLADE_MASS_FACTOR = 1.04536  # scales the table's blade to the published mass
BLADE_DAMPING_RATIO = 0.00477465
STEEL = {"youngs_modulus": 2.1e11, "shear_modulus": 8.08e10, "density": 8500}  # Pa, Pa and kg/m³


@cache
def load_nrel_5mw() -> Design:
    """Return the design of the built-in turbine, the NREL 5 MW on the OC3 monopile in 20 m of water."""
    return build_part(
        Design,
        blade=build_blade(_read_blade_geometry(), _read_blade_structure(), BLADE_DAMPING_RATIO),
        drivetrain=_build_drivetrain(),
        nacelle=_build_nacelle(),
        controller=_build_controller(),
        tower=build_part(Tube, heights=[10, 87.6], diameters=[6, 3.87], thicknesses=[0.027, 0.019], **STEEL),
        pile=build_part(Tube, heights=[-20, 10], diameters=[6, 6], thicknesses=[0.06, 0.06], **STEEL),
        tower_drag_coefficient=1,
        tower_damping_ratio=0.01,
        transition_piece_mass=0,
        water_depth=20,
    )


def _read_blade_geometry() -> BladeGeometry:
    """Return the radius, chord, twist and polar at each of the straight blade's stations, from the packaged tables."""
    stations = _read_table("blade_shape")
    polars = _read_table("polars")
    polar_rows = np.column_stack([np.radians(polars["alpha_deg"]), polars["cl"], polars["cd"]])
    return BladeGeometry(
        radius=stations["radius_m"],
        chord=stations["chord_m"],
        twist=np.radians(stations["twist_deg"]),
        prebend=np.zeros(len(stations)),
        polars=[polar_rows[polars["airfoil"] == airfoil] for airfoil in stations["airfoil"]],
    )


def _read_blade_structure() -> BladeStructure:
    """Return the mass and bending stiffness at each of the blade's stations, from the packaged table."""
    stations = _read_table("blade_structure")
    return BladeStructure(
        radius=stations["radius_m"],
        twist=np.radians(stations["structural_twist_deg"]),
        mass=stations["mass_kg_per_m"] * BLADE_MASS_FACTOR,
        flap_stiffness=stations["flap_stiffness_Nm2"],
        edge_stiffness=stations["edge_stiffness_Nm2"],
    )


def _build_drivetrain() -> Drivetrain:
    """Return the NREL 5 MW's hub, shaft, gearbox and generator."""
    cone_angle = np.radians(2.5)
    return build_part(
        Drivetrain,
        hub_mass=56780,
        hub_inertia=115926,
        cone=[np.cos(cone_angle), np.sin(cone_angle)],
        stiffness=8.67637e8,
        damping=6.215e6,
        gear_ratio=97,
        generator_inertia=534.116,
        efficiency=0.944,
    )


def _build_nacelle() -> Nacelle:
    """Return the NREL 5 MW's nacelle and yaw spring, with positions measured from the tower top."""
    mass = 240e3  # kg
    centre_offset = 1.9  # m, downwind of the yaw axis
    yaw_inertia = 2.60789e6  # kg m², about the yaw axis
    tilt_angle = np.radians(5)
    overhang = 5.0191  # m along the shaft, from the yaw axis to the apex
    shaft_height = 1.96256  # m, at the yaw axis
    return build_part(
        Nacelle,
        mass=mass,
        centre=[centre_offset, 0, 1.75],
        inertia=[0, 0, yaw_inertia - mass * centre_offset**2],
        apex=[-overhang * np.cos(tilt_angle), 0, shaft_height + overhang * np.sin(tilt_angle)],
        shaft=[np.cos(tilt_angle), 0, -np.sin(tilt_angle)],
        yaw_stiffness=9.02832e9,
        yaw_damping=1.916e7,
    )


def _build_controller() -> BaselineController:
    """Return the NREL 5 MW's torque and pitch controller, with its published constants."""
    return build_part(
        BaselineController,
        filter_corner=np.pi / 2,
        cut_in_speed=70.16224,
        tracking_speed=91.21091,
        torque_constant=2.332287,
        reference_speed=122.9096,
        rated_power=5296610,
        max_torque=47402.91,
        max_torque_rate=15000,
        proportional_gain=0.01882681,
        integral_gain=0.008068634,
        doubling_pitch=0.1099965,
        fine_pitch=0,
        max_pitch_rate=np.radians(8),
    )


def _read_table(name: str) -> np.ndarray:
    """Return this package's file `name`.csv as a structured array, with one field for each column."""
    with (files(__name__) / f"{name}.csv").open(encoding="utf-8") as file:
        return np.genfromtxt(file, delimiter=",", names=True, dtype=None, encoding="utf-8")
