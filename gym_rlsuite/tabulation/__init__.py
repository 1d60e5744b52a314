"""The exact table of an ordinary Gymnasium env, found by running its own `reset` and `step`.

`graph` searches the states breadth first. For each state and action, `calls` restores a snapshot
of the env and steps it, and `branches` repeats that for every outcome of its random draws. Then
`table` builds the `FiniteMDP`, and `check` compares it with real episodes.

An attribute that changes is at first left out of the state, and the env is given an `Unread` value
in its place. If a rule uses that value, the attribute joins the state and the search restarts.
So logs and running totals cost nothing, and nothing that matters is left out.
"""

from gym_rlsuite.tabulation.api import tabulate, task_of

__all__ = ["tabulate", "task_of"]
