"""Lays out the subtasks' dependency graph for an SVG drawing, each below those that it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

WIDTH, HEIGHT = 148, 54
GAP, ROW_GAP, MARGIN = 14, 38, 2
EDGE_WIDTH = 6

Edge = tuple[str, str]
Slot = str | Edge
"""A place in a row: a subtask's box, or a spacer that keeps a longer edge clear of the boxes."""


@dataclass(frozen=True)
class Graph:
    width: float
    height: float
    boxes: dict[str, tuple[float, float]]
    """Top left corners."""
    edges: dict[Edge, str]
    """SVG paths, from what is needed to what needs it."""
    box_size: tuple[int, int] = (WIDTH, HEIGHT)


def lay_out(needs: Mapping[str, Sequence[str]]) -> Graph:
    depth, edges = _structure({id: [n for n in needed if n in needs] for id, needed in needs.items()})
    routes: dict[Edge, list[Slot]] = {
        edge: [edge[0], *[edge] * (depth[edge[1]] - depth[edge[0]] - 1), edge[1]] for edge in edges
    }
    rows: list[dict[Slot, list[Slot]]] = [{} for _ in range(max(depth.values()) + 1)]
    for id in needs:
        rows[depth[id]][id] = []
    for edge, route in routes.items():
        for row, (above, slot) in enumerate(pairwise(route), depth[edge[0]] + 1):
            rows[row].setdefault(slot, []).append(above)

    width = max(sum(_width(slot) + GAP for slot in row) - GAP for row in rows) + 2 * MARGIN
    centres: list[dict[Slot, float]] = []
    for slots in rows:
        centres.append(_place(slots, centres[-1] if centres else {}, width))
    return Graph(
        width=width,
        height=_top(len(rows) - 1) + HEIGHT + MARGIN,
        boxes={id: (centres[depth[id]][id] - WIDTH / 2, _top(depth[id])) for id in needs},
        edges={edge: _path(route, depth[edge[0]], centres) for edge, route in routes.items()},
    )


def _structure(needs: Mapping[str, Sequence[str]]) -> tuple[dict[str, int], list[Edge]]:
    """Each subtask's row, and the edges that no longer path implies."""
    depth: dict[str, int] = {}
    ancestors: dict[str, set[str]] = {}
    edges: list[Edge] = []
    for id in TopologicalSorter(needs).static_order():
        implied = {ancestor for need in needs[id] for ancestor in ancestors[need]}
        ancestors[id] = implied.union(needs[id])
        depth[id] = 1 + max((depth[need] for need in needs[id]), default=-1)
        edges += [(need, id) for need in dict.fromkeys(needs[id]) if need not in implied]
    return depth, edges


def _place(row: dict[Slot, list[Slot]], above: dict[Slot, float], width: float) -> dict[Slot, float]:
    """The centre of each slot. Ordering them as what they hang from keeps most edges from crossing."""
    left = (width - sum(_width(slot) + GAP for slot in row) + GAP) / 2
    centres: dict[Slot, float] = {}
    for slot in sorted(row, key=lambda slot: fmean([above[each] for each in row[slot]] or [0])):
        centres[slot] = left + _width(slot) / 2
        left += _width(slot) + GAP
    return centres


def _path(route: list[Slot], first_row: int, centres: list[dict[Slot, float]]) -> str:
    path = f"M{centres[first_row][route[0]]:g} {_top(first_row) + HEIGHT}"
    for row, (above, slot) in enumerate(pairwise(route), first_row + 1):
        start, end, top = centres[row - 1][above], centres[row][slot], _top(row)
        path += f"C{start:g} {top - ROW_GAP // 2} {end:g} {top - ROW_GAP + 8} {end:g} {top - 7}"
        if not isinstance(slot, str):
            path += f"V{top + HEIGHT}"
    return path


def _width(slot: Slot) -> int:
    return WIDTH if isinstance(slot, str) else EDGE_WIDTH


def _top(row: int) -> int:
    return MARGIN + row * (HEIGHT + ROW_GAP)
