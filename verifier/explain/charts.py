"""Pictures of a proof: its nodes by depth, and the regions of its input splits."""

import heapq
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from checker.command import counted
from verifier.explain.markup import Content, Html, aside, rounded, span, table, tag
from verifier.explain.names import Names
from verifier.explain.shape import INPUT, NEURON, OTHER, Node, Shape

LEFT, TOP, WIDTH = 58, 10, 312  # of a chart's plot, whose right margin is TOP too
MAX_BARS, MAX_DRAWN, MAX_LISTED = 60, 500, 8
AXES_FROM = 32  # regions, whose splits choose the inputs to draw: later splits are too fine to see
LEGEND = {INPUT: "a split of an input", NEURON: "a split of a neuron", OTHER: "a case, a lemma or a shaved bound"}


def figure(height: int, marks: Content, x: tuple[str, str, str], y: tuple[str, str, str], *caption: Content) -> Html:
    """An axis is its low end, its name and its high end."""
    bottom, middle = TOP + height, TOP + height / 2
    labels = [
        tag("text", x[0], x=LEFT, y=bottom + 16),
        tag("text", x[1][:30], x=LEFT + WIDTH / 2, y=bottom + 16, text_anchor="middle"),
        tag("text", x[2], x=LEFT + WIDTH, y=bottom + 16, text_anchor="end"),
        tag("text", y[0], x=LEFT - 5, y=bottom, text_anchor="end"),
        tag("text", y[1][:30], transform=f"translate({LEFT - 10} {middle}) rotate(-90)", text_anchor="middle"),
        tag("text", y[2], x=LEFT - 5, y=TOP + 10, text_anchor="end"),
    ]
    box = f"0 0 {LEFT + WIDTH + TOP} {bottom + 24}"
    chart = tag("svg", marks, labels, viewBox=box, role="img", aria_label=f"{y[1]} against {x[1]}")
    return tag("figure", chart, tag("figcaption", *caption))


def rectangle(left: float, bottom: float, width: float, height: float, title: str, **more: object) -> Html:
    """From the plot's left edge, and down from its top."""
    sides = {"x": LEFT + left, "y": TOP + bottom - height, "width": width, "height": height}
    return tag("rect", tag("title", title), **{key: f"{value:.2f}" for key, value in sides.items()}, **more)


