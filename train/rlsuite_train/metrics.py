"""What an agent is judged by. All but the first are for agents or envs that it does not suit."""

from typing import NamedTuple


class Metric(NamedTuple):
    column: str  # in the tables
    noun: str
    of: str  # as an axis names it
    sign: int = 1  # -1 where lower is better


RETURN = Metric("return", "return", "Greedy return")
GAIN = Metric("gain", "reward per step", "Greedy reward per step")
VALUE_ERROR = Metric("value_error", "RMS error", "RMS error of the values", -1)
TRAINING_RETURN = Metric("training_return", "training return", "Training return")
