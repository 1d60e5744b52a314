"""Monte Carlo control (Sutton and Barto 2018, sections 5.3, 5.4 and 5.7)."""

import warnings
from typing import Any, Literal, NamedTuple

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from gym_rlsuite.jit import kernel_methods
from gym_rlsuite.twins import inspect_env
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.core.settings import FINAL_EPS, Device
from rlsuite_agents.tabular.agent import TabularAgent
from rlsuite_agents.tabular.expected_sarsa import ExpectedSarsaRule
from rlsuite_agents.tabular.policy import Table, TabularPolicy
from rlsuite_agents.td.credit import Backup
from rlsuite_agents.td.episodes import Episodes
from rlsuite_agents.td.exploration import ANY_VALUE, Explorer, Mask, best_value, pick_from
from rlsuite_agents.td.history import History
from rlsuite_agents.td.learner import UNDECIDED, TDLearner
from rlsuite_agents.td.returns import OnPolicy, WholeEpisode, move_weighted


@kernel_methods
class GreedyRule(NamedTuple):
    """Unlike Q-learning's, it lets a return run on through exploratory actions."""

    def look_ahead(self, q: np.ndarray, mask: Mask, explorer: Explorer) -> tuple[float, int]:
        return best_value(q, mask), UNDECIDED

    def follows(self, q: np.ndarray, mask: Mask, action: int) -> bool:
        return True


@kernel_methods
class GreedyTail(NamedTuple):
    """Off-policy control: back from the episode's end, for as long as the actions were greedy."""

    episodes: Episodes
    drawn_with: np.ndarray  # by env: the probability of the action that it is taking
    probabilities: np.ndarray  # the same, by (time, env)
    mean_ratios: np.ndarray

    def assign(self, backup: Backup) -> bool:
        time = self.episodes.add(backup.values, backup.history, backup.env, backup.last_step()[2])
        self.probabilities[time, backup.env] = self.drawn_with[backup.env]
        return True

    def cut(self, backup: Backup) -> bool:
        episodes, table, env = self.episodes, backup.values, backup.env
        slot, ratio = backup.history.slot(env, 1), 1.0
        for time in range(episodes.sum_rewards(env, backup.gamma, backup.next_value) - 1, -1, -1):
            action, target = episodes.recall(table, slot, time, env), episodes.returns[time, env]
            if not move_weighted(backup, slot, action, target, ratio, self.mean_ratios):
                return False
            greedy = self.greedy_probability(table, table.rows[slot], action)
            ratio *= greedy / self.probabilities[time, env]
            if ratio == 0:
                break
        return True

    def greedy_probability(self, table: Table, row: int, action: int) -> float:
        """The action's probability under the greedy policy, which splits ties evenly."""
        best, n_best = table.best(row), 0
        for other in range(table.weights.shape[1]):
            n_best += table.weights[row, other] == best and not table.masked[row, other]
        return 1 / n_best if table.weights[row, action] == best else 0.0


@kernel_methods
class Behaviour(NamedTuple):
    """A learner that may start with a random action, and notes how likely the later ones were."""

    learner: TDLearner
    exploring_starts: bool
    off_policy: bool
    drawn_with: np.ndarray

    def start(self, env: int, observation: Any, mask: Mask) -> int:
        learner = self.learner
        action = learner.start(env, observation, mask)
        if self.exploring_starts and learner.credit.episodes.lengths[env] == 0:  # type: ignore[attr-defined]
            q = learner.values.at(learner.history.slot(env, 0))
            action = pick_from(q, mask, ANY_VALUE, learner.explorer.stream.uniform())
            learner.history.replace_action(env, action)
            self.drawn_with[env] = 1.0  # the first action's ratio weighs on no return
            return action
        return self.noted(env, mask, action)

    def step(
        self,
        env: int,
        reward: float,
        observation: Any,
        mask: Mask,
        terminated: bool,
        truncated: bool,
    ) -> int:
        action = self.learner.step(env, reward, observation, mask, terminated, truncated)
        return action if terminated or truncated else self.noted(env, mask, action)

    def noted(self, env: int, mask: Mask, action: int) -> int:
        if self.off_policy and action >= 0:
            q = self.learner.values.at(self.learner.history.slot(env, 0))
            self.drawn_with[env] = self.learner.explorer.probabilities(q, mask)[action]
        return action


