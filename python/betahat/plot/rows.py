"""Plots with a point for each row. With frequencies, a row is drawn once."""

from __future__ import annotations  # Otherwise inspect.signature looks up names that only mypy imports.

from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.api.checks import under_test
from betahat.api.fit import Fit, result_of
from betahat.api.fitting import ols_xy
from betahat.data.columns import Floats
from betahat.data.numbers import as_floats
from betahat.descriptive.inputs import Rows, open_rows
from betahat.errors import Error, suggestion
from betahat.estimators.panel_result import PanelResult
from betahat.inference.checks.influence import Influence
from betahat.inference.checks.under_test import FitUnderTest
from betahat.plot.canvas import ACCENT, GUIDE, axes, cloud, dots, guide

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def scatter(
    data: Any,
    x: str,
    y: str,
    *,
    subset: Any = None,
    entity: Any = None,
    time: Any = None,
    band: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Two columns, with their least-squares line.

    Parameters
    ----------
    data : table, path or Fit
    x, y : str
        Columns, or arithmetic on them, such as ``"log(assets)"``.
    subset, entity, time
        As for `bh.describe`.
    band : bool
        Shade the line's classical 95% confidence interval.
    ax : Axes, optional
    """
    for text in (x, y):
        if not isinstance(text, str):
            raise Error(f"Name a column, or write arithmetic such as 'log(assets)', not {type(text).__name__}.")
    rows = open_rows(data, [x, y], subset, entity, time)
    xs, ys = _evaluate(rows, x), _evaluate(rows, y)
    fit = ols_xy({x: xs}, ys)
    xs, ys = _finite(xs, ys)
    ax = axes(ax, x, y)
    cloud(ax, xs, ys)
    if not fit.omitted:
        grid = np.linspace(xs.min(), xs.max(), 100)
        line, lower, upper = fit.predict(grid, "confidence").T
        ax.plot(grid, line, color=ACCENT, linewidth=1.5)
        if band:
            ax.fill_between(grid, lower, upper, color=ACCENT, alpha=0.15, linewidth=0)
    return ax


def residuals(fit: Fit, against: Any = None, *, ax: Axes | None = None) -> Axes:
    """Residuals against the fitted values or a regressor, with a line through their local means.

    Parameters
    ----------
    fit : Fit
        With analytic weights, the residuals are multiplied by the roots of the weights.
    against : str or array, optional
        A regressor, any other column or arithmetic on columns, or a value for each row.
    ax : Axes, optional
    """
    if isinstance(result := result_of(fit), PanelResult) and not result.is_on_rows and against is None:
        xs, ys, label, weighted = fit.fitted, fit.resid, "Fitted value", False
    else:
        tested = under_test(fit)
        ys, weighted = tested.fitted.residuals(), tested.root is not None
        xs, label = (tested.y - ys, "Fitted value") if against is None else _against(tested, against)
        ys = tested.rooted(ys)
    xs, ys = _finite(xs, ys)
    ax = axes(ax, label, "Weighted residual" if weighted else "Residual")
    cloud(ax, xs, ys)
    ax.axhline(0, **guide())
    if len(xs) >= 50:
        ax.plot(*_local_means(xs, ys), color=ACCENT, linewidth=1.5)
    return ax


def qq(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The standardized residuals' quantiles against a normal's. Normal errors lie along the line."""
    from scipy import special

    tested = under_test(fit)
    values = Influence(tested).standardized
    known = ~np.isnan(values)
    if tested.weights is not None and tested.chunk.frequency:
        order = np.argsort(values[known])
        values, counts = values[known][order], tested.weights[known][order]
        shares = (np.cumsum(counts) - counts / 2) / counts.sum()
    else:
        values = np.sort(values)[: int(known.sum())]
        shares = None
    n = len(values)
    places = np.arange(min(n, 5000))
    if n > len(places):  # every row in the tails, and enough between them to make a solid line
        middle = (special.ndtr(np.linspace(-6, 6, 3000)) * (n - 1)).astype(np.int64)
        places = np.unique(np.concatenate([places[:1000], middle, n - 1 - places[:1000]]))
    ax = axes(ax, "Normal quantile", "Standardized residual")
    dots(ax, special.ndtri((places + 0.5) / n if shares is None else shares[places]), values[places], alpha=0.8)
    ax.axline((0, 0), slope=1, color=ACCENT, linewidth=1.2)
    return ax


def leverage(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Standardized residuals against leverage, with contours of Cook's distance and the top three rows numbered."""
    tested = under_test(fit)
    influence = Influence(tested)
    hat, standardized = influence.leverage, influence.standardized
    ax = axes(ax, "Leverage", "Standardized residual")
    cloud(ax, *_finite(hat, standardized))
    ax.axhline(0, **guide())
    for row in influence.largest_columns(3)["row"]:
        ax.annotate(str(row), (hat[row], standardized[row]), (4, 3), textcoords="offset points", fontsize=8)
    decisive = np.flatnonzero(hat == 1)
    if len(decisive):
        label = f"Leverage 1: row {decisive[0]}" + (f" and {len(decisive) - 1:,} more" if len(decisive) > 1 else "")
        ax.scatter([1], [0], marker="x", color=ACCENT, label=label)
    right, (bottom, top) = ax.get_xlim()[1] * 1.03, ax.get_ylim()
    grid = np.linspace(right / 500, min(right, 1), 300)
    for distance, dashes in ((0.5, ":"), (1, "-.")):
        height = np.sqrt(distance * tested.result.rank * (1 - grid) / grid)
        if tested.result.rank and height.min() < max(top, -bottom):
            lines = ax.plot(grid, height, grid, -height, color=GUIDE, linewidth=0.8, linestyle=dashes)
            lines[0].set_label(f"Cook's distance {distance}")
    ax.set(xlim=(-right / 50, right), ylim=(bottom, top))
    ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])  # labels such as 0.00025 are wide
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize=8, ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def _evaluate(rows: Rows, text: str) -> Floats:
    return np.asarray(rows.numbers([text])[text], np.float64)


def _against(tested: FitUnderTest, given: Any) -> tuple[Floats, str]:
    chunk = tested.chunk
    values = {each.label: numbers for each, numbers in chunk.values.items()}
    if not isinstance(given, str):
        column, name = chunk.table.named(given, "x")
        return as_floats(column, name), name
    if given in values:
        return np.asarray(values[given], np.float64), given
    if not tested.model.formula.text:
        raise Error(f"The fit has no regressor '{given}'. {suggestion(given, list(values), 'columns')}")
    tested.fitted.check_unchanged(reread=True)
    return _evaluate(Rows(chunk.evaluator), given), given


def _finite(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    known = np.isfinite(x) & np.isfinite(y)
    if not known.any():
        raise Error("There is nothing to plot: no row has both values.")
    return (x, y) if known.all() else (x[known], y[known])


def _local_means(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The means in bins whose counts taper towards the ends, where curves show first."""
    rows = slice(None, None, len(x) // 500_000 | 1)
    x, y = x[rows], y[rows]
    steps = np.linspace(0, np.pi, int(np.clip(len(x) ** (1 / 3), 4, 60)) + 1)[1:-1]
    edges = np.unique(np.quantile(x, (1 - np.cos(steps)) / 2))
    bins = np.searchsorted(edges, x)
    counts = np.bincount(bins)
    filled = counts > 0
    return np.bincount(bins, x)[filled] / counts[filled], np.bincount(bins, y)[filled] / counts[filled]
