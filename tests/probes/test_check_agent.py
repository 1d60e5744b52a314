import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from buggy_agents import PROBE_OF_BUG, Neural, Racer, Tabular
from command_line import rlsuite
from stable_baselines3 import PPO

import rlsuite_agents
from gym_rlsuite import exact
from rlsuite_agents import check_agent
from rlsuite_agents.probes import AgentCheckError, run_probes
from rlsuite_agents.probes.catalogue import ON_POLICY, probes_for


def having(status, report):
    return [finding.probe for finding in report.findings if finding.status == status]


def ours(name, policy, **settings):
    agent_class = getattr(rlsuite_agents, name)
    return lambda env, gamma, seed: agent_class(policy, env, gamma=gamma, seed=seed, **settings)


@pytest.mark.parametrize("probe", probes_for(True), ids=lambda probe: probe.name)
def test_the_known_answers_are_the_solvers(probe):
    for puzzle in (probe.puzzle, *probe.controls):
        q_values = exact.solve(puzzle.make_env("discrete"), puzzle.gamma).q_values
        for state, parity, _ in puzzle.choices:
            assert q_values[state, parity::2].min() > q_values[state, 1 - parity :: 2].max() + 0.15


def test_the_on_policy_answer_is_right_for_a_policy_that_explores():
    env, explores = ON_POLICY.puzzle.make_env("discrete"), np.full((4, 4), 0.05 / 4)

    def exploring_return(flip):
        actions = [0, 0, *(choice.right_parity ^ flip for choice in ON_POLICY.puzzle.choices)]
        return exact.policy_return(env, explores + 0.95 * np.eye(4)[actions])

    assert exploring_return(flip=False) > exploring_return(flip=True)


@pytest.mark.parametrize("bug", PROBE_OF_BUG)
def test_each_bug_is_named_alone(bug):
    report = run_probes(partial(Tabular, bug=bug), off_policy=True, steps=600)
    assert having("failed", report) == [PROBE_OF_BUG[bug]]
    assert str(report).count("Likely bug") == 1


def test_a_max_in_an_on_policy_target_is_told_from_the_reverse():
    for off_policy, bug in [(False, "a max in an on-policy"), (True, "max is missing")]:
        factory = partial(Tabular, bug="other target", off_policy=off_policy)
        [failure] = run_probes(factory, off_policy, steps=600).failures
        assert bug in failure.bug


def test_the_report_tells_too_high_a_discount_from_too_low():
    for bug, reason in [("no discount", "above 0.75"), ("squared discount", "below 0.45")]:
        assert reason in run_probes(partial(Tabular, bug=bug), steps=500)["discount"].reason


def test_the_advice_on_the_discount_lists_the_other_bugs_that_look_like_it():
    fix = run_probes(partial(Tabular, bug="argmax"), steps=500)["discount"].fix
    assert all(cause in fix for cause in ("`argmax` for `max`", "`Q[s]` for", "`- Q[s, a]`"))


def test_a_racetrack_agent_gets_four_integers_and_must_heed_the_velocity():
    report = run_probes(partial(Racer, bug="no velocity"), steps=500)
    assert "on MultiDiscrete observations" in str(report)
    assert having("failed", report) == ["observation"]


def test_a_network_that_needs_vectors_gets_them_and_its_bug_is_named():
    report = run_probes(partial(Neural, bug="ends at the limit"), steps=500)
    assert (report.observations, having("failed", report)) == ("box", ["time-limit"])


@pytest.mark.parametrize(
    ("factory", "off_policy"),
    [
        (Tabular, True),
        (partial(Tabular, off_policy=False), False),
        (Neural, True),
        (Racer, True),
        (rlsuite_agents.QLearning, True),
        (ours("ExpectedSARSA", "TabularPolicy", exploration="softmax"), False),
        (rlsuite_agents.MonteCarlo, False),
        (rlsuite_agents.LinearSARSA, False),
        (rlsuite_agents.PERDoubleDQN, True),
    ],
)
def test_a_sound_agent_passes_every_probe(factory, off_policy, capsys):
    assert len(having("passed", check_agent(factory, off_policy=off_policy, steps=1_000))) == 9
    assert "9 passed" in capsys.readouterr().out


def test_stock_ppo_raises_no_false_alarm():
    assert len(having("passed", check_agent(PPO, steps=400))) == 8


def test_a_tabular_agent_of_ones_own_is_taken_as_it_is():
    class Endless(rlsuite_agents.TabularAgent):
        def update(self, step):
            target = step.reward + self.gamma * step.next_q.max()
            pair = step.state, step.action
            self.q_table[pair] += step.step_size * (target - self.q_table[pair])

    assert having("failed", run_probes(Endless, steps=500)) == ["termination"]


def test_probes_that_do_not_apply_are_skipped_with_the_reason():
    planner = ours("ValueIteration", "TabularPolicy")
    assert "Say whether" in run_probes(planner)["target"].reason
    report = run_probes(planner, off_policy=True, skip=["discount"])
    assert having("skipped", report) == ["discount", "target"]
    assert "explores too little" in report["target"].reason


def test_an_agent_that_fails_the_control_too_is_not_accused():
    report = run_probes(partial(Tabular, bug="blind"), steps=300)
    assert having("inconclusive", report) == ["next-state", "reward-timing"]


def test_a_slow_learner_that_explores_is_not_called_greedy():
    assert run_probes(partial(Tabular, rate=0.01), steps=600)["exploration"].status == "passed"


def test_a_target_network_that_is_seldom_updated_is_no_wrong_discount():
    factory = ours("PERDoubleDQN", "MlpPolicy", learning_rate=3e-3, target_update_interval=2_500)
    report = check_agent(factory, off_policy=True, steps=500)
    assert "16 times the steps" in report["discount"].reason
    assert report["time-limit"].status == "inconclusive"


def test_a_failure_fails_a_test_with_the_report():
    with pytest.raises(AssertionError, match=r"(?s)FAILED +termination.*Fix: .*terminated") as info:
        check_agent(partial(Tabular, bug="ignores the end"), steps=500)
    assert isinstance(info.value, AgentCheckError)
    assert having("skipped", info.value.report) == [
        "exploration",
        "discount",
        "time-limit",
        "target",
    ]


@pytest.mark.parametrize(
    ("factory", "options", "cause"),
    [
        (lambda env: None, {}, r"must take \(env, gamma, seed\), not \(env\)"),
        (lambda *_: None, {}, "learn and predict"),
        (Tabular, {"observations": "box"}, "With Box observations: AttributeError"),
        (Tabular, {"skip": ["timelimit"]}, "Did you mean 'time-limit'"),
        (Tabular, {"steps": 0}, "steps"),
    ],
)
def test_bad_input_names_its_cause(factory, options, cause):
    with pytest.raises(ValueError, match=cause):
        check_agent(factory, **options)


def test_the_command_finds_a_module_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each not in ("", ".")])
    Path("homework.py").write_text("from buggy_agents import Tabular as make_agent")
    assert "9 passed" in rlsuite("check homework:make_agent --off-policy --steps 600")
    assert "a max in an on-policy" in rlsuite(
        "check homework.py:make_agent --on-policy --steps 600", 1
    )
    assert "Did you mean 'make_agent'" in rlsuite("check homework:make_agnet", 1)
    assert "No module named 'homewrok'" in rlsuite("check homewrok:make_agent", 1)
    assert "MODULE:CLASS" in rlsuite("check homework", 1)
