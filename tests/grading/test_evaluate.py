import csv
import json
import runpy
import shlex
import shutil
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from command_line import rlsuite, train
from PIL import Image
from stable_baselines3 import DQN
from typer.testing import CliRunner

from gym_rlsuite import exact, tabulate
from rlsuite_agents import LinearQLearning, QLearning, ValueIteration
from rlsuite_train.cli import app

CLIFF = "CliffWalking-terminal-v0"
UP, RIGHT, DOWN = 0, 1, 2


def graded(line):
    result = CliRunner().invoke(app, shlex.split(f"evaluate --json {line}"), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout, parse_constant=pytest.fail)


def along_the_top():
    """Four steps longer than the way along the edge."""
    actions = np.full((4, 12), RIGHT)
    actions[1:, 0], actions[:, 11] = UP, DOWN
    return actions


class Trap:
    """Unpickling one leaves a file behind."""

    def __reduce__(self):
        return Path.touch, (Path("code-ran"),)


def test_a_detour_costs_what_counting_steps_says_and_only_its_mistakes_are_blamed():
    np.save("top.npy", along_the_top())
    grade = graded(f"top.npy --env {CLIFF}")
    figures = [grade[key] for key in ("return", "optimal_return", "regret", "success_probability")]
    assert figures == [34, 38, 4, 1]
    # Along the top, going down is as good as going right.
    mistakes = [
        (s["state"], s["blame"], s["action"], s["best_action"]) for s in grade["worst_states"]
    ]
    assert mistakes == [("x=0 y=1", 2, UP, RIGHT), ("x=0 y=2", 2, UP, RIGHT)]
    assert [path.name for path in Path().iterdir()] == ["top.npy"]


def test_the_map_colours_the_cells_to_blame_and_none_for_the_optimum():
    np.save("top.npy", along_the_top())
    np.save("best.npy", exact.solve(gym.make(CLIFF)).policy)

    def red_pixels(name):
        red, green, _ = np.array(Image.open(f"{name}_regret.png").convert("RGB"), int).T
        return (red - green > 100).sum()

    lines = [
        " ".join(each.split()) for each in rlsuite(f"evaluate top.npy --env {CLIFF}").split("\n")
    ]
    assert {"Regret 4.000000", "1 x=0 y=1 12 2 1 0 up 1 right"} <= set(lines)
    assert "No state is to blame" in rlsuite(f"evaluate best.npy --env {CLIFF}")
    assert red_pixels("best") == 0 < red_pixels("top")


@pytest.mark.parametrize("env_id", ["Racetrack-L-harsh-v0", "Maze-v0", "Taxi-v4"])
def test_a_model_file_and_its_table_get_the_exact_grade_and_blame_adds_up(env_id):
    env = gym.make(env_id)
    model = ValueIteration("TabularPolicy", env, gamma=0.8).learn(1_000)
    model.save("model")
    np.save("q.npy", model.q_table)
    from_model, from_table = graded("model.zip --out map.png"), graded(f"q.npy --env {env_id}")
    assert from_model["regret"] == from_table["regret"] == exact.evaluate(env, model).regret
    assert exact.diagnose(env, model).blame.sum() == pytest.approx(from_model["regret"], abs=1e-6)
    assert not from_model["note"]
    assert Image.open("map.png").width > 500


def test_an_env_of_ones_own_is_graded_and_drawn(monkeypatch):
    mdp = exact.FiniteMDP.from_transitions([[[(1.0, 0, 1, True)], [(1.0, 0, 3, True)]]])
    spec = gym.envs.registration.EnvSpec("Own-v0", lambda: exact.FiniteEnv(mdp))
    monkeypatch.setitem(gym.registry, "Own-v0", spec)
    np.save("p.npy", [[0.25, 0.75]])
    assert graded("p.npy --env Own-v0 --out map.png")["regret"] == 0.5
    assert Path("map.png").exists()


def test_a_policy_that_never_finishes_still_gives_strict_json_and_a_map():
    np.save("up.npy", np.zeros(48))
    grade = graded("up.npy --env CliffWalking-v1 --out map.png")
    assert (grade["return"], grade["regret"], grade["success_probability"]) == (None, None, 0)


@pytest.mark.parametrize("algo", ["q-learning", "dqn"])
def test_a_run_gets_its_summarys_grade_unless_another_env_is_asked_for(algo):
    summary = train(f"{CLIFF} --algo {algo} --steps 300 --env-arg slip=0.2")
    for path in ("run", "run/model.zip"):
        assert (graded(path)["regret"], graded(path)["note"]) == (summary["regret"], "")
    elsewhere = graded(f"run --env {CLIFF}")
    assert elsewhere["optimal_return"] == 38 > summary["optimal_return"]
    assert "other arguments" in elsewhere["note"]


