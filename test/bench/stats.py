# SPDX-License-Identifier: MIT
"""The benchmark's arithmetic: pooled percentiles, noise floors, and the rule for a winner."""

import math
from collections import Counter
from dataclasses import dataclass
from statistics import mean
from typing import Mapping, Optional, Sequence

MIN_ROUNDS = 3


def pooled_percentiles(histograms: Sequence[Mapping[str, int]],
                       percents: Sequence[float]) -> list[int]:
    """Of all samples together, by nearest rank. Each histogram maps a value to its count."""
    pooled: Counter[int] = Counter()
    for histogram in histograms:
        pooled.update({int(value): count for value, count in histogram.items()})
    total, values = sum(pooled.values()), sorted(pooled)
    found = []
    for percent in percents:
        rank, seen, value = math.ceil(round(total * percent / 100, 6)), 0, 0
        for value in values:
            seen += pooled[value]
            if seen >= rank:
                break
        found.append(value)
    return found


def gap(a: float, b: float) -> float:
    return abs(a - b) / ((a + b) / 2)


def noise_floor(pairs: Sequence[tuple[float, float]]) -> Optional[float]:
    """From A/A pairs in order: the larger of the first gap and the RMS of the rest."""
    if len(pairs) < 1 + MIN_ROUNDS:
        return None
    first, *rest = (gap(a, b) for a, b in pairs)
    return max(first, math.sqrt(mean(g * g for g in rest)))


@dataclass(frozen=True)
class Series:
    name: str
    samples: Sequence[float]  # higher is better
    geometry: Mapping[str, int]
    semantics: str


def verdict(a: Series, b: Series, planned: int, floor: Optional[float]) -> str:
    """The winner's name, or "no winner" and why."""
    if a.semantics != b.semantics:
        return "no winner: different data semantics"
    if a.geometry != b.geometry:
        return "no winner: different geometry"
    if planned < MIN_ROUNDS:
        return f"no winner: fewer than {MIN_ROUNDS} rounds"
    if len(a.samples) < planned or len(b.samples) < planned:
        return "no winner: missing observations"
    if floor is None:
        return "no winner: no noise floor"
    if gap(mean(a.samples), mean(b.samples)) <= 2 * floor:
        return "no winner: within the noise"
    return max(a, b, key=lambda series: mean(series.samples)).name
