"""Plots of estimates with their intervals."""

from __future__ import annotations  # Otherwise inspect.signature looks up names that only mypy imports.

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.api.checks import margins_of
from betahat.api.fit import Fit
from betahat.errors import Error, listed
from betahat.inference.distributions import check_probability
from betahat.plot.canvas import INK, SERIES, axes, guide
from betahat.report.estimates import Estimates
from betahat.report.gathering import gather
from betahat.report.grid import one_line
from betahat.report.terms import Labels, TermRow, chosen_rows, factor_of, term_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 60  # labels that fit on a page


def coefficients(
    fit: Any,
    names: Sequence[str] | str | None = None,
    *,
    labels: Mapping[str, str] | None = None,
    keep: Sequence[str] | str | None = None,
    drop: Sequence[str] | str = (),
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Axes with the coefficients of one model or several, and each model's own confidence intervals.

    Parameters
    ----------
    fit : model, or list or dict of models
        As for `bh.table`, and up to eight. A dict's keys make the legend.
    names, keep : str or list of str, optional
        Either names the terms to show, as `keep` does in `bh.table`. The default is the slopes estimated; where
        there are over 60, those that are no factor's dummies.
    labels, drop
        As for `bh.table`.
    level : float
    ax : Axes, optional
    """
    check_probability("level", level)
    if names is not None and keep is not None:
        raise Error("names and keep mean the same. Pass one of them.")
    words = Labels(labels)
    headings, models = zip(*gather(fit, words))
    if len(models) > len(SERIES):
        raise Error(f"A plot can tell {len(SERIES)} models apart, and there are {len(models)}. Choose fewer.")
    rows = _rows_to_plot(models, words, names if keep is None else keep, drop)
    height = 1.1 + len(rows) * (0.16 + 0.12 * len(models)) + 0.3 * (len(models) > 1)
    ax = axes(ax, f"Coefficient, with {100 * level:g}% interval", "", height=height)
    ax.axvline(0, **guide())
    marks = []
    for j, (model, (colour, marker)) in enumerate(zip(models, SERIES)):
        lines = np.array([line for line, row in enumerate(rows) if j in row.places], np.float64)
        lines += 0.7 * (j - (len(models) - 1) / 2) / len(models)
        places = [row.places[j] for row in rows if j in row.places]
        ax.hlines(lines, *model.ci(level)[places].T, color=colour, linewidth=1.5)
        marks += ax.plot(model.coef[places], lines, marker, color=colour, markersize=4.5)
    ax.set_yticks(range(len(rows)), [one_line(row.label) for row in rows], parse_math=False)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    if len(models) > 1:
        across = max(min(len(models), 50 // (max(map(len, headings)) + 5)), 1)
        legend = ax.legend(
            marks, ["."] * len(marks), frameon=False, ncols=across, loc="lower left", bbox_to_anchor=(0, 1)
        )
        for text, heading in zip(legend.get_texts(), headings):  # as a label, one that starts with _ would be dropped
            text.set(text=one_line(heading), parse_math=False)
    return ax


def _rows_to_plot(models: Sequence[Estimates], labels: Labels, keep: Any, drop: Any) -> list[TermRow]:
    rows = chosen_rows(term_rows([model.names for model in models], labels), keep, drop)
    if keep is None:
        rows = [row for row in rows if any(np.isfinite(models[j].coef[place]) for j, place in row.places.items())]
        rows = [row for row in rows if not row.is_intercept] or rows
        if len(rows) > MOST_ROWS:
            rows = [row for row in rows if not factor_of(row.names[0])] or rows
        if len(rows) > MOST_ROWS:
            raise Error(f"There are {len(rows):,} coefficients. Choose up to {MOST_ROWS} to plot, with keep=.")
    if not rows:
        raise Error("No coefficient is left to plot. Check the model, and names, keep and drop.")
    return rows


def marginal_effect(
    fit: Fit,
    variable: str,
    over: str | None = None,
    *,
    values: Sequence[Any] | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The marginal effect of a column over the range of a moderator, with its confidence interval.

    Parameters
    ----------
    fit, variable, at
        As for `bh.marginal_effect`.
    over : str, optional
        The moderator. The default is the one column that `variable` interacts with, or else `variable` itself.
    values : sequence, optional
        Of the moderator. The default is its levels, or its range in the rows used.
    level : float
    ax : Axes, optional
    """
    check_probability("level", level)
    if not isinstance(variable, str) or not isinstance(over, str | None) or not isinstance(at, Mapping | None):
        raise Error("Name the two columns, as in bh.plot.marginal_effect(fit, 'x', over='z').")
    margins = margins_of(fit, variable)
    if over is None:
        moderators = [name for name in margins.moderators if name not in (at or {})]
        if len(moderators) > 1:
            raise Error(f"'{variable}' interacts with {listed(moderators)}. Choose one, with over=.")
        over = moderators[0] if moderators else variable
    levels = margins.levels_of(over)
    logarithmic = False
    if values is not None:
        grid = list(values) if np.iterable(values) else [values]
    elif levels is not None:
        grid = levels
    else:
        low, high = margins.range_of(over)
        logarithmic = low > 0 and high > 1000 * low and margins.is_logged(over)
        grid = (np.geomspace(low, high, 41) if logarithmic else np.linspace(low, high, 41)).tolist()
    if not grid or (levels is not None and len(grid) > MOST_ROWS):
        raise Error(f"There are {len(grid):,} values of '{over}' to plot. List from 1 to {MOST_ROWS}, with values=.")
    rows = [margins.at({**(at or {}), over: value}) for value in grid]
    effects, limits = [row.coef for row in rows], np.array([row.ci(level) for row in rows])
    ax = axes(ax, over, f"Effect of {variable} on {fit.outcome}")
    ax.axhline(0, **guide())
    if levels is None:
        ax.fill_between(grid, *limits.T, color=INK, alpha=0.18, linewidth=0)
        ax.plot(grid, effects, color=INK, linewidth=1.5)
        if logarithmic:
            ax.set_xscale("log")
    else:
        places = np.arange(len(grid))
        ax.vlines(places, *limits.T, color=INK, linewidth=1.5)
        ax.plot(places, effects, "o", color=INK, markersize=4.5)
        labels = [f"{value:g}" if isinstance(value, float) else str(value) for value in grid]
        ax.set_xticks(places, labels, parse_math=False, rotation=90 * (sum(len(each) + 2 for each in labels) > 60))
        ax.set_xlim(-0.5, len(grid) - 0.5)
    return ax