@pytest.mark.parametrize("agent", [QLearning, ValueIteration])
def test_a_model_is_not_graded_on_defaults_that_it_was_not_trained_on(agent):
    env = gym.make(CLIFF, slip=0.2)
    agent("TabularPolicy", env).learn(1_000).save("model")
    assert "--env-arg" in rlsuite("evaluate model.zip", exit_code=1)
    own = graded("model.zip --env-arg slip=0.2")
    assert (own["optimal_return"], own["note"]) == (exact.optimal_return(env), "")
    assert "other arguments" in graded(f"model.zip --env {CLIFF}")["note"]


def test_a_model_that_cannot_show_its_env_says_so():
    QLearning("TabularPolicy", gym.wrappers.ClipReward(gym.make(CLIFF), -1, 1)).save("model")
    assert "defaults are used" in graded("model.zip")["note"]


def test_a_model_files_env_id_imports_nothing():
    Path("planted.py").write_text("open('code-ran', 'w')")
    QLearning("TabularPolicy", CLIFF).save("honest")
    with zipfile.ZipFile("honest.zip") as old, zipfile.ZipFile("model.zip", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(CLIFF.encode(), b"planted:Env-v0"))
    assert "could run other code" in rlsuite("evaluate model.zip", exit_code=1)
    assert graded(f"model.zip --env {CLIFF}")["optimal_return"] == 38
    assert not Path("code-ran").exists()


def test_without_an_exact_model_the_interval_holds_the_truth_and_narrows():
    np.save("stick.npy", np.zeros((32, 11, 2)))
    Path("jitter.py").write_text(
        "import gymnasium\n"
        "class Jitter(gymnasium.RewardWrapper):\n"
        "    def reward(self, reward):\n"
        "        return reward + self.np_random.normal(0, 0.01)\n"
    )
    line = "stick.npy --env Blackjack-v1 --wrapper jitter:Jitter --episodes"
    few, many = (graded(f"{line} {n}") for n in (100, 1600))
    assert many["return_low"] < -0.185 < many["return_high"]  # never taking a card
    widths = [each["return_high"] - each["return_low"] for each in (few, many)]
    assert widths[0] / widths[1] == pytest.approx(4, rel=0.15)
    LinearQLearning("LinearPolicy", "CartPole-v1", seed=0).learn(200).save("pole")
    assert graded("pole.zip")["regret"] is None
    assert "95% interval" in rlsuite("evaluate pole.zip")


def test_a_class_gets_one_table_in_which_broken_files_have_their_causes():
    for folder in ("hw/ada", "hw/3-1", "hw/__MACOSX"):
        Path(folder).mkdir(parents=True)
    np.save("hw/ada/q.npy", along_the_top())
    shutil.copy("hw/ada/q.npy", "hw/=SUM(1,2) é.npy")
    train(f"{CLIFF} --algo value-iteration --env-arg slip=0.2", out="hw/easier")
    np.save("hw/pickled.npy", np.array([Trap()]))
    np.save("hw/shape.npy", np.zeros((5, 48)))
    DQN("MlpPolicy", CLIFF, buffer_size=1).save("hw/stock")
    Path("hw/cut.zip").write_bytes(Path("hw/easier/model.zip").read_bytes()[:500])
    Path("hw/agent.py").write_text("open('code-ran', 'w')")
    Path("hw/link.npy").symlink_to("ada/q.npy")

    assert "--env" in rlsuite("evaluate hw", exit_code=1)
    assert "Errors" in rlsuite(f"evaluate hw --env {CLIFF}")
    with Path("hw_grades.csv").open(encoding="utf-8-sig") as file:
        rows = {row["file"]: row for row in csv.DictReader(file)}
    assert rows.pop("ada/q.npy")["regret"] == rows.pop("'=SUM(1,2) é.npy")["regret"] == "4.0"
    assert rows.pop("easier/")["optimal_return"] == "38.0"  # not that of its own env
    causes = {"3-1/": "neither", "agent.py": "Only", "cut.zip": "truncated", "link.npy": "link"}
    causes |= {"pickled.npy": "Pickled", "shape.npy": "(48, 4)", "stock.zip": "pickles"}
    assert rows.keys() == causes.keys()
    assert all(causes[name] in row["error"] and not row["regret"] for name, row in rows.items())
    assert not Path("code-ran").exists()


