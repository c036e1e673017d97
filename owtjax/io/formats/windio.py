"""Read a monopile turbine from a windIO 2 file.

The blade's beam properties are read as the file gives them, and tower and pile are computed from their dimensions. The
controller is the baseline one, tuned to the rotor.
"""

from pathlib import Path

import numpy as np
import yaml
from jaxtyping import Float

from owtjax.errors import InputError
from owtjax.io.formats.yaml_node import YamlNode
from owtjax.turbine.control.tuning import tune_controller
from owtjax.turbine.coordinates import BLADE_COUNT
from owtjax.turbine.design import Design, Drivetrain, Nacelle, Tube, build_part
from owtjax.turbine.rotor.blade import Blade, BladeGeometry, BladeStructure, build_blade
from owtjax.turbine.rotor.blade_element_momentum import ATTACK_ANGLES

AERODYNAMIC_STATION_COUNT = 19  # as many as the built-in turbine's blade has
STRUCTURAL_STATION_COUNT = 201
TOWER_QUADRATURE_POINT_COUNT = 101
MIN_POLAR_RANGE = 350  # deg of angle of attack
RPM = np.pi / 30  # rad/s
DEFAULT_POISSON_RATIO = 0.3

# Values that a file need not give, taken from the NREL 5 MW turbine.
BLADE_DAMPING_RATIO = 0.005
TOWER_DAMPING_RATIO = 0.01
DEFAULT_GENERATOR_EFFICIENCY = 0.944
DEFAULT_MAX_PITCH_RATE = 8.0  # deg/s

# For a drivetrain or yaw bearing that the file leaves rigid.
DEFAULT_SHAFT_FREQUENCY = 2 * np.pi * 10  # rad/s
TORSIONAL_DAMPING_RATIO = 0.02

YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the C loader exists only if PyYAML was built with libyaml


def read_windio(path: str | Path) -> Design:
    """Read a turbine's design.

    Args:
        path: A windIO 2 YAML file of a three-bladed upwind turbine on a monopile.

    Returns:
        The design in SI units, with a controller tuned to its rotor.

    Raises:
        InputError: If the file describes another kind of turbine, or a key is missing or invalid.
    """
    try:
        document = YamlNode(yaml.load(Path(path).read_bytes(), YAML_LOADER))
    except yaml.YAMLError as error:
        raise InputError(f"{path} cannot be read as YAML: {' '.join(str(error).split())}") from None
    try:
        _check_turbine_supported(document)
        return _build_design(document)
    except InputError as error:
        raise error.add_context(path) from None


def _check_turbine_supported(document: YamlNode) -> None:
    """Raise InputError unless `document` is in windIO 2 format, with a three-bladed upwind turbine on a monopile."""
    if "components" not in document:
        raise InputError('it is not a windIO turbine: it has no "components".')
    for component, description in {"floating_platform": "floating", "jacket": "on a jacket"}.items():
        if f"components.{component}" in document:
            raise InputError(f"this turbine is {description}, and only one on a monopile can be simulated.")
    if not document.get_string("windIO_version", "").startswith("2"):
        raise InputError("it is not in the windIO 2 format.", advice="The windIO package converts older files.")
    if "components.monopile" not in document:
        raise InputError("this turbine has no monopile, and only one on a monopile can be simulated.")
    blade_count = document.get_number("assembly.number_of_blades", BLADE_COUNT)
    if blade_count != BLADE_COUNT:
        raise InputError(
            f'"assembly.number_of_blades" is {blade_count:g}, and only a rotor with three blades can be simulated.'
        )
    orientation = document.get_string("assembly.rotor_orientation", "upwind")
    if orientation.lower() != "upwind":
        raise InputError(f'"assembly.rotor_orientation" is "{orientation}", and only an upwind rotor can be simulated.')


