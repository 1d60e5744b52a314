"""`python -m rlsuite_train.zoo train|enjoy [the zoo's options]`, or `hyperparams DIR`."""

import argparse
import sys
import tempfile
from pathlib import Path

from gym_rlsuite.registry import ENV_IDS
from rlsuite_train.algorithms import ALGORITHMS, algorithm

OURS = [name for name in ALGORITHMS if algorithm(name).is_ours]


def register() -> None:
    """Tell the zoo of our agents."""
    from rl_zoo3 import ALGOS
    from rl_zoo3.callbacks import SaveVecNormalizeCallback
    from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER

    from rlsuite_train.zoo.hyperparameters import STANDS_IN_FOR

    ALGOS.update({name: algorithm(name).maker for name in OURS})
    for ours, theirs in STANDS_IN_FOR.items():
        HYPERPARAMS_SAMPLER[ours] = HYPERPARAMS_SAMPLER[theirs]
        HYPERPARAMS_CONVERTER[ours] = HYPERPARAMS_CONVERTER[theirs]
    # It does nothing without a VecNormalize, and with one nothing fuses.
    SaveVecNormalizeCallback.fuses = True  # type: ignore[attr-defined]


def train(arguments: list[str]) -> None:
    from rl_zoo3.train import train as zoo_train

    from rlsuite_train.zoo.hyperparameters import KNOWN_IDS, write_hyperparameters

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--algo", default="ppo")
    parser.add_argument("--env", default="CartPole-v1")
    chosen, _ = parser.parse_known_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        defaults = []
        if chosen.algo in OURS or (chosen.algo in ALGORITHMS and chosen.env in ENV_IDS):
            path = write_hyperparameters(chosen.algo, Path(folder), {chosen.env} & set(KNOWN_IDS))
            defaults = ["--conf-file", str(path)]
        sys.argv[1:] = [*defaults, *arguments]  # the user's come later, and win
        zoo_train()


def enjoy(arguments: list[str]) -> None:
    from rl_zoo3.enjoy import enjoy as zoo_enjoy

    sys.argv[1:] = ["--folder", "logs", *arguments]  # where train writes
    zoo_enjoy()


def hyperparams(arguments: list[str]) -> None:
    from rlsuite_train.zoo.hyperparameters import write_hyperparameters

    parser = argparse.ArgumentParser(description="Write a file for each agent, to edit.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args(arguments).folder
    for name in OURS:
        print(write_hyperparameters(name, folder))


def main(arguments: list[str]) -> None:
    commands = {"train": train, "enjoy": enjoy, "hyperparams": hyperparams}
    if not arguments or arguments[0] not in commands:
        sys.exit(f"Usage: python -m rlsuite_train.zoo {'|'.join(commands)} ...")
    try:
        register()
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}. RL Zoo comes with: pip install 'gym-rlsuite[zoo]'")
    try:
        commands[arguments[0]](arguments[1:])
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
