"""`tabulate` gives an env's true table or refuses it, and leaves no trace."""

import copy
import functools
import heapq
import itertools
import logging
import math
import pickle
import random
import secrets
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import own_envs
import pytest
from gymnasium import spaces, wrappers
from own_envs import DRAWS, Line, Tangle
from scipy import stats
from stable_baselines3 import A2C

from gym_rlsuite import exact, tabulate
from gym_rlsuite.starts import start_anywhere
from gym_rlsuite.tabulation import api
from gym_rlsuite.tabulation.branches import Chooser
from gym_rlsuite.tabulation.patches import Sandbox
from gym_rlsuite.tabulation.unread import Call
from rlsuite_agents import PolicyIteration

RIGHT, COIN = np.ones(5, int), np.full((5, 2), 0.5)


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


def pay_by_info(env):
    info = {"steps": int(env.steps)}
    return {"reward": float(info["steps"] == 3), "terminated": env.x == 4}


def pay_by_a_list(env):
    features = []
    features.append(float(env.steps))
    return {"reward": float(features[0] == 3)}


def pay_by_an_error(env):
    try:
        env.trail[2]
    except IndexError:
        return {"reward": 0.0}
    return {"reward": 0.5}


def pay_for_two_retries(env):
    retries = 0
    while env.np_random.random() < 0.5:
        retries += 1
    return {"reward": 2.0 * (retries == 2)}


def pay_by_a_module(env):
    import own_envs as imported

    imported.PARITY = 0 if env.steps == 1 else 1 - imported.PARITY
    return {"reward": imported.PARITY / 2}


@pytest.mark.parametrize(
    "pay", [pay_by_info, pay_by_a_list, pay_by_an_error, pay_for_two_retries, pay_by_a_module]
)
def test_a_rule_cannot_read_a_value_by_a_back_door(pay):
    before = own_envs.PARITY
    assert exact.policy_return(wrappers.TimeLimit(Line(pay), 4), RIGHT) == pytest.approx(1)
    assert before == own_envs.PARITY


def sum_into(board):
    np.sum(board[None], axis=0, out=(total := np.zeros(3)))
    return total[0] == 1


@pytest.mark.parametrize(
    "is_full",
    [
        lambda env: np.sum(env.board == 1) == 3,
        lambda env: np.count_nonzero(np.ones(3) <= env.board) == 3,
        lambda env: np.sum(env.boards[0] == 1) == 3,
        lambda env: np.sum(env.level * np.ones(3) > 0) == 3,
        lambda env: np.sum(np.abs(env.cells) > 0) == 3,
        lambda env: sum_into(env.board),
    ],
)
def test_a_rule_that_counts_an_arrays_entries_reads_it_however_rarely_it_matters(is_full):
    def clear(env):
        env.board, env.boards, env.level, env.cells = np.zeros(3), [np.zeros(3)], 0.0, [0] * 3

    def fill_rarely(env):
        reward = 1e6 if is_full(env) else 0
        if env.np_random.random() < 1e-6:
            env.board[:] = env.boards[0][:] = env.cells[:] = [1] * 3
            env.level += 1
        return {"reward": reward}

    env = wrappers.TimeLimit(Line(fill_rarely, clear), 2)
    assert exact.policy_return(env, RIGHT) == pytest.approx(1)


class Ghost:
    def __init__(self):
        self.cell = 0


@pytest.mark.parametrize(
    "have_parted",
    [
        lambda env, before: (env.ghosts[0].cell,) != (before,),
        lambda env, before: env.ghosts[0].cell not in [env.ghosts[1].cell],
    ],
)
def test_a_rule_that_compares_two_unread_values_reads_them(have_parted):
    def drift_rarely(env):
        before = env.ghosts[0].cell
        env.ghosts[0].cell += int(env.np_random.random() < 1e-6)
        env.ghosts.append(env.ghosts.pop())
        return {"reward": 1e6 * have_parted(env, before), "terminated": True}

    env = Line(drift_rarely, lambda env: setattr(env, "ghosts", [Ghost(), Ghost()]))
    assert exact.policy_return(env, RIGHT) == pytest.approx(1)