class MonteCarlo(TabularAgent):
    """Q(s, a) moves towards the return that followed, once the episode is over.

    Whole returns are noisier targets than TD's, so its step size falls sooner.
    """

    rule = ExpectedSarsaRule()
    first_visit: bool
    exploring_starts: bool
    off_policy: bool

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        gamma: float = 0.99,
        first_visit: bool = True,
        exploring_starts: bool = False,
        off_policy: bool = False,
        visit_scale: float = 5.0,
        learning_rate_decay: float | None = None,
        exploration: Literal["epsilon-greedy", "softmax", "ucb"] = "epsilon-greedy",
        epsilon: float | None = None,
        exploration_initial_eps: float = 0.3,
        exploration_final_eps: float = FINAL_EPS,
        exploration_fraction: float = 1.0,
        exploration_decay: float | None = None,
        temperature: float = 1.0,
        ucb_c: float = 2.0,
        initial_q: float = 0.0,
        fused: bool | Literal["auto"] = "auto",
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: Device = "cpu",
        _init_setup_model: bool = True,
    ) -> None:
        """
        :param policy: "TabularPolicy", or a subclass of it.
        :param env: a Gymnasium env, its id, or one of SB3's VecEnvs.
        :param learning_rate: a constant, a schedule, or None for a step size that falls with
            visits.
        :param gamma: the discount.
        :param first_visit: use only the first visit of a state and action in each episode.
        :param exploring_starts: each episode's first action is random. For a random first state
            too, train on `gym_rlsuite.starts.start_anywhere(env)`.
        :param off_policy: learn the greedy policy's values while exploring, by weighted importance
            sampling of every visit.
        :param visit_scale: c in the step size c / (c - 1 + visits). 1 gives the sample average.
        :param learning_rate_decay: a factor on the step size after each episode.
        :param exploration: how values become actions.
        :param epsilon: a constant epsilon, in place of its start and its end.
        :param exploration_initial_eps: epsilon at the start.
        :param exploration_final_eps: epsilon at the end. The default is never above the start.
        :param exploration_fraction: the share of the run over which epsilon moves.
        :param exploration_decay: instead, a factor on epsilon or the temperature after each
            episode.
        :param temperature: softmax plays each action in proportion to exp(Q / temperature).
        :param ucb_c: UCB plays the action with most Q + ucb_c * sqrt(ln t / visits).
        :param initial_q: every value before learning. A high one makes the agent explore.
        :param fused: "auto" compiles env and agent into one loop where that gives the same result.
        :param stats_window_size: the episodes that a logged mean is over.
        :param tensorboard_log: a folder for TensorBoard's logs.
        :param policy_kwargs: more arguments for the policy's class.
        :param verbose: 1 prints the logs, and which loop runs and why.
        :param seed: of all that is random. Without one, a seed is drawn and kept in `seed`.
        :param device: accepted for SB3's sake. This agent runs on the CPU.
        :param _init_setup_model: False leaves the policy unmade, for `load`.
        """
        self._construct(locals())

    def _reset_env(self) -> None:
        super()._reset_env()
        if self.exploring_starts and self.exploration_rate == 0:
            mdp = next((each.twin.mdp for each in inspect_env(self.env).sub_envs), None)
            if mdp is not None and 2 * np.count_nonzero(mdp.start) < len(mdp.decision_states):
                warnings.warn(
                    "Exploring starts try every action only where an episode can start, and in "
                    "most of this env's states none does: use gym_rlsuite.starts.start_anywhere",
                    stacklevel=2,
                )

    def _needs_own_actions(self) -> bool:
        return self.off_policy

    def _make_learner(self, values: Table, explorer: Explorer, history: History) -> Learner:
        is_plain = not (self.off_policy or self.exploring_starts)
        if not self.off_policy:
            self.run_state.memory.pop("drawn_with", None)
        if is_plain:
            return super()._make_learner(values, explorer, history)
        is_own = self.update is not None or type(self.rule) is not ExpectedSarsaRule
        if is_own or (self.off_policy and not isinstance(explorer, Explorer)):
            raise ValueError(
                "exploring_starts and off_policy need this agent's own rule, and off_policy its "
                "own predict"
            )
        credit, drawn_with = self._credit(), np.ones(self.n_envs)
        if isinstance(credit, GreedyTail):
            drawn_with = credit.drawn_with
        rule = GreedyRule() if self.off_policy else self.rule
        learner = TDLearner(rule, credit, values, explorer, history, self.gamma)
        return Behaviour(learner, self.exploring_starts, self.off_policy, drawn_with)

    def _credit(self) -> WholeEpisode | GreedyTail:
        memory, shape = self.run_state.memory, self.q_table.shape
        episodes = self._episodes(None)
        if not self.off_policy:
            is_updated = memory.array("episode_is_updated", shape, np.bool_)
            return WholeEpisode(episodes, OnPolicy(), 1.0, self.first_visit, is_updated)
        if "drawn_with" not in memory:  # just switched on, so the steps so far are of no use
            episodes.lengths[:], memory["drawn_with"] = 0, np.ones(self.n_envs)
        return GreedyTail(
            episodes,
            memory.array("drawn_with", (self.n_envs,), np.float64),
            memory.growing("episode_probabilities", episodes.returns.shape, np.float64),
            self._memory.array("mean_ratios", shape, np.float64),
        )

    def _waits_for_returns(self) -> bool:
        return True
