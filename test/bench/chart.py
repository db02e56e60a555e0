# SPDX-License-Identifier: MIT
"""A bar chart of the ladder, as SVG."""

from dataclasses import dataclass
from html import escape

WIDTH, LABELS, VALUES, ROW, TOP = 760, 190, 90, 20, 56
COLOURS = {"ublk": "#1f6fb5", "variant": "#7fb0dc", "kernel": "#55595e"}
PEER_COLOUR = "#d08a2e"


@dataclass(frozen=True)
class Bar:
    group: str
    label: str
    family: str
    value: float
    spread: float


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar_chart(title: str, subtitle: str, bars: list[Bar]) -> str:
    """The bars come in order, those of one group together. Whiskers show the spread."""
    scale = (WIDTH - LABELS - VALUES) / max(bar.value + bar.spread for bar in bars)
    parts = [text(12, 24, title, 'font-size="16" font-weight="bold"'),
             text(12, 43, subtitle, 'fill="#555"')]
    y, group = TOP, ""
    for bar in bars:
        if bar.group != group:
            group, y = bar.group, y + ROW + 6
            parts.append(text(12, y - 6, group, 'font-weight="bold"'))
        low, high = (LABELS + max(bar.value + s, 0) * scale for s in (-bar.spread, bar.spread))
        parts += [
            text(LABELS - 8, y + 13, bar.label, 'text-anchor="end"'),
            f'<rect x="{LABELS}" y="{y + 2}" width="{bar.value * scale:.1f}" height="{ROW - 5}" '
            f'fill="{COLOURS.get(bar.family, PEER_COLOUR)}"/>',
            f'<path d="M{low:.1f} {y + 9.5}H{high:.1f}" stroke="#000"/>',
            text(high + 6, y + 13, f"{bar.value:,.{1 if bar.value < 100 else 0}f}")]
        y += ROW
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 12}" '
            'font-family="sans-serif" font-size="12">\n'
            '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n")
