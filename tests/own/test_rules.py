"""A user's plain `update` and feature function: compiled, they do what they do in Python."""

import random
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents import LinearQLearning, QLearning, TabularAgent, repeat
from rlsuite_agents.td.learner import UNDECIDED

BONUS = 0.0


def in_python(cls):
    """The same rule behind `super()`, which Numba cannot follow."""

    class InPython(cls):
        def update(self, step):
            return super().update(step)

    return InPython


def learned(cls, env="FrozenLake-v1", steps=3000, callback=None, **settings):
    env = make_vec_env(env[0], env[1]) if isinstance(env, tuple) else env
    return cls("TabularPolicy", env, seed=0, **settings).learn(steps, callback)


def greatest(values):
    return values.max()


class Plain(TabularAgent):
    def update(self, step):
        future = 0 if step.terminated else greatest(step.next_q)
        error = step.reward + BONUS + self.gamma * future - self.q_table[step.state, step.action]
        self.q_table[step.state, step.action] += step.step_size * error


class Busy(TabularAgent):
    """On-policy with traces, an average, counters, an option and a helper method."""

    kind = "sarsa"

    def __init__(self, *args, fade=0.5, **kwargs):
        self.fade, self.average, self.count, self.was_end = fade, 0, 0, False
        self.traces, self.seen = np.zeros((500, 6)), np.zeros(3)
        super().__init__(*args, **kwargs)

    def future(self, step, action):
        return 0.0 if step.terminated else step.next_q[action]

    def update(self, step):
        action = step.choose_next() if self.kind == "sarsa" else step.next_q.argmax()
        error = step.reward - self.average + self.future(step, action)
        error -= self.q_table[step.state, step.action]
        self.traces[step.state, step.action] = 1
        self.q_table += 0.1 * step.step_size * error * self.traces
        self.traces *= self.fade
        self.count += 1
        self.was_end = step.terminated or step.truncated
        self.seen[0] += self.exploration_rate * self.action_space.n
        self.seen[1] += self.num_timesteps * (1 + step.env)
        self.seen[2] += self.num_episodes + self.visits[step.state, step.action]
        if self.was_end:
            self.average += 0.01 * error
            self.traces = np.zeros_like(self.traces)
        if self.count == 1000:  # long after the trial steps
            self.seen += self.seen[::-1]
        return action


def test_the_plain_rule_is_q_learning():
    assert np.array_equal(learned(Plain, fused=True).q_table, learned(QLearning).q_table)


@pytest.mark.parametrize(("env", "fused"), [(("Taxi-v4", 3), True), ("Taxi-v4", False)])
def test_a_compiled_rule_gives_the_table_and_the_attributes_that_python_gives(env, fused, capsys):
    ours = learned(Busy, env, 1500, fused=fused)
    python = learned(in_python(Busy), env, 1500, verbose=1)
    assert "InPython.update runs in Python" in capsys.readouterr().out
    assert ours.count == 1500
    assert ours.average != 0
    for name in ("q_table", "traces", "seen", "average", "count", "was_end"):
        assert np.array_equal(getattr(ours, name), getattr(python, name)), name
    assert (type(ours.count), type(ours.was_end)) == (int, bool)


def test_a_callback_sees_and_changes_a_compiled_rules_attributes():
    class Meddling(BaseCallback):
        def _on_training_start(self):
            self.log = []

        def _on_step(self):
            self.log.append((self.model.count, self.model.traces.sum()))
            if self.n_calls % 70 == 0:
                self.model.count, self.model.fade = 0, self.model.fade / 2
            if self.n_calls % 45 == 0:
                self.model.traces[:, 0] = 0.25
            return True

    first, second = Meddling(), Meddling()
    ours, python = (
        learned(Busy, "Taxi-v4", 450, first),
        learned(in_python(Busy), "Taxi-v4", 450, second),
    )
    assert first.log == second.log
    assert np.array_equal(ours.q_table, python.q_table)


