"""Many fitted regressions."""

import html
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from betahat.api.fit import Fit, frozen
from betahat.api.state import check_version
from betahat.caching import cached_property
from betahat.data.columns import Floats
from betahat.data.keys import Key
from betahat.data.table import make_frame
from betahat.errors import Error, listed
from betahat.estimators.batch.stack import STATUSES, Stack
from betahat.estimators.result import adjusted_r_squared, r_squared, root_mse
from betahat.inference.distributions import interval, ratio, two_sided_p
from betahat.report.stacked import stack_summary

FITS_VERSION = 1


@dataclass(slots=True)
class Source:
    """What a `Fits` can still get from its input."""

    labels: Callable[[], dict[str, NDArray[Any]]]  # of each regression
    residuals: Callable[[], Floats] | None = None
    y: Any = None
    member: Callable[[int], Fit] | None = None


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
    _title: str
    _library: str
    _stack: Stack
    _source: Source

    def __init__(self, title: str, names: list[str], library: str, stack: Stack, source: Source) -> None:
        state = self.__dict__
        state["names"], state["coef"], state["se"] = list(names), frozen(stack.coef), frozen(stack.se)
        state["_title"], state["_library"], state["_stack"], state["_source"] = title, library, stack, source

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"Fits are immutable, so '{name}' cannot be set.")

    def __getstate__(self) -> dict[str, Any]:
        arrays = {each.name: getattr(self._stack, each.name) for each in fields(Stack)}
        head = {"version": FITS_VERSION, "title": self._title, "names": self.names, "library": self._library}
        return head | {"labels": self._labels, "arrays": arrays}

    def __setstate__(self, state: Any) -> None:
        check_version(state, "Fits", FITS_VERSION)
        try:
            stack, labels, names = Stack.read(state["arrays"]), dict(state["labels"]), list(map(str, state["names"]))
            count, *_ = stack.status.shape
            shapes = {each.shape for each in [*labels.values(), *list(vars(stack).values())[2:]]}
            whole = shapes == {(count,)} and stack.coef.shape == stack.se.shape == (count, len(names))
            whole = whole and stack.status.dtype == np.uint8 and stack.status.max(initial=0) < len(STATUSES)
            Fits.__init__(self, str(state["title"]), names, str(state["library"]), stack, Source(lambda: labels))
        except (AttributeError, KeyError, TypeError, ValueError):
            whole = False
        if not whole:
            raise Error("The stored Fits is damaged: its arrays do not match.")

    def __len__(self) -> int:
        return len(self.coef)

    @cached_property
    def _labels(self) -> dict[str, NDArray[Any]]:
        return self._source.labels()

    @cached_property
    def keys(self) -> NDArray[Any]:
        """Each regression's key; a tuple where several columns make it."""
        columns = list(self._labels.values())
        keys = columns[0].view() if len(columns) == 1 else np.fromiter(zip(*map(_plain, columns)), object, len(self))
        return np.asarray(frozen(keys))

    @cached_property
    def status(self) -> NDArray[np.object_]:
        """'ok', or why the regression was not fitted."""
        return np.asarray(frozen(np.array(STATUSES, dtype=object)[self._stack.status]))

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
        return np.asarray(frozen(r_squared(self._stack.resid_length, self._stack.total_length)))

    @cached_property
    def r2_adj(self) -> Floats:
        """Adjusted R-squared."""
        stack = self._stack
        return np.asarray(frozen(adjusted_r_squared(self.r2, stack.n, stack.has_constant, stack.df_resid)))

    @cached_property
    def rmse(self) -> Floats:
        """The root of RSS / (n - k)."""
        return np.asarray(frozen(root_mse(self._stack.resid_length, self._stack.df_resid)))

    @cached_property
    def resid(self) -> Floats:
        """By input row: the residual in the row's group, or in its own window. For `ols_batch`, in Y's shape."""
        if self._source.residuals is None:
            raise Error("These Fits keep no rows, as after unpickling. Fit again to get residuals.")
        return np.asarray(frozen(self._source.residuals()))

    @cached_property
    def fitted(self) -> Floats:
        """y less `resid`."""
        resid = self.resid
        return np.asarray(frozen(self._source.y - resid))

    def __getitem__(self, key: Any) -> Fit:
        """One group's full `Fit`, on the group's own rows."""
        if self._source.member is None:
            raise Error("Only the groups of ols_by, before pickling, give a full Fit. Index the arrays: fits.coef[i].")
        place = self._place(key)
        if place < 0:
            raise Error(f"There is no group {key!r} of {listed(self._labels)}. The groups are {listed(self.keys)}.")
        return self._source.member(place)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys)

    def __contains__(self, key: Any) -> bool:
        return self._place(key) >= 0

    def _place(self, key: Any) -> int:
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) != len(self._labels):
            return -1
        try:
            return self._places.get(tuple(map(_like, parts, self._labels.values())), -1)
        except (TypeError, ValueError):
            return -1

    @cached_property
    def _places(self) -> dict[tuple[Any, ...], int]:
        return {key: place for place, key in enumerate(zip(*map(_plain, self._labels.values())))}

    def tidy(self) -> Any:
        """A table with a row for each regression and coefficient: the keys, term, coef, se, t, p, n, r2, status."""
        k = len(self.names)
        columns: dict[str, Any] = {"term": np.tile(np.array(self.names, dtype=object), len(self))}
        columns |= {name: getattr(self, name).ravel() for name in ("coef", "se", "t", "p")}
        columns |= {name: getattr(self, name).repeat(k) for name in ("n", "r2", "status")}
        keys = {f"{name}_key" if name in columns else name: each.repeat(k) for name, each in self._labels.items()}
        return make_frame(keys | columns, self._library)

    def summary(self) -> str:
        """How many were fitted, why the rest were not, and the spread of each coefficient."""
        return stack_summary(self._title, self.names, self._stack)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"


def _plain(values: NDArray[Any]) -> list[Any]:
    """As Python's own values; nanosecond dates would become whole numbers."""
    return list((values.astype("datetime64[us]") if values.dtype.kind == "M" else values).tolist())


def _like(value: Any, values: NDArray[Any]) -> Any:
    return np.datetime64(value, "us").item() if values.dtype.kind == "M" else value


def row_labels(keys: list[Key], rows: int) -> dict[str, NDArray[Any]]:
    """The keys' values in each row; with no keys, its number."""

    def values(key: Key) -> NDArray[Any]:
        if not key.has_missing:
            return key.levels[key.codes]
        gap = {"M": np.datetime64("NaT"), "f": np.nan}.get(key.levels.dtype.kind)
        return np.append(key.levels, np.array(gap))[key.codes]

    return {key.name: values(key) for key in keys} or {"row": np.arange(rows)}