def test_a_generator_that_fills_a_log_is_run():
    def deal(env):
        env.trail.extend(env.deck.pop() for _ in range(env.x == 1 and len(env.deck)))
        return {"reward": len(env.deck) - 1}

    assert exact.policy_return(Line(deal, lambda env: setattr(env, "deck", [1, 2])), RIGHT) == -4


def test_a_goal_that_is_drawn_again_until_it_is_elsewhere_is_uniform_elsewhere():
    def place(env):
        env.start = env.goal = env.np_random.integers(0, 2, size=2, dtype=int)
        while np.array_equal(env.start, env.goal):
            env.goal = env.np_random.integers(0, 2, size=2, dtype=int)

    env = Line(lambda env: {"reward": abs(env.goal - env.start).sum(), "terminated": True}, place)
    assert exact.policy_return(env, RIGHT) == pytest.approx(4 / 3, abs=1e-14)


def test_no_file_is_moved_removed_or_emptied(tmp_path):
    def tidy(env):
        (tmp_path / "new").write_text("new")
        (tmp_path / "new").replace(tmp_path / "kept")
        (tmp_path / "other").unlink()
        (tmp_path / "folder").mkdir()
        logging.FileHandler(tmp_path / "log", "w").close()
        for save in (np.save, np.savez, np.savetxt):
            save(tmp_path / "kept", env.trail)

    for name in (names := ["kept", "log", "new", "other"]):
        (tmp_path / name).write_text(name)
    assert exact.optimal_return(Line(tidy)) == -4
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == names


@pytest.mark.parametrize(
    "use",
    [
        lambda path: path.open("r+").close(),
        lambda path: np.save(path.with_suffix(""), np.load(path) + 1),
    ],
)
def test_state_in_a_file_is_refused(use, tmp_path):
    np.save(path := tmp_path / "count.npy", 0)
    with pytest.raises(ValueError, match=r"keeps state in a file.*count\.npy"):
        tabulate(Line(lambda env: use(path)))


def test_a_layout_may_be_drawn_from_a_fixed_seed():
    def lay_out(env):
        np.random.seed(4)
        env.cost = np.random.randint(100) + np.random.RandomState(5).randint(100)

    cost = np.random.RandomState(4).randint(100) + np.random.RandomState(5).randint(100)
    assert exact.policy_return(Line(lambda env: {"reward": -env.cost}, lay_out), RIGHT) == -4 * cost


def test_drawing_the_table_leaves_the_users_globals_alone():
    table = tabulate(Line(lambda env: own_envs.CALLS.append(env.x), render_mode="ansi"))
    before = own_envs.CALLS.copy()
    table.reset()
    table.step(1)
    assert (table.render(), own_envs.CALLS) == ("1 after [1]", before)


def take_coin(env):
    coin, env.coins[env.x] = env.coins[env.x], 0
    return {"reward": coin}


def refill(env):
    env.coins[:5] = [1] * 5


def share_a_row(env):
    env.board = np.ones((2, 5))
    env.coins = env.board[1]


def take_through_the_board(env):
    coin, env.board[1, env.x] = env.coins[env.x], 0
    return {"reward": coin}


def share_a_list(env):
    env.coins = env.log = [1] * 5


def take_through_the_log(env):
    coin, env.log[env.x] = env.coins[env.x], 0
    return {"reward": coin}


def fill_slots(env):
    env.slots = ["coin"] * 5


def take_by_identity(env):
    is_gone, env.slots[env.x] = env.slots[env.x] is None, None
    return {"reward": float(not is_gone)}


def take_from_a_heap(env):
    is_new = env.x not in env.coins
    if is_new:
        heapq.heappush(env.coins, env.x)
    return {"reward": float(is_new)}


