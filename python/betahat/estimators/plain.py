"""Fits on plain arrays of numbers, which the kernel reads with no `Sample`. One is made if something needs it."""

from dataclasses import replace
from typing import Any

from betahat import _core
from betahat.caching import cached_property
from betahat.errors import Error
from betahat.estimators.arrays import numbered_model, prepare_arrays
from betahat.estimators.model import Model, prepare
from betahat.estimators.outcome import Setting
from betahat.estimators.result import Result
from betahat.estimators.rows import CHANGED, ResidentRows, check_rows
from betahat.estimators.sample import Options, Sample, weights_label
from betahat.formula.coding import coding_of
from betahat.formula.evaluate import ROUNDOFF, Evaluator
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
        return Setting(len(self.y), self.variance.kind, weighting, table.library, (), (), 0, source.time.step_if_used)


def fit_columns(formula: Formula, source: Evaluator, options: Options) -> ColumnRows | None:
    """None unless the formula is a sum of plain columns and their transforms, and the variance needs no key."""
    variance, table = options.variance, source.table
    if not formula.summands or variance.kind not in NAMED or options.freq is not None:
        return None
    columns = []
    for each in formula.summands:
        if each.is_bare:
            columns.append(table.column(each.label))
        elif not source.is_factor(each) and (values := source.values(each)).roundoff == ROUNDOFF:
            columns.append(values.numbers)
        else:
            return None
    weights = None if options.weights is None else table.named(options.weights, "weights")[0]
    arrays = tuple(columns[1:]), columns[0], weights
    estimate = _core.fit_arrays(*arrays, formula.intercept, variance.number)
    return None if estimate is None else ColumnRows(estimate, arrays, (formula, source, options), variance)
