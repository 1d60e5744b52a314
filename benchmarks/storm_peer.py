"""Storm, the model checker, on a `FiniteMDP`: its sound default method, to a relative 1e-6."""

import importlib.util
import multiprocessing
import time
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gym_rlsuite.exact import FiniteMDP

IS_INSTALLED = importlib.util.find_spec("stormpy") is not None
PRECISION = 1e-6


class Answer(NamedTuple):
    value: float  # at the start
    error: float  # the most by which Storm says that it can be wrong
    seconds: float  # of processor time, without building Storm's model


def storm_answer(mdp: FiniteMDP, gamma: float, time_out: float, repeats: int = 1) -> Answer | None:
    """None if Storm takes longer than `time_out` seconds, or has no query for such rewards."""
    import stormpy  # noqa: F401  (once, before the fork)

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(
        target=_check, args=(mdp, gamma, repeats, sender)
    )
    process.start()
    sender.close()
    try:
        has_query = receiver.recv()
        return receiver.recv() if has_query and receiver.poll(time_out * repeats) else None
    finally:
        process.kill()
        process.join()


def _check(mdp: FiniteMDP, gamma: float, repeats: int, sender) -> None:
    import stormpy

    start, end, goal = range(mdp.n_states, mdp.n_states + 3)
    target = np.select([mdp.terminated, mdp.next_state < 0], [end, start], mdp.next_state)
    shape = len(mdp.offsets) - 1, goal + 1
    moves = sparse.csr_array((gamma * mdp.probability, target, mdp.offsets), shape, copy=True)
    reward = np.add.reduceat(mdp.probability * mdp.reward, mdp.offsets[:-1])
    ending = moves @ np.eye(1, goal + 1, end)[0] + (1 - gamma)
    # Storm takes no negative reward. So we ask for the probability of a prize, or else for the
    # least cost, with the largest prize that an end pays taken off every end.
    prize = (reward[reward > 0] / ending[reward > 0]).max(initial=0)
    is_probability = prize > 0 and reward.min() >= 0
    has_query = is_probability or gamma < 1 or (reward[ending == 0] < 0).all()
    if not has_query:
        sender.send(False)
        return
    won = np.minimum(reward / prize, ending) if is_probability else 0 * reward
    moves = sparse.hstack([moves[:, :end], np.column_stack([ending - won, won])])
    last_rows = np.append(mdp.start, [0, 0, 0]), *np.eye(2, goal + 1, end)
    moves = sparse.vstack([moves, np.array(last_rows)], "csr")
    moves.sum_duplicates()
    moves.eliminate_zeros()
    builder = stormpy.datastructures.SparseMatrixBuilder(
        force_dimensions=False, has_custom_row_grouping=True
    )
    groups = [*range(0, shape[0], mdp.n_actions), *range(shape[0], shape[0] + 3)]
    builder.add_next_values(
        *(each.tolist() for each in (*moves.tocoo().coords, moves.data)), groups
    )
    labels = stormpy.models.StateLabeling(goal + 1)
    for label, state in [("init", start), ("end", end), ("goal", goal)]:
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    cost = [*np.maximum(prize * ending - reward, 0), 0, 0, 0]
    costs = {"cost": stormpy.models.SparseRewardModel(optional_state_action_reward_vector=cost)}
    model = stormpy.models.SparseMdp(
        stormpy.models.SparseModelComponents(builder.build(), labels, costs)
    )
    query = 'Pmax=? [F "goal"]' if is_probability else 'Rmin=? [F "end"]'
    [formula] = stormpy.parse_properties(query)
    environment = stormpy.environments.sound()
    sender.send(True)
    times = []
    for _ in range(repeats):
        began = time.process_time()
        result = stormpy.model_checking(
            model, formula, only_initial_states=True, environment=environment
        ).get_value(start)
        times.append(time.process_time() - began)
    value, scale = (prize * result, prize * result) if is_probability else (prize - result, result)
    sender.send(Answer(value, PRECISION * scale, min(times)))
