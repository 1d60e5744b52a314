"""Time the book's figures at full size, beside Figure 6.3: `python benchmarks/check_book.py [DIR]`.

The pictures go to DIR. All runs in this process, and times are processor seconds. They include
compiling, so run it twice if the cache is cold.
"""

import contextlib
import io
import os
import runpy
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import Row
from matplotlib import pyplot
from run import cells

from rlsuite_train.studies import figure_6_3

BOOK = Path(__file__).resolve().parents[1] / "train" / "examples" / "book"


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        work()
    return time.process_time() - start


def figure_6_3_seconds() -> float:
    """Estimated from what one more seed costs, since every seed of a sweep does the same work.

    That leaves out the fixed costs and the report, so it errs on the short side.
    """
    total, quick = 0.0, figure_6_3.sweeps(quick=True)
    for name, sweep in figure_6_3.sweeps(quick=False).items():
        quick[name](jobs=1)  # compiles
        one, two = (seconds(partial(sweep, seeds=seeds, jobs=1)) for seeds in (1, 2))
        total += (two - one) * sweep.keywords["seeds"]
    return total


def main() -> None:
    total = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch)
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(folder):
            for script in sorted(BOOK.glob("*.py")):
                taken = seconds(partial(runpy.run_path, os.fspath(script)))
                pyplot.close("all")
                print(f"{script.name}: {taken:.1f} s", flush=True)
                total += taken
    unit = figure_6_3_seconds()
    print(f"Together {total:.0f} s. Figure 6.3 would take {unit:.0f} s.")
    row = Row("All the book's other figures", "times Figure 6.3", total / unit, target=2)
    print("| " + " | ".join(cells(row)) + " |")


if __name__ == "__main__":
    main()
