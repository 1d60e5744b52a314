"""TD prediction (Sutton 1988; Sutton and Barto 2018, chapters 6, 7, 9, 11 and 12)."""

from typing import Any, Literal

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from rlsuite_agents.core.settings import Device
from rlsuite_agents.linear.features import FeatureSpec
from rlsuite_agents.prediction.agent import PredictionAgent
from rlsuite_agents.td.credit import Credit, Eligibility
from rlsuite_agents.td.policy import ValuePolicy
from rlsuite_agents.td.returns import OnPolicy, WholeEpisode
from rlsuite_agents.td.traces import Traces
from rlsuite_agents.td.values import Values


class TDPrediction(PredictionAgent):
    """V(s) moves towards r + gamma * V(s'), or towards an n-step return or a lambda-return."""

    traces: Literal["replacing", "accumulating", "true-online", "offline"]

    def __init__(
        self,
        policy: str | type[ValuePolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        target_policy: Any = None,
        behaviour_policy: Any = None,
        gamma: float = 0.99,
        n_steps: int = 1,
        trace_decay: float = 0.0,
        traces: Literal["replacing", "accumulating", "true-online", "offline"] = "replacing",
        features: FeatureSpec = None,
        visit_scale: float = 50.0,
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
        :param n_steps: the rewards summed before bootstrapping.
        :param trace_decay: lambda. 0 means no traces.
        :param traces: how lambda is applied. "accumulating" is the textbook's TD(lambda), and
            "offline" waits for the episode's end and uses the lambda-return itself.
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

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.traces in ("true-online", "offline") and (
            self.behaviour_policy is not None or self.n_steps > 1
        ):
            raise ValueError(f"traces={self.traces!r} takes neither behaviour_policy nor n_steps")

    @property
    def replacing_traces(self) -> bool:  # type: ignore[override]
        return self.traces == "replacing"

    def _prediction_credit(self, values: Values) -> Credit:
        memory = self.run_state.memory
        if self.traces == "offline":
            episodes, unused = self._episodes(values), np.zeros((0, 0), bool)
            return WholeEpisode(episodes, OnPolicy(), self.trace_decay, False, unused)
        Traces.forget(memory, "episode")
        if self.traces == "true-online":
            shape, gamma_lambda = (self.n_envs, len(self.weights), 1), self.gamma * self.trace_decay
            traces = Traces.create(memory, "trace", shape, gamma_lambda, False, is_guarded=True)
            return Eligibility(traces._replace(is_dutch=True))
        credit = self._credit()
        if isinstance(credit, Eligibility):
            return Eligibility(credit.traces._replace(caps_ratios=self._counts_visits()))
        return credit

    def _waits_for_returns(self) -> bool:
        return self.traces == "offline"
