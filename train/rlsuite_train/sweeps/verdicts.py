"""Who beats whom, and by how much, from a table of differences."""

import math

import pandas as pd

from rlsuite_train.sweeps.page import Section, Table
from rlsuite_train.sweeps.wording import interval_columns, listed, percent


def headline(ranked: list[str], pairs: pd.DataFrame, level: float) -> str:
    """Whom the leader beats and whom it does not, each with the margin to the nearest."""
    losers = pairs["first"].where(pairs["better"] == pairs["second"], pairs["second"])
    losers = losers[pairs["better"].notna()]
    # With infinite or missing returns, the highest mean may still lose its pair.
    leader = min(ranked, key=list(losers).count)
    beaten = [each for each in ranked if each in set(losers[pairs["better"] == leader])]
    level_with = [each for each in ranked if each not in (leader, *beaten)]
    by_pair, sentences = _both_ways(pairs), []

    def margin(other: str, form: str) -> str:
        gap, low, high = by_pair[leader, other][:3]
        found = (gap, low, high) if gap >= 0 else (-gap, -high, -low)
        (size,), (bounds,) = interval_columns([found])
        sure = f" ({percent(level)} interval {bounds})" if " to " in bounds else ""
        return form.format(size + sure) if math.isfinite(gap) and (gap or sure) else ""

    if len(beaten) == 1:
        sentences.append(f"{leader} does better than {beaten[0]}{margin(beaten[0], ', by {}')}.")
    elif beaten:
        them = listed(beaten) if len(beaten) <= 3 else f"{len(beaten)} of the others"
        lead = margin(beaten[0], "{}")
        sentences.append(f"{leader} does better than {them}.")
        sentences += [f"Its lead over {beaten[0]}, the nearest, is {lead}."] * bool(lead)
    if len(level_with) == 1:
        gap = margin(level_with[0], ": they differ by {}")
        sentences.append(f"{leader} and {level_with[0]} cannot be told apart{gap}.")
    elif level_with and losers.empty:
        gap = margin(level_with[-1], ": the first and last differ by {}")
        sentences.append(f"{listed([leader, *level_with])} cannot be told apart{gap}.")
    elif level_with:
        sentences.append(f"{leader} cannot be told apart from {listed(level_with, 'or')}.")
    return " ".join(sentences)


def difference_section(ranked: list[str], pairs: pd.DataFrame, level: float, of: str) -> Section:
    """The table of pairs, in the order of `ranked`, with the higher of each pair first."""
    by_pair = _both_ways(pairs)
    ordered = [(one, other) for at, one in enumerate(ranked) for other in ranked[at + 1 :]]
    if not ordered:
        return Section("Differences")
    names = [f"{one} minus {other}" for one, other in ordered]
    cells = interval_columns([by_pair[pair][:3] for pair in ordered])
    rows = list(zip(names, *cells, (by_pair[pair][3] for pair in ordered), strict=True))
    note = "An agent is called better only if the interval leaves out zero."
    if len(rows) > 1:
        note += f" The {len(rows)} intervals are widened to hold all together at {percent(level)}."
    if "test" in pairs and (pairs["test"] == "sign").any():
        note += (
            " Differences that are infinite, or all alike, have no interval: the sign test counts "
            "the seeds that each agent wins instead."
        )
    header = ["Pair", "Difference", f"{percent(level)} interval", "Verdict"]
    return Section("Differences", tables=[Table(f"Differences in {of}", header, rows, note)])


def _both_ways(pairs: pd.DataFrame) -> dict[tuple[str, str], tuple[float, float, float, str]]:
    by_pair = {}
    columns = pairs[["first", "second", "difference", "low", "high", "verdict"]]
    for first, second, gap, low, high, verdict in columns.itertuples(index=False):
        by_pair[first, second] = gap, low, high, verdict
        by_pair[second, first] = -gap, -high, -low, verdict
    return by_pair
