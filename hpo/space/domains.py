"""The values that one parameter may take. Every domain maps to and from the unit interval."""

import math
from dataclasses import dataclass
from typing import Any, TypeGuard

from hpo.formatting import format_value
from hpo.space.parameters import Value


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


@dataclass(frozen=True)
class Choice:
    values: tuple[Value, ...]

    def __contains__(self, value: Value) -> bool:
        return value in self.values

    def __str__(self) -> str:
        return ", ".join(map(format_value, self.values))

    @property
    def size(self) -> float:
        return len(self.values)

    def get_value(self, position: float) -> Value:
        return self.values[max(0, min(int(position * len(self.values)), len(self.values) - 1))]

    def get_position(self, value: Value) -> float:
        return (self.values.index(value) + 0.5) / len(self.values)

    def find_nearest(self, value: Value) -> Value:
        """The closest choice to a number; anything else stays as it is."""
        numbers = list(filter(is_number, self.values))
        return (
            min(numbers, key=lambda number: abs(number - value))
            if numbers and is_number(value)
            else value
        )

    def list_values(self) -> tuple[Value, ...]:
        return self.values

    def to_document(self) -> dict[str, Any]:
        return {"choices": list(self.values)}


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    step: float | None = None

    def __contains__(self, value: Value) -> bool:
        if not (is_number(value) and self.low <= value <= self.high):
            return False
        steps = (value - self.low) / step if (step := self.step or int(self.is_integer)) else 0
        return abs(steps - round(steps)) < 1e-4

    def __str__(self) -> str:
        scale = " (log)" if self.log else f" (step {self.step:g})" if self.step else ""
        return f"{self.low:g} to {self.high:g}{scale}"

    @property
    def is_integer(self) -> bool:
        return all(isinstance(number, int) for number in (self.low, self.high, self.step or 1))

    @property
    def size(self) -> float:
        step = self.step or (1 if self.is_integer else 0)
        return math.floor((self.high - self.low) / step + 1e-9) + 1 if step else math.inf

    def get_value(self, position: float) -> Value:
        position = max(0.0, min(position, 1.0))
        if self.size < math.inf and not self.log:
            return self._get_nth_value(min(int(position * self.size), int(self.size) - 1))
        span = math.log(self.high / self.low) if self.log else self.high - self.low
        value = self.low * math.exp(position * span) if self.log else self.low + position * span
        # Digits beyond a few hundredths of the range would only make configs hard to read.
        digits = 2 - math.floor(math.log10(value * min(span, 1) if self.log else span))
        value = round(value) if self.is_integer else round(value, digits)
        return max(self.low, min(value, self.high))

    def get_position(self, value: Value) -> float:
        if not is_number(value):
            raise TypeError(f"{value!r} is not a number")
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        if self.size < math.inf:
            return ((value - self.low) / (self.step or 1) + 0.5) / self.size
        return (value - self.low) / (self.high - self.low)

    def find_nearest(self, value: Value) -> Value:
        if not is_number(value) or value in self:
            return value
        return self.get_value(self.get_position(max(self.low, min(value, self.high))))

    def list_values(self) -> tuple[Value, ...]:
        """Every value; only for a finite range."""
        return tuple(self._get_nth_value(index) for index in range(int(self.size)))

    def _get_nth_value(self, index: int) -> float:
        value = self.low + index * (self.step or 1)
        return value if self.is_integer else max(self.low, min(float(f"{value:.12g}"), self.high))

    def to_document(self) -> dict[str, Any]:
        extras = {"log": self.log, "step": self.step}
        return {"low": self.low, "high": self.high} | {
            key: extras[key] for key in extras if extras[key]
        }


Domain = Choice | Range
