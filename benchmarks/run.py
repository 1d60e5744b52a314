"""Print the benchmark table: `python benchmarks/run.py [AREA ...]`.

An area is a file `bench_AREA.py` here, whose `rows()` yields `Row`s. All runs on one core.
"""

import importlib
import multiprocessing
import os
import sys
from pathlib import Path

from harness import Row

AREAS = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)


def figure(value: float, unit: str) -> str:
    if value >= 1e6:
        return f"{value / 1e6:.3g} M {unit}"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def cells(row: Row) -> list[str]:
    ours = figure(row.ours, row.unit)
    if row.peer is None:
        if row.target is None:
            return [row.work, ours, "", "", ""]
        verdict = "" if row.ours <= row.target else " (missed)"
        return [row.work, ours, "", "", f"at most {row.target:g}{verdict}"]
    target = "" if row.target is None else f"{row.target:g}x"
    if row.theirs is None:
        return [row.work, ours, f"{row.peer}: not installed, skipped", "", target]
    ratio = row.ours / row.theirs
    verdict = " (missed)" if row.target is not None and ratio < row.target else ""
    peer = f"{row.peer}: {figure(row.theirs, row.unit)}"
    return [row.work, ours, peer, f"{ratio:,.{0 if ratio >= 100 else 2}f}x", target + verdict]


def print_rows(area: str) -> None:
    module = importlib.import_module(f"bench_{area}")
    if hasattr(os, "sched_setaffinity") and not getattr(module, "USES_ALL_CORES", False):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for row in module.rows():
        print("| " + " | ".join(cells(row)) + " |", flush=True)


def main() -> None:
    areas = sys.argv[1:] or AREAS
    if unknown := set(areas) - set(AREAS):
        sys.exit(f"Unknown area {unknown.pop()!r}. The areas are {', '.join(AREAS)}.")
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # which can halve BLAS's speed
        os.environ.pop(variable, None)
    print("| Work | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|")
    sys.stdout.flush()
    for area in areas:  # a process each, so that one's threads and heap do not slow the next
        process = multiprocessing.get_context("spawn").Process(target=print_rows, args=[area])
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"The area {area} failed.")


if __name__ == "__main__":
    main()
