import numpy as np
import pytest


def test_bairds_weights_grow_by_the_textbooks_update(figure):
    made = figure("figure_11_2")
    for weights in (made.sampled, np.array(made.expected)):
        assert 250 < weights[-1, 7] < 400
        assert weights[-1, 7] > 3 * weights[500, 7]
    # A dashed step has a ratio of 0, and a solid one from any state has a ratio of 7.
    for before, after in zip(made.sampled, made.sampled[1:], strict=False):
        errors = 0.99 * made.X[6] @ before - made.X @ before
        possible = np.vstack([0.01 * 7 * errors[:, None] * made.X, np.zeros(8)])
        assert abs(possible - (after - before)).sum(axis=1).min() == pytest.approx(0, abs=1e-9)
