"""The advice on whether to evict now or to wait. Users store it: fields may be added, never changed."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

Reason = Literal["no-evictions", "waited-enough", "longest-hold", "strict-fifo", "clock", "harm"]


class Advice(BaseModel, frozen=True, defer_build=True):
    """The advice on whether to carry out a plan now or to wait. `reprieve.patience` has the rule."""

    evict: Literal["now", "not-before"]
    not_before: AwareDatetime = Field(description="When waiting has paid for today's harm, or now")
    at_latest: AwareDatetime = Field(description="When the hold ends whatever the harm, or now")
    reason: Reason
    message: str
    harm: float = Field(description="GPU-hours: the work lost, and a price for each eviction")
    waited_s: float
    longest_hold_s: float

    @property
    def holds(self) -> bool:
        return self.evict == "not-before"
