"""Fits on plain arrays of numbers, which the kernel reads with no `Sample`. One is made if something needs it."""

from typing import Any

from betahat import _core
from betahat.caching import cached_property
from betahat.data.table import Table
from betahat.errors import Error
from betahat.estimators.arrays import numbered_model, prepare_arrays
from betahat.estimators.model import Model, evaluator_for, prepare
from betahat.estimators.outcome import Setting
from betahat.estimators.result import Result
from betahat.estimators.rows import CHANGED, ResidentRows, check_rows
from betahat.estimators.sample import Options, Sample, weights_label
from betahat.formula.coding import coding_of
from betahat.formula.parse import Formula
from betahat.variance.choice import NAMED, Variance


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

    def conclude(self) -> Result:
        check_rows(self)
        return super().conclude()

    def varied(self, variance: Variance) -> ResidentRows:
        if variance.kind not in NAMED:
            return super().varied(variance)
        estimate = _core.with_variance(self.checked_design(), self.estimate, variance.number)
        return type(self)(estimate, self.arrays, self.origin, variance)


class ArrayRows(PlainRows):
    """Their origin is whether there is an intercept."""

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        count = self.estimate.k - self.origin
        names, regressors = numbered_model(count, self.origin)
        return Model(names, "y", regressors, count + 1, self.y)

    @cached_property
    def sample(self) -> Sample:  # type: ignore[override]
        X, y, weights = self.arrays
        return prepare_arrays(X, y, self.origin, None, Options(self.variance, weights))[0]

    def setting(self) -> Setting:
        return Setting(len(self.y), self.variance.kind, "" if self.arrays[2] is None else weights_label("weights"))


class ColumnRows(PlainRows):
    """Their origin is the formula, the table and the weights as they were given."""

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        coding, count = coding_of(formula := self.origin[0]), len(self.arrays[0])
        regressors = numbered_model(count, formula.intercept)[1]
        return Model(coding.names, formula.outcome.label, regressors, count + 1, self.y, coding)

    @cached_property
    def sample(self) -> Sample:  # type: ignore[override]
        formula, table, weights = self.origin
        options = Options(self.variance, weights)
        return prepare([formula], evaluator_for(table, options), options)[0]

    def setting(self) -> Setting:
        _, table, weights = self.origin
        weighting = "" if weights is None else weights_label(table.named(weights, "weights")[1])
        return Setting(len(self.y), self.variance.kind, weighting, table.library)


def fit_columns(formula: Formula, table: Table, options: Options) -> ColumnRows | None:
    """None unless the formula is a sum of columns, each of them plain, with nothing asked for but weights."""
    variance, given = options.variance, options.weights
    if not (
        formula.plain_columns and variance.kind in NAMED and options.freq is options.entity is options.time is None
    ):
        return None
    y, *columns = map(table.column, formula.plain_columns)
    arrays = tuple(columns), y, None if given is None else table.named(given, "weights")[0]
    estimate = _core.fit_arrays(*arrays, formula.intercept, variance.number)
    return None if estimate is None else ColumnRows(estimate, arrays, (formula, table, given), variance)
