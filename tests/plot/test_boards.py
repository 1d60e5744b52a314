import io
import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from drawn import arrows, legend, texts
from matplotlib.colors import same_color
from matplotlib.quiver import Quiver
from PIL import Image
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from gym_rlsuite import ENV_IDS, exact, plot
from gym_rlsuite.geometry import place
from gym_rlsuite.plot.sources import Source
from rlsuite_agents import LinearActorCritic, LinearSARSA, PERDoubleDQN, QLearning, ValueIteration

CLIFF = "CliffWalking-classic-v0"
UP, RIGHT, DOWN, LEFT = range(4)


@pytest.mark.parametrize("env", [CLIFF, "CliffWalking-v1"])
def test_a_cell_holds_minus_its_steps_to_the_goal_and_the_cliff_no_number(env):
    ax = plot.values(env, exact.solve(env))
    found = texts(ax)
    assert [found[at] for at in [(0, 3), (0, 0), (11, 2), (5, 3), (11, 3)]] == [
        *("-13", "-14", "-1", "C", "G")
    ]
    image = ax.images[-1].get_array()
    assert (image[0, 0], image[2, 11], image.count()) == (-14, -1, 37)
    assert ax.yaxis_inverted()


def test_a_planner_that_is_cut_short_shows_its_last_sweep_and_its_q_table():
    grid = gym.make("Gridworld-4x3-v0")
    model = ValueIteration("TabularPolicy", grid, gamma=0.9, in_place=False).learn(3)
    top_row = plot.values(grid, model).images[-1].get_array()[0]
    assert top_row.tolist() == pytest.approx([0, 0.5184, 0.7848, 1])
    drawn = texts(plot.values(grid, model, actions=True))
    assert drawn == texts(plot.values(grid, model.q_table, actions=True))


def test_all_tied_arrows_are_drawn_and_none_where_no_step_is_taken():
    found = arrows(plot.policy(CLIFF, exact.solve(CLIFF).q_values))
    assert (found[0, 3], found[4, 2], found[4, 0]) == ({"up"}, {"right"}, {"right", "down"})
    assert len(found) == 37


@pytest.mark.parametrize(("action", "way"), list(enumerate(["left", "down", "right", "up"])))
def test_frozen_lake_has_its_own_order_of_actions(action, way):
    found = arrows(plot.policy("FrozenLake-v1", np.full(16, action)))
    assert list(found.values()) == [{way}] * 11


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("Maze-v0", {}),
        ("Taxi-v4", {}),
        ("Gridworld-v0", {"king_moves": True, "map": ["S..", "...", "..G"]}),
        ("FrozenLake-v1", {"is_slippery": False}),
    ],
)
def test_an_arrow_points_to_where_its_action_leads(env_id, options):
    env = gym.make(env_id, **options)
    placed = place(env, mdp := exact.model_of(env).mdp)
    assert len(mdp.next_state) == mdp.n_states * mdp.n_actions
    following = mdp.next_state.reshape(mdp.n_states, -1)[placed.shown]
    across, down = (at[following] - at[placed.shown, None] for at in (placed.x, placed.y))
    down *= -1 if placed.geometry.y_up else 1
    for action, move in enumerate(placed.geometry.moves):
        shifts = set(zip(across[:, action].tolist(), down[:, action].tolist(), strict=True))
        assert (move or (0, 0)) in shifts
        assert all(dx in (0, move[0]) and dy in (0, move[1]) for dx, dy in shifts - {(0, 0)})


@pytest.mark.parametrize(("env_id", "up"), [("Maze-v0", 1), ("Maze-continuous-v0", [0.0, 1.0])])
def test_up_is_up_the_page_where_y_rises(env_id, up):
    ax = plot.policy(env_id, lambda _: up)
    assert not ax.yaxis_inverted()
    assert set().union(*arrows(ax).values()) == {"up"}


def test_each_action_value_is_on_the_side_that_the_action_leads_to():
    found = texts(plot.values(CLIFF, exact.solve(CLIFF), actions=True))
    around = {(np.sign(x), np.sign(y - 3)): t for (x, y), t in found.items() if x < 0.4 and y > 2.6}
    assert around == {(0, -1): "-13", (1, 0): "-113", (0, 1): "-14", (-1, 0): "-14"}


def test_the_answer_key_of_the_four_by_three_grid():
    found = texts(plot.values("Gridworld-4x3-v0", exact.solve("Gridworld-4x3-v0", 0.9), digits=3))
    assert [found[x, 0] for x in range(4)] == ["0.645", "0.744", "0.848", "1.000"]
    assert (1, 1) not in found