def depths(shape: Shape) -> Content:
    deepest = max((depth for depth, _ in shape.depths), default=0)
    if deepest < 3:
        return ""
    each, height = math.ceil(deepest / MAX_BARS), 130
    bars: list[Counter[str]] = [Counter() for _ in range(math.ceil(deepest / each))]
    for (depth, kind), count in shape.depths.items():
        bars[(depth - 1) // each][kind] += count
    most, step, marks = max(bar.total() for bar in bars) or 1, WIDTH / len(bars), []
    for place, bar in enumerate(bars):
        bottom = float(height)
        for kind in (kind for kind in LEGEND if bar[kind]):
            title = (
                f"depth {place * each + 1}{' and on' * (each > 1)}: {counted(bar[kind], 'node')} from {LEGEND[kind]}"
            )
            marks.append(rectangle(place * step, bottom, 0.85 * step, height * bar[kind] / most, title, class_=kind))
            bottom -= height * bar[kind] / most
    used = [kind for kind in LEGEND if any(bar[kind] for bar in bars)]
    legend = ([" ", tag("span", "■", class_=kind), f" {LEGEND[kind]}"] for kind in used)
    return figure(height, marks, ("1", "depth", str(deepest)), ("0", "nodes", f"{most:,}"), "Nodes made by", legend)


@dataclass(frozen=True)
class Region:
    node: Node
    limits: dict[int, tuple[float, float]]  # of the inputs that were narrowed on the way to it

    def __lt__(self, other: "Region") -> bool:
        return self.node.size > other.node.size


class Regions:
    """The top of the tree, down to where a neuron is first split."""

    def __init__(self, shape: Shape, names: Names) -> None:
        self.names, self.top, self.cases = names, Region(shape.main, {}), shape.steps["cases"]
        self.hull = np.array([names.problem.lower, names.problem.upper], float).T

    def side(self, region: Region, index: int) -> tuple[float, float]:
        return region.limits.get(index) or tuple(self.hull[index])

    def split_input(self, node: Node) -> int | None:
        assumes = node.children[0].assumes if node.children else None
        return assumes[0] if isinstance(assumes, tuple) and assumes[0] < len(self.hull) else None

    def parts(self, region: Region) -> list[Region]:
        """Of a disjunction, only the case with the largest tree."""
        children, index = region.node.children, self.split_input(region.node)
        if index is not None and isinstance(assumes := children[0].assumes, tuple):
            low, high = self.side(region, index)
            point = min(max(assumes[2], low), high)
            halves = zip(children, ((low, point), (point, high)), strict=False)
            return [Region(child, region.limits | {index: half}) for child, half in halves]
        largest = max(children, key=lambda child: child.size, default=None)
        if largest is None or not isinstance(largest.assumes, int):
            return []
        case, limits = self.names.problem.formula.cases[largest.assumes], dict(region.limits)
        for index in case.lower.keys() | case.upper.keys():
            low, high = self.side(region, index)
            limits[index] = max(low, float(case.lower.get(index, low))), min(high, float(case.upper.get(index, high)))
        return [Region(largest, limits)]

    def refined(self, count: int, through: dict[int, float]) -> tuple[list[Region], Counter[int]]:
        """Splits the largest trees first, and keeps only regions that hold these values. Also counts the splits."""
        heap, done, splits = [self.top], list[Region](), Counter[int]()
        while heap and len(heap) + len(done) < count:
            region = heapq.heappop(heap)
            parts, index = self.parts(region), self.split_input(region.node)
            if index is not None:
                splits[index] += 1
                if index in through:
                    parts = [parts[0 if through[index] <= self.side(parts[0], index)[1] else -1]]
            done += [] if parts else [region]
            for part in parts:
                heapq.heappush(heap, part)
        return sorted(heap + done), splits

    def shown(self) -> Content:
        finest, splits = self.refined(MAX_DRAWN, {})
        if not splits:
            return ""
        varied = [int(index) for index in np.flatnonzero(self.hull[:, 0] < self.hull[:, 1])[:2]]
        ranked = self.refined(AXES_FROM, {})[1].most_common(2) + splits.most_common(2)
        axes = sorted([*dict.fromkeys([*(index for index, _ in ranked), *varied])][:2])
        through = {index: sum(self.side(finest[0], index)) / 2 for index in splits if index not in axes}
        listed, columns = self.refined(MAX_LISTED, {})
        inputs = sorted(columns)
        rows = [[*(span(*self.side(region, index)) for index in inputs), f"{region.node.size:,}"] for region in listed]
        return [
            self.picture(self.refined(MAX_DRAWN, through)[0], axes, through),
            tag("h3", "The coarsest regions"),
            table([*(self.names.tied("X", index) for index in inputs), "Nodes"], rows),
            aside(
                "Where the proof takes the cases of a disjunction in turn, this follows the case with the most nodes."
            )
            if self.cases
            else "",
        ]

    def picture(self, regions: list[Region], axes: list[int], through: dict[int, float]) -> Html:
        height, marks = WIDTH * 3 // 4 if len(axes) == 2 else 60, []
        ends = np.array([[self.side(region, axis) for axis in axes] for region in regions])
        low, high = ends[:, :, 0].min(0), ends[:, :, 1].max(0)
        shares = (ends - low[:, None]) / np.where(high > low, high - low, 1)[:, None]
        for region, sides, share in zip(regions, ends, shares, strict=True):
            (left, right), (under, over) = share[0] * WIDTH, share[1] * height if len(axes) == 2 else (0, height)
            where = ", ".join(
                f"{self.names.tied('X', i)[:30]} in [{a:.5g}, {b:.5g}]" for i, (a, b) in zip(axes, sides, strict=True)
            )
            shade = 0.08 + 0.8 * math.log(region.node.size) / math.log(regions[0].node.size + 1)
            title = f"{where}: {counted(region.node.size, 'node')}"
            marks.append(
                rectangle(
                    left,
                    height - under,
                    right - left,
                    over - under,
                    title,
                    class_="region",
                    fill_opacity=f"{shade:.2f}",
                )
            )
        x, y, *_ = [
            (f"{a:.4g}", self.names.tied("X", axis), f"{b:.4g}") for axis, a, b in zip(axes, low, high, strict=True)
        ] + [("", "", "")]
        fixed = ", ".join(
            f"{self.names.tied('X', index)} = {rounded(value)}" for index, value in sorted(through.items())
        )
        shading = f"The stronger the colour, the more nodes a region took: up to {regions[0].node.size:,}."
        caption = f"{counted(len(regions), 'region')}. {shading}"
        return figure(height, marks, x, y, caption, f" This is the slice at {fixed}." * bool(through))
