"""Check the solver on many hard models: `python benchmarks/check_exact.py lakes|mdps [COUNT]`.

Lakes are checked by plain backups and, if it is installed, by Storm. Small MDPs are checked by
trying every policy in exact fractions. The tests run the first few seeds of each.
"""

import sys
from collections import Counter
from pathlib import Path

import storm_peer

from gym_rlsuite import exact

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import hard_mdps

STORM_SECONDS = 0.5


def check_lake(seed: int) -> str:
    env, gamma = hard_mdps.random_lake(seed)
    value = hard_mdps.check_lake(env, gamma)
    mdp = exact.model_of(env).mdp
    storm = storm_peer.IS_INSTALLED and storm_peer.storm_answer(mdp, gamma, STORM_SECONDS)
    if not storm:
        return "right by backups"
    assert abs(value - storm.value) <= storm.error + 1e-10, (value, storm)
    return "right by backups and Storm"


def check_mdp(seed: int) -> str:
    is_bounded = hard_mdps.check_against_fractions(*hard_mdps.hard_transitions(seed))
    return "right" if is_bounded else "rightly called infinite"


def main() -> None:
    check = {"lakes": check_lake, "mdps": check_mdp}[sys.argv[1]]
    results: Counter[str] = Counter()
    for seed in range(int(sys.argv[2]) if len(sys.argv) > 2 else 1000):
        try:
            results[check(seed)] += 1
        except (AssertionError, ValueError, ArithmeticError) as error:
            results["WRONG"] += 1
            print(f"Seed {seed}: {error!r}", flush=True)
    print(dict(results))
    sys.exit(results["WRONG"] > 0)


if __name__ == "__main__":
    main()
