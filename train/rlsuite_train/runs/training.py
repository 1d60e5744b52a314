"""Training that can stop at any moment and go on later, without leaving the fused loop."""

import contextlib
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, CallbackList

from rlsuite_agents.sb3_policy import normalizer_in
from rlsuite_train.data_files import FilesRead, conflicting_files
from rlsuite_train.episodes import EpisodeRecorder, solved_score
from rlsuite_train.experiment import Experiment
from rlsuite_train.fingerprint import Fingerprint
from rlsuite_train.metrics import RETURN
from rlsuite_train.runs import own_state
from rlsuite_train.runs.checkpoints import load_checkpoint, save_checkpoint
from rlsuite_train.runs.folder import MODEL, save_model, saved_facts
from rlsuite_train.runs.progress import LatestValues, Progress, Row
from rlsuite_train.runs.watcher import Watcher

CHECKPOINT_SECONDS = 30.0
_SAVING_SHARE = 0.05  # of the time, at most, however large the replay buffer is


class Training:
    """The model of a run's folder, new or from its last checkpoint, with its callbacks."""

    def __init__(self, experiment: Experiment, folder: Path, on_row: Callable[[Row], None]) -> None:
        self.experiment, self.folder = experiment, folder
        self.env, agent = experiment.scorer.env, experiment.algorithm
        self._files = FilesRead()
        with self._files:
            prints = Fingerprint(experiment.env_code()), Fingerprint(agent.maker)
            checkpoint = load_checkpoint(folder, experiment)
            self.model: Any = checkpoint[0] if checkpoint else experiment.make_model()
        if normalizer_in(self.model):
            raise ValueError(
                f"{experiment.algo} wraps its env in VecNormalize, whose statistics a run does not "
                "save, so its model could not be resumed, scored or played. Use rlsuite compare"
            )
        self.env_code, self.agent_code = (p.digest if p.has_foreign_code else None for p in prints)
        self._files.with_modules = any(each.imports_by_name for each in prints)
        self._earlier_inputs: dict[str, str] = {}
        self.recorder = EpisodeRecorder(solved_score(self.env))
        self.preset_callbacks = experiment.callbacks()
        self.stop_signal: int | None = None
        self.was_stopped = self.has_ended = False
        self._watcher: Watcher | None = None
        self.metric = experiment.scorer.metric_for([agent.maker])
        self.gamma = experiment.scorer.gamma_for(self.model) if self.metric == RETURN else 1.0
        self.progress = Progress(experiment, self.recorder, on_row, self.gamma, self.metric)
        self.model.set_logger(LatestValues(self.model))
        if checkpoint and checkpoint[1]:
            self._restore(checkpoint[1])
        path = folder / MODEL
        self.kept_steps: int = saved_facts(experiment, path)["steps"] if path.exists() else 0

    def watch_after(self, episodes: int) -> None:
        self._watcher = Watcher(self.experiment, episodes, self.progress)

    def run(self) -> None:
        """Train to the end, or until a signal comes: then `was_stopped`, with a checkpoint."""
        with contextlib.ExitStack() as stack:
            stack.callback(self.model.logger.close)
            if self._watcher:
                stack.callback(self._watcher.stage.close)
            with self._files:
                self._learn()
            self.has_ended = not self.was_stopped
            if self.was_stopped:
                self.checkpoint()
            elif self._watcher:
                self._watcher.show()

    def checkpoint(self) -> None:
        """Save all that it takes to go on. If that fails, the last checkpoint stays."""
        if self.experiment.algorithm.is_plain:
            return
        record = {
            "env_code": self.env_code,
            "agent_code": self.agent_code,
            "inputs": self._inputs(),
            "has_ended": self.has_ended,
            "env_has_changed": self.experiment.scorer.changed_env(self.model) is not None,
            "episodes": self.recorder.state(),
            "rows": self.progress.rows,
            "seconds": self.progress.stopwatch.seconds,
            "own_state": own_state.state_of(self.model),
            "recent": [[each["r"], each["l"]] for each in self.model.ep_info_buffer or ()],
            "aids": [_counters(callback) for callback in self.preset_callbacks],
        }
        try:
            save_checkpoint(self.folder, self.experiment, self.model, record)
            self.keep_model()
        except OSError as error:
            print(f"Could not save at step {self.model.num_timesteps:,}: {error}", file=sys.stderr)

    def keep_model(self) -> bool:
        """Write the model that `rlsuite play` shows, unless the one there has trained longer."""
        if self.model.num_timesteps < self.kept_steps:
            return False
        if not self.experiment.algorithm.is_plain:
            save_model(self.experiment, self.model, self.folder / MODEL)
        return True

    @contextlib.contextmanager
    def signals_deferred(self) -> Iterator[None]:
        """A signal asks for a stop at the next step. A second Ctrl-C does not wait."""

        def ask_to_stop(number: int, _: object) -> None:
            if self.stop_signal == number == signal.SIGINT:
                raise KeyboardInterrupt
            self.stop_signal = number
            if self._watcher:  # it may be paused
                self._watcher.stage.viewer.closed = True

        is_main = threading.current_thread() is threading.main_thread()
        with contextlib.ExitStack() as stack:
            for number in _stop_signals() if is_main else ():
                stack.callback(signal.signal, number, signal.signal(number, ask_to_stop))
            yield

    def _learn(self) -> None:
        model, watchers = self.model, [self._watcher] if self._watcher else []
        callback = _Supervisor(
            self, [self.recorder, *self.preset_callbacks, self.progress, *watchers]
        )
        try:
            with self.progress.stopwatch.running():
                if self.has_ended:
                    model.learn(0, callback, reset_num_timesteps=False)
                else:
                    self.experiment.learn(model, callback, self.recorder)
        except (AssertionError, RuntimeError, TypeError, ZeroDivisionError) as error:
            if not self.experiment.algorithm.is_stock:
                raise
            # Stock algorithms meet many a bad setting only here.
            where = f"{self.experiment.algo} failed at step {model.num_timesteps:,}"
            raise ValueError(f"{where}; check its settings: {error}") from error

    @property
    def _is_foreign(self) -> bool:
        return bool(self.env_code or self.agent_code)

    def _inputs(self) -> dict[str, str]:
        """The hashes of the files that a user's own env or agent has read, but never written."""
        read = self._earlier_inputs | self._files.digests() if self._is_foreign else {}
        folder = self.folder.absolute()
        names = [name for name in read if not Path(name).absolute().is_relative_to(folder)]
        return {name: read[name] for name in names if name not in self._files.written}

    def _restore(self, record: dict[str, Any]) -> None:
        self._earlier_inputs = record.get("inputs", {})
        changed = [
            f"The {what}'s code"
            for what, code in (("env", self.env_code), ("agent", self.agent_code))
            if record.get(f"{what}_code", code) != code
        ]
        if changed := changed or conflicting_files(
            self._earlier_inputs if self._is_foreign else {}
        ):
            raise ValueError(
                f"{changed[0]} has changed since the run in {self.folder} began, and --resume "
                "finishes a run only as it was begun. Undo the change, or start a new run"
            )
        if "own_state" in record and (lost := own_state.restore(self.model, record["own_state"])):
            print(
                f"The agent's {', '.join(lost)} could not be saved, and start anew.",
                file=sys.stderr,
            )
        if record.get("env_has_changed"):
            print(
                "The env had changed during the run, as a curriculum does. That could not be "
                "saved, so the env starts anew, and the run will differ from an unbroken one.",
                file=sys.stderr,
            )
        if self.experiment.algorithm.is_stock:  # SB3 pickles the episodes that it averages over
            recent = ({"r": each, "l": length} for each, length in record.get("recent", ()))
            window = self.model._stats_window_size
            self.model.ep_info_buffer = deque(recent, window)
            self.model.ep_success_buffer = deque(maxlen=window)
        self.has_ended = record.get("has_ended", False)
        self.recorder.restore(record["episodes"])
        self.progress.rows, self.progress.stopwatch.seconds = record["rows"], record["seconds"]
        for callback, counters in zip(self.preset_callbacks, record["aids"], strict=True):
            vars(callback).update(counters)


class _Supervisor(CallbackList):
    """Saves and stops only once every other callback has seen the step, and none ended the run."""

    fuses = True

    def __init__(self, training: Training, callbacks: list[BaseCallback]) -> None:
        super().__init__(callbacks)
        self.training = training
        self.save_at = time.monotonic() + CHECKPOINT_SECONDS

    def _on_step(self) -> bool:
        training = self.training
        if not super()._on_step():
            return False
        if training.stop_signal is not None:
            training.was_stopped = True
        elif (began := time.monotonic()) >= self.save_at:
            with training.progress.stopwatch.paused():
                training.checkpoint()
            took = time.monotonic() - began
            self.save_at = began + max(CHECKPOINT_SECONDS, took / _SAVING_SHARE)
        return not training.was_stopped


def _stop_signals() -> list[int]:
    """SIGHUP comes when the terminal closes, unless `nohup` has it ignored."""
    hangs_up = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if hangs_up else [])]


def _counters(callback: BaseCallback) -> dict[str, Any]:
    kinds = int | float | np.ndarray
    return {name: each for name, each in vars(callback).items() if isinstance(each, kinds)}
