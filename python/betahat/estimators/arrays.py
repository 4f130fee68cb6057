"""From arrays to a sample and the model on it."""

from functools import lru_cache
from typing import Any

import numpy as np

from betahat import _core
from betahat.caching import cached_property
from betahat.data.columns import Numbers, as_column, is_instance
from betahat.data.numbers import as_numbers, is_readable
from betahat.data.table import Table
from betahat.data.time import TimeIndex
from betahat.errors import Error, counted, listed
from betahat.estimators.model import Model
from betahat.estimators.sample import Options, Sample
from betahat.formula.evaluate import Values
from betahat.variance.choice import NAMED


@lru_cache(maxsize=64)
def numbered_names(count: int) -> list[str]:
    return [f"x{j + 1}" for j in range(count)]


@lru_cache(maxsize=64)
def numbered_model(count: int, intercept: bool) -> tuple[list[str], list[int]]:
    """The names and the variables of a model on an array's columns."""
    return ["Intercept"] * intercept + numbered_names(count), list(range(not intercept, count + 1))


def matrix_columns(table: Table, X: Any, names: Any) -> tuple[list[str], list[Numbers]]:
    """The names and the columns of an array or a table, whose rows must go with `table`'s."""
    is_table = isinstance(X, dict) or hasattr(X, "columns")
    if is_table:
        inner = Table(X)
        columns, given = [inner.numbers(name) for name in inner.names], inner.names
        if inner.index is not None:
            table.check_index(inner.index, "X")
        table.library, rows = inner.library, inner.rows
    elif type(X) is not np.ndarray and (is_instance(X, "pandas", "Series") or is_instance(X, "polars", "Series")):
        column, name = table.named(X, "x1")
        columns, given, rows = [as_numbers(column, name)], [name], len(column)
    else:
        array = as_matrix(X, "X")
        array = array[:, None] if array.ndim == 1 else array
        if array.ndim != 2:
            raise Error(f"X has shape {array.shape}; it must be (rows, regressors).")
        given, rows = numbered_names(min(array.shape[1], _core.MAX_COLUMNS)), len(array)
        columns = list(array.T[: len(given)])
        if not is_readable(array):
            columns = [as_numbers(as_column(column, name), name) for name, column in zip(given, columns)]
    table.check_length(rows, "X")
    if len(columns) >= _core.MAX_COLUMNS:
        raise Error(f"X has {_core.MAX_COLUMNS:,} columns or more, which is past the limit. Is it transposed?")
    return (given if names is None else check_names(names, len(columns))), columns


def as_matrix(values: Any, name: str) -> Any:
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "toarray"):
        raise Error(f"{name} is a sparse matrix. Pass {name}.toarray(), or use C() in a formula for dummies.")
    try:
        return values if is_instance(values, "numpy.ma", "MaskedArray") else np.asarray(values)
    except ValueError:
        raise Error(f"The rows of {name} have different lengths.") from None


def check_names(names: Any, count: int) -> list[str]:
    given = [str(name) for name in names] if np.iterable(names) and not isinstance(names, str) else [str(names)]
    if len(given) != count:
        raise Error(f"names has {counted(len(given), 'name')}, but X has {counted(count, 'column')}.")
    return given


def array_model(names: list[str], outcome: str, y: Numbers, intercept: bool) -> Model:
    """For terms that are the named columns and then the outcome."""
    count = len(names)
    names = ["Intercept"] * intercept + names
    if not names:
        raise Error("X has no columns and intercept=False, so there is nothing to fit.")
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        hint = " X has its own constant: pass intercept=False." if "Intercept" in repeated else ""
        raise Error(f"Several coefficients would be named {listed(repeated)}. Give each its own name.{hint}")
    return Model(names, outcome, list(range(not intercept, count + 1)), count + 1, y)


def prepare_arrays(
    X: Any, y: Any, intercept: bool, names: Any, options: Options, outcome: str = "y"
) -> tuple[Sample, Model]:
    for given in (options.weights, options.freq, *options.variance.keys):
        if isinstance(given, str):
            raise Error(f"With arrays there is no column '{given}'. Pass its values, or use bh.ols with a formula.")
    table = Table({})
    labels, columns = matrix_columns(table, X, names)
    column, outcome = table.named(np.array(y) if isinstance(y, str) else y, outcome)
    columns.append(as_numbers(column, outcome))
    model = array_model(labels, outcome, columns[-1], intercept)
    values = dict(zip([*labels, f"{outcome} (the outcome)" if outcome in labels else outcome], columns))
    sample = Sample(TimeIndex(table, None, None), options, values, [], [], {})
    sample.terms = [Values.stored(each).term() for each in columns]
    return sample, model


class ArrayDesign:
    """X and y for the kernel. For plain arrays with no keys or weights, their sample waits until it is needed."""

    def __init__(self, X: Any, y: Any, intercept: bool, options: Options, outcome: str = "y") -> None:
        self._given = X, y, intercept, None, options, outcome
        is_bare = type(X) is np.ndarray and options.weights is None and options.variance.kind in NAMED
        design = _core.array_design(X, y, None) if is_bare else None
        if design is None:
            sample, model = self._prepared
            self.design, self.names, self.outcome = sample.design(variance=sample.variance), model.names, model.outcome
            self.rows, self.library = sample.table.rows, sample.table.library
        else:
            self.design, self.names, self.outcome = design, numbered_model(X.shape[1], intercept)[0], outcome
            self.rows, self.library = len(y), "pandas"

    @cached_property
    def _prepared(self) -> tuple[Sample, Model]:
        return prepare_arrays(*self._given)

    @property
    def sample(self) -> Sample:
        return self._prepared[0]
