import numpy as np

from owtjax import signal

INDICES = np.arange(500)
NOISE = np.random.default_rng(0).normal(size=500)


def test_pearson_filter_applies_the_training_choice_to_other_data():
    training = np.stack([0.05 * NOISE, np.sin(INDICES), np.zeros(500), 5 + np.sin(0.1 * INDICES)])
    expected = [np.corrcoef(row, training.sum(axis=0))[0, 1] if row.any() else 0 for row in training]
    np.testing.assert_allclose(signal.compute_mode_correlations(training), expected)
    kept = signal.choose_modes(np.stack(np.split(training, 5, axis=1)))
    assert kept.tolist() == [False, True, False, True]
    test_components = training * [[100], [1], [1], [1]]
    np.testing.assert_allclose(
        signal.keep_modes(test_components[None], kept)[0],
        test_components[1] + test_components[3] + test_components[0].mean(),
    )
