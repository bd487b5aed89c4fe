"""Keeping the plans that were used last, up to a number of bytes."""

from collections.abc import Hashable

from unfreeze.runtime.plan import Plan

LEAST_BUDGET = 256 << 20
LARGE_PLANS = 4
"""The budget is that many times the largest plan, so that a large model can take turns between signatures."""


class PlanCache:
    """`get` takes no lock; the caller lets only one thread `put` at a time."""

    def __init__(self) -> None:
        self._plans: dict[Hashable, Plan] = {}

    def get(self, key: Hashable) -> Plan | None:
        plan = self._plans.get(key)
        return plan if plan is not None and plan.touch() else None

    def put(self, key: Hashable, plan: Plan) -> None:
        plan.touch()
        plans = {k: p for k, p in self._plans.items() if p.is_current} | {key: plan}
        sizes = {k: p.nbytes for k, p in plans.items()}
        excess = sum(sizes.values()) - max(LEAST_BUDGET, LARGE_PLANS * max(sizes.values()))
        for oldest in sorted(plans, key=lambda k: plans[k].last_use):
            if excess <= 0:
                break
            excess -= sizes[oldest]
            del plans[oldest]
        self._plans = plans
