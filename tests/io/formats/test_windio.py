import numpy as np
import pytest
import yaml

from owtjax.errors import InputError
from owtjax.io.formats.windio import read_windio
from owtjax.turbine.nrel5mw import load_nrel_5mw
from owtjax.turbine.rotor.blade_element_momentum import ATTACK_ANGLES


def build_curve(values, grid=None):
    grid = np.linspace(0, 1, len(values)) if grid is None else grid
    return {"grid": np.asarray(grid, float).tolist(), "values": np.asarray(values, float).tolist()}


def build_tube(heights, diameters, thickness):
    return {
        "reference_axis": {"z": build_curve(heights)},
        "outer_shape": {"outer_diameter": build_curve(diameters)},
        "structure": {"layers": [{"material": "steel", "thickness": build_curve([thickness] * 2)}]},
    }


def build_document():
    """Return a windIO document with the NREL 5 MW rotor's outer shape on uniform beams."""
    blade = load_nrel_5mw().blade
    span = (blade.radius - 1.5) / 61.5
    radial_intervals = np.diff(np.r_[1.5, blade.radius, 63])
    chord = blade.area / (radial_intervals[1:] + radial_intervals[:-1]) * 2
    angles = np.degrees(ATTACK_ANGLES[::4])
    polars = [
        {"re": 1e6, "cl": build_curve(polar[::4, 0], angles), "cd": build_curve(polar[::4, 1], angles)}
        for polar in blade.polars
    ]
    beam = {
        "inertia_matrix": {"grid": [0, 1], "mass": [180, 180]},
        "stiffness_matrix": {"grid": [0, 1], "K44": [8e9, 8e9], "K55": [4e9, 4e9]},
    }
    return {
        "windIO_version": "2.0",
        "components": {
            "blade": {
                "reference_axis": {"x": build_curve([0, 0]), "z": build_curve([0, 61.5])},
                "outer_shape": {
                    "chord": build_curve(chord, span),
                    "twist": build_curve(np.degrees(blade.twist), span),
                    "airfoils": [{"name": f"a{k}", "spanwise_position": float(s)} for k, s in enumerate(span)],
                },
                "structure": {"elastic_properties": beam},
            },
            "hub": {"diameter": 3, "cone_angle": 2.5, "elastic_properties": {"mass": 5e4, "inertia": [1e5, 0, 0]}},
            "drivetrain": {
                "outer_shape": {"uptilt": 5, "overhang": 5, "distance_tt_hub": 2.4},
                "gearbox": {"gear_ratio": 97},
                "generator": {"elastic_properties": {"inertia": [534, 0, 0]}},
                "elastic_properties": {"mass": 2.4e5, "inertia": [1e6, 2e6, 2e6], "location": [1.9, 0, 1.75]},
            },
            "tower": build_tube([10, 87.6], [6, 4], 0.025),
            "monopile": build_tube([-60, -25, 10], [6, 6], 0.06),
        },
        "airfoils": [{"name": f"a{k}", "polars": [{"re_sets": [polar]}]} for k, polar in enumerate(polars)],
        "materials": [{"name": "steel", "E": 2.1e11, "rho": 7850}],
        "control": {"rated_power": 5e6, "rated_rotor_speed": 12.1, "min_rotor_speed": 6.9},
    }


def parse_windio_document(tmp_path, document):
    """Return the design that is read from `document`, a mapping or YAML text."""
    if not isinstance(document, str):
        document = yaml.dump(document, Dumper=getattr(yaml, "CDumper", yaml.Dumper))
    path = tmp_path / "turbine.yaml"
    path.write_text(document)
    return read_windio(path)


def test_design_has_the_files_beams_and_depth_and_near_published_controller_gains(tmp_path):
    design = parse_windio_document(tmp_path, build_document())
    published = load_nrel_5mw().controller
    assert (design.water_depth, design.hub_height) == (25, 90)
    cantilever_frequencies = np.array([3.516, 3.516 * 2**0.5]) * np.sqrt(4e9 / (180 * 61.5**4))
    np.testing.assert_allclose(design.blade.frequencies[:2], cantilever_frequencies, rtol=0.01)
    np.testing.assert_allclose(design.controller.torque_constant, published.torque_constant, rtol=0.1)
    gains = [
        controller.proportional_gain / (1 + np.radians(15) / controller.doubling_pitch)
        for controller in (design.controller, published)
    ]
    np.testing.assert_allclose(*gains, rtol=0.3)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("components.floating_platform", {"members": []}, "floating"),
        ("components.jacket", {"legs": 4}, "jacket"),
        ("windIO_version", None, "not in the windIO 2 format"),
        ("assembly", {"number_of_blades": 2}, "three blades"),
        ("components.hub.diameter", None, '"components.hub.diameter" is missing'),
        ("components.hub.diameter", "wide", "should hold only positive numbers"),
        ("components.blade.outer_shape.chord.grid", [0, 1], "one point for each"),
        ("control.rated_power", 5e8, "cannot reach its rated 500 MW"),
    ],
)
def test_unsupported_or_invalid_turbine_is_rejected_with_its_cause(tmp_path, key, value, message):
    document = build_document()
    *parent_names, name = key.split(".")
    mapping = document
    for parent_name in parent_names:
        mapping = mapping[parent_name]
    mapping[name] = value
    with pytest.raises(InputError, match=message):
        parse_windio_document(tmp_path, document)


@pytest.mark.parametrize(("text", "message"), [("a: [1", "cannot be read as YAML"), ("", "not a windIO turbine")])
def test_file_of_another_format_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse_windio_document(tmp_path, text)