def _build_design(document: YamlNode) -> Design:
    """Return the whole turbine that a windIO `document` describes."""
    monopile = document.get_node("components.monopile")
    blade = _build_blade(document)
    tower = _build_tube(document, document.get_node("components.tower"))
    pile = _build_tube(document, monopile)
    if not pile.heights[0] < 0 < tower.heights[0]:
        raise InputError(
            f"the monopile starts at z = {pile.heights[0]:g} m and the tower at {tower.heights[0]:g} m.",
            advice="The monopile should start under water, and the tower above it, with z = 0 at the waterline.",
        )
    generator_inertia = _get_generator_inertia(document)
    drivetrain = _build_drivetrain(document, blade, generator_inertia)
    control = document.get_node("control")
    rating = control if "rated_power" in control else document.get_node("assembly")
    controller = tune_controller(
        blade,
        drivetrain,
        rated_power=rating.get_number("rated_power", positive=True),
        rated_speed=RPM * control.get_number("rated_rotor_speed", positive=True),
        min_speed=RPM * control.get_number("min_rotor_speed", 0),
        fine_pitch=np.radians(control.get_number("fine_pitch", 0)),
        pitch_rate=np.radians(control.get_number("max_pitch_rate", DEFAULT_MAX_PITCH_RATE, positive=True)),
    )
    # windIO 2 has no key for the depth. By its examples' convention, the pile's first segment is the embedded one.
    mudline_height = pile.heights[1] if pile.heights[1] < 0 else pile.heights[0]
    return build_part(
        Design,
        blade=blade,
        drivetrain=drivetrain,
        nacelle=_build_nacelle(document, tower, generator_inertia),
        controller=controller,
        tower=tower,
        tower_drag_coefficient=document.get_array("components.tower.outer_shape.cd.values", 1).mean(),
        tower_damping_ratio=TOWER_DAMPING_RATIO,
        pile=pile,
        transition_piece_mass=monopile.get_number("transition_piece_mass", 0),
        water_depth=document.get_number("environment.water_depth", -mudline_height, positive=True),
    )


def _get_generator_inertia(document: YamlNode) -> float:
    """Return the generator's moment of inertia about its shaft, in kg m²."""
    key = "components.drivetrain.generator.elastic_properties.inertia"
    inertia = document.get_number(key)
    if inertia <= 0:
        raise InputError(f'"{key}" should start with a positive number, got {inertia:g}.')
    return inertia


def _build_drivetrain(document: YamlNode, blade: Blade, generator_inertia: float) -> Drivetrain:
    """Return the hub, shaft and generator. `blade` and `generator_inertia` (kg m²) set the default shaft stiffness."""
    hub = document.get_node("components.hub")
    drivetrain = document.get_node("components.drivetrain")
    cone_angle = np.radians(hub.get_number("cone_angle"))
    gear_ratio = drivetrain.get_number("gearbox.gear_ratio", 1, positive=True)
    hub_inertia = hub.get_number("elastic_properties.inertia")

    rotor_inertia = hub_inertia + BLADE_COUNT * blade.mass_moments[2] * np.cos(cone_angle) ** 2
    reduced_inertia = 1 / (1 / rotor_inertia + 1 / (gear_ratio**2 * generator_inertia))  # of the torsional mode
    default_stiffness = reduced_inertia * DEFAULT_SHAFT_FREQUENCY**2
    stiffness = drivetrain.get_number("elastic_properties.spring_constant", default_stiffness, positive=True)
    default_damping = 2 * TORSIONAL_DAMPING_RATIO * (stiffness * reduced_inertia) ** 0.5
    peak_efficiency = drivetrain.get_array("generator.rpm_efficiency.values", 0).max()
    generator_efficiency = peak_efficiency or DEFAULT_GENERATOR_EFFICIENCY
    return build_part(
        Drivetrain,
        hub_mass=hub.get_number("elastic_properties.mass", positive=True),
        hub_inertia=hub_inertia,
        cone=[np.cos(cone_angle), np.sin(cone_angle)],
        stiffness=stiffness,
        damping=drivetrain.get_number("elastic_properties.damping_coefficient", default_damping),
        gear_ratio=gear_ratio,
        generator_inertia=generator_inertia,
        efficiency=generator_efficiency * drivetrain.get_number("gearbox.efficiency", 1, positive=True),
    )


def _build_blade(document: YamlNode) -> Blade:
    """Return the blade's aerodynamic elements and structural modes."""
    hub_radius = document.get_number("components.hub.diameter", positive=True) / 2
    shape = _build_blade_shape(document, hub_radius)
    sections = _build_blade_sections(document.get_node("components.blade"), hub_radius)
    return build_blade(shape, sections, BLADE_DAMPING_RATIO)


def _build_blade_shape(document: YamlNode, hub_radius: float) -> BladeGeometry:
    """Return the radius, chord, twist, prebend and polar at each station of a blade that starts at `hub_radius` (m)."""
    blade = document.get_node("components.blade")
    uniform = np.linspace(0, 1, AERODYNAMIC_STATION_COUNT)
    span_fractions = (uniform + np.sin(np.pi / 2 * uniform)) / 2  # denser towards the tip, where the load falls fast
    radius = hub_radius + blade.interpolate_curve("reference_axis.z", span_fractions)
    if (np.diff(radius) <= 0).any():
        raise InputError(f'"{blade.key}.reference_axis.z" should increase from root to tip.')
    chord = blade.interpolate_curve("outer_shape.chord", span_fractions, positive=True)
    twist = np.radians(blade.interpolate_curve("outer_shape.twist", span_fractions))
    prebend = blade.interpolate_curve("reference_axis.x", span_fractions)
    return BladeGeometry(radius, chord, twist, prebend, _interpolate_polars(document, span_fractions))


