"""The solver beside QuantEcon and Storm, and exact evaluation beside sampling.

Set RLSUITE_TRACKS to a folder that holds R-track.txt and ring-5.track to time those too.
"""

import copy
import functools
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np
import storm_peer
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from harness import Row, rate
from scipy import sparse

from gym_rlsuite import exact

GAMMA, ERROR = 0.99, 1e-6
STORM_SECONDS = 10  # its time-out
LAKES = [(30, 0.9, 11), (50, 0.8, 0), (100, 0.7, 0), (100, 0.8, 0), (100, 0.9, 0), (100, 0.98, 0)]


def ring(size: int = 60, width: int = 10) -> list[str]:
    """A round track, cut by one wall between its start and its finish."""
    middle = size // 2
    radius = np.hypot(*(np.indices((size, size)) - middle + 0.5))
    cells = np.where((radius < middle - 1) & (radius > middle - 1 - width), ".", "#")
    for row, symbol in zip(cells[middle - 1 : middle + 2, :middle], "S#F", strict=True):
        row[row == "."] = symbol
    return ["".join(row) for row in cells]


def quantecon_problem(mdp: exact.FiniteMDP):
    """The same MDP in QuantEcon's sparse form, with one more state for the episode's end."""
    from quantecon.markov import DiscreteDP

    end, restart, n_pairs = mdp.n_states, mdp.n_states + 1, mdp.n_states * mdp.n_actions
    target = np.select([mdp.terminated, mdp.next_state < 0], [end, restart], mdp.next_state)
    moves = sparse.csr_array((mdp.probability, target, mdp.offsets), (n_pairs, end + 2))
    spread = sparse.vstack([sparse.eye_array(end + 1), [np.append(mdp.start, 0)]])
    moves = sparse.vstack([moves @ spread, np.eye(1, end + 1, end)])
    rewards = np.add.reduceat(mdp.probability * mdp.reward, mdp.offsets[:-1])
    states, actions = np.divmod(np.arange(n_pairs + 1), mdp.n_actions)
    return DiscreteDP(np.append(rewards, 0), sparse.csr_matrix(moves), GAMMA, states, actions)


def solver_row(name: str, track: object) -> Row:
    mdp = gym.make("Racetrack-v0", track=track, crash="harsh").unwrapped.mdp
    unseen = [copy.copy(mdp) for _ in range(5)]  # so that no call profits from an earlier one
    ours = rate(lambda: exact.solve(unseen.pop(), GAMMA, tolerance=ERROR), 1, 4)
    work = f"Solve {name}, harsh ({mdp.n_states:,} states)"
    if importlib.util.find_spec("quantecon") is None:
        return Row(work, "solves/s", ours, "QuantEcon", None, 2)
    solve = functools.partial(quantecon_problem(mdp).solve, epsilon=ERROR, max_iter=10_000)
    error = solve("mpi").v[:-1] - exact.solve(mdp, GAMMA).values[mdp.rows]
    assert abs(error).max() < ERROR
    methods = {f"mpi, k={k}": functools.partial(solve, "mpi", k=k) for k in (5, 10, 20)}
    if mdp.n_states < 20_000:  # on larger tracks these two fall much further behind
        # Its policy iteration can swap tied actions for ever, so it is let off early.
        methods["pi"] = functools.partial(solve, "pi", max_iter=10)
        methods["vi"] = functools.partial(solve, "vi")
    theirs, best = max((rate(method, 1, 2), label) for label, method in methods.items())
    return Row(work, "solves/s", ours, f"QuantEcon's best ({best})", theirs, 2)


def storm_row(name: str, mdp: exact.FiniteMDP, gamma: float) -> Row:
    """Both give the optimum at the start. There is a target where Storm takes over 10 ms."""
    unseen = [copy.copy(mdp) for _ in range(5)]
    ours = rate(lambda: exact.optimal_return(unseen.pop(), gamma), 1, 4)
    work = f"The optimum of {name}, gamma {gamma:g}"
    if not storm_peer.IS_INSTALLED:
        return Row(work, "solves/s", ours, "Storm", None, 2)
    storm = storm_peer.storm_answer(mdp, gamma, STORM_SECONDS)
    if storm is None:
        peer = f"Storm, stopped after {STORM_SECONDS} s"
        return Row(work, "solves/s", ours, peer, 1 / STORM_SECONDS, 2)
    if storm.seconds < 1:
        storm = storm_peer.storm_answer(mdp, gamma, STORM_SECONDS, repeats=4)
    assert abs(storm.value - exact.optimal_return(mdp, gamma)) <= storm.error + 1e-10
    target = 2 if storm.seconds > 0.01 else None
    return Row(work, "solves/s", ours, "Storm, sound", 1 / storm.seconds, target)


def evaluation_row(steps: int) -> Row:
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    from rlsuite_agents import QLearning

    env = Monitor(gym.make("Racetrack-R-harsh-v0"))
    model = QLearning("TabularPolicy", "Racetrack-R-harsh-v0", seed=0).learn(steps)
    ours = rate(lambda: [exact.evaluate(env, model) for _ in range(20)], 20)
    # A poor policy's episodes are long and vary widely. So the peer is timed by the step, and
    # charged for the steps that 100 episodes take on average.
    length = -exact.policy_return(env, model)

    def sample() -> int:
        env.reset(seed=0)
        episodes = int(np.clip(10_000 / length, 1, 100))
        return sum(evaluate_policy(model, env, episodes, return_episode_rewards=True)[1])

    theirs = rate(sample, sample() / (100 * length), 2)
    work = f"Exact evaluation on R, harsh, after {steps // 10**6} M steps"
    return Row(work, "evaluations/s", ours, "evaluate_policy, 100 episodes", theirs, 20)


def rows() -> Iterator[Row]:
    tracks: dict[str, object] = {"R": "R", "a 60 x 60 ring": ring()}
    if folder := os.environ.get("RLSUITE_TRACKS"):
        tracks |= {name: Path(folder, name) for name in ("R-track.txt", "ring-5.track")}
    for name, track in tracks.items():
        yield solver_row(name, track)
        mdp = gym.make("Racetrack-v0", track=track, crash="harsh").unwrapped.mdp
        yield storm_row(f"{name}, harsh", mdp, 1)
    for size, frozen, seed in LAKES:
        lake = gym.make("FrozenLake-v1", desc=generate_random_map(size, frozen, seed))
        name, mdp = f"a {size} x {size} lake, {frozen:.0%} frozen", exact.model_of(lake).mdp
        yield from (storm_row(name, mdp, gamma) for gamma in (1, GAMMA))
    yield from map(evaluation_row, (3_000_000, 30_000_000))
