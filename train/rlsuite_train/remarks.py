"""The remarks printed beside a score: its discount and its interval, from `Score.details`."""

from collections.abc import Iterable, Mapping
from typing import Any

from gym_rlsuite.rollout import takes_masks
from gym_rlsuite.twins import inspect_env
from rlsuite_train.algorithms import Algorithm
from rlsuite_train.sampling import STEP_CAP
from rlsuite_train.scoring import Scorer
from rlsuite_train.statistics import FEWEST_EPISODES, LEVEL, rate_interval

TABULATE_ADVICE = (
    "The env has an exact table. With --tabulate (in Python, tabulate=True) agents train on that, "
    "and ours run compiled."
)


def discount_text(gamma: float, before: str = ", ") -> str:
    """Empty if there is no discount."""
    return f"{before}discounted by {gamma}" if gamma < 1 else ""


def return_remark(details: Mapping[str, Any]) -> str:
    count = details.get("test_episodes")
    if count is None:
        remark = "exact"
    elif count < FEWEST_EPISODES:
        remark = f"from {count} episodes; an interval takes {FEWEST_EPISODES}"
    elif details["return_low"] is None:
        others = rate_interval(0, count).high
        remark = (
            f"no interval: all {count:,} episodes were alike, but up to {others:.1%} may differ"
        )
    else:
        bounds = f"{details['return_low']:,.4f} to {details['return_high']:,.4f}"
        remark = f"{LEVEL:.0%} interval {bounds}, from {count:,} episodes"
    if cut_off := details.get("cut_off"):
        remark += f", {cut_off:,} cut off at {STEP_CAP:,} steps"
    return remark + discount_text(details.get("scoring_gamma", 1))


def success_remark(details: Mapping[str, Any]) -> str:
    if "success_low" not in details:
        return ""
    return f"{LEVEL:.0%} interval {details['success_low']:.1%} to {details['success_high']:.1%}"


def scoring_remarks(scorer: Scorer, agents: Iterable[Algorithm] = ()) -> list[str]:
    """Why a user's env has no regret or an odd one, and how it could train faster."""
    remarks, agents = [], list(agents)
    if scorer.task is None and inspect_env(scorer.env).unknown:
        remarks.append(f"Returns are sampled. {scorer.why_sampled.rstrip('.')}.")
    if scorer.why_no_optimum:
        remarks.append(f"Returns are exact, but there is no regret. {scorer.why_no_optimum}")
    unmasked = {
        each.maker.__name__
        for each in agents
        if each.is_stock and not takes_masks(None, each.maker.predict)
    }
    if unmasked and scorer.task and scorer.task.mdp.action_mask is not None:
        remarks.append(
            f"The optimum and our agents keep to the env's action mask, but "
            f"{', '.join(sorted(unmasked))} may play forbidden actions."
        )
    if scorer.trains_without_table and any(each.is_ours and not each.is_planner for each in agents):
        remarks.append(TABULATE_ADVICE)
    return remarks
