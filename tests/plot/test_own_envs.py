import io

import gymnasium as gym
import numpy as np
import pytest
from drawn import arrows, texts
from gymnasium import spaces
from PIL import Image

from gym_rlsuite import exact, plot, tabulate
from gym_rlsuite.geometry import DIRECTIONS, Geometry, geometry_of, place

PAIR = spaces.Box(0, 3, (2,), np.int64)
FORMS = {
    "number": (spaces.Discrete(12), lambda row, column: 4 * row + column),
    "tuple": (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(4)]), lambda *at: at),
    "multi": (spaces.MultiDiscrete([3, 4]), lambda *at: np.array(at)),
    "box": (PAIR, lambda *at: np.array(at)),
    "one-hot": (spaces.MultiBinary(12), lambda y, x: np.eye(12, dtype=np.int8)[4 * y + x]),
    "picture": (
        spaces.MultiBinary((3, 4)),
        lambda y, x: np.eye(12, dtype=np.int8)[4 * y + x].reshape(3, 4),
    ),
    "named": (
        spaces.Dict(x=spaces.Discrete(4), y=spaces.Discrete(3)),
        lambda y, x: {"x": x, "y": y},
    ),
    "dict": (
        spaces.Dict(agent=PAIR, goal=PAIR),
        lambda *at: {"agent": np.array(at), "goal": np.array([0, 3])},
    ),
}


class Room(gym.Env):
    """Three rows of four, from the bottom left to the top right, with a pillar at (1, 1)."""

    def __init__(self, form, ways=("down", "left", "up", "right"), first_action=0):
        self.observation_space, self.seen = FORMS[form]
        self.action_space, self.ways = spaces.Discrete(4, start=first_action), ways

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = (2, 0)
        return self.seen(*self.at), {}

    def step(self, action):
        dx, dy = DIRECTIONS[self.ways[action - self.action_space.start]]
        to = min(max(self.at[0] + dy, 0), 2), min(max(self.at[1] + dx, 0), 3)
        self.at = self.at if to == (1, 1) else to
        return self.seen(*self.at), -1.0, self.at == (0, 3), False, {}


@pytest.mark.parametrize("form", FORMS)
def test_a_plain_env_is_drawn_with_its_rows_down_and_its_own_order_of_actions(form):
    env = Room(form, first_action=(form == "box" and 1) or 0)
    solution = exact.solve(env)
    numbers, found = texts(plot.values(env, solution)), arrows(plot.policy(env, solution))
    assert [numbers.get(at) for at in [(0, 2), (2, 0), (1, 1), (3, 0)]] == ["-5", "-1", None, "end"]
    assert (found[0, 2], found[1, 2], found[3, 1]) == ({"up", "right"}, {"right"}, {"up"})
    assert plot.route(env, solution.policy).lines[0].get_xydata()[-1].tolist() == [3, 0]
    assert Image.open(io.BytesIO(plot.animation(env, solution).gif)).n_frames == 6


@pytest.mark.parametrize("seed", range(8))
def test_arrows_are_inferred_through_slipping_and_wind(seed):
    random = np.random.default_rng(seed)
    rows = ["S" + "." * 7, *["." * 8] * 4, "." * 7 + "G"]
    wind = random.integers(0, 2, 8).tolist() if seed % 2 else None
    env = gym.make("Gridworld-v0", map=rows, slip=random.uniform(0, 0.5), wind=wind)
    mdp = exact.model_of(env).mdp
    # Where the wind mostly cancels an action, no arrows are better than wrong ones.
    refusal = [[None] * 4] if wind and sum(wind) > 4 else []
    assert place(env, mdp, (6, 8)).geometry.moves in [env.unwrapped.geometry.moves, *refusal]


def test_a_chain_is_not_taken_for_a_grid():
    for env_id in ("RiverSwim-v0", "Forest-v0", "Gambler-v0"):
        assert not plot.has_board(exact.model_of(env_id).mdp)
    assert plot.has_board(exact.model_of("FrozenLake8x8-v1").mdp)


def test_a_lakes_start_holes_and_goal_are_found_from_its_table():
    mdp = exact.model_of("FrozenLake-v1").mdp
    symbols = place(exact.FiniteEnv(mdp), mdp).geometry.symbols
    assert list(map("".join, symbols)) == ["S...", ".H.H", "...H", "H..G"]


def test_named_states_and_actions_turn_the_board_so_that_north_is_up():
    ways = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}
    cells = [(x, y) for x in range(3) for y in range(2)]

    def outcome(x, y, way):
        to = (x + way[0], y + way[1]) if (x + way[0], y + way[1]) in cells else (x, y)
        return [(1, to, -1, to == (2, 1))]

    mdp = exact.FiniteMDP.from_transitions(
        {at: {name: outcome(*at, way) for name, way in ways.items()} for at in cells}
    )
    ax = plot.policy(mdp, exact.solve(mdp))
    assert (arrows(ax)[2, 0], arrows(ax)[0, 1], ax.yaxis_inverted()) == ({"up"}, {"right"}, False)


def test_a_stated_geometry_holds_for_the_env_and_for_its_table():
    env = Room("box")
    env.geometry = Geometry.board(
        "...G .#.. S...", actions=env.ways, cells=lambda seen: (seen[1], seen[0])
    )
    for each in (env, tabulate(env)):
        found = texts(plot.values(each, exact.solve(each)))
        assert (found[3, 0], found[3, 1]) == ("G", "-1")


