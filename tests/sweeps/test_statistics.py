import itertools
import math

import numpy as np
import pytest
from scipy import stats

from rlsuite_train import compare
from rlsuite_train.statistics import Interval, difference, interval
from rlsuite_train.sweeps.wording import interval_text

INF = math.inf


def test_an_interval_is_the_hand_worked_one():
    # The standard deviation is 1, and t is 4.3027 for two degrees of freedom.
    reach = 4.302653 / math.sqrt(3)
    assert interval([1, 2, 3]) == pytest.approx((2, 2 - reach, 2 + reach))


@pytest.mark.parametrize("pairs", [1, 6])
def test_a_difference_is_the_paired_t_test_corrected_for_its_pairs(pairs):
    first, second = np.random.default_rng(0).normal([[0.9], [0]], 1, (2, 20))
    oracle, found = stats.ttest_rel(first, second), difference(first, second, pairs)
    assert (found.low, found.high) == pytest.approx(oracle.confidence_interval(1 - 0.05 / pairs))
    assert found.p_value == pytest.approx(min(oracle.pvalue * pairs, 1))


def test_a_claim_is_made_exactly_when_the_interval_leaves_out_zero():
    rng, signs = np.random.default_rng(1), set()
    for _ in range(300):
        found = difference(rng.normal(rng.normal(), 1, 6), rng.normal(0, 1, 6), pairs=3)
        assert found.sign == (found.low > 0) - (found.high < 0)
        signs.add(found.sign)
    assert signs == {-1, 0, 1}


def test_one_seed_gives_no_interval_and_no_claim():
    found = difference([100], [0])
    assert (found.mean, found.sign, found.test) == (100, 0, "none")
    assert np.isnan([found.low, found.high, found.p_value]).all()


@pytest.mark.parametrize(("seeds", "sign"), [(2, 0), (5, 0), (6, 1)])
@pytest.mark.parametrize("worse", [-17, -INF])
def test_gaps_that_are_all_alike_or_infinite_take_six_seeds_to_claim(seeds, sign, worse):
    found = difference([-13] * seeds, [worse] * seeds)
    assert (found.sign, found.test, found.p_value) == (sign, "sign", pytest.approx(2 / 2**seeds))


@pytest.mark.parametrize(("first", "second"), [(-INF, -INF), (0.1 + 0.2, 0.3), (0, 0)])
def test_equal_returns_are_a_tie_despite_rounding_and_infinity(first, second):
    assert difference([first] * 50, [second] * 50)[:5] == (0, 0, 0, 1, 0)


def test_a_missing_run_takes_its_partner_with_it():
    assert difference([1, np.nan, 3, 8], [0, 50, 1, 2]) == difference([1, 3, 8], [0, 1, 2])


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, size: rng.normal(size=size),
        lambda rng, size: -rng.lognormal(0, 2, size),
        lambda rng, size: rng.choice([-15.0, -17.0], size),
        lambda rng, size: rng.choice([-13, -15, -INF], size),
    ],
)
@pytest.mark.parametrize("seeds", [2, 10])
def test_three_equal_agents_are_seldom_told_apart(draw, seeds):
    sweeps = draw(np.random.default_rng(seeds), (400, 3, seeds))
    claims = [
        any(difference(a, b, 3).sign for a, b in itertools.combinations(each, 2)) for each in sweeps
    ]
    assert sum(claims) <= stats.binom.ppf(0.999, len(claims), 0.05)


def test_an_agent_beats_itself_about_as_often_as_the_level_allows():
    twice = compare("FrozenLake-v1", ["q-learning"] * 2, steps=3_000, seeds=400, points=1, jobs=1)
    first, second = twice.by_arm().reshape(2, 80, 5)
    claims = sum(difference(a, b, level=0.8).sign != 0 for a, b in zip(first, second, strict=True))
    low, high = stats.binom.interval(0.999, 80, 0.2)
    assert low <= claims <= high


@pytest.mark.parametrize(
    ("found", "text"),
    [
        ((-14.5123, -14.77, -14.2546), "-14.51 (-14.77 to -14.25)"),
        ((5234.4, 5000.1, 5468.7), "5,234 (5,000 to 5,469)"),
        ((-13, -13, -13), "-13 (no spread)"),
        ((-INF, math.nan, math.nan), "-infinity"),
    ],
)
def test_figures_have_the_digits_that_their_interval_warrants(found, text):
    assert interval_text(Interval(*found)) == text