@pytest.mark.parametrize(
    ("low", "step", "expected"),
    [(0, 0.25, "0.25"), (100, 0.25, "100.2"), (100, 0.01, "100.01"), (0.5, 1e-12, "0.50")],
)
def test_values_that_lie_close_together_get_the_decimals_to_tell_them_apart(low, step, expected):
    assert texts(plot.values("FrozenLake-v1", low + step * np.arange(16)))[1, 0] == expected


def test_cells_that_the_wind_keeps_out_of_reach_get_no_value():
    found = texts(plot.values("Gridworld-windy-v0", np.full(70, 7.5)))
    assert found[0, 3] == "7.50"
    assert (6, 6) not in found


def test_a_masked_action_is_not_drawn_however_high_its_value():
    q_table = np.zeros((500, 6))
    q_table[:, 1] = 9  # up, which the top row forbids
    found = arrows(plot.policy("Taxi-v4", q_table, panel="R → G"))
    assert (found[2, 2], found[1, 0]) == ({"up"}, {"down", "left"})  # a wall is to the right
    ax = plot.policy("Taxi-v4", np.full(500, 1), panel="R → G")
    assert ((1, 0) in arrows(ax), texts(ax)[1, 0]) == (False, "✕")


def test_taxi_picks_up_where_the_panel_says_that_the_passenger_is():
    ax = plot.policy("Taxi-v4", exact.solve("Taxi-v4"))
    panels = {each.get_title(): texts(each) for each in ax.figure.axes}
    assert len(panels) == 16
    assert (panels["B → R"][3, 4], panels["In taxi → G"][4, 0]) == ("P", "D")
    assert legend(ax) == ["P  pick up", "D  drop off"]


def test_blackjack_has_the_books_two_panels_within_the_axes_that_it_is_given():
    fig, (left, right) = plot.subplots(1, 2)
    assert plot.policy("Blackjack-v1", exact.solve("Blackjack-v1"), right) is right
    soft, hard = texts(right), texts(fig.axes[2])
    ace, two, four, nine = 0, 1, 3, 8
    assert [soft[dealer, 18] for dealer in (ace, two, nine)] == ["hit", "stick", "hit"]
    assert [hard[dealer, 12] for dealer in (two, four)] == ["hit", "stick"]
    assert "Usable ace" in right.get_title()
    assert not left.images


def test_car_rental_moves_cars_from_the_full_lot_to_the_empty_one():
    ax = plot.policy("CarRental-v0", exact.solve("CarRental-v0", 0.9))
    assert (texts(ax)[0, 20], texts(ax)[20, 0], ax.get_ylabel()) == (
        "5",
        "-4",
        "Cars at the first lot",
    )


def test_the_gambler_sees_every_tied_stake():
    points = plot.policy("Gambler-v0", exact.solve("Gambler-v0")).collections[0].get_offsets()
    assert [points[points[:, 0] == capital, 1].tolist() for capital in (50, 51)] == [[50], [1, 49]]


def test_a_chain_is_a_line_and_a_bandit_has_a_bar_for_each_arm():
    x, y = plot.values("RandomWalk-v0", np.zeros(7, int)).lines[0].get_data()
    np.testing.assert_allclose([x, y], [range(1, 6), np.arange(1, 6) / 6])
    bandit = gym.make("Bandit-v0")
    heights = [bar.get_height() for bar in plot.values(bandit, exact.solve(bandit)).patches]
    np.testing.assert_allclose(heights, bandit.unwrapped.arm_means)


def test_a_chains_action_values_are_a_line_for_each_action():
    ax = plot.values("Forest-v0", [[1, 2], [3, 4], [5, 6]], actions=True)
    drawn = [line.get_ydata().tolist() for line in ax.lines]
    assert dict(zip(legend(ax), drawn, strict=True)) == {"wait": [1, 3, 5], "cut": [2, 4, 6]}


def test_a_random_policy_splits_each_cell_by_its_probabilities():
    ax = plot.policy("AccessControl-v0", np.tile([0.25, 0.75], (44, 1)))
    reject, accept = (np.ptp(path.vertices[:, 0]) for path in ax.collections[-1].get_paths()[:2])
    assert (reject, accept) == (0.25, 0.75)


def test_states_that_look_alike_show_the_same_probabilities():
    found = texts(plot.policy("ShortCorridor-v0", [[0.41, 0.59]]))
    assert [text for _, text in sorted(found.items()) if "%" in text] == ["41%", "59%"] * 3


