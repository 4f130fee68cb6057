"""Fits on plain arrays of numbers, which the kernel reads with no `Sample`. One is made if something needs it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy import ndarray

from betahat import _core
from betahat.caching import cached_property
from betahat.data.columns import kind_of
from betahat.data.table import Table, small_frame
from betahat.errors import Error
from betahat.estimators.arrays import array_model, numbered_model, prepare_arrays
from betahat.estimators.model import Model, prepare
from betahat.estimators.outcome import Setting
from betahat.estimators.result import Result
from betahat.estimators.rows import CHANGED, ResidentRows, check_rows
from betahat.estimators.sample import Options, Sample, weights_label
from betahat.formula.coding import coding_of
from betahat.formula.evaluate import ROUNDOFF, Evaluator
from betahat.formula.parse import Formula
from betahat.variance.choice import NAMED, Variance
from betahat.variance.keys import cluster_keys, crossings

_MOST_CLUSTERED = 50_000  # rows; with more, a sample costs little beside the risk of coding the key twice


class PlainRows(ResidentRows):
    """`arrays` are X, y and the weights. `origin` tells how they came."""

    def __init__(self, estimate: _core.Estimate, arrays: tuple[Any, Any, Any], origin: Any, variance: Variance) -> None:
        self.estimate, self.arrays, self.origin, self.variance = estimate, arrays, origin, variance
        self.y = arrays[1]

    @cached_property
    def design(self) -> _core.Design:
        design = _core.array_design(*self.arrays)
        if design is None:  # reshaped in place
            raise Error(CHANGED)
        return design

    @property
    def cluster_names(self) -> Sequence[str]:
        return [key.name for key in self.variance.keys] if self.variance.keys else ()

    def conclude(self) -> Result:
        check_rows(self)
        return super().conclude()

    def varied(self, variance: Variance) -> ResidentRows:
        if variance.kind not in NAMED:
            return super().varied(variance)
        estimate = _core.with_variance(self.checked_design(), self.estimate, variance.number)
        return type(self)(estimate, self.arrays, self.origin, variance)


class ArrayRows(PlainRows):
    """Their origin is whether there is an intercept, X's names if it has any, y's name, and the library."""

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        intercept, names, outcome, _ = self.origin
        if names is not None:
            return array_model(list(names), outcome, self.y, intercept)
        count = self.estimate.k - intercept
        names, regressors = numbered_model(count, intercept)
        return Model(names, outcome, regressors, count + 1, self.y)

    @cached_property
    def sample(self) -> Sample:  # type: ignore[override]
        (X, y, weights), (intercept, names, outcome, library) = self.arrays, self.origin
        X = dict(enumerate(X)) if isinstance(X, tuple) else X
        sample = prepare_arrays(X, y, intercept, names, Options(self.variance, weights), outcome)[0]
        sample.table.library = library
        return sample

    def setting(self) -> Setting:
        weighting = "" if self.arrays[2] is None else weights_label("weights")
        return Setting(len(self.y), self.variance.kind, weighting, self.origin[3], self.cluster_names)


class ColumnRows(PlainRows):
    """Their origin is the formula, its evaluator and the options."""

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        coding, count = coding_of(formula := self.origin[0]), len(self.arrays[0])
        regressors = numbered_model(count, formula.intercept)[1]
        return Model(coding.names, formula.outcome.label, regressors, count + 1, self.y, coding)

    @cached_property
    def sample(self) -> Sample:  # type: ignore[override]
        formula, source, options = self.origin
        return prepare([formula], source, replace(options, variance=self.variance))[0]

    def setting(self) -> Setting:
        _, source, options = self.origin
        table, weights = source.table, options.weights
        weighting = "" if weights is None else weights_label(table.named(weights, "weights")[1])
        return Setting(
            len(self.y),
            self.variance.kind,
            weighting,
            table.library,
            self.cluster_names,
            (),
            0,
            source.time.step_if_used,
        )


def fit_columns(formula: Formula, source: Evaluator, options: Options) -> ColumnRows | None:
    """None unless the formula is a sum of plain columns and their transforms, and the variance does not go by time."""
    variance, table = options.variance, source.table
    if not formula.summands or options.freq is not None or not (variance.kind in NAMED or variance.keys):
        return None
    columns = []
    for each in formula.summands:
        column = table.column(each.label) if each.is_bare else None
        if type(column) is not ndarray:
            is_number = kind_of(column) == "number" if each.is_bare else not source.is_factor(each)
            if not is_number or (values := source.values(each)).roundoff != ROUNDOFF:
                return None
            column = values.numbers
        columns.append(column)
    weights = None if options.weights is None else table.named(options.weights, "weights")[0]
    arrays = tuple(columns[1:]), columns[0], weights
    found = _estimate(arrays, formula.intercept, variance, table)
    return None if found is None else ColumnRows(found[0], arrays, (formula, source, options), found[1])


def fit_arrays(X: Any, y: Any, weights: Any, intercept: bool, names: Any, variance: Variance) -> ArrayRows | None:
    """None unless all are plain arrays, or X and y are a small frame and its series, and nothing is amiss."""
    if type(X) is ndarray:
        if names is not None:
            names = list(map(str, names)) if type(names) in (list, tuple) else []
            if X.shape[1:] != (len(names),) or len({"Intercept", *names}) <= len(names):
                return None
        origin = intercept, names, "y", "pandas"
    elif names is None and (small := small_frame(X, y)) and "Intercept" not in small.header:
        X, y, origin = small.columns, small.series, (intercept, small.header, small.series_name or "y", small.library)
    else:
        return None
    if variance.keys and not all(type(each) is ndarray and each.ndim for each in (y, *variance.keys)):
        return None
    found = _estimate(arrays := (X, y, weights), intercept, variance, None)
    return None if found is None else ArrayRows(found[0], arrays, origin, found[1])


def _estimate(
    arrays: tuple[Any, Any, Any], intercept: bool, variance: Variance, table: Table | None
) -> tuple[_core.Estimate, Variance] | None:
    """With the variance, in which any cluster keys now stand as their codes."""
    clusters: tuple[_core.Key, ...] = ()
    if variance.kind not in NAMED:
        if not variance.keys or len(arrays[1]) > _MOST_CLUSTERED:
            return None
        keys = cluster_keys(variance, table or Table({}))
        if any(key.has_missing or key.has_infinite for key in keys):
            return None
        clusters, variance = tuple([key.view for key in crossings(keys)]), Variance("cluster", tuple(keys))
    estimate = _core.fit_arrays(*arrays, intercept, variance.number, clusters)
    return None if estimate is None else (estimate, variance)
