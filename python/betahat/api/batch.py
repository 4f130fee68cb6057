"""Many regressions in one call."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.api.fit import Fit
from betahat.api.fits import Fits, Source, row_labels
from betahat.api.sources import load_table, open_chunks, open_table
from betahat.errors import Error
from betahat.estimators.batch.arrays import fit_batch
from betahat.estimators.batch.fama_macbeth import fit_fama_macbeth
from betahat.estimators.batch.groups import fit_by
from betahat.estimators.batch.many import fit_many
from betahat.estimators.batch.windows import fit_windows
from betahat.estimators.sample import Options
from betahat.formula.parse import parse
from betahat.variance.choice import IID, as_variance

if TYPE_CHECKING:
    from betahat.streams.groups import Portions


def ols_by(
    formula: str,
    data: Any,
    by: Any,
    *,
    min_obs: int | None = None,
    vcov: Any = "iid",
    weights: Any = None,
    entity: Any = None,
    time: Any = None,
) -> Fits:
    """Fit one regression for each group: Stata's `statsby` or `bysort: regress`.

    Parameters
    ----------
    formula, data, vcov, weights, entity, time
        As for `ols`. Transforms, lags and the factors' levels are taken on the whole table.
    by : str or list of str
        The columns whose values make the groups. Rows with a missing key are left out.
    min_obs : int, optional
        The fewest usable rows that a group needs. The default is one more than the columns.

    Returns
    -------
    Fits
        In the order of the sorted keys. `fits[key]` is a group's full `Fit`, and `resid` is by input row.
    """
    options = Options(as_variance(vcov), weights, None, entity, time)
    chunks = open_chunks(data)
    if chunks is None:
        table, (parsed,) = open_table([formula], data)
    else:
        from betahat.streams.groups import fit_in_portions, needs_portions

        parsed = parse(formula, chunks.names)
        if needs_portions(chunks, parsed, by, options):
            return _portioned_fits(fit_in_portions(chunks, parsed, by, min_obs, options))
        table = load_table(chunks, [parsed], [options, by])
    groups = fit_by(parsed, table, by, min_obs, options)
    model = groups.model
    source = Source(groups.key.labels, groups.residuals, model.y, lambda place: Fit(*groups.member(place)))
    return Fits(f"{model.outcome}, by {groups.key.name}", model.names, table.library, groups.stack, source)


def _portioned_fits(groups: "Portions") -> Fits:
    source = Source(groups.labels, groups.residuals, groups.outcome, lambda place: Fit(*groups.member(place)))
    return Fits(groups.title, groups.names, "pandas", groups.stack, source)


def ols_rolling(
    formula: str,
    data: Any,
    window: int | None,
    *,
    min_obs: int | None = None,
    entity: Any = None,
    time: Any = None,
    vcov: Any = "iid",
    weights: Any = None,
) -> Fits:
    """Fit one regression for each row, on the window that ends there: Stata's `rolling` or `asreg`.

    Parameters
    ----------
    formula, data, vcov, weights
        As for `ols`.
    window : int or None
        Steps of `time`, or rows if there is no `time`. None expands from the entity's first row.
    min_obs : int, optional
        The fewest usable rows that a window needs. The default is `window`, or one more than the columns.
    entity, time : str, optional
        Windows stay within an entity, and a gap in time leaves them short.

    Returns
    -------
    Fits
        In input order. `resid` is each row's residual in its own window.

    Notes
    -----
    With classical errors and no absorbed effects, the time for each row does not depend on the window's length.
    """
    options = Options(as_variance(vcov), weights, None, entity, time)
    table, (parsed,) = open_table([formula], data, [options])
    windows = fit_windows(parsed, table, window, min_obs, options)
    model = windows.model
    title = f"{model.outcome}, in {'expanding windows' if window is None else f'windows of {window:,}'}"
    source = Source(lambda: row_labels(windows.keys, table.rows), windows.residuals, model.y)
    return Fits(title, model.names, table.library, windows.stack, source)


def ols_batch(X: Any, Y: Any, *, intercept: bool = True, vcov: Any = "iid") -> Fits:
    """Fit many outcomes on one X, or a stack of separate problems.

    Parameters
    ----------
    X, Y : array
        X (n, p) with Y (n, B), or X (B, n, p) with Y (B, n). Each regression leaves out its own missing rows.
    intercept : bool
    vcov
        As for `ols_xy`. Cluster ids have shape (n,), or for a stack also (B, n).
    """
    batch = fit_batch(X, Y, bool(intercept), as_variance(vcov))
    labels, count = batch.labels, len(batch.stack.n)
    source = Source(lambda: {"outcome": np.arange(count) if labels is None else labels}, batch.residuals, batch.y)
    return Fits("Batch", batch.names, batch.library, batch.stack, source)


def ols_many(
    formulas: Iterable[str],
    data: Any,
    *,
    vcov: Any = "iid",
    weights: Any = None,
    freq: Any = None,
    entity: Any = None,
    time: Any = None,
) -> list[Fit]:
    """Fit several formulas on one table. Each equals `ols` on its formula, with its own missing rows.

    Each transform is evaluated once. Formulas that have the same rows and effects share their passes over the data.
    """
    if isinstance(formulas, str) or not isinstance(formulas, Iterable):
        raise Error("formulas must be a list of formulas, such as ['y ~ x', 'y ~ x + z'].")
    options = Options(as_variance(vcov), weights, freq, entity, time)
    table, parsed = open_table(list(formulas), data, [options])
    return [Fit._of(rows) for rows in fit_many(parsed, table, options)]


def fama_macbeth(
    formula: str,
    data: Any,
    time: Any,
    *,
    lags: int = 0,
    min_obs: int | None = None,
    weights: Any = None,
    entity: Any = None,
) -> Fit:
    """Average the coefficients of one regression for each period: Stata's `xtfmb`.

    Parameters
    ----------
    formula, data, weights, entity
        As for `ols`; `entity` is needed only by `L()` and `D()`.
    time : str
        The column of periods.
    lags : int
        Of the Newey-West variance of the mean.
    min_obs : int, optional
        The fewest usable rows that a period needs. The default is one more than the columns.

    Notes
    -----
    t has T - 1 degrees of freedom, `r2` is the mean R-squared, and `n` sums the periods fitted. A coefficient that
    some periods omit is averaged over the others. `ols_by(formula, data, time)` gives the periods' own fits.
    """
    options = Options(IID, weights, None, entity, time)
    table, (parsed,) = open_table([formula], data, [options])
    headline, result, recipe = fit_fama_macbeth(parsed, table, lags, min_obs, options)
    return Fit._deferred(headline, result, None, recipe)
