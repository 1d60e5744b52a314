"""`tabulate` gives an env's true table or refuses it, and leaves no trace."""

import copy
import itertools
import math
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import own_envs
import pytest
from gymnasium import wrappers
from own_envs import COIN, DRAWS, RIGHT, Line, Tangle

from gym_rlsuite import exact, tabulate
from gym_rlsuite.starts import start_anywhere
from gym_rlsuite.tabulation.branches import Chooser
from gym_rlsuite.tabulation.patches import Sandbox
from gym_rlsuite.tabulation.unread import Call
from rlsuite_agents import TDPrediction, ValueIteration


def outcomes_by_row(env):
    """Of the states that an episode can be in."""
    mdp, table = exact.model_of(env).mdp, {}
    pending = list(np.flatnonzero(mdp.start))
    while pending:
        state = pending.pop()
        for action in range(mdp.n_actions) if (mdp.rows[state], 0) not in table else ():
            listed = table[mdp.rows[state], action] = {}
            pair = state * mdp.n_actions + action
            for each in range(*mdp.offsets[pair : pair + 2]):
                key = mdp.rows[mdp.next_state[each]], mdp.reward[each], mdp.terminated[each]
                if mdp.probability[each]:
                    listed[key] = listed.get(key, 0) + mdp.probability[each]
                    pending += [mdp.next_state[each]] * (not mdp.terminated[each])
    return table


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake-v1", {"is_slippery": False}),
        ("FrozenLake8x8-v1", {"success_rate": 0.8, "reward_schedule": (5, -2, -0.1)}),
        ("CliffWalking-v1", {"is_slippery": True}),
        ("Taxi-v4", {"is_rainy": True}),
        ("CliffWalking-terminal-v0", {}),
        ("Gridworld-4x3-v0", {}),
        ("Racetrack-v0", {"track": ["######", "#S..F#", "######"]}),
    ],
)
def test_it_finds_the_known_table_behind_a_wrapper(env_id, options):
    env = gym.make(env_id, **options)
    table = tabulate(gym.Wrapper(env))
    found, known = outcomes_by_row(table), outcomes_by_row(env)
    assert found.keys() == known.keys()
    assert all(found[pair] == pytest.approx(known[pair], abs=1e-12) for pair in known)
    assert exact.model_of(table).time_limit == exact.model_of(env).time_limit
    assert exact.optimal_return(table) == pytest.approx(exact.optimal_return(env), abs=1e-9)
    assert (table.observation_space, table.action_space) == (
        env.observation_space,
        env.action_space,
    )


def test_the_fickle_passengers_optimum():
    assert exact.optimal_return(gym.make("Taxi-v4", fickle_passenger=True)) == pytest.approx(8.38)


@pytest.mark.parametrize(("seed", "draw"), list(enumerate(DRAWS)))
def test_a_random_env_with_hidden_state_and_logs_has_its_known_return(seed, draw):
    env = Tangle(seed, draw)
    policy = np.random.default_rng(seed).dirichlet([1, 1], env.n)
    task = exact.model_of(wrappers.TimeLimit(env, 10))
    assert task.time_limit == min(env.limit or 10, 10)
    assert task.mdp.n_states <= 4 * env.n + 1
    found = exact.policy_return(task.mdp, policy, time_limit=task.time_limit)
    assert found == pytest.approx(env.known_return(policy, task.time_limit), abs=1e-10)


@pytest.mark.parametrize("stop", [None, KeyboardInterrupt, ZeroDivisionError])
def test_the_env_its_globals_and_the_generators_are_as_before(stop, tmp_path, capsys):
    log, calls = tmp_path / "log.txt", []

    def meddle(env):
        own_envs.CALLS.append(random.random() < 0.5)
        calls.append(np.random.randint(2))
        Line.made_up = env.grid[1, 1] = 7
        if env.file:
            env.file.write(f"{env.steps}\n")
        with log.open("a") as file:
            file.write("again\n")
        print("step", env.steps)
        del Line.made_up
        if stop and env.x == 3:
            raise stop

    def look():
        attributes = {name: value for name, value in vars(env).items() if name != "file"}
        generators = random.getstate(), np.random.get_state(), np.random.rand, open, print
        return repr(
            [attributes, env.np_random.bit_generator.state, generators, own_envs.CALLS, calls]
        )

    with log.open("w") as file:
        env = Line(meddle, grid=np.zeros((3, 3)), file=file)
        env.reset(seed=0)
        before, trail = look(), env.trail
        if stop is None:
            assert exact.optimal_return(env) == -4
        else:
            with pytest.raises(ValueError if stop is ZeroDivisionError else stop):
                exact.optimal_return(env)
        assert look() == before
    assert env.trail is trail
    assert env.grid.flags.writeable
    assert log.read_text() == capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.integers(3),
        lambda rng: rng.integers(3, dtype=np.uint8),
        lambda rng: rng.integers(3, dtype=int),
        lambda rng: rng.integers(3, size=2, dtype=int),
        lambda _: np.random.randint(3),
        lambda _: np.random.randint(3, size=2),
        lambda _: np.random.randint(3, dtype=np.int8),
    ],
)
def test_a_drawn_integer_has_the_type_that_numpy_gives_it(draw):
    def kind_of(value):
        return type(value).__name__, np.asarray(value).dtype.name

    real = kind_of(draw(np.random.default_rng()))
    env = Line(lambda env: {"reward": -1 if kind_of(draw(env.np_random)) == real else -2})
    assert exact.optimal_return(env) == pytest.approx(-4)


