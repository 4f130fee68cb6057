"""The plot of an event study."""

from __future__ import annotations  # Otherwise inspect.signature looks up names that only mypy imports.

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from betahat.api.fit import Fit, result_of
from betahat.data.columns import Floats
from betahat.errors import Error, listed
from betahat.plot.canvas import INK, axes, guide
from betahat.report.terms import Labels, dummy_of, factor_of, parts_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 16


def event_study(
    fit: Fit,
    term: str | None = None,
    *,
    window: tuple[float, float] | None = None,
    labels: Mapping[str, str] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Axes with event time along the bottom, each coefficient with its interval, and the base as a hollow dot at zero.

    Parameters
    ----------
    fit : Fit
        From `bh.event_study`, or any fit with an ``i()`` term, such as ``i(year, treat, ref=2013)``.
    term : str, optional
        Where there are several such terms, the one to plot: ``"year"`` for ``i(year)``, or ``"year:treat"``.
    window : (float, float), optional
        The first and the last time to show. The estimates do not change.
    labels : dict, optional
        Words to show for the outcome and the factor, as in `bh.table`.
    level : float
    ax : Axes, optional
    """
    result, words = result_of(fit), Labels(labels)
    factor, level_of = _levels([*result.names, *result.bases], term)
    places = {name: place for place, name in enumerate(result.names) if name in level_of and name not in result.bases}
    levels = [level_of[name] for name in places]
    bases = [level_of[name] for name in result.bases if name in level_of]
    times, ticks = _positions(levels, bases)
    x, at_base = np.array([times[each] for each in levels]), np.array([times[each] for each in bases])
    coef, limits = fit.coef[list(places.values())], fit.ci(level)[list(places.values())]
    first, last = _span(x, window)
    shown = (first <= x) & (x <= last) & ~np.isnan(coef)
    if not shown.any():
        raise Error(f"No coefficient of '{factor}' is estimated{f' within window={window}' if window else ''}.")
    at_base = at_base[(first <= at_base) & (at_base <= last)]

    xlabel = "Event time" if words(factor) == "event" else words(factor)
    ax = axes(ax, xlabel, f"Effect on {words.of_column(fit.outcome)}, with {100 * level:g}% interval")
    ax.axhline(0, **guide(linestyle="-"))
    if factor == "event":
        ax.axvline(-0.5, **guide())  # treatment starts at 0
    ax.vlines(x[shown], *limits[shown].T, color=INK, linewidth=1.5)
    ax.plot(x[shown], coef[shown], "o", color=INK, markersize=4.5)
    ax.plot(at_base, np.zeros(len(at_base)), "o", color=INK, markerfacecolor="white", markersize=5, zorder=3)
    drawn = np.unique([*x[shown], *at_base])
    if ticks:
        marked = drawn[:: -(-len(drawn) // _MOST_TICKS)]
        names = [ticks[int(place)] for place in marked]
        ax.set_xticks(marked, names, parse_math=False, rotation=90 * (sum(len(each) + 2 for each in names) > 60))
    elif (drawn == drawn.round()).all():
        ax.locator_params(axis="x", integer=True, nbins=_MOST_TICKS if abs(drawn).max() < 100 else 10)
        ax.ticklabel_format(axis="x", useOffset=False, style="plain")
    return ax


def _levels(names: Sequence[str], term: str | None) -> tuple[str, dict[str, str]]:
    """The factor of the term to plot, and the level in each of the term's names."""
    terms: dict[str, dict[str, str]] = {}
    factors = {}
    for name in names:
        dummies = [(part, dummy) for part in parts_of(name) if (dummy := dummy_of(part))]
        if len(dummies) == 1 and (whole := factor_of(name)):
            part, (_, level) = dummies[0]
            terms.setdefault(whole, {})[name], factors[whole] = level, factor_of(part) or part
    choices = [each for each, own in terms.items() if "::" in next(iter(own))] or list(terms)
    if not choices:
        raise Error("The fit has no event times. Fit with bh.event_study, or with a term such as i(year, treat).")
    if term is None and (len(choices) == 1 or "event" in choices):
        term = "event" if "event" in choices else choices[0]
    if not isinstance(term, str) or term not in terms:
        raise Error(f"Choose the term to plot, with term=. The fit has {listed(terms)}.")
    return factors[term], terms[term]


def _positions(levels: Sequence[str], bases: Sequence[str]) -> tuple[dict[str, float], list[str]]:
    """Each level's place on the axis; and their names in order, if they are not numbers."""
    try:
        return {each: float(each) for each in (*levels, *bases)}, []
    except ValueError:
        # Dates and most text sort as they are spelled. In a declared order the base's place is unknown, so it leads.
        order = sorted([*bases, *levels]) if list(levels) == sorted(levels) else [*bases, *levels]
        return {each: float(place) for place, each in enumerate(order)}, [
            each.removesuffix(" 00:00:00") for each in order
        ]


def _span(times: Floats, window: tuple[float, float] | None) -> tuple[float, float]:
    """By default, a little beyond the times estimated. A base far outside, such as -1000 for never treated, is not."""
    if window is None:
        reach = max(float(np.ptp(times)), 5.0) if len(times) else 0.0
        return times.min(initial=np.inf) - reach, times.max(initial=-np.inf) + reach
    if not isinstance(window, tuple | list) or len(window) != 2 or not all(isinstance(end, Real) for end in window):
        raise Error(f"window must be the first and the last time to show, such as (-5, 5), not {window!r}.")
    return window[0], window[1]