def _build_blade_sections(blade: YamlNode, hub_radius: float) -> BladeStructure:
    """Return the twist, mass and bending stiffness along the `blade` component, which starts at `hub_radius` (m)."""
    beam = blade.get_node("structure.elastic_properties")
    span_fractions = np.linspace(0, 1, STRUCTURAL_STATION_COUNT)
    edge_stiffness = _compute_bending_stiffness(beam, span_fractions, axis=4)
    flap_stiffness = _compute_bending_stiffness(beam, span_fractions, axis=5)
    radius = hub_radius + blade.interpolate_curve("reference_axis.z", span_fractions)
    twist = np.radians(blade.interpolate_curve("outer_shape.twist", span_fractions))
    mass = beam.interpolate_curve("inertia_matrix", span_fractions, "mass", positive=True)
    return BladeStructure(radius, twist, mass, flap_stiffness, edge_stiffness)


def _compute_bending_stiffness(beam: YamlNode, span_fractions: np.ndarray, axis: int) -> np.ndarray:
    """Return the bending stiffness about the elastic centre, Kaa - K3a² / K33, in N m² at `span_fractions`.

    `axis` is a, the one-based index into the `beam`'s 6 × 6 stiffness matrix: 4 for edgewise and 5 for flapwise. The
    coupling K3a with stretching locates the elastic centre, and is taken as zero if it or K33 is absent.
    """
    stiffness = beam.interpolate_curve("stiffness_matrix", span_fractions, f"K{axis}{axis}", positive=True)
    axial_stiffness: np.ndarray | float = np.inf
    if "stiffness_matrix.K33" in beam:
        axial_stiffness = beam.interpolate_curve("stiffness_matrix", span_fractions, "K33", positive=True)
    if f"stiffness_matrix.K3{axis}" in beam:
        coupling = beam.interpolate_curve("stiffness_matrix", span_fractions, f"K3{axis}")
        stiffness = stiffness - coupling**2 / axial_stiffness
    if stiffness.min() <= 0:
        raise InputError(f'"{beam.key}.stiffness_matrix" is not positive definite.')
    return stiffness


def _interpolate_polars(document: YamlNode, span_fractions: np.ndarray) -> list[np.ndarray]:
    """Return a polar at each of `span_fractions`, interpolated between the airfoils on either side.

    A polar's rows are angle of attack in rad, lift coefficient and drag coefficient.
    """
    airfoils = {airfoil.get_string("name"): airfoil for airfoil in document.get_list("airfoils")}
    stations = document.get_list("components.blade.outer_shape.airfoils")
    stations.sort(key=lambda station: station.get_number("spanwise_position"))
    positions = [station.get_number("spanwise_position") for station in stations]
    coefficients = [_average_station_polars(station, airfoils) for station in stations]
    weights = np.array([np.interp(span_fractions, positions, basis) for basis in np.eye(len(stations))])
    return [np.column_stack([ATTACK_ANGLES, lift, drag]) for lift, drag in np.tensordot(weights.T, coefficients, 1)]


def _average_station_polars(station: YamlNode, airfoils: dict[str, YamlNode]) -> Float[np.ndarray, "2 angles"]:
    """Return lift and drag coefficients at `ATTACK_ANGLES` for the one of `airfoils` that a `station` names.

    They are the weighted mean over the station's configurations, each at its highest Reynolds number. A configuration
    that the airfoil does not have falls back on the airfoil's first.
    """
    name = station.get_string("name")
    if name not in airfoils:
        raise InputError(f'the blade uses the airfoil "{name}", which is not under "airfoils".')
    polars = {polar.get_node("configuration", "default").value: polar for polar in airfoils[name].get_list("polars")}
    first_polar = next(iter(polars.values()))
    coefficients = []
    for configuration in station.get_node("configuration", [""]).value:
        reynolds_sets = polars.get(configuration, first_polar).get_list("re_sets")
        curves = max(reynolds_sets, key=lambda reynolds_set: reynolds_set.get_number("re"))
        if np.ptp(curves.get_array("cl.grid")) < MIN_POLAR_RANGE:
            raise InputError(f'the polars of the airfoil "{name}" should run from -180 to 180 degrees.')
        coefficients.append([curves.interpolate_curve(key, np.degrees(ATTACK_ANGLES)) for key in ("cl", "cd")])
    weights = np.resize(station.get_array("weight", 1), len(coefficients))
    return np.average(coefficients, axis=0, weights=weights)


