import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import owtjax
from owtjax.errors import InputError
from owtjax.workflows.load import BUILT_IN_CASES, list_case_files


@pytest.mark.parametrize(("name", "speed"), [("ec1", 3), ("ec2", 11.4), ("EC3", 25)])
def test_monopile_cases_match_the_papers_conditions(name, speed):
    case = owtjax.load_case(name)
    assert (case.duration, case.wind.speed, case.get_analysis_span()) == (650, speed, (400, 540))
    assert (case.ice.model, case.ice.thickness, case.ice.speed) == ("dem", 0.4, 0.02)
    assert (case.ice.start, case.ice.stop) == (400, 540)


@pytest.mark.parametrize("name", BUILT_IN_CASES)
def test_case_round_trips_through_toml(name, tmp_path):
    case = owtjax.load_case(name, {"seed": 7, "sensors": [{"name": "top", "quantity": "tilt"}]})
    (tmp_path / "case.toml").write_text(case.to_toml())
    assert owtjax.load_case(tmp_path / "case.toml").to_dict() == case.to_dict()


def test_case_file_inherits_its_base_and_resolves_paths_against_its_directory(tmp_path):
    (tmp_path / "site.toml").write_bytes(b'\xef\xbb\xbfbase = "ec2"\r\n[wind]\r\nfile = "wind.bts"\r\n')
    (tmp_path / "winter.toml").write_text('base = "site.toml"\nice.thickness = 0.6')
    case = owtjax.load_case(tmp_path / "winter.toml", {"seed": 3})
    assert (case.ice.thickness, case.ice.speed, case.seed) == (0.6, 0.02, 3)
    assert list_case_files(case) == [tmp_path / "wind.bts"]


def test_analysis_span_is_clipped_to_the_duration():
    assert owtjax.load_case("ec2", {"duration": 450}).get_analysis_span() == (400, 450)
    assert owtjax.load_case("ec2", {"duration": 60}).get_analysis_span() == (0, 60)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[ice]\nthicknes = 1", 'site.toml: unknown key "ice.thicknes". Did you mean "ice.thickness"?'),
        ("", "sets no key"),
        ("duration = ", "not valid TOML"),
        ("format = 99", "Upgrade owtjax"),
        ('base = "site.toml"', "its own base"),
        ('base = "ec9"', "ec1"),
        ("duration = 0.01", "from 2 to 2e9 samples"),
        ('mooring.model = "catenary"', "need a floater"),
        ('base = "ec2"\n[floater]', "cannot also have ice"),
        ("[analysis]\nstart = 5\nstop = 2", "must come after start"),
        ("#" * 1_000_001, "at most"),
    ],
    ids=range(11),
)
def test_invalid_case_file_raises_a_specific_error(text, message, tmp_path):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(InputError) as error:
        owtjax.load_case(tmp_path / "site.toml")
    assert message in str(error.value)


def test_case_file_error_keeps_its_parameter(tmp_path):
    (tmp_path / "site.toml").write_text("format = 99")
    with pytest.raises(InputError, match=r"site\.toml: format=99") as error:
        owtjax.load_case(tmp_path / "site.toml")
    assert error.value.parameter == "format"


@settings(max_examples=150)
@given(
    name=st.sampled_from(sorted(BUILT_IN_CASES)),
    position=st.floats(0, 1),
    noise=st.binary(max_size=4),
    truncate=st.booleans(),
)
def test_corrupt_file_loads_or_raises_input_error(name, position, noise, truncate, tmp_path_factory):
    content = owtjax.load_case(name).to_toml().encode()
    offset = int(position * len(content))
    path = tmp_path_factory.getbasetemp() / "corrupt.toml"
    path.write_bytes(content[:offset] + noise + (b"" if truncate else content[offset + len(noise) :]))
    try:
        assert owtjax.load_case(path).samples >= 2
    except InputError as error:
        assert "corrupt.toml" in str(error)


@settings(max_examples=300)
@given(
    key=st.sampled_from([key for key, _ in owtjax.Case.iterate_fields()] + ["ice", "floater", "sensors", "", "."]),
    value=st.recursive(
        st.floats() | st.integers() | st.booleans() | st.text(max_size=3),
        lambda children: st.lists(children, max_size=3) | st.dictionaries(st.text(max_size=3), children, max_size=2),
        max_leaves=4,
    ),
)
def test_any_override_serializes_or_raises_input_error(key, value):
    with contextlib.suppress(InputError):
        name = "platform" if key.startswith(("floater", "mooring")) else "ec2"
        assert "duration" in owtjax.load_case(name, {key: value}).to_toml()
