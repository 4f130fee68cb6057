"""Many regressions on arrays: one X with many outcomes, or a stack of separate problems."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat import _core
from betahat.data.columns import Floats, Numbers, as_column
from betahat.data.numbers import as_numbers, is_readable
from betahat.data.table import Table
from betahat.errors import Error
from betahat.estimators.arrays import ArrayDesign, as_matrix
from betahat.estimators.batch.stack import Loop, Stack, warn_once
from betahat.estimators.rows import CHANGED
from betahat.estimators.sample import Options
from betahat.variance.choice import Variance

_ZERO = bytes(8)
_COPIED_ROWS = 1 << 18  # at a time, of a stack whose layout cannot be read in place


@dataclass(slots=True)
class ArrayBatch:
    stack: Stack
    names: list[str]
    labels: Any  # of the outcomes, if they came as a table
    library: str
    y: Numbers
    residuals: Any  # a function that gives them in Y's shape


def fit_batch(X: Any, Y: Any, intercept: bool, variance: Variance) -> ArrayBatch:
    if hasattr(X, "columns") or isinstance(X, dict) or (X := as_matrix(X, "X")).ndim < 3:
        return _fit_outcomes(X, Y, intercept, variance)
    return _fit_stack(_readable(X, "X"), _readable(Y, "Y"), intercept, variance)


def _readable(values: Any, name: str) -> Numbers:
    """An array of any shape as the kernel reads it."""
    array: Numbers = as_matrix(values, name)
    if is_readable(array):
        return array
    return as_numbers(as_column(array.ravel(), name), name).reshape(array.shape)


def _count_infinite(**arrays: Numbers) -> dict[str, int]:
    return {name: count for name, each in arrays.items() if (count := int(np.isinf(each).sum()))}


def _fit_outcomes(X: Any, Y: Any, intercept: bool, variance: Variance) -> ArrayBatch:
    outer, labels = Table(Y) if hasattr(Y, "columns") else None, None
    if outer is not None:
        labels, Y = np.array(outer.names, dtype=object), np.asarray(Y)
        if Y.dtype.kind == "O":  # columns of several types, which each have their own rules and messages
            Y = np.array([outer.floats(name) for name in outer.names]).T
    Y = _readable(Y, "Y")
    outcomes = Y[:, None] if Y.ndim == 1 else Y
    if outcomes.ndim != 2:
        raise Error(f"Y has shape {Y.shape}. With X of shape (n, p), Y must be (n, B); with (B, n, p), (B, n).")
    blank = np.ndarray(len(outcomes), np.float64, _ZERO, 0, 0)  # stands for each outcome in turn
    given = ArrayDesign(X, blank, intercept, Options(variance), "Y")
    if outer is not None and outer.index is not None:
        given.sample.table.check_index(outer.index, "Y")
    if not len(outcomes):
        raise Error(given.sample.why_no_rows())
    loop = Loop(
        lambda request: _core.fit_outcomes(given.design, outcomes, request), intercept, variance, 1, outcomes.shape[1]
    )
    found = loop()
    warn_once(found, given.names, lambda: given.sample.count_infinite() | _count_infinite(Y=Y))
    stack = Stack.read(found)

    def residuals() -> Floats:
        if not np.array_equal(loop()["coef"], stack.coef, equal_nan=True):
            raise Error(CHANGED)
        sample = given.sample
        used, coef = sample.used, np.nan_to_num(stack.coef[:, intercept:])
        columns = np.array([*sample.values.values()][:-1], np.float64).reshape(-1, len(outcomes))
        # About the centre, so that a far origin cancels once for each outcome and not in each row.
        centre = columns[:, used].mean(axis=1) * intercept if used.any() else np.zeros(len(columns))
        with np.errstate(invalid="ignore"):
            resid: Floats = outcomes - (columns.T - centre) @ coef.T
        resid[~np.isfinite(resid) | ~used[:, None] | (stack.status != 0)] = np.nan
        if intercept:  # each outcome's residuals sum to zero
            resid -= np.nansum(resid, axis=0) / np.maximum(stack.n, 1)
        return resid.reshape(Y.shape)

    return ArrayBatch(stack, given.names, labels, (outer or given).library, Y, residuals)


def _ids_by_row(key: Any, shape: tuple[int, ...]) -> Any:
    if isinstance(key, str):
        return key  # refused later, with the reason
    ids = as_matrix(key, "cluster")
    if ids.shape not in (shape[1:], shape):
        raise Error(f"The cluster ids have shape {ids.shape}; they must have shape {shape[1:]} or {shape}.")
    return np.broadcast_to(ids, shape, subok=True)


def _fit_stack(X: Numbers, Y: Numbers, intercept: bool, variance: Variance) -> ArrayBatch:
    if X.ndim != 3 or Y.shape != X.shape[:2]:
        raise Error(f"X has shape {X.shape} and Y {Y.shape}. A stack of B problems has X (B, n, p) and Y (B, n).")
    count, rows, _ = X.shape
    if not count or not rows:
        raise Error(f"X has shape {X.shape}, so there are no rows to fit.")
    keys = [_ids_by_row(key, Y.shape) for key in variance.keys] if variance.keys else []
    in_place = X.strides[0] == rows * X.strides[1] and Y.strides[0] == rows * Y.strides[1] and not keys
    step = count if in_place and Y.size < 2**31 else max(1, _COPIED_ROWS // rows)
    names: list[str] = []

    def run_part(part: slice, request: _core.Request) -> dict[str, Any]:
        y, own = Y[part], variance
        if keys:
            own = Variance(variance.kind, tuple(key if isinstance(key, str) else key[part].ravel() for key in keys))
        given = ArrayDesign(X[part].reshape(y.size, -1), y.reshape(-1), intercept, Options(own), "Y")
        names[:] = given.names
        return _core.fit_blocks(given.design, len(y), request)

    def run(request: _core.Request) -> dict[str, Any]:
        if step >= count:
            return run_part(slice(None), request)
        parts = [run_part(slice(first, first + step), request) for first in range(0, count, step)]
        return {
            name: (np.concatenate if np.ndim(parts[0][name]) else sum)([p[name] for p in parts]) for name in parts[0]
        }

    loop = Loop(run, intercept, variance, 1, Y.size)
    found = loop()
    warn_once(found, names, lambda: _count_infinite(X=X, Y=Y))
    stack = Stack.read(found)
    return ArrayBatch(stack, names, None, "pandas", Y, lambda: loop.residuals(stack).reshape(Y.shape))
