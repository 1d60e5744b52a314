"""SB3's `EvalCallback` without the sampling."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

import gymnasium as gym

from gym_rlsuite import checks, exact
from gym_rlsuite.exact.bellman import table_of
from gym_rlsuite.exact.play import Play
from gym_rlsuite.exact.policies import choices_of
from rlsuite_agents.callbacks.curve import CurveRecorder
from rlsuite_agents.files.archive import atomic_text_file
from rlsuite_agents.sb3_policy import on_raw_observations

_MODEL, _SCORE = "best_model.zip", "best_model.json"


class RegretCallback(CurveRecorder):
    """Logs `exact/return`, `exact/regret` and `exact/success_probability`, with any SB3 algorithm.

    It steps no env and draws no random number, so training is the same with it as without it.

    :param eval_env: an env with an exact model. It may be the training env.
    :param eval_freq: calls between evaluations. As in SB3, a call is one step of each sub-env.
    :param gamma: the discount of the return and the regret. By default there is none, except that
        an env that never ends and has no time limit is scored at the model's own. A discount is
        logged as `exact/gamma`.
    :param deterministic: False evaluates the policy as it explores, from its probabilities.
    :param best_model_save_path: a folder for `best_model.zip`, its score, and any
        `best_vecnormalize.pkl`. A resumed run replaces them only with a better model.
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
        super().__init__()
        self.eval_env = gym.make(eval_env) if isinstance(eval_env, str) else eval_env
        self.verbose, self.task = verbose, exact.model_of(self.eval_env)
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
        self._has_optimum = True

    def position(self) -> int:
        return self.n_calls

    def mark_after(self, position: int) -> float:
        return (position // self.eval_freq + 1) * self.eval_freq

    def _init_callback(self) -> None:
        self._follow_env()
        # A policy that cannot be evaluated is refused now, not eval_freq steps from now.
        choices_of(self._policy(), self.task.mdp, self.deterministic)
        if self.task.time_limit is None or self.task.mdp.has_hidden_state:
            self._check_optimum()
        if self.best_model_save_path is not None:
            (folder := Path(self.best_model_save_path)).mkdir(parents=True, exist_ok=True)
            if self.best is None and self.model.num_timesteps:
                self.best = self._saved_best(folder)

    def record(self, step: int, position: int) -> bool:
        self._follow_env()
        self._log(evaluation := self._evaluate())
        if self.best is not None and self.best.gamma != evaluation.gamma:
            self.best = None  # the model's gamma has changed, and returns at two do not compare
        if self.best is None or evaluation.expected_return > self.best.expected_return:
            self.best = evaluation
            if self.best_model_save_path is not None:
                self._save_best(Path(self.best_model_save_path), evaluation)
        goes_on = self.target_regret is None or evaluation.regret > self.target_regret
        return goes_on or self.stop_with_this_policy()

    def _follow_env(self) -> None:
        """A curriculum may have changed the rules, and returns under two sets do not compare."""
        before, task = self.task, exact.model_of(self.eval_env)
        if task != before:
            checksum, self.task = self._task_checksum(), task
            if self._task_checksum() != checksum:
                self.best = None

    def _save_best(self, folder: Path, evaluation: exact.Evaluation) -> None:
        self.model.save(folder / _MODEL)
        if normalizer := self.model.get_vec_normalize_env():
            normalizer.save(str(folder / "best_vecnormalize.pkl"))
        with atomic_text_file(folder / _SCORE) as file:
            json.dump({"task": self._task_checksum(), "figures": evaluation}, file)

    def _saved_best(self, folder: Path) -> exact.Evaluation | None:
        """What a resumed run has to beat, unless that was scored in another way."""
        if not ((folder / _MODEL).exists() and (folder / _SCORE).exists()):
            return None
        saved = json.loads((folder / _SCORE).read_text())
        best = exact.Evaluation(*saved["figures"])
        best.gamma = self._scoring_gamma()
        return best if saved["task"] == self._task_checksum() else None

    def _task_checksum(self) -> str:
        mdp, limit = self.task
        return table_of(mdp).digest(limit or 0, self._scoring_gamma(), self.deterministic)

    def _check_optimum(self) -> None:
        """An infinite one is refused, and so is an unknown one if training is to stop by it."""
        try:
            exact.optimal_return(
                self.task.mdp, self._scoring_gamma(), self.task.time_limit or False
            )
        except exact.HiddenState as error:
            if self.target_regret is not None:
                raise
            self._has_optimum = False
            warnings.warn(f"Returns are exact, but the regret is NaN. {error}", stacklevel=2)

    def _evaluate(self) -> exact.Evaluation:
        (mdp, limit), gamma = self.task, self._scoring_gamma()
        if self._has_optimum:
            options = {"deterministic": self.deterministic, "time_limit": limit or False}
            return exact.evaluate(mdp, self._policy(), gamma=gamma, **options)  # type: ignore[arg-type]
        play = Play(mdp, limit, choices_of(self._policy(), mdp, self.deterministic), gamma)
        found = exact.Evaluation(
            play.expected_return(), math.nan, math.nan, play.success_probability()
        )
        found.gamma = gamma
        return found

    def _scoring_gamma(self) -> float:
        mdp, limit = self.task
        return exact.scoring_gamma(mdp, self.model, self.gamma, limit or False)

    def _policy(self) -> Any:
        return on_raw_observations(self.model, self.task.mdp.observation_space)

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
