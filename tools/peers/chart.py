"""Results as a chart: a row of panels for each file, on a transparent background."""

from pathlib import Path
from statistics import median
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from . import BenchError
from .results import Results
from .tables import number
from .workloads import MESH_ONLY, TITLES

# Each has a contrast above 4 on both white and near black.
TEXT = "#757d87"
OURS = "#2f7be6"
# In inches.
NAMES_WIDTH, PANEL_WIDTH = 1.85, 1.65
HEADING_HEIGHT, ROW_HEIGHT, KEY_HEIGHT = 0.7, 0.25, 0.35
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.color": TEXT,
    "text.parse_math": False,
    "ytick.labelcolor": TEXT,
    "axes.edgecolor": TEXT,
    "svg.hashsalt": "mesh",
}


def paint(color: str, is_f32: bool) -> dict[str, Any]:
    return {"facecolor": color if is_f32 else color + "40", "edgecolor": color, "linewidth": 0.8}


def shown_rows(results: Results) -> list[str]:
    """F32 first, so that like is beside like."""
    names = [name for name, row in results.rows.items() if any(cell.counts for cell in row.cells.values())]
    return sorted(names, key=lambda name: results.rows[name].precision != "F32")


def draw_panel(axes: Axes, results: Results, workload: str) -> None:
    names, longest = shown_rows(results), 1.0
    for place, name in enumerate(names):
        row, cell = results.rows[name], results.cell(name, workload)
        if not cell.counts:
            continue
        ours, value = row.tolerance is None, median(cell.speeds)
        color = OURS if ours else TEXT
        longest = max(longest, value)
        axes.barh(place, value, 0.66, **paint(color, row.precision == "F32"))
        font: dict[str, Any] = {"color": color, "size": 9, "weight": "bold" if ours else "normal"}
        axes.annotate(number(value), (value, place), (3, 0), textcoords="offset points", va="center", **font)
    axes.set(xlim=(0, longest * 2), ylim=(len(names) - 0.4, -0.6), xticks=[])
    axes.set_yticks(range(len(names)), [results.rows[name].title for name in names])
    axes.set_title(TITLES[workload], loc="left", size=10)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw_chart(files: list[Results], path: Path) -> None:
    workloads = [w for w in TITLES if w not in MESH_ONLY and any(w in results.workloads for results in files)]
    if not workloads or not all(map(shown_rows, files)):
        raise BenchError("there are no speeds to chart")
    width = NAMES_WIDTH + PANEL_WIDTH * max(3, len(workloads))
    height = sum(HEADING_HEIGHT + ROW_HEIGHT * len(shown_rows(results)) for results in files) + KEY_HEIGHT
    with matplotlib.rc_context(STYLE):
        figure, top = Figure((width, height)), height
        for results in files:
            heading = f"{results.heading} (tokens a second)"
            figure.text(0.005, (top - 0.3) / height, heading, size=11, weight="bold")
            tall = ROW_HEIGHT * len(shown_rows(results))
            top -= HEADING_HEIGHT + tall
            for column, workload in enumerate(workloads):
                left = NAMES_WIDTH + PANEL_WIDTH * column
                axes = figure.add_axes((left / width, top / height, PANEL_WIDTH / width, tall / height))
                draw_panel(axes, results, workload)
                axes.tick_params(length=0, labelleft=column == 0)
        keys = [Patch(label="F32", **paint(TEXT, True)), Patch(label="lower precision", **paint(TEXT, False))]
        figure.legend(handles=keys, loc="lower right", ncols=2, frameon=False, fontsize=9)
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