def test_a_step_that_ends_the_episode_is_worth_its_reward_alone():
    read = Source("CliffWalking-terminal-v0", np.full(48, 7.5), gamma=0.5)
    assert read.q_values[35].tolist() == [2.75, 2.75, 50, 2.75]  # above the goal


def test_values_give_their_greedy_policy_and_a_policy_its_values():
    assert arrows(plot.policy(CLIFF, exact.solve(CLIFF).values))[4, 0] == {"right", "down"}
    found = texts(plot.values("Gridworld-4x4-v0", np.full((16, 4), 0.25)))
    assert [found[x, 0] for x in (1, 2, 3)] == ["-14", "-20", "-22"]
    assert texts(plot.values(CLIFF, np.full(48, UP)))[0, 0] == "-∞"
    with pytest.warns(UserWarning, match="read as actions"):
        plot.policy(CLIFF, np.zeros(48))


def along_the_top():
    actions = np.full((4, 12), RIGHT)
    actions[1:, 0], actions[:, 11] = UP, DOWN
    return actions


def test_a_detour_is_blamed_on_its_two_wrong_turns():
    ax = plot.regret(CLIFF, along_the_top())
    blame = ax.images[-1].get_array()
    assert (blame[1, 0], blame[2, 0], blame.count(), ax.get_title()) == (2, 2, 2, "Regret 4")
    assert arrows(ax) == {(0, 1): {"up", "right"}, (0, 2): {"up", "right"}}
    keys = dict(zip(legend(ax), ax.get_legend().legend_handles, strict=True))
    for quiver in (each for each in ax.collections if isinstance(each, Quiver)):
        name = "Best action" if quiver.U[0] > 0 else "Action taken"
        assert same_color(quiver.get_facecolor()[0], keys[name].get_color())


def test_a_chains_regret_is_a_bar_for_each_state_with_the_action_that_it_should_take():
    ax = plot.regret("Forest-v0", np.array([0, 0, 1]), gamma=0.9)
    (bar,) = ax.patches
    regret = exact.evaluate("Forest-v0", [0, 0, 1], gamma=0.9).regret
    assert (bar.get_center()[0], bar.get_height()) == pytest.approx((2, regret))
    assert [each.get_text() for each in ax.texts] == ["takes cut\nbest: wait"]


def test_an_endless_loop_is_not_given_a_finite_blame():
    bar = plot.regret("CliffWalking-v1", np.full(48, UP)).figure.axes[-1]
    assert bar.get_yticklabels()[-1].get_text() == "∞"


def test_a_route_passes_through_its_cells_or_says_that_it_never_arrives():
    ax = plot.route(CLIFF, along_the_top())
    path = ax.lines[0].get_xydata().tolist()
    assert (path[:5], path[-1], len(path)) == (
        [[0, 3], [0, 2], [0, 1], [0, 0], [1, 0]],
        [11, 3],
        18,
    )
    assert "2 steps" in plot.route(CLIFF, along_the_top(), start=23).get_title()
    assert "Never" in plot.route(CLIFF, np.full(48, UP)).get_title()


def test_a_models_ties_are_those_of_its_table_and_a_network_shows_what_it_does():
    model = QLearning("TabularPolicy", CLIFF)
    model.q_table[36] = [3, 1, 3, 2]
    assert (arrows(plot.policy(CLIFF, model))[0, 3], texts(plot.values(CLIFF, model))[0, 3]) == (
        *({"up", "down"}, "3"),
    )
    network = PERDoubleDQN("MlpPolicy", CLIFF, seed=0)
    action = network.predict(14, deterministic=True)[0]
    assert arrows(plot.policy(CLIFF, network))[2, 1] == {["up", "right", "down", "left"][action]}


def test_a_continuous_plane_has_position_across_and_velocity_up():
    model = LinearSARSA("LinearPolicy", "MountainCar-v0")
    model.weights[:] = np.random.default_rng(0).normal(size=model.weights.shape)
    ax = plot.values("MountainCar-v0", model)
    expected = model.state_values(np.float32([[-1.2 + 1.8 * 0.805, -0.07 + 0.14 * 0.105]]))
    assert ax.images[-1].get_array()[10, 80] == expected[0]
    assert (ax.get_xlabel(), ax.yaxis_inverted()) == ("Position", False)
    np.testing.assert_allclose(ax.images[-1].get_extent(), [-1.2, 0.6, 0.07, -0.07], 1e-6)
    swing = plot.route("MountainCar-v0", lambda seen: 2 * int(seen[1] > 0))
    assert swing.lines[0].get_xdata()[-1] >= 0.5