def test_a_global_that_keeps_changing_holds_at_once_and_ends_in_python(monkeypatch, capsys):
    class Paying(BaseCallback):
        def _on_step(self):
            monkeypatch.setitem(globals(), "BONUS", self.n_calls / 100)
            return True

    monkeypatch.setattr("gym_rlsuite.jit.plain._MOST_VERSIONS", 2)
    ours = learned(Plain, steps=100, callback=Paying(), verbose=1)
    assert "a global that it reads keeps changing" in capsys.readouterr().out
    assert np.array_equal(
        ours.q_table, learned(in_python(Plain), steps=100, callback=Paying()).q_table
    )


class Drawing(TabularAgent):
    def update(self, step):
        self.q_table[step.state, step.action] += np.random.rand()


class Choosing(TabularAgent):
    def update(self, step):
        return random.randrange(4)


class Printing(TabularAgent):
    def update(self, step):
        print(step.reward)


class Listing(TabularAgent):
    rewards = []  # noqa: RUF012

    def update(self, step):
        self.rewards.append(step.reward)


class Cooling(TabularAgent):
    def update(self, step):
        self.exploration_rate *= 0.99


class Rounding(TabularAgent):
    def update(self, step):
        self.q_table[step.state, step.action] += np.float32(1e9) + 1.0 - 1e9  # 1 to Numba


