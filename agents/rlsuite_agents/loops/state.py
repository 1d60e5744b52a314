"""All that a loop knows of an agent: the state of its run, and a `Setup` to go on with."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.twins import Twin
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.core.memory import Memory
from rlsuite_agents.loops.episode_history import EpisodeHistory
from rlsuite_agents.loops.masks import ActionMasks, Mask
from rlsuite_agents.loops.watch import EnvWatch

_KEPT_INFO = ("TimeLimit.truncated", "terminal_observation", "is_success")


@dataclass(slots=True)
class Step:
    """A step of every sub-environment, as a VecEnv gives it. Callbacks may edit it in place."""

    observation: Any
    actions: np.ndarray
    new_obs: Any
    rewards: np.ndarray
    dones: np.ndarray
    infos: Any
    original_observation: Any = None
    """`observation` before a `VecNormalize` rescaled it."""
    masks: "ActionMasks | list[tuple[Mask, Mask]] | None" = None
    """Where to read them, or each one's mask after the step and at the next episode's start."""
    is_overtaken: bool = False
    """`_last_obs` has been set since, so training goes on from that and not from `new_obs`."""

    def read_masks(self) -> None:
        """Read them now, before the env moves on."""
        if isinstance(masks := self.masks, ActionMasks):
            self.masks = [
                (masks.after_step(env, info, done), masks.at_start(env) if done else None)
                for env, (info, done) in enumerate(zip(self.infos, self.dones, strict=True))
            ]

    def as_plain_data(self) -> dict[str, Any]:
        self.read_masks()
        infos = [{key: info[key] for key in _KEPT_INFO if key in info} for info in self.infos]
        for kept, info in zip(infos, self.infos, strict=True):
            if "episode" in info:
                kept["episode"] = {key: info["episode"][key] for key in "rlt"}
        return {name: getattr(self, name) for name in self.__slots__} | {"infos": infos}


@dataclass
class RunState:
    """What lasts from one call of `learn` to the next."""

    steps: int = 0
    episodes: int = 0
    asked_episodes: int | None = None
    planned_episodes: int | None = None
    """What `learn` was asked for, and the count at which it will stop. None if it goes by steps."""
    history: EpisodeHistory = field(default_factory=EpisodeHistory)
    recent_episodes: Any = None  # SB3's `ep_info_buffer`: a deque, from the first `learn` on
    recent_successes: Any = None
    observation: Any = None
    """What the sub-environments last showed the learner."""
    memory: Memory = field(default_factory=Memory)
    """The learner's arrays that concern the episodes in progress."""
    pending: Step | None = None
    """A step that the env has made, and the learner has yet to see."""
    needs_reset: bool = True
    """The env is not where the learner left it."""
    needs_start: bool = True
    """The learner has yet to choose its actions for `observation`."""
    is_mid_step: bool = False
    keeps_policy: bool = False
    """On a stop, leave the last step pending, so that the policy is the one that was judged."""
    revision: int = 0
    """Rises whenever the agent is changed, which outdates its `Setup`."""
    env_watch: EnvWatch | None = None
    saved_envs: list[dict[str, Any]] | None = None
    """From a model file: the sub-environments' episodes, until an env comes to go on with them."""
    grounds: Any = None
    """What `Setup.grounds` gave when the next actions had just been chosen."""
    infos: dict[int, Any] = field(default_factory=dict)
    """By sub-environment, the last that held an action mask."""

    def begin(self, is_new_run: bool, n_recent: int) -> None:
        """For a call of `learn`, once `asked_episodes` is set."""
        if is_new_run or self.recent_episodes is None:
            self.keep_episodes([], [], n_recent)
        if is_new_run:
            self.steps = self.episodes = 0
            self.history, self.needs_reset = EpisodeHistory(), True
        more = self.asked_episodes
        self.planned_episodes = None if more is None else self.episodes + more

    def start_from(self, observation: Any) -> None:
        """Take it for what the env now shows. As in SB3, None asks for a reset."""
        self.observation = observation
        self.needs_reset, self.needs_start = observation is None, True
        if self.pending is not None:
            self.pending.is_overtaken = True
        if self.env_watch is not None:
            self.env_watch.mark()

    def next_actions(self, n_envs: int) -> np.ndarray:
        """Counted from 0."""
        return self.memory.array("actions", (n_envs,), np.int64)

    def keep_episodes(
        self, episodes: Iterable[dict[str, Any]], successes: Iterable[bool], count: int
    ) -> None:
        self.recent_episodes = deque(episodes, maxlen=count)
        self.recent_successes = deque(successes, maxlen=count)

    def notice_env_use(self) -> None:
        """Call it after a user's code, which may have stepped or reset the env."""
        if self.env_watch is not None and not self.is_mid_step and self.env_watch.was_used():
            self.needs_reset = True
            if self.pending is not None and self.env_watch.step_needs_env(self.pending.masks):
                self.pending = None


def observing_vectors(twin: Twin) -> Dynamics:
    """The env's dynamics, observing flat arrays."""
    if (table := twin.observations) is None:
        return twin.dynamics
    return twin.observing(table.reshape(len(table), -1))


class Setup(NamedTuple):
    """The agent as it stands now. It holds until `revision` rises or `has_changed()`."""

    env: VecEnv
    action_space: spaces.Discrete
    learner: Learner
    is_compiled: bool
    encode: Callable[[Any], Any]
    """Turns one observation into what the learner takes."""
    adapt: Callable[[Twin], Dynamics | str]
    """Gives dynamics that observe what `encode` would, or why there are none."""
    replace_action: Callable[[int, int], None]
    """Tells the learner that a sub-environment's last action was another."""
    uses_masks: bool
    fused: bool | Literal["auto"]
    why_not_fused: str | None
    has_changed: Callable[[float], bool]
    """Looks again after a user's code, and reads the schedules for so many steps ahead."""
    grounds: Callable[[], Any]
    """What actions are chosen by: the observation, its values and the exploration settings."""
    dump_logs: Callable[[bool], None] | None
    """Is told whether to print them too. None if nobody would read them."""
    error_for: Callable[[int], Exception]
    most_steps: float = math.inf
    """How many steps the learner has room for."""
    longest_chunk: float = math.inf
    """The most rounds in one compiled call, where past rounds say little of the next ones."""
    publish: Callable[[], dict[str, Any]] | None = None
    """Brings the logger up to date for a callback, and gives more of its `locals`."""
    record_infos: Callable[[Any, np.ndarray], None] | None = None
    """A user's own way to keep the recent episodes."""
    settle: Callable[[], None] | None = None
    """Copies what a compiled `update` has assigned back to the agent, for a user's code to see."""
