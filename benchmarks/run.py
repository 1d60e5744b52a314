"""Print the benchmark table: `python benchmarks/run.py [AREA ...]`.

An area is a file `bench_AREA.py` here, whose `rows()` yields `Row`s. All runs on one core.
"""

import importlib
import os
import sys
from pathlib import Path

from harness import Row

AREAS = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)


def figure(value: float, unit: str) -> str:
    for size, prefix in ((1e6, " M"), (1e4, "")):
        if value >= size:
            return f"{value / size:.3g}{prefix} {unit}" if prefix else f"{value:,.0f} {unit}"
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


def main() -> None:
    areas = sys.argv[1:] or AREAS
    if unknown := set(areas) - set(AREAS):
        sys.exit(f"Unknown area {unknown.pop()!r}. The areas are {', '.join(AREAS)}.")
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"
    print("| Work | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for area in areas:
        module = importlib.import_module(f"bench_{area}")
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        if cores and not getattr(module, "USES_ALL_CORES", False):
            os.sched_setaffinity(0, {max(cores)})
        for row in module.rows():
            print("| " + " | ".join(cells(row)) + " |", flush=True)
        if cores:
            os.sched_setaffinity(0, cores)


if __name__ == "__main__":
    main()