@pytest.mark.parametrize(
    ("form", "geometry", "message"),
    [
        ("number", Geometry.board("... ..."), "6 cells, but the env has 12"),
        ("box", Geometry.board(".... .... ...."), "needs a function"),
        ("number", Geometry.board(".... .... ....", actions=["up"]), "name 4 actions"),
        ("tuple", Geometry.chain("Row", range(3), cells=lambda at: at[0]), "several observations"),
    ],
)
@pytest.mark.filterwarnings("ignore:The table of Room has no geometry")
def test_a_geometry_that_does_not_fit_is_refused(form, geometry, message):
    env = Room(form)
    env.geometry = geometry
    with pytest.raises(ValueError, match=message):
        plot.values(env, exact.solve(env))


def test_a_bare_finite_env_shows_where_its_agent_is():
    chain = [[[(1.0, min(state + 1, 3), -1.0, state >= 2)]] for state in range(4)]
    env = exact.FiniteEnv(exact.FiniteMDP.from_transitions(chain), "rgb_array")

    def agent_x():
        return np.nonzero((env.render() == (255, 122, 41)).all(axis=2))[1].mean()

    env.reset()
    before = agent_x()
    env.step(0)
    assert agent_x() - before == pytest.approx(env.viewer.cell_size, abs=1)


def test_actions_without_arrows_are_chosen_along_their_strip_within_the_mask():
    env = gym.make("Gambler-v0", goal=6).unwrapped
    env.reset(seed=0)
    env.state[0] = 2
    keys = [(0, 0), (1, 0), (0, 0), (1, 0), (0, 0)]
    assert [env.viewer.action_for(key) for key in keys] == [1, None, 2, None, 1]


class Turned(gym.Wrapper):
    def step(self, action):
        return self.env.step((action + 1) % 4)


@pytest.mark.parametrize(
    "wrap", [Turned, lambda env: gym.wrappers.TransformAction(env, lambda a: 3 - a, None)]
)
def test_arrows_point_where_remapped_actions_lead(wrap):
    env = wrap(gym.make("FrozenLake-v1", is_slippery=False))
    for each in (env, tabulate(env)):
        ax = plot.policy(each, exact.solve(each, 0.9))
        assert [arrows(ax)[at] for at in [(2, 3), (0, 1), (3, 0)]] == [
            {"right"},
            {"down"},
            {"left"},
        ]
        assert texts(ax)[3, 3] == "G"


class Changed(gym.Wrapper):
    """A plain wrapper, whose class does not tell what it changes."""

    def __init__(self, env, observe=int, bonus=0):
        super().__init__(env)
        self.observe, self.bonus = observe, bonus

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        return self.observe(observation), info

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return self.observe(observation), reward + self.bonus, *rest


@pytest.mark.parametrize(
    "wrap", [Changed, lambda env, observe: gym.wrappers.TransformObservation(env, observe, None)]
)
def test_renumbered_observations_are_not_laid_on_the_old_map(wrap):
    env = wrap(gym.make("FrozenLake-v1", is_slippery=False), lambda cell: 15 - cell)
    for each in (env, tabulate(env)):
        ax = plot.policy(each, exact.solve(each, 0.9))
        assert (texts(ax)[0, 0], arrows(ax)[1, 0]) == ("end", {"left"})


@pytest.mark.parametrize(
    ("env_id", "observe", "keeps_map"),
    [
        ("FrozenLake-v1", int, True),
        ("FrozenLake-v1", lambda cell: {13: 14, 14: 13}.get(cell, cell), False),
        ("FrozenLake-v1", lambda cell: cell % 4 * 4 + cell // 4, False),
        ("CliffWalking-classic-v0", int, True),
        ("RiverSwim-v0", lambda position: 5 - position, False),  # only the start gives it away
    ],
)
def test_a_plain_wrapper_keeps_the_map_only_if_it_keeps_the_numbering(env_id, observe, keeps_map):
    env = Changed(gym.make(env_id), observe, bonus=-0.01)
    found, stated = place(env, exact.model_of(env).mdp).geometry, geometry_of(env.unwrapped)
    assert (found.marks() == stated.marks()) == keeps_map
    assert (found.action_names == stated.action_names) == keeps_map


def test_a_wrapper_that_cannot_be_checked_has_the_map_only_if_it_says_so():
    env = Changed(gym.make("Gridworld-blocking-v0"))
    assert not plot.has_board(env)
    env.geometry = geometry_of(env.unwrapped)
    assert arrows(plot.policy(env, np.zeros(54, int)))[3, 5] == {"up"}


def test_swapped_actions_lose_their_names():
    class Swapped(gym.Wrapper):
        def step(self, action):
            return self.env.step(1 - action)

    env = Swapped(gym.make("Forest-v0"))
    found = place(env, exact.model_of(env).mdp).geometry
    assert (found.x.name, found.action_names) == ("Age", ["0", "1"])


def test_a_geometry_that_would_mislabel_the_states_is_refused():
    env = gym.make("MountainCar-v0")
    env.geometry = Geometry.plane(("Position", [-1.0, 0.0]), ("Velocity", [-0.05, 0.05]))
    with pytest.raises(ValueError, match=r"observation\[0\] as its x ticks"):
        plot.policy(env, lambda _: 0)
    with pytest.raises(ValueError, match="one panel"):
        Geometry.chain("Stock", range(3), panels=["Winter", "Summer"])
