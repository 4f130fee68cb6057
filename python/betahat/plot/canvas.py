"""Axes, colours, and clouds of any number of points."""

from __future__ import annotations  # Otherwise inspect.signature looks up names that only mypy imports.

from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.data.columns import Floats
from betahat.errors import Error, import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, ACCENT, GUIDE = "#1f4e79", "#c4501b", "#777777"
# For several models, in turn. Their markers differ too, for a page in black and white.
SERIES = tuple(zip([INK, ACCENT, "#2e8b57", "#7b4ea3", "#b8860b", "#333333", "#2a9db8", "#c2407f"], "osD^vPX*"))
MOST_POINTS = 30_000  # past this, dots hide one another
MOST_CELLS = 240, 180  # across and up, from a million rows; fewer rows get larger cells
SPARSE = 3  # a cell is lone if no more of the 25 around it hold a row
_BLOCK = 2**16  # rows binned at a time, in cache


def axes(ax: Axes | None, xlabel: str, ylabel: str, height: float = 4.0) -> Axes:
    """The caller's axes or new ones, labelled."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot", "Plotting")
        ax = pyplot.subplots(figsize=(6.0, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    elif not hasattr(ax, "set_xlabel"):
        raise Error(f"ax must be one Matplotlib axes, not {type(ax).__name__}.")
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    return ax


def guide(**style: Any) -> dict[str, Any]:
    return {"color": GUIDE, "linewidth": 0.8, "linestyle": "--", "zorder": 2} | style


def dots(ax: Axes, x: Floats, y: Floats, **style: Any) -> None:
    size = float(np.clip(400 / np.sqrt(len(x) + 1), 5, 30))
    alpha = float(np.clip(20 / np.sqrt(len(x) + 1), 0.4, 0.9))
    style = {"s": size, "alpha": alpha} | style
    ax.scatter(x, y, color=INK, linewidths=0, rasterized=len(x) > 2000, **style)


def cloud(ax: Axes, x: Floats, y: Floats) -> None:
    """Dots, or for many rows their density, with the lone ones still as dots. All values must be finite."""
    if len(x) <= MOST_POINTS:
        return dots(ax, x, y)
    from matplotlib import colors

    (left, right), (bottom, top) = _span(x), _span(y)
    across, up = (round(most * min(len(x) / 1e6, 1) ** 0.2) for most in MOST_CELLS)
    counts = np.zeros(across * up, np.int64)
    example = np.zeros(len(counts), np.int64)
    for start in range(0, len(x), _BLOCK):
        block = slice(start, start + _BLOCK)
        cells = _cells(y[block], bottom, top, up) * across + _cells(x[block], left, right, across)
        counts += np.bincount(cells, minlength=len(counts))
        example[cells] = np.arange(start, start + len(cells))
    image = ax.imshow(
        np.ma.masked_equal(counts.reshape(up, across), 0),
        extent=(left, right, bottom, top),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        cmap=colors.LinearSegmentedColormap.from_list("density", ["#a9c4de", INK, "#071a2c"]),
        norm=colors.LogNorm(1, max(counts.max(), 10)),
    )
    ax.figure.colorbar(image, ax=ax, label="Rows per cell", fraction=0.05, pad=0.02, aspect=30)
    # An outlier is a row with few neighbours. One pale cell would be easy to miss.
    filled = np.pad(counts.reshape(up, across) > 0, 2)
    neighbours = np.lib.stride_tricks.sliding_window_view(filled, (5, 5)).sum((2, 3)).ravel()
    lone = example[(counts > 0) & (neighbours <= SPARSE)]
    dots(ax, x[lone], y[lone], s=7, alpha=0.55)
    ax.use_sticky_edges = False
    ax.autoscale()


def _span(values: Floats) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    return (low, high) if high > low else (low - max(abs(low) / 100, 0.5), high + max(abs(low) / 100, 0.5))


def _cells(values: Floats, low: float, high: float, count: int) -> Any:
    return np.minimum(((values - low) * (count / (high - low))).astype(np.intp), count - 1)
