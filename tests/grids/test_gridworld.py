import itertools
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

from gym_rlsuite import exact
from gym_rlsuite.dynamics import RESTART

UP, RIGHT, DOWN, LEFT = range(4)
AIMS = [(0, -1), (1, 0), (0, 1), (-1, 0), (1, -1), (1, 1), (-1, 1), (-1, -1)]


def test_the_4x3_world_has_the_answer_keys_values():
    values = exact.solve("Gridworld-4x3-v0", 0.9).values
    assert values[[8, 0, 1, 2, 3, 7]] == pytest.approx(
        [0.490684, 0.644969, 0.744380, 0.847766, 1, -1], abs=1e-6
    )
    costly = gym.make("Gridworld-4x3-v0", step_reward=-0.04)
    assert exact.optimal_return(costly) == pytest.approx(0.705308, abs=1e-6)


def test_the_jumps_world_has_the_books_values():
    random = exact.state_values("Gridworld-jumps-v0", np.full((25, 4), 0.25), 0.9)
    assert random[:5] == pytest.approx([3.31, 8.79, 4.43, 5.32, 1.49], abs=0.005)
    best = exact.solve("Gridworld-jumps-v0", 0.9).values
    assert best[:5] == pytest.approx([21.977, 24.419, 21.977, 19.419, 17.477], abs=5e-4)


def test_the_4x4_world_has_the_books_values():
    values = exact.state_values("Gridworld-4x4-v0", np.full((16, 4), 0.25))
    assert values[:4] == pytest.approx([0, -14, -20, -22])
    assert np.flatnonzero(exact.model_of("Gridworld-4x4-v0").mdp.start).tolist() == [*range(1, 15)]


@pytest.mark.parametrize(("king_moves", "optimum"), [(False, -15), (True, -7)])
def test_the_windy_worlds_optimum(king_moves, optimum):
    env = gym.make("Gridworld-windy-v0", king_moves=king_moves)
    assert exact.optimal_return(env) == pytest.approx(optimum)


def test_the_mazes_shortest_ways():
    blocking, shortcut = (gym.make(f"Gridworld-{n}-v0").unwrapped for n in ("blocking", "shortcut"))
    mazes = ["Gridworld-dyna-v0", blocking.before, blocking.after, shortcut.before, shortcut.after]
    best = [exact.optimal_return(maze, 0.95) for maze in mazes]
    assert best == pytest.approx([0.95 ** (steps - 1) for steps in (14, 10, 16, 16, 10)])
    with pytest.raises(ValueError, match="changes its map"):
        exact.solve(blocking)


def naive_outcomes(rows, settings, x, y, action):
    """The documented rules, for one cell and action."""
    rewards, here, width = settings["rewards"], rows[y][x], len(rows[0])
    if here == "J":
        row, column = settings["jumps"]["J"]
        return {(row * width + column, rewards["J"], False): 1}
    if here in "GP":
        return {(y * width + x, rewards[here], True): 1}
    outcomes, (ax, ay), slip = Counter(), AIMS[action], settings["slip"]
    wind = settings["wind"][x]
    winds = [wind - 1, wind, wind + 1] if wind and settings["random_wind"] else [wind]
    ways = [(ax, ay, 1 - slip), (-ay, ax, slip / 2), (ay, -ax, slip / 2)]
    for (dx, dy, probability), push in itertools.product(ways, winds):
        rise, (to_x, to_y) = dy - push, (x, y)
        for step_x, step_y in [(dx, np.sign(rise)), *[(0, np.sign(rise))] * (abs(rise) - 1)]:
            tried_x = min(max(to_x + step_x, 0), width - 1)
            tried_y = min(max(to_y + step_y, 0), len(rows) - 1)
            if rows[tried_y][tried_x] != "#":
                to_x, to_y = tried_x, tried_y
        there = rows[to_y][to_x]
        pays_later = there == "J" or (there in "GP" and settings["pay_on_exit"])
        reward = -0.5 if pays_later else rewards.get(there, -0.5)
        if (to_x, to_y) == (x, y) and (dx or rise) and settings["bump_reward"] is not None:
            reward = settings["bump_reward"]
        following = RESTART if there == "C" else to_y * width + to_x
        outcomes[following, reward, there in "GP" and not pays_later] += probability / len(winds)
    return +outcomes


