import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import owtjax

SMALL_OPTIONS = {"target": "x", "horizon": 6, "window": 32, "steps": 100}
TRANSIENT_SAMPLES = 200


@pytest.fixture(scope="session")
def make_oscillator_record():
    def make_record(samples=1500, seed=0, size=1.0):
        """Return a lightly damped mode `x` at 10 Hz, driven by `wave` 4 samples earlier; `spare` is unrelated."""
        wave, spare, disturbance = size * np.random.default_rng(seed).normal(size=(3, samples + TRANSIENT_SAMPLES))
        x = lfilter([1], [1, -1.7, 0.9], np.roll(wave, 4) + 0.3 * disturbance)
        channels = {"x [m]": x, "wave [m]": wave, "spare [N]": spare}
        steady_channels = {name: values[TRANSIENT_SAMPLES:] for name, values in channels.items()}
        return pd.DataFrame({"time [s]": np.arange(samples) / 10, **steady_channels})

    return make_record


@pytest.fixture(scope="session")
def train_small_model():
    """Train with sizes that every test shares, so that a network compiles once."""
    return lambda record, **options: owtjax.train(record, **{**SMALL_OPTIONS, **options})


@pytest.fixture(scope="session")
def linear_model(train_small_model, make_oscillator_record):
    return train_small_model(make_oscillator_record(4000), model="linear")


@pytest.fixture(scope="session")
def saved_model_path(linear_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    linear_model.save(path)
    return path
