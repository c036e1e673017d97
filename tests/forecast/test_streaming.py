import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from owtjax import InputError

NAMES = ("x", "wave", "spare")


@pytest.fixture(scope="module")
def updating_model(train_small_model, make_oscillator_record):
    return train_small_model(make_oscillator_record(600), update=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["linear", "updating"])
@settings(max_examples=12)
@given(
    dropped=st.tuples(st.integers(2, 100), st.integers(0, 9)),
    missing=st.tuples(st.integers(0, 100), st.integers(0, 9), st.integers(1, 3)),
)
def test_stream_equals_batch_with_dropped_and_missing_samples(
    linear_model, updating_model, make_oscillator_record, kind, dropped, missing
):
    model = linear_model if kind == "linear" else updating_model
    record = make_oscillator_record(220, seed=1)
    record.iloc[180:, 1] += 20
    record.iloc[missing[0] : missing[0] + missing[1], missing[2]] = np.nan
    record = record.drop(range(dropped[0], sum(dropped)))
    stream = model.stream()
    updates = (stream.update(dict(zip(NAMES, row, strict=True)), time) for time, *row in record.to_numpy())
    streamed = [forecast for forecast in updates if forecast is not None]
    batch = model.forecast(record, every_origin=True)
    arrived = np.isin(batch.origin.round(6), record["time [s]"].round(6))
    atol = 1e-5 if model.predictor.correction else 1e-9  # a network works in float32
    for field in ("origin", "mean", "lower", "upper"):
        np.testing.assert_allclose(
            [getattr(forecast, field) for forecast in streamed], getattr(batch, field)[arrived], atol=atol
        )
    np.testing.assert_allclose(model.forecast(record).mean, batch.mean[-1], atol=atol)


def test_invalid_sample_raises_and_leaves_the_stream_unchanged(linear_model, make_oscillator_record):
    record = make_oscillator_record(32)
    stream = linear_model.stream()
    for time, *row in record.to_numpy():
        sample = dict(zip(NAMES, row, strict=True))
        for invalid_sample, message in (
            ({"x": 1.0}, "lacks spare, wave"),
            ({**sample, "x": "high"}, "must be one number"),
        ):
            with pytest.raises(InputError, match=message):
                stream.update(invalid_sample, time)
        forecast = stream.update(sample, time)
        with pytest.raises(InputError, match="time must increase"):
            stream.update(sample, time)
    np.testing.assert_allclose(forecast.mean, linear_model.forecast(record).mean)


@pytest.mark.parametrize("rate", [5, 12, 20])
def test_wrong_sample_rate_raises_before_any_forecast(linear_model, rate):
    stream = linear_model.stream()
    with pytest.raises(InputError, match="another rate"):
        for sample in range(32):
            assert stream.update(dict.fromkeys(NAMES, 0.0), sample / rate) is None