def test_code_and_reports_are_no_errors_unless_a_student_has_nothing_else():
    beside = ["ann/agent.py", "ann/src/util.py", "cy_report.pdf", "lab/di/agent.py"]
    alone = ["bob/agent.py", "ed.py", "lab/flo/report.pdf"]
    tables = ["ann/q.npy", "cy_q.npy", "lab/di/out/q.npy"]
    for name in (*beside, *alone, *tables):
        Path("hw", name).parent.mkdir(parents=True, exist_ok=True)
        with Path("hw", name).open("wb") as file:
            np.save(file, along_the_top())
    rows = graded(f"hw --env {CLIFF}")["submissions"]
    assert [row["file"] for row in rows if row["note"] == "Not graded"] == beside
    assert [row["file"] for row in rows if row["error"]] == alone
    assert [row["file"] for row in rows if row["regret"] == 4] == tables


def test_a_file_that_does_not_fit_is_told_the_env_and_its_arguments():
    np.save("q.npy", np.zeros((5, 9)))
    QLearning("TabularPolicy", gym.make("Racetrack-v0", max_speed=1)).save("model")
    for name in ("q.npy", "model.zip"):
        line = f"evaluate {name} --env Racetrack-v0"
        assert "Racetrack-v0, given no --env-arg" in rlsuite(line, 1)
        assert "Racetrack-v0, max_speed=2" in rlsuite(f"{line} --env-arg max_speed=2", 1)


def test_the_grade_table_is_not_itself_graded():
    np.save("top.npy", along_the_top())
    for _ in range(2):
        assert [row["file"] for row in graded(f". --env {CLIFF}")["submissions"]] == ["top.npy"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nothing.npy", "no file or folder"),
        ("top.npy", "give --env"),
        ("top.npy --env CliffWalking-terminl-v0", f"Did you mean '{CLIFF}'"),
        ("top.npy --env CartPole-v1", "continuous"),
        (f"top.npy --env {CLIFF} --kind q", "q-values"),
        (f"top.npy --env {CLIFF} --out top.npy", "picture format"),
    ],
)
def test_bad_input_gets_one_message(line, cause):
    np.save("top.npy", along_the_top())
    assert cause in rlsuite(f"evaluate {line}", exit_code=1)


def test_q_values_are_played_without_the_mask_unless_it_is_asked_for():
    q_values = exact.solve(gym.make("Taxi-v4")).q_values
    np.save("q.npy", np.where(np.isfinite(q_values), q_values, 100))
    plain = graded("q.npy --env Taxi-v4")
    assert plain["return"] == pytest.approx(-488)
    assert "7.930000: see --masked" in plain["note"]
    assert graded("q.npy --env Taxi-v4 --masked")["return"] == pytest.approx(7.93)


def test_a_table_with_x_and_y_swapped_is_told_so():
    np.save("swapped.npy", along_the_top().T.ravel())
    assert "swapped it would score 34.0" in graded(f"swapped.npy --env {CLIFF}")["note"]


def test_a_policy_that_counts_some_actions_from_one_is_told_so():
    lake = np.full(16, 1)
    lake[[8, 13, 14]] = 2
    np.save("plus.npy", lake + 1)
    grade = graded("plus.npy --env FrozenLake-v1 --env-arg is_slippery=False")
    assert "counted from 1 it would score 1.0" in grade["note"]


def test_a_value_function_is_graded_by_its_error():
    values = exact.solve(gym.make(CLIFF), 0.9).values
    values[0] += 0.5
    np.savetxt("v.txt", values.reshape(4, 12))
    grade = graded(f"v.txt --env {CLIFF}")
    assert (grade["value_gamma"], grade["value_max_error"]) == pytest.approx((0.9, 0.5))
    assert "Largest error" in rlsuite(f"evaluate v.txt --env {CLIFF}")
    assert "Largest error" in rlsuite(f"evaluate . --env {CLIFF}")


def test_an_edited_grade_table_is_kept():
    Path("hw").mkdir()
    np.save("hw/top.npy", along_the_top())
    graded(f"hw --env {CLIFF}")
    edited = Path("hw_grades.csv").read_bytes().replace(b"4.0", b"3.0")
    Path("hw_grades.csv").write_bytes(edited)
    assert "was edited" in rlsuite(f"evaluate hw --env {CLIFF}", exit_code=1)
    assert Path("hw_grades.csv").read_bytes() == edited


def test_a_pickle_is_told_how_to_save_the_table():
    Path("q.pkl").touch()
    assert "np.save" in rlsuite(f"evaluate q.pkl --env {CLIFF}", exit_code=1)