def _build_tube(document: YamlNode, component: YamlNode) -> Tube:
    """Return the geometry and material of a tower or monopile `component`, on the union of its curves' grids."""
    layers = component.get_list("structure.layers")
    grids = [
        component.get_array("reference_axis.z.grid"),
        component.get_array("outer_shape.outer_diameter.grid"),
        *(layer.get_array("thickness.grid") for layer in layers),
    ]
    grid = np.unique(np.concatenate(grids).round(9))  # merge points that differ only by rounding error
    materials = {material.get_string("name"): material for material in document.get_list("materials")}
    material_names = {layer.get_string("material") for layer in layers}
    if len(material_names) > 1 or not material_names <= set(materials):
        raise InputError(
            f'"{component.key}" should be of one material, which is listed under "materials"; '
            f"it has: {', '.join(sorted(material_names))}."
        )
    material = materials[material_names.pop()]
    heights = component.interpolate_curve("reference_axis.z", grid)
    if len(heights) < 2 or (np.diff(heights) < 0).any():
        raise InputError(f'"{component.key}.reference_axis.z" should increase.')
    youngs_modulus = material.get_number("E", positive=True)
    isotropic_shear_modulus = youngs_modulus / (2 + 2 * material.get_number("nu", DEFAULT_POISSON_RATIO))
    outfitting_factor = component.get_number("structure.outfitting_factor", 1, positive=True)
    return build_part(
        Tube,
        heights=heights,
        diameters=component.interpolate_curve("outer_shape.outer_diameter", grid, positive=True),
        thicknesses=sum(layer.interpolate_curve("thickness", grid, positive=True) for layer in layers),
        youngs_modulus=youngs_modulus,
        shear_modulus=material.get_number("G", isotropic_shear_modulus, positive=True),
        density=material.get_number("rho", positive=True) * outfitting_factor,
    )


def _build_nacelle(document: YamlNode, tower: Tube, generator_inertia: float) -> Nacelle:
    """Return the nacelle with its yaw bearing's mass, on a yaw spring as stiff as the `tower` is in torsion.

    The generator's rotor turns with the drivetrain, so `generator_inertia` (kg m²) is subtracted from the nacelle's.
    """
    outer_shape = document.get_node("components.drivetrain.outer_shape")
    mass_properties = document.get_node("components.drivetrain.elastic_properties")
    tilt = np.radians(outer_shape.get_number("uptilt"))
    housing_mass = mass_properties.get_number("mass", positive=True)
    housing_centre = _resize_to_3d(mass_properties.get_array("location"))
    bearing_mass = document.get_number("components.yaw.elastic_properties.mass", 0)

    centre = housing_centre * housing_mass / (housing_mass + bearing_mass)
    inertia = _resize_to_3d(mass_properties.get_array("inertia"))
    inertia += bearing_mass * (centre @ housing_centre - centre * housing_centre)  # parallel axis theorem
    inertia[0] = max(inertia[0] - generator_inertia, 0)
    yaw_inertia = inertia[2] + housing_mass * housing_centre[0] ** 2
    yaw_stiffness = _compute_torsional_stiffness(tower)
    return build_part(
        Nacelle,
        mass=housing_mass + bearing_mass,
        centre=centre,
        inertia=inertia,
        apex=[-outer_shape.get_number("overhang"), 0, outer_shape.get_number("distance_tt_hub")],
        shaft=[np.cos(tilt), 0, -np.sin(tilt)],
        yaw_stiffness=yaw_stiffness,
        yaw_damping=2 * TORSIONAL_DAMPING_RATIO * np.sqrt(yaw_stiffness * yaw_inertia),
    )


def _resize_to_3d(vector: np.ndarray) -> Float[np.ndarray, " 3"]:
    """Return the first three entries of `vector`, padded with zeros if it has fewer."""
    return np.pad(vector, (0, 3))[:3]


def _compute_torsional_stiffness(tube: Tube) -> float:
    """Return the torque per twist G / ∫ dz / J of a thin-walled `tube` in N m/rad, where J = π t (D - t)³ / 4."""
    heights = np.linspace(tube.heights[0], tube.heights[-1], TOWER_QUADRATURE_POINT_COUNT)
    diameter = np.interp(heights, tube.heights, tube.diameters)
    thickness = np.interp(heights, tube.heights, tube.thicknesses)
    return float(tube.shear_modulus / np.trapezoid(4 / (np.pi * thickness * (diameter - thickness) ** 3), heights))
