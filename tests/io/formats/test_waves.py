import jax
import numpy as np
import pandas as pd
import pytest

from owtjax.environment.waves import WavesTable, compute_wave_number, make_sea
from owtjax.errors import InputError
from owtjax.io.formats.waves import read_waves

TIME = np.arange(0, 200, 0.5)


def compute_exact_elevation(time, x=0.0):
    """Return the elevation of two regular waves in 40 m of water. The phase of each, in rad, equals its frequency."""
    return sum(
        amplitude * np.cos(omega * time - float(compute_wave_number(omega, 40.0)) * x + omega)
        for amplitude, omega in [(1, 0.71), (0.4, 1.33)]
    )


def simulate_elevation(table, times):
    """Return the elevation at the origin at `times`, of the sea in `table.file`."""

    @jax.jit
    def evaluate_sea(components):
        sea = make_sea(table, components.plan, jax.random.key(0), 40.0, components)
        return jax.vmap(sea.synthesize_elevation())(times)

    return evaluate_sea(read_waves(table, 199.0))


def write_probe_record(directory, **channels):
    """Write `channels` against a time that starts at 1000 s, and return the file's path."""
    pd.DataFrame({"time [s]": TIME + 1000, **channels}).to_csv(directory / "probe.csv", index=False)
    return str(directory / "probe.csv")


def test_upstream_probe_is_propagated_to_the_origin(tmp_path):
    millimetres = 1000 * compute_exact_elevation(TIME, x=-25.0) + 350
    path = write_probe_record(tmp_path, **{"roll [deg]": TIME, "Wave 1 [mm]": millimetres})
    times = np.linspace(30, 170, 57)
    actual = simulate_elevation(WavesTable(file=path, probe_x=-25.0), times)
    np.testing.assert_allclose(actual, compute_exact_elevation(times), atol=0.02)


def test_tabulated_components_are_summed(tmp_path):
    path = tmp_path / "components.csv"
    path.write_text("Omega_rad_s;amplitude_m;phase_deg\n0.71;1;40.68\n\n1.33;0.4;76.2034\n")
    times = np.linspace(0, 199, 57)
    actual = simulate_elevation(WavesTable(file=str(path)), times)
    np.testing.assert_allclose(actual, compute_exact_elevation(times), atol=1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("channels", "duration", "message"),
    [
        ({"eta": compute_exact_elevation(TIME)}, 300, "holds 199.5 s of waves"),
        ({"a": TIME, "b": TIME}, 100, "set waves.channel"),
        (
            {"eta": np.where(abs(TIME - 50) < 3, np.nan, compute_exact_elevation(TIME))},
            100,
            "no samples for 6 s from 47 s",
        ),
    ],
)
def test_invalid_probe_record_is_rejected(tmp_path, channels, duration, message):
    with pytest.raises(InputError, match=message):
        read_waves(WavesTable(file=write_probe_record(tmp_path, **channels)), duration)