def test_a_racetrack_table_in_other_conventions_is_read_or_else_explained():
    env = gym.make(track := "Racetrack-L-mild-v0")
    solution, sizes = exact.solve(env), tuple(env.observation_space.nvec)
    best = exact.policy_return(env, solution.policy)
    np.savez("both.npz", values=solution.values, actions=solution.policy)
    mdp = exact.model_of(env).mdp
    moves = np.column_stack(np.divmod(solution.policy[mdp.rows], 3)) - 1
    rows = np.column_stack([mdp.observations - [0, 0, 5, 5], moves])
    np.savetxt("moves.csv", rows, "%d", ",", header="x,y,vx,vy,ax,ay", comments="")
    for name in ("both.npz", "moves.csv"):
        assert graded(f"{name} --env {track}")["return"] == pytest.approx(best)

    q_values = np.nan_to_num(solution.q_values).reshape(*sizes, 9)
    np.save("costs.npy", -q_values)
    np.save("wrapped.npy", np.roll(q_values, -5, axis=(2, 3)))
    for name, how in [("costs.npy", "As costs"), ("wrapped.npy", "from the end")]:
        assert f"{how} it would score {best:.6f}" in graded(f"{name} --env {track}")["note"]


def test_a_lakes_table_in_other_conventions_is_read_or_else_explained():
    solution, lake = exact.solve("FrozenLake-v1", 0.99), "--env FrozenLake-v1"
    best, q_values = exact.policy_return("FrozenLake-v1", solution.policy), solution.q_values
    lines = (f"State {state}: action {action}" for state, action in enumerate(solution.policy))
    Path("lines.txt").write_text("\n".join(lines))
    assert graded(f"lines.txt {lake}")["return"] == pytest.approx(best)

    np.save("first.npy", np.nan_to_num(q_values).T.reshape(4, 4, 4))
    assert "actions as its first axis" in graded(f"first.npy {lake}")["note"]
    np.savez("double.npz", Q1=q_values, Q2=q_values)
    assert "Either 'Q1' or 'Q2'" in rlsuite(f"evaluate double.npz {lake}", 1)


def test_a_model_whose_name_has_a_decimal_point_is_graded_and_two_arrays_in_a_file_are_not():
    model = QLearning("TabularPolicy", "FrozenLake-v1", seed=0).learn(50_000)
    model.save("class/q_lr0.1")
    with Path("class/twice.npy").open("wb") as file:
        np.save(file, np.zeros((16, 4)))
        np.save(file, model.q_table)
    rlsuite("evaluate class --env FrozenLake-v1")
    graded, refused = pd.read_csv("class_grades.csv").to_dict("records")
    assert graded["return"] == pytest.approx(exact.policy_return("FrozenLake-v1", model))
    assert "more follows its first array" in refused["error"]


def test_a_square_table_that_scores_a_little_better_turned_gets_a_note():
    Path("pick.py").write_text(
        "from gym_rlsuite import exact\n"
        "def Pick():  # one step, in which action a pays 100 + a\n"
        "    moves = {s: {a: [(1.0, s, 100 + a, True)] for a in range(3)} for s in range(3)}\n"
        "    return exact.FiniteEnv(exact.FiniteMDP.from_transitions(moves, start=0))\n"
    )
    q = np.array([[5.0, 1, 2], [7, 0, 0], [3, 0, 0]])
    np.save("q.npy", q), np.save("turned.npy", q.T)
    grade = graded("q.npy --env pick:Pick")
    assert grade["return"] == 100
    assert "actions as its first axis it would score 101." in grade["note"]
    assert "first axis" not in graded("turned.npy --env pick:Pick")["note"]


SHOP = """
import gymnasium as gym
class Shop(gym.Env):  # saving pays later, so the best policy spends on the last day
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    def __init__(self, price=3):
        self.price = price
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.saved = self.day = 0
        return 0, {}
    def step(self, save):
        reward = self.price * self.saved + 1 - save
        self.saved, self.day = int(save), self.day + 1
        return self.saved, reward, False, self.day == 5, {}
"""


def test_a_model_from_the_table_of_an_env_was_trained_on_that_env():
    Path("saving_shop.py").write_text(SHOP)
    shop = runpy.run_path("saving_shop.py")["Shop"]
    for price, is_other in ((3, False), (4, True)):
        QLearning("TabularPolicy", tabulate(shop(price)), seed=0).learn(500).save("model")
        assert ("another env" in graded("model.zip --env saving_shop:Shop")["note"]) == is_other


def test_regret_that_no_table_avoids_is_explained_where_blame_is_unknown():
    Path("timed_shop.py").write_text(SHOP)
    np.save("save.npy", [1, 1])
    grade = graded("save.npy --env timed_shop:Shop")
    assert (grade["return"], grade["regret"]) == (12, 1)
    assert "the time that is left" in grade["note"]
