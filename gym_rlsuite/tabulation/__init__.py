"""The exact table of an ordinary Gymnasium env, found by running its own `reset` and `step`."""

from gym_rlsuite.tabulation.api import tabulate, task_of

__all__ = ["tabulate", "task_of"]