def empty_the_heap(env):
    while env.coins[0] < 5:
        heapq.heappop(env.coins)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Line(take_coin, refill, coins=[1] * 5),
        lambda: Line(take_coin, refill, coins=[1] * 500),
        lambda: Line(take_coin, refill, coins=np.ones(500)),
        lambda: Line(take_coin, refill, coins=bytearray([1] * 5)),
        lambda: Line(take_through_the_board, share_a_row),
        lambda: Line(take_through_the_log, share_a_list),
        lambda: Line(take_by_identity, fill_slots),
        lambda: Line(take_from_a_heap, empty_the_heap, coins=[9] * 40),
    ],
)
def test_state_is_found_wherever_it_is_kept(make):
    # Right, left, right, left, and so on: two cells, each of which pays once.
    assert exact.policy_return(make(), [1, 0, 0, 0, 0], time_limit=9) == 2


def test_a_closure_over_the_env_reads_the_state_being_explored():
    inner = Line()
    assert exact.optimal_return(wrappers.TransformReward(inner, lambda r: r * (inner.x + 1))) == -14


def test_an_edit_between_two_calls_is_never_answered_from_memory(monkeypatch):
    env = Line(lambda env: {"reward": env.cost[0] + own_envs.PARITY}, cost=[-1])
    monkeypatch.setattr(own_envs, "PARITY", 0)
    first = exact.model_of(env).mdp
    env.reset()
    env.step(1)
    assert exact.model_of(env).mdp is first
    env.cost[0] = -2
    assert exact.optimal_return(env) == -8
    monkeypatch.setattr(own_envs, "PARITY", -1)
    assert exact.optimal_return(env) == -12
    monkeypatch.setattr(env.on_step, "__code__", (lambda env: {"reward": -5}).__code__)
    assert exact.optimal_return(env) == -20
    monkeypatch.setattr(Line, "step", lambda self, action: (0, 5, True, False, {}))
    assert exact.optimal_return(env) == 5


def test_an_edit_of_a_file_or_of_a_changing_attribute_is_never_answered_from_memory(tmp_path):
    def spend(env):
        env.cost = env.cost * 1.0  # a new object, so it counts as changing
        return {"reward": -env.cost}

    path = tmp_path / "cost"
    reader, spender = Line(lambda env: {"reward": -int(path.read_text())}), Line(spend)
    for cost in (1, 2):
        path.write_text(str(cost))
        spender.cost = float(cost)
        assert exact.optimal_return(reader) == exact.optimal_return(spender) == -4 * cost


def test_a_draw_is_rounded_as_python_rounds():
    def pay(env):
        draw = env.np_random.uniform(-2, 1)
        return {"reward": 100 * int(draw) + 10 * math.ceil(draw) + round(draw), "terminated": True}

    assert exact.policy_return(Line(pay), RIGHT) == pytest.approx(-100 / 3 + 0 - 1 / 2)


def count_episodes(env):
    env.episodes += 1


def remember_the_end(env):
    env.x = env.end


@functools.cache
def prize(cell):
    return random.randrange(2)


class Bonus(gym.Wrapper):
    def step(self, action):
        observation, reward, *ending, info = self.env.step(action)
        return observation, reward + info.get("episode", {"l": 0})["l"], *ending, info


def take_turns(env):
    env.is_odd = not env.is_odd


def take_behind_the_lists_back(env):
    coin = env.coins[0]
    list.__setitem__(env.coins, 0, 0)  # as C code would
    return {"reward": coin}


def rewind(env):
    random.setstate(random.Random(1).getstate())


