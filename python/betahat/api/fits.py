"""Many fitted regressions."""

import html
from collections.abc import Container, Iterator
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from betahat.api.fit import Fit, frozen
from betahat.data.columns import Floats, kind_of
from betahat.data.frames import make_frame
from betahat.data.keys import as_index, dates_like
from betahat.errors import Error, listed
from betahat.estimators.batch.stack import Batch, Stack
from betahat.estimators.messages import STATUS_WORDS
from betahat.estimators.result import adjusted_r_squared, r_squared, root_mse
from betahat.inference.distributions import interval, ratio, two_sided_p
from betahat.inference.stacked import Groups, predict_groups, predict_held_out
from betahat.report.stacked import stack_summary
from betahat.stored.fits import dump_fits, load_fits


class Fits:
    """B regressions of one shape, as `ols_by`, `ols_rolling` and `ols_batch` return them. Immutable.

    A regression that could not be fitted is NaN, and its `status` says why.

    Attributes
    ----------
    names : list of str
    coef, se : (B, k) ndarray
    """

    __module__ = "betahat"  # a pickle names the public class, which stays put

    names: list[str]
    coef: Floats
    se: Floats
    _batch: Batch
    _stack: Stack

    def __init__(self, batch: Batch) -> None:
        stack = batch.stack
        vars(self).update(
            names=list(batch.names), coef=frozen(stack.coef), se=frozen(stack.se), _batch=batch, _stack=stack
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"Fits are immutable, so '{name}' cannot be set.")

    def __getstate__(self) -> dict[str, Any]:
        return dump_fits(self._batch, self._labels)

    def __setstate__(self, state: Any) -> None:
        Fits.__init__(self, load_fits(state))

    def __len__(self) -> int:
        return len(self.coef)

    @cached_property
    def _labels(self) -> dict[str, Any]:
        return self._batch.labels()

    @cached_property
    def keys(self) -> NDArray[Any]:
        """Each regression's key; a tuple where several columns make it."""
        columns = list(self._labels.values())
        keys = np.array(columns[0]) if len(columns) == 1 else np.fromiter(zip(*map(_plain, columns)), object, len(self))
        return np.asarray(frozen(keys))

    @cached_property
    def status(self) -> NDArray[np.object_]:
        """'ok', or why the regression was not fitted."""
        return np.asarray(frozen(np.array(list(STATUS_WORDS.values()), dtype=object)[self._stack.status]))

    @cached_property
    def n(self) -> NDArray[np.int64]:
        """The usable rows of each."""
        return np.asarray(frozen(self._stack.n.astype(np.int64)))

    @cached_property
    def t(self) -> Floats:
        """Each coefficient over its standard error."""
        return np.asarray(frozen(ratio(self.coef, self.se)))

    @cached_property
    def p(self) -> Floats:
        """Two-sided p-values."""
        return np.asarray(frozen(two_sided_p(self.t, self._stack.df[:, None].astype(np.float64))))

    def ci(self, level: float = 0.95) -> Floats:
        """Confidence limits, as (B, k, 2)."""
        dfs, places = np.unique(self._stack.df, return_inverse=True)
        margin = interval(0.0, 1.0, dfs.astype(np.float64), level)[places]
        return np.asarray(self.coef[..., None] + self.se[..., None] * margin[:, None])

    @cached_property
    def r2(self) -> Floats:
        """R-squared."""
        return np.asarray(frozen(r_squared(self._stack.resid_norm, self._stack.total_norm)))

    @cached_property
    def r2_adj(self) -> Floats:
        """Adjusted R-squared."""
        stack = self._stack
        return np.asarray(frozen(adjusted_r_squared(self.r2, stack.n, stack.has_constant, stack.df_resid)))

    @cached_property
    def rmse(self) -> Floats:
        """The root of RSS / (n - k)."""
        return np.asarray(frozen(root_mse(self._stack.resid_norm, self._stack.df_resid)))

    @cached_property
    def resid(self) -> Floats:
        """By input row: the residual in the row's group, or in its own window. For `ols_batch`, in Y's shape."""
        if self._batch.held_out is None:
            return np.asarray(frozen(self._residuals()))
        resid = self._batch.outcome() - self.fitted
        return np.asarray(frozen(np.where(np.isinf(resid), np.nan, resid)))

    @cached_property
    def fitted(self) -> Floats:
        """y less `resid`. After a window with a gap it is a forecast, which needs no y."""
        if self._batch.held_out is not None:
            return np.asarray(frozen(predict_held_out(self._batch.held_out())))
        resid = self._residuals()
        return np.asarray(frozen(np.subtract(self._batch.outcome(), resid, out=resid)))

    def _residuals(self) -> Floats:
        """They are formed anew each time, which checks that the rows are still those fitted."""
        if self._batch.residuals is None:
            raise Error("These Fits keep no rows, as after unpickling. Fit again to get residuals.")
        return self._batch.residuals()

    def predict(self, data: Any) -> Floats:
        """Each row's value from its own group's fit, after `ols_by`.

        Parameters
        ----------
        data : table or path
            With the columns of `by` and the regressors. Lags are taken on it.

        Returns
        -------
        ndarray
            (n,). A row with a missing value or key is NaN. So, with one warning for them all, is a row whose group has
            no fit, or whose value that fit does not determine.

        Examples
        --------
        >>> import betahat as bh
        >>> data = {"firm": list("aaabbb"), "x": [0, 1, 2, 0, 1, 2], "y": [1, 2, 6, 5, 3, 4]}
        >>> bh.ols_by("y ~ x", data, "firm").predict({"firm": ["b", "a"], "x": [3, 3]}).round(1)
        array([3., 8.])
        """
        return predict_groups(self._groups, data)

    @cached_property
    def _groups(self) -> Groups:
        return Groups(self._batch, self._labels)

    def __getitem__(self, key: Any) -> Fit:
        """One group's full `Fit`, on the group's own rows."""
        if self._batch.member is None:
            raise Error("Only the groups of ols_by, before pickling, give a full Fit. Index the arrays: fits.coef[i].")
        place = self._place(key)
        if place < 0:
            raise Error(f"There is no group {key!r} of {listed(self._labels)}. The groups are {listed(self.keys)}.")
        return Fit(self._batch.member(place))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys)

    def __contains__(self, key: Any) -> bool:
        return self._place(key) >= 0

    def _place(self, key: Any) -> int:
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) != len(self._labels):
            return -1
        try:
            return self._places.get(tuple(map(_comparable, parts, self._labels.values())), -1)
        except TypeError, ValueError:
            return -1

    @cached_property
    def _places(self) -> dict[tuple[Any, ...], int]:
        columns = (as_index(each).asi8.tolist() if _is_dates(each) else each.tolist() for each in self._labels.values())
        return {key: place for place, key in enumerate(zip(*columns))}

    def tidy(self) -> Any:
        """A table with a row for each regression and coefficient: the keys, term, coef, se, t, p, n, r2, status."""
        k = len(self.names)
        columns: dict[str, Any] = {"term": np.tile(np.array(self.names, dtype=object), len(self))}
        columns |= {name: getattr(self, name).ravel() for name in ("coef", "se", "t", "p")}
        columns |= {name: getattr(self, name).repeat(k) for name in ("n", "r2", "status")}
        keys = {f"{name}_key" if name in columns else name: each.repeat(k) for name, each in self._labels.items()}
        return make_frame(keys | columns, self._batch.library)

    def wide(self) -> Any:
        """A table with a row for each regression: the keys, a column for each coefficient, n, r2, rmse and status.

        The keys keep their names, for merging. A coefficient whose name another column has gets the ending `_coef`.
        """
        figures = {name: getattr(self, name) for name in ("n", "r2", "rmse", "status")}
        columns = dict(self._labels)
        for name, values in zip(self.names, self.coef.T):
            columns[_unused(name, "_coef", columns.keys() | figures.keys())] = values
        for name, values in figures.items():
            columns[_unused(name, "_fit", columns)] = values
        return make_frame(columns, self._batch.library)

    def summary(self) -> str:
        """How many were fitted, why the rest were not, and the spread of each coefficient."""
        return stack_summary(self._batch.title, self.names, self._stack)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"


def _unused(name: str, ending: str, taken: Container[str]) -> str:
    return _unused(name + ending, ending, taken) if name in taken else name


def _plain(values: Any) -> list[Any]:
    """As Python's own values. NumPy would make whole numbers of times in nanoseconds."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        coarse = values.astype("datetime64[us]")
        values = coarse if np.array_equal(coarse, values, equal_nan=True) else as_index(values)
    return list(values.tolist())


def _is_dates(values: Any) -> bool:
    return kind_of(values[:1]) == "date"


def _comparable(value: Any, values: Any) -> Any:
    """A key as `_places` has it. A date, which may come in any form or as text, is a whole number there."""
    if not _is_dates(values):
        return value
    import pandas as pd

    known = as_index(values[:1])
    given = dates_like(pd.Index([value if isinstance(value, pd.Period) else pd.Timestamp(value)]), known)
    return int(given.astype(known.dtype).asi8[0])
