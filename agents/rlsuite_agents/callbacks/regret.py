"""SB3's `EvalCallback` without the sampling."""

import dataclasses
from pathlib import Path
from typing import Any

from gymnasium import spaces

from gym_rlsuite import checks, exact
from gym_rlsuite.exact.policies import choices_of
from rlsuite_agents.loops.pacing import PacedCallback, calls_until_multiple


class RegretCallback(PacedCallback):
    """Logs `exact/return`, `exact/regret` and `exact/success_probability`, with any SB3 algorithm.

    It steps no env and draws no random number, so training is the same with it as without it.

    :param eval_env: an env with an exact model. It may be the training env.
    :param eval_freq: calls between evaluations. As in SB3, a call is one step of each sub-env.
    :param gamma: the discount of the return and the regret. By default there is none, except that
        an env that never ends and has no time limit is scored at the model's own. A discount is
        logged as `exact/gamma`.
    :param deterministic: False evaluates the policy as it explores, from its probabilities.
    :param best_model_save_path: a folder for `best_model.zip`.
    :param target_regret: stop training once the regret is no more than this.
    """

    fuses = True

    def __init__(
        self,
        eval_env: Any,
        eval_freq: int = 10_000,
        *,
        gamma: float | None = None,
        deterministic: bool = True,
        best_model_save_path: str | Path | None = None,
        target_regret: float | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(verbose)
        self.task = exact.model_of(eval_env)
        self.eval_freq = checks.integer("eval_freq", eval_freq, 1)
        self.gamma = None if gamma is None else checks.number("gamma", gamma, 0, 1)
        self.deterministic = checks.choice("deterministic", deterministic, [True, False])
        self.best_model_save_path = best_model_save_path
        if target_regret is not None:
            checks.number("target_regret", target_regret, 0)
        self.target_regret = target_regret
        self.timesteps: list[int] = []
        self.evaluations: list[exact.Evaluation] = []
        self.best: exact.Evaluation | None = None

    def calls_until_due(self) -> float:
        return calls_until_multiple(self, self.eval_freq)

    def _init_callback(self) -> None:
        # A policy that cannot be evaluated is refused now, not eval_freq steps from now.
        choices_of(self._policy(), self.task.mdp, self.deterministic)
        if self.task.time_limit is None:  # and so is an infinite optimum
            exact.optimal_return(self.task.mdp, self._scoring_gamma())
        if self.best_model_save_path is not None:
            Path(self.best_model_save_path).mkdir(parents=True, exist_ok=True)

    def _on_step(self) -> bool:
        if self.n_calls % self.eval_freq:
            return True
        mdp, limit = self.task
        evaluation = exact.evaluate(
            mdp,
            self._policy(),
            gamma=self._scoring_gamma(),
            deterministic=self.deterministic,
            time_limit=limit or False,
        )
        self._log(evaluation)
        if self.best is not None and self.best.gamma != evaluation.gamma:
            self.best = None  # the model's gamma has changed, and returns at two do not compare
        if self.best is None or evaluation.expected_return > self.best.expected_return:
            self.best = evaluation
            if self.best_model_save_path is not None:
                self.model.save(Path(self.best_model_save_path, "best_model.zip"))
        goes_on = self.target_regret is None or evaluation.regret > self.target_regret
        return goes_on or self.stop_with_this_policy()

    def _scoring_gamma(self) -> float:
        mdp, limit = self.task
        return exact.scoring_gamma(mdp, self.model, self.gamma, limit or False)

    def _policy(self) -> Any:
        """The model, or under `VecNormalize` its probabilities for what it would be shown."""
        mdp, normalizer = self.task.mdp, self.model.get_vec_normalize_env()
        is_rescaled = normalizer is not None and isinstance(mdp.observation_space, spaces.Box)
        if not is_rescaled or self.model.observation_space.shape != mdp.observation_space.shape:
            return self.model
        shown = dataclasses.replace(mdp, observations=normalizer.normalize_obs(mdp.observations))  # type: ignore[union-attr,arg-type]
        actions, weights = choices_of(self.model.policy, shown, self.deterministic)
        return actions if self.deterministic else weights

    def _log(self, evaluation: exact.Evaluation) -> None:
        self.timesteps.append(self.num_timesteps)
        self.evaluations.append(evaluation)
        self.logger.record("exact/return", evaluation.expected_return)
        self.logger.record("exact/regret", evaluation.regret)
        self.logger.record("exact/success_probability", evaluation.success_probability)
        if evaluation.gamma < 1:
            self.logger.record("exact/gamma", evaluation.gamma)
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)
        if self.verbose:
            print(
                f"Step {self.num_timesteps:,}: return {evaluation.expected_return:,.4f}, "
                f"regret {evaluation.regret:,.4f}"
                + f", discounted by {evaluation.gamma}"
                * (evaluation.gamma < 1)
            )
