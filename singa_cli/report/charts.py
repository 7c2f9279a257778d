"""Axes in SVG, with room for lines and dots."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from singa.engine.arrays import Array
from singa.engine.nn.metrics import is_share
from singa.engine.text import number_text
from singa_cli.report.markup import Html, tag

WIDTH = 340
_RIGHT, _TOP, _BOTTOM = 14, 8, 34
_CHARACTER_WIDTH = 6
_ROUND_STEPS = (1, 2, 5, 10)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float
    text: Callable[[float], str]

    @classmethod
    def around(cls, numbers: Array, text: Callable[[float], str] = lambda number: number_text(number, 6)) -> Self:
        """From one round number to another."""
        low, high = float(numbers.min()), float(numbers.max())
        if low == high:
            low, high = min(0, 2 * low), max(0, 2 * high)
        rough = max(high - low, abs(high) * 1e-5) / 5 or 1
        power = 10.0 ** math.floor(math.log10(rough))  # NumPy cannot round a vast int.
        step = next(factor * power for factor in _ROUND_STEPS if factor * power >= rough * 0.999)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls(first * step, max(last, first + 1) * step, step, text)

    @classmethod
    def of_figures(cls, label: str, figures: Array) -> Self:
        return cls.around(figures, lambda share: f"{100 * share:.5g}%") if is_share(label) else cls.around(figures)

    def ticks(self) -> list[float]:
        counts = range(math.ceil(self.low / self.step - 1e-6), math.floor(self.high / self.step + 1e-6) + 1)
        return [count * self.step for count in counts]

    def share(self, numbers: Array) -> Array:
        return (numbers - self.low) / (self.high - self.low)


class Chart:
    def __init__(self, across: Axis, up: Axis, height: int) -> None:
        self._across, self._up, self._height = across, up, height
        self._left = 10 + _CHARACTER_WIDTH * max(len(up.text(tick)) for tick in up.ticks())

    def _x(self, numbers: Iterable[float]) -> list[float]:
        return _rounded(self._left + self._across.share(np.array(numbers)) * (WIDTH - _RIGHT - self._left))

    def _y(self, numbers: Iterable[float]) -> list[float]:
        return _rounded(self._height - _BOTTOM - self._up.share(np.array(numbers)) * (self._height - _BOTTOM - _TOP))

    def line(self, xs: Iterable[float], ys: Iterable[float], kind: str) -> Html:
        points = " ".join(f"{x},{y}" for x, y in zip(self._x(xs), self._y(ys), strict=True))
        return tag("polyline", points=points, class_=kind)

    def dots(self, xs: Iterable[float], ys: Iterable[float], kind: str) -> Html:
        """One path of strokes without length, which is far shorter to write than circles."""
        path = "".join(f"M{x} {y}h0" for x, y in zip(self._x(xs), self._y(ys), strict=True))
        return tag("path", d=path, class_=kind)

    def svg(self, title: str, caption: str, *marks: Html) -> Html:
        across, up, floor = self._across, self._up, self._height - _BOTTOM
        frame = []
        for tick, y in zip(up.ticks(), self._y(up.ticks()), strict=True):
            frame.append(tag("path", d=f"M{self._left} {y}H{WIDTH - _RIGHT}", class_="rule"))
            frame.append(tag("text", up.text(tick), x=self._left - 6, y=y, dy="0.35em", text_anchor="end"))
        for tick, x in zip(across.ticks(), self._x(across.ticks()), strict=True):
            frame.append(tag("text", across.text(tick), x=x, y=floor + 15, text_anchor="middle"))
        frame.append(tag("text", caption, x=(self._left + WIDTH - _RIGHT) / 2, y=floor + 31, text_anchor="middle"))
        return tag("svg", *frame, *marks, viewBox=f"0 0 {WIDTH} {self._height}", role="img", aria_label=title)


def _rounded(places: Array) -> list[float]:
    return list(places.round(1).tolist())
