"""`rlsuite envs`."""

from typing import Any


def envs() -> None:
    """List the environments."""
    from gym_rlsuite.registry import ENV_IDS
    from rlsuite_train.environments import COMPILED_GYMNASIUM_IDS
    from rlsuite_train.terminal import console, print_table

    header = ["Id", "Observation", "Actions", "Time limit", "Exact"]
    print_table(map(_describe, ENV_IDS), header)
    console.print("\nAny Gymnasium id works too. These also run compiled:")
    console.print("  " + ", ".join(COMPILED_GYMNASIUM_IDS))


def _describe(env_id: str) -> list[str]:
    import gymnasium as gym

    from gym_rlsuite.exact import has_model

    env = gym.make(env_id)
    steps = gym.spec(env_id).max_episode_steps
    limit = (f"{steps:,}" if steps else "none").rjust(10)
    exact = "yes" if has_model(env) else "no"
    return [env_id, _size(env.observation_space), _size(env.action_space), limit, exact]


def _size(space: Any) -> str:
    if hasattr(space, "nvec"):
        return " x ".join(map(str, space.nvec))
    return str(space.n) if hasattr(space, "n") else f"{space.shape[0]} floats"
