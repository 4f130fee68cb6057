"""A fit under a check: its rows, its residuals, and further regressions on those rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.columns import Floats, Mask, Numbers
from betahat.data.keys import Key
from betahat.errors import Error
from betahat.estimators.kernel import read_result, regress
from betahat.estimators.ols import Fitted
from betahat.estimators.result import Result
from betahat.formula.evaluate import ROUNDOFF
from betahat.inference.checks.auxiliary import AuxColumn
from betahat.inference.hypothesis import Test
from betahat.inference.wald import kept_from, wald_test
from betahat.variance.base import Variance
from betahat.variance.white import IID

ABSORBED_ROUNDOFF = 1e-11  # of a column once the effects are taken out, which may be by iteration


class FitUnderTest:
    """Arrays have a value for each input row, and NaN where the fit left the row out."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.result, self.model, self.variance = fitted, fitted.result, fitted.model, fitted.variance
        self.chunk = fitted.sample.chunk
        self.design, self.sigma = self.chunk.design(), self.result.rmse
        # This also checks the rows.
        self._resid = fitted.sample.residuals(fitted.solution, self.sigma if 0 < self.sigma < math.inf else 1.0)
        self.size, self.is_whole = len(self._resid), not self.result.n_dropped

    @property
    def y(self) -> Numbers:
        return self.chunk.variable(self.model.outcome_variable)

    @cached_property
    def used(self) -> Mask:
        return np.ones(self.size, bool) if self.is_whole else self.chunk.used

    def of_used(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.is_whole else values[self.used]

    @cached_property
    def probe(self) -> NDArray[np.int64]:
        """A thousand or so of the rows used, from all over."""
        rows = np.arange(0, self.fitted.solution.rows, self.fitted.solution.rows // 1000 | 1)
        return rows if self.is_whole else np.flatnonzero(self.used)[rows]

    @cached_property
    def weights(self) -> Floats | None:
        """Frequencies as they are, and analytic weights with mean 1."""
        if self.chunk.weights is None:
            return None
        weights = np.where(self.used, self.chunk.weights.values.astype(np.float64), np.nan)
        if not self.chunk.frequency:
            weights /= self.of_used(weights).max()
            weights /= self.of_used(weights).mean()
        return weights

    @cached_property
    def root(self) -> Floats | None:
        """The root of the analytic weights."""
        return None if self.weights is None or self.chunk.frequency else np.sqrt(self.weights)

    def rooted(self, values: Floats) -> Floats:
        return values if self.root is None else values * self.root

    def mean(self, values: NDArray[Any]) -> float:
        """Over the rows used, each counted by its frequency."""
        counts = self.of_used(self.weights) if self.weights is not None and self.chunk.frequency else None
        return float(np.average(self.of_used(values), weights=counts))

    def combine(self, coef: Floats) -> Floats:
        """For each row of `coef`, that sum of the regressors in the basis. They are unweighted, and demeaned."""
        spread = np.zeros((len(coef), self.design.variables + 1))
        spread[:, self.model.regressors] = coef
        return _core.combine_rows(self.design, self.fitted.solution.basis, spread)

    def check_residuals(self) -> None:
        """Refuse a fit whose residuals are no more than y's own rounding."""
        if self.sigma > 4 * ROUNDOFF * self.fitted.solution.outcome_size:
            return
        if self.result.df_resid < 1:
            raise Error("The fit has as many coefficients as rows, which leaves no residuals to check.")
        raise Error(f"The fit of '{self.result.outcome}' is exact, which leaves only rounding error to check.")

    @property
    def resid(self) -> Floats:
        """Unweighted, over `sigma`, so that no power of them overflows."""
        self.check_residuals()
        return self._resid

    @property
    def errors(self) -> Floats:
        """The weighted regression's residuals, likewise."""
        return self._weighted_errors if self.result.sample.weighting else self.resid

    @cached_property
    def _weighted_errors(self) -> Floats:
        return self.rooted(self.resid)

    def fitted_values(self, shifted: bool) -> Floats:
        """Unweighted, without the effects, over `sigma`. If `shifted`, any constant may have been taken off."""
        result = self.result
        self.check_residuals()
        if result.intercept and not shifted:
            return np.asarray(np.divide(self.y, self.sigma, dtype=np.float64) - self.resid)
        fitted: Floats = self.combine(result.basis.coef[None] / (result.basis.outcome_scale * self.sigma))[0]
        return fitted

    def leverage(self) -> Floats:
        """Of the demeaned regression; with frequencies, of one copy of the row."""
        return self.fitted.solution.leverage(self.design)

    @cached_property
    def aux_columns(self) -> list[AuxColumn]:
        """The regressors that were kept, as the user gave them, but for the constant."""
        kept = np.zeros(self.design.variables, bool)
        kept[self.model.regressors] = self.result.kept
        aux_columns, start = [], 1
        for term in self.chunk.terms:
            own = kept[start : start + getattr(term, "width", 1)]
            start += len(own)
            if own.any():
                aux_columns.append(AuxColumn.of(term, own))
        return aux_columns

    def transformed(self) -> list[AuxColumn]:
        """Columns that span the regressors of the weighted, demeaned regression, but for a plain constant."""
        result = self.result
        if self.chunk.effects:
            columns = self.combine(np.eye(len(result.names))[result.kept])
            aux_columns = [
                AuxColumn(column, roundoff=ABSORBED_ROUNDOFF).rescaled(self.probe, False) for column in columns
            ]
        elif self.root is None:
            return self.aux_columns
        else:
            aux_columns = [aux_column.rescaled(self.probe, result.intercept) for aux_column in self.aux_columns]
            aux_columns = [AuxColumn()] * result.intercept + aux_columns
        return aux_columns if self.root is None else [aux_column.scaled(self.root) for aux_column in aux_columns]

    def complete(self, key: Key) -> Key:
        """The key, if every row used has it."""
        if key.has_missing:  # `used` may cost a sweep
            key.check_complete(self.used, "Fit again without those rows.")
        return key

    def explain(self, name: str, outcome: Floats, terms: list[_core.Term]) -> Result:
        """The regression of `outcome` on a constant and the terms, with no weights but frequencies."""
        counts = self.chunk.weights.values if self.chunk.weights and self.chunk.frequency else None
        design = _core.Design(self.size, [*terms, _core.Term(outcome)], counts, counts is not None)
        return self._fit(name, design, range(design.variables - 1), IID, False)

    def refit(
        self, name: str, terms: list[_core.Term], constant: bool, variance: Variance, effects: list[Key] | None = None
    ) -> Result:
        """The regression of the last term on the others, with the fit's weights, and by default its effects."""
        design = self.chunk.design(terms, self.chunk.arrange(variance), effects)
        regressors = list(range(not constant or self.result.absorbs_constant, design.variables - 1))
        return self._fit(name, design, regressors, variance, True)

    def widened(
        self, name: str, added: list[_core.Term], variance: Variance, effects: list[Key] | None = None
    ) -> Result:
        """The regression of the residuals on the model's columns and then these."""
        terms = [*(aux_column.term() for aux_column in self.aux_columns), *added, _core.Term(self.resid)]
        return self.refit(name, terms, self.result.intercept, variance, effects)

    def check_width(self, name: str, columns: int, remedy: str = "") -> None:
        if columns >= self.result.n or columns > _core.MAX_COLUMNS:
            limit = f"{self.result.n:,} rows" if columns >= self.result.n else f"a limit of {_core.MAX_COLUMNS:,}"
            raise Error(f"{name} needs a regression on {columns:,} columns, too many for {limit}. {remedy}".strip())

    def _fit(
        self, name: str, design: _core.Design, regressors: Sequence[int], variance: Variance, absorbs: bool
    ) -> Result:
        self.check_width(name, len(regressors))
        regression = regress(design, regressors, variance)
        if regression.solution.rows != self.fitted.solution.rows:
            raise Error(f"{name} overflows, because some values are vastly larger than the rest. Check the data.")
        groups, effects = variance.group_names(self.chunk.time), self.chunk.effect_names if absorbs else []
        return read_result(regression, [""] * len(regressors), "", variance, self.result.sample, groups, effects)


def trailing_test(result: Result, name: str, null: str, count: int, why_none: str) -> Test:
    """That the last `count` coefficients are zero, as the triangular basis's then are. Omitted ones do not count."""
    first = len(result.names) - count
    if not np.count_nonzero(result.kept[first:]):
        raise Error(f"{name} does not apply: {why_none}")
    if result.df_resid < 1:
        raise Error(f"{name} needs more rows: its regression leaves no degrees of freedom.")
    test = wald_test(result, name, null, kept_from(result, first))
    return test if result.variance.is_classical else replace(test, name=f"{name}; variance {result.variance.label}")