class Halving(TabularAgent):
    def update(self, step):
        self.q_table[step.state, step.action] += 2 ** -(self.num_timesteps // 500)  # 0 to Numba


class Looking(TabularAgent):
    rate = 0.5

    def update(self, step):
        self.q_table[step.state, step.action] += getattr(self, "rate", 0.1)


class Catching(TabularAgent):
    def update(self, step):
        try:
            self.q_table[step.state, step.action] = 1 / (500 - self.num_timesteps)
        except Exception:
            return


class Remembering(TabularAgent):
    last, change = np.zeros((16, 4)), 0.0

    def update(self, step):
        if self.num_timesteps % 100 == 0:
            before = self.last[0]
            self.last = self.q_table + 1
            self.change = (self.last[0] - before).max()


class Twinned(TabularAgent):
    first = second = np.zeros(2)

    def update(self, step):
        if self.num_timesteps % 100 == 0:
            self.first = self.second + 1


class Growing(TabularAgent):
    sums = np.zeros(0)

    def update(self, step):
        if self.num_timesteps % 100 == 0:
            self.sums = np.append(self.sums, self.q_table.sum())


class Writing(TabularAgent):
    def update(self, step):
        np.add(self.q_table, self.q_table[::-1], self.q_table)


def counting(count=0):
    class Counting(TabularAgent):
        def update(self, step):
            nonlocal count
            count += step.reward > 5

    return Counting


@pytest.mark.parametrize(
    ("cls", "cause"),
    [
        (Drawing, r"draws from a global generator \(test_rules.py, line \d+: self.q_table"),
        (Choosing, "draws from a global generator"),
        (Printing, r"it prints .*print\(step.reward\)"),
        (Listing, r"cannot read the attribute rewards .*self.rewards.append"),
        (Cooling, "changes the setting exploration_rate"),
        (Rounding, "other results compiled than in Python"),
        (Halving, "a power of integers"),
        (Looking, "looks for an attribute with getattr"),
        (Catching, "handles exceptions"),
        (Remembering, r"a variable shares self.last, .*before = "),
        (Twinned, "self.first shares its memory with self.second"),
        (Growing, "self.sums may change its shape"),
        (Writing, "given an array to write to"),
        (counting(), "assigns to the nonlocal count"),
    ],
)
def test_a_rule_that_would_differ_runs_in_python_and_says_why(cls, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        learned(cls, fused=True)
    assert len(str(caught.value)) < 300
    assert learned(cls, steps=50).visits.sum() == 50


def test_each_of_many_runs_starts_from_the_rules_first_arrays():
    class Tallying(TabularAgent):
        def update(self, step):
            self.tallies[step.action] += 1

    model = Tallying("TabularPolicy", "FrozenLake-v1")
    model.tallies = np.zeros(4)
    assert repeat(model, 3, 50, measure=lambda each: each.tallies.sum()).tolist() == [50] * 3


def test_code_that_autoreload_puts_into_an_old_function_is_run():
    def amount():
        return 1

    class Adding(TabularAgent):
        def update(self, step):
            self.q_table[step.state, step.action] += amount()

    assert learned(Adding, steps=50, fused=True).q_table.sum() == 50
    amount.__code__ = (lambda: 2).__code__
    assert learned(Adding, steps=50, fused=True).q_table.sum() == 100


def test_an_index_out_of_range_is_an_error_at_the_users_line():
    class Careless(TabularAgent):
        def update(self, step):
            self.q_table[step.next_state + 8, step.action] += 1

    with pytest.raises(IndexError, match="out of bounds for axis 0 with size 16") as caught:
        learned(Careless, fused=True)
    assert "step.next_state + 8" in str(caught.traceback[-1].statement)


def test_a_division_by_zero_raises_between_python_numbers_and_not_between_numpys():
    class Dividing(TabularAgent):
        def update(self, step):
            count = self.visits[step.state, step.action] // 10**6
            self.q_table[step.state, step.action] = min(1.0, 1 / count) + 7 // 2 + step.state % 3
            rate = 1.0
            rate /= 500 - self.num_timesteps
            self.q_table[0, 0] = min(1.0, rate)

    assert learned(Dividing, steps=499, fused=True).q_table[1].tolist() == [5] * 4
    with np.errstate(all="ignore"), pytest.raises(ZeroDivisionError) as caught:
        learned(Dividing, fused=True)
    assert "rate /= " in str(caught.traceback[-1].statement)


def test_a_returned_action_is_checked():
    class Wild(TabularAgent):
        def update(self, step):
            return -1 if step.state == 4 else None

    with pytest.raises(ValueError, match="The action that update returns"):
        learned(Wild, fused=True)


def test_a_kernel_may_call_numpy_on_a_row_and_a_mistake_takes_a_few_lines():
    @kernel_methods
    class Greedy(NamedTuple):
        def look_ahead(self, q, mask, explorer):
            return np.sort(q)[-1] / 2 + q.max() / 2, UNDECIDED

        def follows(self, q, mask, action):
            return True

    @kernel_methods
    class Misspelt(NamedTuple):
        def look_ahead(self, q, mask, explorer):
            return q.maximum(), UNDECIDED

        follows = Greedy.follows

    right, wrong = (type("Own", (QLearning,), {"rule": each()}) for each in (Greedy, Misspelt))
    assert np.array_equal(learned(right, fused=True).q_table, learned(QLearning).q_table)
    with pytest.raises(
        TypeError, match=r"no attribute maximum \(test_rules.py, line \d+"
    ) as caught:
        learned(wrong)
    assert len(str(caught.value)) < 200
    assert caught.value.__suppress_context__


def one_hot(state):
    features = np.zeros(16)
    features[state] = 1
    return features


@pytest.mark.parametrize(
    ("env", "features"),
    [
        ("FrozenLake-v1", one_hot),
        ("MountainCar-v0", lambda x: [1, x[0], 16 * x[1]]),
        ("Blackjack-v1", lambda hand: (1, hand[0] / 32, hand[1] > 6, hand[2])),
    ],
)
def test_a_feature_function_fuses_and_gives_the_weights_that_python_gives(env, features):
    def weights(function, **settings):
        model = LinearQLearning("LinearPolicy", env, 0.05, features=function, seed=0, **settings)
        return model.learn(1000).weights

    table = {0: features}  # which Numba cannot read
    assert np.array_equal(fused := weights(features, fused=True), weights(lambda x: table[0](x)))
    assert fused.any()


def test_a_feature_functions_error_is_the_users_own():
    def too_few(state):
        features = np.zeros(4)
        features[state if state == 4 else 0] = 1
        return features

    model = LinearQLearning("LinearPolicy", gym.make("FrozenLake-v1"), features=too_few, fused=True)
    with pytest.raises(IndexError, match="index 4 is out of bounds") as caught:
        model.learn(1000)
    assert caught.traceback[-1].name == "too_few"
