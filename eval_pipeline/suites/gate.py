"""The thresholds of a gate."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from eval_pipeline.model.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class Gate(Settings):
    """What the candidate must show before it may ship. null switches a check off."""

    candidate: str = ""
    """The engine that wants to ship. It can be left out when only one engine could be meant."""
    baseline: str | None = None
    """The engine to match or beat."""
    min_score: Share | None = None
    """The candidate's lowest mean score. A gate with no baseline needs it."""
    p95_seconds: PositiveFloat | None = 60
    """The candidate's highest 95th percentile of latency."""
    release_alpha: Annotated[float, Field(gt=0, lt=1)] | None = 0.05
    """The level at which being worse than the current release counts as significant."""
    min_cases: NonNegativeInt | None = 50
    """The fewest trusted cases, counted for both engines."""
    max_uncounted: Share | None = 0.05
    """The largest share of trusted cases that may go uncounted."""
    max_vacuous_gold: Share | None = 0.2
    """The largest share of gold results that are empty, all NULL or all zero."""
    max_baseline_failures: Share | None = 0.2
    """The largest share of the baseline's calls that end in error, timeout or no_answer."""

    @model_validator(mode="after")
    def _has_a_bar(self) -> Self:
        if self.baseline is None and self.min_score is None:
            raise ValueError("needs a `baseline` to compare with, or a `min_score`")
        if self.baseline == self.candidate:
            raise ValueError("has the same engine as `baseline` and `candidate`")
        return self

    @property
    def engines(self) -> list[str]:
        return [name for name in (self.baseline, self.candidate) if name]
