import pytest

SMALL = {"RUNS": 20, "LAMBDAS": (0, 0.8, 1), "POINTS": 8}


def test_an_intermediate_lambda_is_best_and_traces_suffer_from_large_steps(figure):
    errors = figure("figure_12_6", **SMALL).errors
    for traces in ("accumulating", "offline"):
        assert min(errors[traces, 0.8]) + 0.05 < min(errors[traces, 0]) < min(errors[traces, 1])
    online, offline = errors["accumulating", 0.8], errors["offline", 0.8]
    assert online[:3] == pytest.approx(offline[:3], abs=0.01)
    assert online[-1] > offline[-1] + 0.1


def test_true_online_td_is_a_little_better_than_the_offline_lambda_return(figure):
    errors = figure("figure_12_8", **SMALL).errors
    assert 0 < min(errors["offline", 0.8]) - min(errors["true-online", 0.8]) < 0.03
    assert errors["true-online", 1] == pytest.approx(errors["offline", 1])
