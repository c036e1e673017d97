"""Bond parameters from the properties of the ice, by virtual strength tests.

A bond's shear strength equals its tensile strength, as in the monopile paper. Over that strength, a specimen's two
strengths depend only on the layers, the scatter and the bonds' crushing strength. So the tests run once, over a range
of that, and any ice is then found by interpolation, which may be traced. The results for the usual settings are
packaged (experiments/ice_specimens.py makes and checks them), and others are computed when they are first needed.
"""

import json
import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Scalar

from owtjax.ice.dem.material import ICE_FRICTION, RELAXATION_RATIO, Material
from owtjax.ice.dem.specimen import SPECIMEN_INERTIA_SCALING, SpecimenTest, compute_load_curve
from owtjax.ice.type_aliases import RealScalar

BOND_STRENGTH_RATIOS = (0.75, 1.5, 2.25, 3.0, 4.0, 5.5, 8.0)  # a bond's crushing strength over its tensile strength
CALIBRATION_FILE = files("owtjax.ice.dem") / "calibration.json"
REFERENCE_MODULUS = 1e9  # Pa, of the bonds in the calibration's specimens
REFERENCE_TENSILE_STRENGTH = 0.6e6  # Pa, of those bonds
SPECIMEN_DENSITY = 1000  # kg/m³; a test is slow enough for the mass not to matter
ELASTIC_FRACTION = 1 / 8  # of a load curve, at which the modulus is measured
SEED_COUNT = 3  # specimens for each test of a calibration that is not packaged


@dataclass(frozen=True)
class BondCalibration:
    """The specimens' properties, as multiples of their bonds'.

    Attributes:
        modulus: The modulus in compression, over the bonds' modulus.
        compression: The crushing strength over the bonds' tensile strength, at each of `BOND_STRENGTH_RATIOS`.
        bending: The flexural strength over the bonds' tensile strength, at each of `BOND_STRENGTH_RATIOS`.
    """

    modulus: float
    compression: tuple[float, ...]
    bending: tuple[float, ...]

    @property
    def specimen_strength_ratios(self) -> np.ndarray:
        """The specimens' crushing strength over their flexural strength, made non-decreasing for interpolation."""
        return np.maximum.accumulate(np.divide(self.compression, self.bending))

    def interpolate_bond_strengths(
        self, crushing_strength: RealScalar, flexural_strength: RealScalar
    ) -> tuple[Scalar, Scalar]:
        """Return the bonds' tensile and crushing strengths for ice of a `crushing_strength` and `flexural_strength`.

        All are in Pa. Outside the range of `specimen_strength_ratios`, only the flexural strength is met.
        """
        bond_ratios = np.array(BOND_STRENGTH_RATIOS)
        bond_ratio = jnp.interp(crushing_strength / flexural_strength, self.specimen_strength_ratios, bond_ratios)
        tensile_strength = flexural_strength / jnp.interp(bond_ratio, bond_ratios, np.array(self.bending))
        return tensile_strength, bond_ratio * tensile_strength


class SpecimenMeasurements(NamedTuple):
    """The results of one test in Pa, with one entry for each specimen."""

    strength: np.ndarray
    modulus: np.ndarray


def specimen_material(
    diameter: RealScalar,
    bond_modulus: RealScalar,
    tensile: RealScalar,
    crushing: RealScalar,
    softening: RealScalar | None = None,
) -> Material:
    """Build the material of a test specimen from the properties of its bonds.

    Args:
        diameter: Of a sphere, in m.
        bond_modulus: Young's modulus of a bond, in Pa.
        tensile: A bond's tensile strength in Pa, which is also its shear strength.
        crushing: A bond's crushing strength in Pa.
        softening: A stretched bond's strain at rupture over that at its peak stress. By default bonds are brittle.

    Returns:
        A material for `peak_strength`.
    """
    stiffness = bond_modulus * math.pi * diameter / 4
    mass = SPECIMEN_DENSITY * diameter**3
    return Material(
        diameter=diameter,
        mass=mass,
        inertia=SPECIMEN_INERTIA_SCALING / 10 * mass * diameter**2,
        stiffness=stiffness,
        relaxation_time=RELAXATION_RATIO * (mass / stiffness) ** 0.5,
        tensile_strength=tensile,
        shear_strength=tensile,
        crushing_strength=crushing,
        friction=ICE_FRICTION,
        softening=softening,
    )


def measure_specimens(
    material: Material, layer_count: int, test: SpecimenTest, scatter: float, seeds: range
) -> SpecimenMeasurements:
    """Run `test` on one specimen of `material` for each of `seeds`, with a log-normal `scatter` of bond strengths."""
    curves = [compute_load_curve(material, layer_count, test, scatter, jax.random.key(seed)) for seed in seeds]
    strain, stress = np.stack(curves, axis=1)
    elastic_index = int(ELASTIC_FRACTION * stress.shape[1])
    return SpecimenMeasurements(stress.max(axis=1), stress[:, elastic_index] / strain[:, elastic_index])


def calibrate_bonds(layer_count: int, scatter: float, seeds: range) -> BondCalibration:
    """Crush and bend specimens of `layer_count` and `scatter` at each bond strength ratio, and average over `seeds`."""
    materials = [
        specimen_material(1.0, REFERENCE_MODULUS, REFERENCE_TENSILE_STRENGTH, ratio * REFERENCE_TENSILE_STRENGTH)
        for ratio in BOND_STRENGTH_RATIOS
    ]
    crushed = [measure_specimens(material, layer_count, "compression", scatter, seeds) for material in materials]
    bent = [measure_specimens(material, layer_count, "bending", scatter, seeds) for material in materials]
    return BondCalibration(
        modulus=_compute_mean_ratio(crushed[0].modulus, REFERENCE_MODULUS),
        compression=tuple(_compute_mean_ratio(result.strength, REFERENCE_TENSILE_STRENGTH) for result in crushed),
        bending=tuple(_compute_mean_ratio(result.strength, REFERENCE_TENSILE_STRENGTH) for result in bent),
    )


def _compute_mean_ratio(values: np.ndarray, reference: float) -> float:
    """Return the mean of `values` over `reference`, to the three decimals of the packaged calibrations."""
    return round(float(values.mean()) / reference, 3)


@cache
def get_bond_calibration(layer_count: int, scatter: float) -> BondCalibration:
    """Return the packaged calibration for `layer_count` and `scatter`, or else run the specimen tests, once."""
    for entry in json.loads(CALIBRATION_FILE.read_bytes()):
        if (entry["layers"], entry["scatter"]) == (layer_count, scatter):
            return BondCalibration(entry["modulus"], tuple(entry["compression"]), tuple(entry["bending"]))
    with jax.core.eval_context():  # the results must be concrete, even while a caller is being traced
        return calibrate_bonds(layer_count, scatter, range(SEED_COUNT))
