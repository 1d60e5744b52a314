import numpy as np

from gym_rlsuite import exact


def test_a_table_draws_as_a_cumulative_sum_does_with_few_outcomes_and_many():
    rng = np.random.default_rng(0)
    weights = [rng.dirichlet(np.ones(count)) for count in (1, 2, 3, 16, 17, 18, 200)]
    outcomes = [[(p, 0, index, False) for index, p in enumerate(each)] for each in weights]
    env = exact.FiniteEnv(exact.FiniteMDP.from_transitions([outcomes]))
    env.reset(seed=1)
    twin = np.random.default_rng(1)
    twin.random()  # for the reset
    for action in rng.integers(len(weights), size=3000):
        assert env.step(action)[1] == np.argmax(np.cumsum(weights[action]) > twin.random())