def test_another_thread_keeps_the_real_generators():
    with Sandbox(Chooser(Call())).entered(), ThreadPoolExecutor() as pool:
        here, elsewhere = np.random.random(), pool.submit(lambda: np.random.random()).result()
    assert (type(here).__name__, type(elsewhere)) == ("Draw", float)


@pytest.mark.parametrize(
    ("on_step", "limit", "coin_return"),
    [
        (lambda env: {"truncated": env.steps >= 5}, 5, -4 / 16 - 5 * 15 / 16),
        (lambda env: {"truncated": env.steps == 3}, 3, -3),
        (lambda env: {"truncated": 10 - 2 * env.steps < 3}, 4, -4),
        (lambda env: {"terminated": env.x == 4 or env.steps > 2}, 3, -3),
        (lambda env: {"truncated": env.steps >= 3, "reward": -env.steps}, 3, -6),
        (lambda env: {"truncated": env.x == 1}, None, -2),
        (lambda env: {"truncated": len(env.trail) >= 3}, 3, -3),
        (lambda env: env.trail.append(0) or {"terminated": len(env.trail) > 5}, 3, -3),
    ],
)
def test_the_table_ends_episodes_as_the_env_does(on_step, limit, coin_return):
    env, table = Line(on_step), tabulate(Line(on_step))
    assert exact.model_of(table).time_limit == exact.model_of(env).time_limit == limit
    assert exact.policy_return(env, COIN) == pytest.approx(coin_return)
    for actions in itertools.product(range(2), repeat=5):
        assert table.reset()[0] == env.reset()[0]
        for action in actions:
            result = table.step(action)[:4]
            assert result == env.step(action)[:4]
            if result[2] or result[3]:
                break


def test_a_long_trail_whose_length_ends_the_episode_is_a_time_limit():
    task = exact.model_of(Line(lambda env: {"truncated": len(env.trail) == 500}))
    assert (task.mdp.n_states, task.time_limit) == (5, 500)
    assert "len" not in globals()


@pytest.mark.parametrize(
    "grow", [lambda env: env.alias.append(0), lambda env: env.trail.extend([0])]
)
def test_a_trail_that_sometimes_grows_faster_is_state(grow):
    def step(env):
        if env.steps == 1 and env.np_random.random() < 1e-6:
            grow(env)
        return {"reward": 1e6, "truncated": len(env.trail) >= 3}

    env = Line(step, lambda env: setattr(env, "alias", env.trail))
    assert exact.policy_return(env, RIGHT) == pytest.approx(3e6 - 1, abs=1e-6)


def test_a_limit_under_a_wrapper_that_repeats_actions_counts_the_wrappers_steps():
    class Twice(gym.Wrapper):
        def step(self, action):
            first = self.env.step(action)
            return first if first[2] or first[3] else self.env.step(action)

    assert exact.model_of(Twice(wrappers.TimeLimit(Line(), 20))).time_limit == 10


def test_a_state_that_counts_the_steps_is_explored_up_to_the_time_limit():
    env = wrappers.TimeLimit(Line(lambda env: {"reward": -float(env.steps)}), 6)
    assert exact.policy_return(env, RIGHT) == -10
    assert exact.policy_return(env, 0 * RIGHT) == -21
    for each in (env, tabulate(env)):
        with pytest.raises(ValueError, match="ends at its time limit of 6"):
            exact.policy_return(each, RIGHT, time_limit=50)


def test_a_time_limit_bounds_a_walk_that_has_no_end():
    def wander(env):
        env.far += env.np_random.choice([-1, 1])
        return {"reward": float(env.far**2), "terminated": False}

    env = wrappers.TimeLimit(Line(wander, lambda env: setattr(env, "far", 0)), 4)
    assert exact.policy_return(env, RIGHT) == 1 + 2 + 3 + 4
    with pytest.raises(ValueError, match="no end of states"):
        exact.solve(env)
    with pytest.raises(ValueError, match="cannot start elsewhere"):
        start_anywhere(env)
    counting = Line(lambda env: wander(env) | {"truncated": env.steps == 4}, env.unwrapped.on_reset)
    assert exact.policy_return(counting, RIGHT) == 1 + 2 + 3 + 4


