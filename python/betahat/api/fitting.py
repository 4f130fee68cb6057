"""One regression, from a formula or from arrays."""

from typing import TYPE_CHECKING, Any

from betahat import _core
from betahat.api.fit import Fit
from betahat.api.sources import columns_named, load_table, open_chunks
from betahat.data.table import Table
from betahat.errors import check_whole
from betahat.estimators.arrays import prepare_arrays
from betahat.estimators.model import evaluator_for, prepare
from betahat.estimators.plain import fit_arrays, fit_columns
from betahat.estimators.rows import fit_sample
from betahat.estimators.sample import Options
from betahat.formula.parse import Formula, parse
from betahat.variance.choice import as_variance

if TYPE_CHECKING:
    from betahat.streams.chunks import Chunks


def ols(
    formula: str,
    data: Any,
    *,
    vcov: Any = "iid",
    weights: Any = None,
    freq: Any = None,
    entity: Any = None,
    time: Any = None,
) -> Fit:
    """Fit a linear regression: Stata's `regress`, or `reghdfe` with absorbed effects.

    Parameters
    ----------
    formula : str
        Such as ``"log(fees) ~ log(assets) * big4 + C(year) | firm"``. Effects after the bar are absorbed.
    data : table, path or Dask frame
        A pandas, Polars or Arrow table, a dict of arrays, a Dask frame, or a path or glob. Files and Dask
        frames are read a chunk at a time, so they may be larger than memory.
    vcov : str or variance
        "iid", "hc0" to "hc3", "robust", `cluster(...)`, `newey_west(...)` or `driscoll_kraay(...)`.
    weights, freq : str, optional
        The column of analytic weights, or that of frequencies.
    entity, time : str, optional
        The panel's keys, for `L()`, `D()` and variances over time.

    Notes
    -----
    Rows with a missing value are left out. Of collinear columns, the later is omitted, with a warning.

    Examples
    --------
    >>> import betahat as bh
    >>> bh.ols("y1 ~ x1", bh.datasets.anscombe()).coef.round(2)
    array([3. , 0.5])
    """
    options = Options(as_variance(vcov), weights, freq, entity, time)
    chunks = open_chunks(data)
    if chunks is not None:
        return _fit_outside_memory(parse(formula, chunks.names), chunks, options)
    table = Table(data)
    return _fit_table(parse(formula, table), table, options)


def _fit_table(formula: Formula, table: Table, options: Options) -> Fit:
    source = evaluator_for(table, options)
    return Fit._of(fit_columns(formula, source, options) or fit_sample(*prepare([formula], source, options))[0])


def _fit_outside_memory(formula: Formula, chunks: "Chunks", options: Options) -> Fit:
    from betahat.streams.chunks import blaming, can_stream

    # Matching levels from chunk to chunk costs more than one copy of the columns does.
    has_keys = formula.effects or options.variance.keys or any(each.is_factor for each in formula.regressors)
    columns = columns_named([formula], [options])
    if can_stream(formula, options) and not (chunks.is_small(columns) or (has_keys and chunks.is_modest(columns))):
        from betahat.streams.fit import fit_chunks

        return Fit(*fit_chunks(chunks, formula, options))
    table = load_table(chunks, [formula], [options])
    with blaming(chunks.name):
        return _fit_table(formula, table, options)


def ols_xy(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    vcov: Any = "iid",
    weights: Any = None,
    freq: Any = None,
    names: Any = None,
) -> Fit:
    """Fit a linear regression on arrays, which are read in place.

    Parameters
    ----------
    X : (n, p) or (n,) array, or table
        Of any numeric type and layout, without a column of ones.
    y : (n,) array
    intercept : bool
    vcov, weights, freq
        As for `ols`, with arrays in place of column names.
    names : list of str, optional
        Of X's columns. The default is a table's own, or x1, x2, ...

    Examples
    --------
    >>> import betahat as bh
    >>> bh.ols_xy([1, 2, 3], [3, 5, 7]).coef.round(2)
    array([1., 2.])
    """
    intercept, variance = bool(intercept), as_variance(vcov)
    if freq is None and (rows := fit_arrays(X, y, weights, intercept, names, variance)):
        return Fit._of(rows)
    sample, model = prepare_arrays(X, y, intercept, names, Options(variance, weights, freq))
    return Fit._of(fit_sample(sample, [model])[0])


def set_threads(n: int | None) -> None:
    """Use at most `n` threads; None restores the default, the CPUs that the process may use.

    Results are the same to the bit for any `n`.
    """
    _core.set_thread_count(0 if n is None else check_whole("The thread count", n, 1, 1024))
