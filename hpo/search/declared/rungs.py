"""How long trials run when the space leaves their length to the search."""

import math
from dataclasses import dataclass

GROWTH_FACTOR = 3
MIN_RUNG, MAX_RUNG = -2, 4


@dataclass(frozen=True)
class RungSchedule:
    base_length: float

    def get_multiple(self, multiple: float) -> float:
        return round_length(self.base_length * multiple)

    def get_length(self, rung: int) -> float:
        return self.get_multiple(GROWTH_FACTOR**rung)

    def find_rung(self, length: float) -> int:
        rung = round(math.log(length / self.base_length, GROWTH_FACTOR))
        return max(MIN_RUNG, min(rung, MAX_RUNG))


def round_length(length: float) -> float:
    return float(f"{length:.2g}")
