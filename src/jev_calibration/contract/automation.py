"""The automation region: the answers on which the application acts without a person."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from jev_calibration.arrays import Flags, Ints, billionths
from jev_calibration.contract.scalars import Price, Section, Share
from jev_calibration.errors import listing


class Cost(Section, frozen=True, kw_only=True):
    """What a wrong automated answer costs, and what a review costs."""

    error: Price
    review: Price


class Automation(Section, frozen=True, kw_only=True):
    """When the application acts on Jev's answer without a person."""

    threshold: Share | None = None
    exclude: str | list[str] = []
    yes_at: Annotated[float, Meta(title="a number from 0.5 to 1", ge=0.5, le=1)] | None = None
    no_at: Annotated[float, Meta(title="a number from 0 to under 0.5", ge=0, lt=0.5)] | None = None
    cost: Cost | None = None

    @property
    def excluded(self) -> list[str]:
        return [self.exclude] if isinstance(self.exclude, str) else self.exclude

    @property
    def spans(self) -> list[tuple[float, float]]:
        """The lowest and highest score of each stretch that is automated."""
        ends = ((0, self.no_at), (self.yes_at, 1), (self.threshold, 1))
        return [(low, high) for low, high in ends if low is not None and high is not None]

    @property
    def description(self) -> str:
        ends = {
            "from {:g} up": self.threshold,
            "yes from {:g} up": self.yes_at,
            "no from {:g} down": self.no_at,
        }
        text = ", ".join(phrase.format(end) for phrase, end in ends.items() if end is not None)
        return text + (f", except {listing(self.excluded)}" if self.excluded else "")

    def covers(self, score: Ints) -> Flags:
        inside = np.zeros(len(score), bool)
        for low, high in self.spans:
            inside |= (score >= billionths(low)) & (score <= billionths(high))
        return inside

    def misfit(self, primitive: str) -> str | None:
        """Why these keys cannot describe a question of this type."""
        sided = self.yes_at is not None or self.no_at is not None
        if primitive == "noul" and (not sided or self.threshold is not None or self.exclude):
            problem = "a Noul's automation takes `yes_at`, `no_at` or both"
            return f"{problem}, and no `threshold` or `exclude`."
        if primitive != "noul" and (sided or self.threshold is None):
            problem = f"a {primitive.title()}'s automation takes `threshold`"
            return f"{problem}; `yes_at` and `no_at` are for a Noul."
        return None