def test_a_count_that_terminates_is_not_lifted_by_a_longer_limit():
    env = Line(lambda env: {"terminated": env.steps >= 3})
    assert exact.policy_return(env, RIGHT, time_limit=20) == -3
    assert exact.policy_return(tabulate(env), RIGHT, time_limit=20) == -3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "ask",
    [
        exact.solve,
        lambda env: exact.state_values(env, RIGHT),
        lambda env: exact.action_values(tabulate(env), RIGHT),
    ],
)
def test_values_by_state_warn_where_they_lift_a_terminating_count_that_matters(ask):
    def line(limit):
        return Line(lambda env: {"terminated": env.x == 4 or env.steps >= limit})

    ask(line(4))
    with pytest.warns(match="at step 3.*from the start -4, against -3 within") as caught:
        ask(line(3))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "ask",
    [
        lambda env: ValueIteration("TabularPolicy", env, gamma=1).learn(9),
        lambda env: TDPrediction("TabularPolicy", env, gamma=1, target_policy=RIGHT).value_error(),
    ],
)
def test_agents_that_lift_a_terminating_count_warn_too(ask):
    with pytest.warns(match="at step 3.*from the start -4, against -3 within"):
        ask(Line(lambda env: {"terminated": env.x == 4 or env.steps >= 3}))


def test_an_optimum_that_needs_hidden_state_is_refused_with_its_bound():
    def toss(env):
        env.side = env.np_random.integers(2)

    env = Line(lambda env: {"reward": float(env.x == env.side), "terminated": True}, toss)
    assert exact.policy_return(env, RIGHT) == exact.state_values(env, RIGHT)[0] == 0.5
    for ask in (exact.optimal_return, exact.solve, exact.optimal_gain):
        with pytest.raises(exact.HiddenState, match=r"Line.side.*would earn 1, .* earns 0.5"):
            ask(env)


def test_hidden_state_that_changes_no_choice_still_has_an_optimum():
    def toss(env):
        env.cost = env.np_random.choice([1, 3])

    env = Line(lambda env: {"reward": -env.cost}, toss)
    assert exact.model_of(env).mdp.has_hidden_state
    assert exact.solve(env).values[:4].tolist() == [-8, -6, -4, -2]
    assert exact.diagnose(env, COIN).blame.sum() == pytest.approx(exact.evaluate(env, COIN).regret)


def test_masks_carry_over_and_a_masked_action_may_raise():
    class Walled(Line):
        def action_masks(self):
            return [self.x != 2, True]

        def step(self, action):
            assert self.action_masks()[action]
            return super().step(action)

    table = tabulate(Walled(lambda env: {"info": {"action_mask": [env.x != 3, True]}}))
    table.reset()
    assert [table.step(1)[4]["action_mask"].tolist() for _ in range(3)] == [[1, 1], [0, 1], [0, 1]]


def test_masks_that_a_subclass_adds_to_our_own_env_carry_over():
    class OneWay(exact.FiniteEnv):
        def action_masks(self):
            return np.array([False, True])

    mdp = exact.FiniteMDP.from_transitions([[[(1, 0, 5, True)], [(1, 0, 2, True)]]])
    assert exact.optimal_return(OneWay(mdp)) == 2


def test_rewards_that_grow_slowly_or_are_one_rare_prize_keep_their_table():
    squares = Line(lambda env: {"reward": env.np_random.geometric(0.5) ** 2})
    assert exact.policy_return(squares, RIGHT) == pytest.approx(4 * 6)
    lottery = Line(lambda env: {"reward": env.np_random.choice([0, 1, 1e10], p=[0.5, 0.5, 1e-10])})
    assert exact.policy_return(lottery, RIGHT) == pytest.approx(4 * 1.5)


def test_success_is_unknown_where_the_env_does_not_report_it():
    assert math.isnan(exact.evaluate(Line(), RIGHT).success_probability)


@pytest.mark.parametrize(
    ("step", "last", "is_goal"), [(-1, -1, 1), (0, 1, 1), (1, 1, 0), (-1, -9, 0)]
)
def test_an_ending_is_drawn_as_a_goal_only_if_it_beats_going_on(step, last, is_goal):
    env = Line(lambda env: {"reward": last if env.x == 4 else step})
    assert exact.model_of(env).mdp.success.any() == is_goal


def test_a_success_that_is_given_as_a_number_is_read():
    def report(env):
        env.found = 1 if env.x == 1 and env.np_random.random() < 1e-6 else env.found
        info = {"is_success": float(env.found)}
        return {"info": info, "terminated": env.x == 2}

    found = exact.evaluate(Line(report, lambda env: setattr(env, "found", 0)), RIGHT)
    assert found.success_probability == pytest.approx(1e-6)


def test_the_table_draws_as_the_env_does_and_so_does_its_pickle():
    def slip(env):
        env.x = max(env.x - env.np_random.integers(2), 0)

    table = tabulate(Line(slip, render_mode="ansi"))
    for each in (table, pickle.loads(pickle.dumps(table)), copy.deepcopy(table)):
        seen = each.reset(seed=3)[0]
        assert each.render() == "0 after []"
        for steps in range(1, 4):
            seen = each.step(1)[0]
            picture = each.render()
            assert picture.startswith(f"{seen} after")
            assert picture.count(",") == steps - 1
            assert each.render() == picture


def test_frozen_lakes_table_gives_its_very_frames():
    env = gym.make("FrozenLake-v1", is_slippery=False, render_mode="rgb_array")
    table = tabulate(env)
    for each in (env, table):
        each.reset(seed=0)
        each.step(1)
        each.step(2)
    assert np.array_equal(table.render(), env.render())
