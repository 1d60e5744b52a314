"""`tabulate` finds an env's state wherever it is kept, and leaves the rest alone."""

import heapq
import itertools
import logging
import math
import sys
from types import ModuleType

import gymnasium as gym
import numpy as np
import own_envs
import pytest
from gymnasium import wrappers
from own_envs import RIGHT, Line

from gym_rlsuite import exact, tabulate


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


def test_a_draw_may_be_added_to_an_attribute_before_it_is_rounded():
    def drift(env):
        env.level = round(env.level + abs(env.np_random.uniform(-1, 2)))
        return {"reward": env.level, "terminated": True}

    env = Line(drift, lambda env: setattr(env, "level", 3))
    assert exact.policy_return(env, RIGHT) == pytest.approx(3 + 1 / 2 + 2 / 6)


def test_an_object_whose_class_names_no_module_is_no_obstacle():
    class Nameless(type):
        __module__ = property(lambda cls: cls.missing)  # as for a class that SWIG makes

    assert exact.optimal_return(Line(engine=Nameless("Engine", (), {})())) == -4


@pytest.mark.parametrize(
    "look_up",
    [lambda info: info["cells"], lambda info: info.get("cells", 0), lambda info: info.pop("cells")],
)
def test_a_count_in_info_is_state_if_a_wrapper_looks_it_up(look_up):
    class Paying(gym.Wrapper):
        def step(self, action):
            observation, _, terminated, truncated, info = self.env.step(action)
            return observation, float(look_up(info) == 7), terminated, truncated, info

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


def test_what_numpy_or_eval_reads_is_never_answered_from_memory(tmp_path):
    path, names = tmp_path / "cost", {}
    exec("def pay(env): return {'reward': eval('-COST')}", names)
    envs = Line(lambda env: {"reward": -float(np.loadtxt(path))}), Line(names["pay"])
    for names["COST"] in (1, 2):
        path.write_text(str(names["COST"]))
        assert list(map(exact.optimal_return, envs)) == [-4 * names["COST"]] * 2


def test_a_notebooks_own_open_writes_nothing(tmp_path, monkeypatch):
    exec("def wrapped(*given): return io_open(*given)", vars(shell := ModuleType("numpy.shell")))
    shell.io_open = open  # as IPython keeps it
    monkeypatch.setitem(sys.modules, "IPython.core.interactiveshell", shell)
    wrapped = shell.wrapped
    assert exact.optimal_return(Line(lambda env: wrapped(tmp_path / "log", "w").close())) == -4
    assert not (tmp_path / "log").exists()


def test_an_object_whose_properties_guard_its_dict_is_copied():
    env = Line(lambda env: {"reward": -env.cost(env.x)}, cost=np.poly1d([1, 1]))
    assert exact.optimal_return(env) == pytest.approx(-2 - 3 - 4 - 5)