def reseed(env):
    env.np_random = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Line(lambda env: {"reward": env.np_random.normal()}), r"continuous.*normal\(\)"),
        (lambda: Line(lambda env: {"reward": np.random.beta(1, 2)}), r"beta\(\)"),
        (lambda: Line(lambda env: {"reward": secrets.randbelow(2)}), "entropy.*randbelow"),
        (
            lambda: Line(lambda env: {"reward": time.perf_counter_ns()}),
            "cannot be followed|earlier",
        ),
        (lambda: Line(lambda env: {"reward": env.np_random.integers(2)}, reseed), "fixed seed"),
        (
            lambda: Line(lambda env: {"reward": next(env.pay)}, pay=(k for k in range(9))),
            "a generator, which cannot be copied",
        ),
        (lambda: Line(lambda env: {"reward": np.ones(2)}), "reward is a vector"),
        (
            lambda: Line(lambda env: {"reward": [0, 0][env.x]}),
            r"step\(1\) at the observation 1 raises IndexError.*\[0, 0\]",
        ),
        (
            lambda: Line(
                lambda env: {"reward": -(env.episodes > 1000)}, count_episodes, episodes=0
            ),
            "earlier episodes, through Line.episodes",
        ),
        (
            lambda: Line(lambda env: setattr(env, "end", env.x % 2), remember_the_end, end=0),
            "earlier episodes",
        ),
        (
            lambda: Line(lambda env: {"reward": env.is_odd}, take_turns, is_odd=False),
            "earlier episodes, through Line.is_odd",
        ),
        (lambda: Line(take_behind_the_lists_back, coins=[1] * 99), "episodes, through Line.coins"),
        (lambda: Line(lambda env: {"reward": stats.bernoulli.rvs(1e-9)}), "torch, SciPy"),
        (lambda: Line(lambda env: {"reward": random.randrange(4)}, rewind), r"came \d+ times in"),
        (lambda: Line(lambda env: {"reward": sum(env.trail)}), "over 300 states.*Line.trail.*sum"),
        (lambda: Line(None, lambda env: env.np_random.permutation(52)), "shuffles 52"),
        (lambda: Line(None, lambda env: env.np_random.integers(2, size=100)), "1,000,000 outcomes"),
        (lambda: Line(observe=lambda x: (x, x)), r"\(0, 0\) does not fit Discrete"),
        (lambda: Line(observe=lambda x: x + 1), "observation 5 is outside"),
        (lambda: Line(lambda env: {"reward": prize(env.x)}), "cached function"),
        (lambda: Bonus(wrappers.RecordEpisodeStatistics(Line())), "Put the monitor outermost"),
        (lambda: wrappers.NormalizeReward(Line()), "NormalizeReward.return_rms"),
        (lambda: Line(lambda env: {"reward": 2.0 ** env.np_random.geometric(0.5)}), "Cap the"),
        (lambda: gym.make("Pendulum-v1"), "Discrete actions"),
        (lambda: gym.make("Banana-v0"), "compiled code"),
    ],
)
def test_a_refusal_gives_the_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        tabulate(make(), max_states=300)


def test_an_episode_count_that_only_gets_printed_is_no_curriculum():
    def report(env):
        count_episodes(env)
        if env.episodes % 100 == 0:
            print(f"Episode {env.episodes:5d}")

    assert exact.optimal_return(Line(None, report, episodes=0)) == -4


def test_unasked_it_stops_at_a_budget_and_names_tabulate(monkeypatch):
    monkeypatch.setattr(api, "UNASKED_CALLS", 10)
    env = Line(lambda env: {"reward": -3})
    with pytest.raises(ValueError, match=r"10 calls.*tabulate\(env\) goes further"):
        exact.optimal_return(env)
    assert exact.optimal_return(tabulate(env)) == -12


def test_a_step_that_does_more_work_uses_up_the_budget_sooner(monkeypatch):
    def work(env):
        return {"reward": -env.steps - sum(abs(each) for each in range(env.effort))}

    monkeypatch.setattr(api, "UNASKED_CALLS", 500)
    with pytest.raises(ValueError, match=r": 500 calls"):
        exact.model_of(Line(work, effort=0))
    with pytest.raises(ValueError, match=r": 1\d\d calls"):
        exact.model_of(Line(work, effort=2000))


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


def test_a_loaded_model_that_saw_whole_numbers_normalized_is_refused():
    env = Line(observe=lambda x: np.array([x]), observation_space=spaces.Box(0, 4, (1,), np.int64))
    model = A2C("MlpPolicy", env, device="cpu")
    model._last_original_obs, model._last_obs = np.array([[2]]), np.float32([[1.75]])
    with pytest.raises(ValueError, match="VecNormalize"):
        exact.policy_return(env, model)