@pytest.mark.parametrize("seed", range(20))
def test_every_outcome_matches_a_naive_twin(seed):
    rng = np.random.default_rng(seed)
    cells = rng.choice(list("....##GPMCJ"), (5, 4))
    cells[0, 0] = cells[4, 1] = "S"
    rows = ["".join(row) for row in cells]
    settings = {
        "rewards": {"G": 3, "P": -4, "M": -2, "C": -9, "J": 7},
        "jumps": {"J": (4, 1)},
        "slip": float(rng.choice([0, 0.3])),
        "wind": rng.integers(-2, 3, 4).tolist(),
        "bump_reward": [None, -6][rng.integers(2)],
    } | {name: rng.random() < 0.5 for name in ("random_wind", "king_moves", "pay_on_exit")}
    env = gym.make(
        "Gridworld-v0", map=rows, terminals="GP", restarts="C", step_reward=-0.5, **settings
    )
    mdp = env.unwrapped.mdp
    for y, x, action in itertools.product(range(5), range(4), range(mdp.n_actions)):
        if rows[y][x] in "S.MJ" + "GP" * settings["pay_on_exit"]:
            pair = (4 * y + x) * mdp.n_actions + action
            found = {
                (mdp.next_state[k], mdp.reward[k], mdp.terminated[k]): mdp.probability[k]
                for k in range(mdp.offsets[pair], mdp.offsets[pair + 1])
            }
            assert found == pytest.approx(naive_outcomes(rows, settings, x, y, action))


def test_a_lake_is_a_gridworld():
    rows = gym.make("FrozenLake-v1").unwrapped.desc
    settings = {"rewards": {"G": 1, "H": 0}, "step_reward": 0, "slip": 2 / 3}
    ours = gym.make("Gridworld-v0", map=rows, legend={"F": "."}, max_episode_steps=100, **settings)
    best = exact.evaluate(ours, exact.solve(ours).policy)
    assert best.optimal_return == pytest.approx(exact.optimal_return("FrozenLake-v1"))
    assert best.success_probability == pytest.approx(best.expected_return)


@pytest.mark.parametrize(
    "typed", ["\ns . +\n. x -\n", "S,.,+\n.,#,-", "2,3\nS +\n #-", [[*"S.+"], [*".#-"]]]
)
def test_a_map_is_read_as_people_type_it(typed):
    env = gym.make("Gridworld-v0", map=typed, rewards={"+": 1, "-": -1})
    assert env.unwrapped.map.rows == ("S.+", ".#-")


def test_a_large_gridworld_is_solved():
    rows = ["S" + "." * 199, *["." * 200] * 198, "." * 199 + "G"]
    assert exact.optimal_return(gym.make("Gridworld-v0", map=rows), time_limit=False) == -398


def test_the_map_changes_after_so_many_steps_in_all_episodes():
    maps = {"map": ["S.G", "..."], "second_map": ["S#G", "..."]}
    env = gym.make("Gridworld-v0", **maps, change_step=3, render_mode="ansi")
    for _ in range(2):  # a seeded reset starts the count again
        env.reset(seed=0)
        assert [env.step(RIGHT)[:3] for _ in range(2)] == [(1, -1, False), (2, -1, True)]
        env.reset()
        assert env.render().startswith("@.G")
        # The wall comes down on the walker, who can leave it but not go back.
        assert [env.step(action)[0] for action in (RIGHT, DOWN, UP)] == [1, 4, 4]
        assert env.render().startswith("S#G\n.@.")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"map": ["S?G"]}, "unknown symbol '\\?' in column 2.*name the symbol in rewards"),
        ({"map": ["#G"]}, "no cell to start in"),
        ({"rewards": {"goal": 1}}, "rewards must name symbols"),
        ({"rewards": {"a": 1, "A": 2}}, "whatever their case"),
        ({"rewards": {"G": "1"}}, r"rewards\['G'\] must be a number"),
        ({"rewards": [1]}, "rewards must be a dict"),
        ({"terminals": "GC", "restarts": "C"}, "only one of"),
        ({"jumps": {"A": (0, 3)}}, r"\(0, 3\) is '#'"),
        ({"jumps": {"A": (4, 0)}}, "row must be a whole number from 0 to 3"),
        ({"jumps": {"A": "B"}}, r"a \(row, column\)"),
        ({"wind": [1, 2]}, "each of 5 columns"),
        ({"random_wind": True}, "needs wind="),
        ({"king_moves": "False"}, "must be True or False"),
        ({"second_map": ["SG"]}, "go together"),
        ({"second_map": ["SG"], "change_step": 5}, r"shape \(4, 5\), not \(1, 2\)"),
    ],
)
def test_bad_arguments_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        gym.make("Gridworld-v0", **settings)


def test_terminals_that_leave_out_the_goal_are_named():
    with pytest.warns(UserWarning, match="G ends no episode"):
        gym.make("Gridworld-v0", map=["SHG"], terminals="H")
