"""Monte Carlo prediction (Sutton and Barto 2018, sections 5.1, 5.5, 5.6 and 9.3)."""

from typing import Any, Literal

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from rlsuite_agents.core.settings import Device
from rlsuite_agents.linear.features import FeatureSpec
from rlsuite_agents.prediction.agent import PredictionAgent
from rlsuite_agents.td.credit import Credit
from rlsuite_agents.td.policy import ValuePolicy
from rlsuite_agents.td.returns import ImportanceSampling, OnPolicy, WholeEpisode
from rlsuite_agents.td.values import Values


class MonteCarloPrediction(PredictionAgent):
    """V(s) moves towards the return that followed, once the episode is over."""

    first_visit: bool
    importance_sampling: Literal["weighted", "ordinary"]

    def __init__(
        self,
        policy: str | type[ValuePolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        target_policy: Any = None,
        behaviour_policy: Any = None,
        gamma: float = 0.99,
        importance_sampling: Literal["weighted", "ordinary"] = "weighted",
        first_visit: bool = True,
        features: FeatureSpec = None,
        visit_scale: float = 1.0,
        learning_rate_decay: float | None = None,
        initial_value: float = 0.0,
        track_error: bool = False,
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
        :param policy: "TabularPolicy", "LinearPolicy", or a subclass of one.
        :param env: a Gymnasium env, its id, or one of SB3's VecEnvs.
        :param learning_rate: a constant or a schedule. None falls with visits in a table, and is
            0.1 with features.
        :param target_policy: the policy to value, in any form that `exact` takes. None is uniform
            over the allowed actions.
        :param behaviour_policy: the policy that acts, if it is another. A model explores as it did
            in training.
        :param gamma: the discount.
        :param importance_sampling: how returns are corrected for a `behaviour_policy`.
        :param first_visit: with a table, use only the first visit of a state in each episode.
            Features learn from every visit.
        :param features: for "LinearPolicy", as `LinearSARSA` takes them.
        :param visit_scale: c in the step size c / (c - 1 + visits). 1 gives the sample average.
        :param learning_rate_decay: a factor on the step size after each episode.
        :param initial_value: every value before learning.
        :param track_error: keep the exact error after every episode in `errors`.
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

    def _prediction_credit(self, values: Values) -> Credit:
        memory, shape = self.run_state.memory, values.weights.shape
        episodes = self._episodes(values)
        sampling: OnPolicy | ImportanceSampling = OnPolicy()
        if self.behaviour_policy is None:
            memory.pop("episode_ratios", None)
        else:
            if "episode_ratios" not in memory:  # any steps so far were on-policy
                memory["episode_ratios"] = np.ones((episodes.lengths.max(), self.n_envs))
            sampling = ImportanceSampling(
                self.importance_sampling == "weighted",
                memory.growing("episode_ratios", episodes.returns.shape, np.float64),
                self._memory.array("mean_ratios", shape, np.float64),
            )
        is_updated = memory.array("episode_is_updated", shape, np.bool_)
        first_visit = self.first_visit and self._has_table()
        return WholeEpisode(episodes, sampling, 1.0, first_visit, is_updated)

    def _waits_for_returns(self) -> bool:
        return True