def test_an_actors_preferences_are_not_passed_off_as_values():
    model = LinearActorCritic("LinearPolicy", "MountainCar-v0")
    model.weights[:] = 1
    assert not plot.values("MountainCar-v0", model).images[-1].get_array().any()
    with pytest.raises(ValueError, match="only state values"):
        plot.values("MountainCar-v0", model, actions=True)
    assert legend(plot.policy("MountainCar-v0", model, deterministic=False))[-1] == "by probability"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.values(CLIFF, np.zeros((4, 48))), r"\(48, 4\)"),
        (lambda: plot.values(np.zeros(48), CLIFF), "first argument"),
        (lambda: plot.values("CartPole-v1", lambda _: 0), "two bounded"),
        (lambda: plot.policy("MountainCar-v0", lambda _: -1), "from 0 to 2, not -1"),
        (lambda: plot.regret("MountainCar-v0", lambda _: 0), "No exact model"),
        (lambda: plot.policy(CLIFF, np.zeros(48, int), shape=(4, 11)), "run from 0 to 47"),
        (lambda: plot.policy(CLIFF, np.full(48, 7), kind="actions"), "cannot hold actions"),
        (lambda: plot.policy("Taxi-v4", np.zeros(500, int), panel="R to G"), "R → G"),
        (lambda: plot.values("FrozenLake-v1", QLearning("TabularPolicy", CLIFF)), "built for"),
        (lambda: plot.route(CLIFF, along_the_top(), start=40), "No episode"),
    ],
)
def test_bad_input_names_its_cause(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


@pytest.mark.parametrize("env_id", [i for i in ENV_IDS if "Racetrack" not in i or "L-mild" in i])
def test_every_env_of_ours_with_finite_actions_has_its_policy_drawn(env_id):
    env = gym.make(env_id)
    if env_id in ("Banana-v0", "Maze-random-v0", "Maze-continuous-v0"):
        assert plot.has_board(env) == (env_id == "Maze-continuous-v0")
        return
    n_rows = place(env, exact.model_of(env).mdp if exact.has_model(env) else None).n_rows
    ax = plot.policy(env, np.random.default_rng(0).normal(size=(n_rows, env.action_space.n)))
    assert arrows(ax) or texts(ax) or ax.patches or len(ax.collections[0].get_offsets())


def test_an_animation_has_a_frame_a_step_and_leaves_the_env_alone(tmp_path):
    env = gym.make(CLIFF)
    env.reset(seed=0)
    env.step(UP)
    played = plot.animation(env, along_the_top())
    played.save(tmp_path / "walk.gif")
    assert Image.open(tmp_path / "walk.gif").n_frames == 18
    assert "data:image/gif;base64,R0lGOD" in played._repr_html_()
    assert env.step(UP)[0] == 12
    lake = plot.animation("FrozenLake-v1", lambda _: [0.25] * 4, max_frames=2)
    assert Image.open(io.BytesIO(lake.gif)).format == "GIF"


def test_exact_answers_are_tables_in_a_notebook():
    solution = exact.solve(CLIFF)
    assert "-14<br>→↓" in solution._repr_html_()
    assert "-14" in pickle.loads(pickle.dumps(solution))._repr_html_()
    named = exact.FiniteMDP.from_transitions({"<home>": {"nap": [(1, "<home>", 2, True)]}})
    assert "&lt;home&gt;" in exact.solve(named)._repr_html_()
    assert "Q(nap)" in exact.solve(named)._repr_html_()
    assert ">-17<" in exact.evaluate(CLIFF, along_the_top().ravel())._repr_html_()
    assert ">24<" in exact.diagnose(CLIFF, along_the_top().ravel())._repr_html_()


def test_a_model_is_shown_what_its_normalizer_would_show_it(monkeypatch):
    env = VecNormalize(make_vec_env("MountainCar-v0"))
    env.obs_rms.mean[:], env.obs_rms.var[:] = [5, 0], 1
    model, shown = DQN("MlpPolicy", env, buffer_size=1), []

    def predict(observation, deterministic):
        shown.append(observation[..., 0].max())
        return np.zeros(observation.shape[:-1], int), None

    monkeypatch.setattr(model, "predict", predict)
    plot.policy("MountainCar-v0", model)
    plot.route("MountainCar-v0", model)
    monkeypatch.setattr(model, "get_vec_normalize_env", lambda: None)  # as after loading
    plot.route(env, model)
    plot.animation(env, model, max_frames=2)
    assert max(shown) == pytest.approx(0.591 - 5)


@pytest.mark.parametrize("env_id", ["MountainCar-v0", "Maze-v0"])
def test_a_loaded_model_is_drawn_as_before_with_its_normalizer_and_refused_without(
    env_id, tmp_path
):
    env = VecNormalize(make_vec_env(env_id, seed=0))
    model = DQN("MlpPolicy", env, buffer_size=50, seed=0, policy_kwargs={"net_arch": []}).learn(50)
    model.save(tmp_path / "model")
    loaded, read = DQN.load(tmp_path / "model"), Source(env, model)
    expected = model.predict(env.normalize_obs(read.placement.observations), deterministic=True)[0]
    assert len(set(expected)) > 1
    for each in (Source(env_id, model), Source(env, loaded)):
        assert np.array_equal(each.weights.argmax(axis=1), expected)
    for draw in (plot.values, plot.policy, plot.route, plot.animation):
        with pytest.raises(ValueError, match="trained under VecNormalize"):
            draw(env_id, loaded)


def test_a_data_frame_is_read_by_its_labels():
    frame = pd.DataFrame(exact.solve(CLIFF).q_values, columns=["up", "right", "down", "left"])
    by_cell = frame.set_axis([divmod(row, 12) for row in range(48)]).set_axis(range(4), axis=1)
    for each in (frame, by_cell, frame.rename(columns=lambda name: f"Q_{name.title()}")):
        found = arrows(plot.policy(CLIFF, each.iloc[::-1, ::-1]))
        assert (found[0, 3], found[11, 2]) == ({"up"}, {"down"})


def test_titles_say_whose_discount_it_is_and_what_the_time_limit_costs():
    solution = exact.solve(CLIFF, 0.9)
    for draw in (plot.values, plot.policy):
        assert draw(CLIFF, solution, gamma=0.5).get_title().endswith("= 0.9")
    title = plot.regret("FrozenLake-v1", exact.solve("FrozenLake-v1")).get_title()
    assert title == "Regret 0.004025\n0 from states, +0.004025 from the time limit"


def test_a_maze_that_has_changed_is_played_on_its_new_map():
    env = gym.make("Gridworld-blocking-v0", change_step=20)
    maze = env.unwrapped
    env.reset(seed=0)
    for layout, steps in ((maze.before, 10), (maze.after, 16)):
        q_table = exact.solve(layout, 0.95).q_values
        assert plot.route(env, q_table).get_title() == f"One episode: {steps} steps"
        assert Image.open(io.BytesIO(plot.animation(env, q_table).gif)).n_frames == steps + 1
        for _ in range(20):
            env.step(DOWN)


@pytest.mark.parametrize(
    ("env_id", "other", "gamma"),
    [
        ("FrozenLake-v1", {"is_slippery": False}, 1),
        ("Gridworld-4x3-v0", {"step_reward": -0.001}, 0.9),
        ("Racetrack-turn-v0", {"failure_probability": 0.2}, 1),
        ("Blackjack-v1", {"sab": False}, 1),
    ],
)
def test_only_the_envs_own_solution_is_called_optimal(env_id, other, gamma):
    env = gym.make(env_id)
    for solved, is_own in ((env, True), (gym.make(env_id, **other), False)):
        solution = pickle.loads(pickle.dumps(exact.solve(solved, gamma)))
        for draw in (plot.values, plot.policy):
            assert draw(env, solution, panel=0).get_title().startswith("Optimal") == is_own


def test_each_action_has_a_panel_whose_title_says_which_way_the_axes_run():
    env = gym.make("CarRental-v0", max_cars=2, max_move=2)
    ax = plot.values(env, np.tile([10, 20, 30, 40, 50], (9, 1)), actions=True)
    assert (ax.get_title(), texts(ax)) == ("Cars moved -2", {(2, cars): "10" for cars in range(3)})
    assert not ax.yaxis_inverted()
    assert ax.figure.get_suptitle().endswith("second lot across, Cars at the first lot up)")


def test_a_car_that_cannot_stop_is_shown_at_its_lowest_speed():
    env = gym.make(
        "Racetrack-v0", track=["S......F"], crash="harsh", forward_only=True, failure_probability=0
    )
    found = texts(plot.values(env, exact.solve(env)))
    assert [found[x, 0] for x in range(1, 7)] == ["-3", "-2", "-2", "-2", "-1", "-1"]


def test_a_recurrent_model_starts_each_episode_of_an_animation_afresh():
    states = []

    class Counting:
        def predict(self, observation, deterministic, state=0):
            states.append(state)
            return UP, state + 1

    plot.animation(gym.make(CLIFF, max_episode_steps=2), Counting(), episodes=2)
    assert states == [0, 1, 0, 1]