def test_policy_iteration_starts_from_and_lists_the_envs_own_actions():
    env = Line(action_space=spaces.Discrete(2, start=-1))
    model = PolicyIteration("TabularPolicy", env, initial_policy=lambda _: -1).learn(10)
    assert [each[:4].tolist() for each in (model.policies[0], model.policies[-1])] == [
        [-1] * 4,
        [0] * 4,
    ]


def test_blame_on_a_task_that_only_its_time_limit_keeps_finite_asks_for_a_discount():
    shop = wrappers.TimeLimit(Line(lambda env: {"reward": env.x, "terminated": False}), 6)
    with pytest.raises(ValueError, match=r"without the time limit.*gamma below 1"):
        exact.diagnose(shop, RIGHT)
    assert exact.diagnose(shop, RIGHT, gamma=0.9).regret == 0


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


FORMS = {
    "box": (spaces.Box(0, 1, (2,)), lambda x: np.array([x / 10, -0.0])),
    "dict": (
        spaces.Dict(x=spaces.Discrete(5), half=spaces.Box(0, 9, (1,))),
        lambda x: {"x": x, "half": np.float32([x / 2])},
    ),
    "tuple": (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), lambda x: (x % 2, x // 2)),
    "binary": (spaces.MultiBinary(5), lambda x: np.eye(5, dtype=np.int8)[x]),
}


@pytest.mark.parametrize("form", FORMS)
def test_tabular_agents_take_any_finite_observations_and_any_discrete_actions(form, tmp_path):
    from rlsuite_agents import QLearning, ValueIteration

    space, observe = FORMS[form]
    options = {
        "observation_space": space,
        "observe": observe,
        "action_space": spaces.Discrete(2, start=-1),
    }
    env = Line(lambda env: {"terminated": env.x == 4 or env.steps >= 9}, **options)
    table = tabulate(env)
    assert table.observation_space.contains(table.reset()[0])
    models = [
        QLearning("TabularPolicy", each, seed=0, fused=fused)
        for each, fused in ((table, True), (env, False))
    ]
    fused, stepped = (each.learn(2000) for each in models)
    assert np.array_equal(fused.q_table, stepped.q_table)
    fused.save(tmp_path / "model")
    planner = ValueIteration("TabularPolicy", env).learn(100)
    for policy in (
        QLearning.load(tmp_path / "model"),
        planner,
        exact.solve(env).policy,
        lambda _: 0,
    ):
        assert exact.evaluate(env, policy).regret == 0
    assert fused.predict(env.reset()[0], deterministic=True)[0] == 0


def test_an_object_whose_class_names_no_module_is_no_obstacle():
    class Nameless(type):
        __module__ = property(lambda cls: cls.missing)  # as for a class that SWIG makes

    assert exact.optimal_return(Line(engine=Nameless("Engine", (), {})())) == -4


def test_a_count_in_info_is_state_if_a_wrapper_looks_it_up():
    class Paying(gym.Wrapper):
        def step(self, action):
            observation, _, terminated, truncated, info = self.env.step(action)
            return observation, float(info["cells"] == 7), terminated, truncated, info

    class Summing(Line):
        def step(self, action):
            *results, _ = super().step(action)
            self.total = self.x + (self.total if self.steps > 1 else 0)
            return *results, {"cells": int(self.total)}

    policy = lambda _: [0.5, 0.5]  # noqa: E731
    paths = itertools.product((0, 1), repeat=5)
    played, returns = wrappers.TimeLimit(Paying(Summing(total=0)), 5), []
    for path in paths:
        played.reset()
        steps = (played.step(action) for action in path)
        returns.append(0.0)
        for _, reward, terminated, *_ in steps:
            returns[-1] += reward
            if terminated:
                break
    assert exact.policy_return(played, policy) == pytest.approx(np.mean(returns))
    assert np.mean(returns) > 0
