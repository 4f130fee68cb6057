"""How well the excluded instruments predict the endogenous columns."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from betahat import _core
from betahat.data.columns import Floats
from betahat.estimators.quadratic import wald_statistic


class Excluded(NamedTuple):
    """The excluded instruments' coefficients in a regression on all the instruments, once they are made orthonormal
    and orthogonal to the exogenous columns."""

    whitening: Floats  # from the basis's coefficients

    @staticmethod
    def of(solution: _core.Solution, exogenous: int) -> Excluded:
        kept = exogenous + np.flatnonzero(~np.isnan(solution.coef[exogenous:]))
        bread = solution.bread[np.ix_(kept, kept)]
        spread = np.sqrt(bread.diagonal())
        whitening = np.zeros((len(kept), solution.k))
        whitening[:, kept] = np.linalg.inv(np.linalg.cholesky(bread / spread / spread[:, None])) / spread
        return Excluded(whitening)

    def coef(self, solution: _core.Solution) -> Floats:
        return np.asarray(self.whitening @ solution.basis_coef)

    def vcov(self, regression: _core.Regression) -> Floats:
        return np.asarray(self.whitening @ regression.basis_vcov @ self.whitening.T)


def predicted_coordinates(stages: _core.TwoStage, excluded: Excluded) -> tuple[Floats, Floats]:
    """Each endogenous column's coefficients, as a column; and what scales its part beyond the exogenous to 1."""
    solutions = [stages.reduced_form(row, False) for row in np.eye(len(stages.first_stages) + 1)[:-1].tolist()]
    coef = np.column_stack(list(map(excluded.coef, solutions)))
    weights = 1 / np.hypot(np.linalg.norm(coef, axis=0), list(map(_resid_norm, solutions)))
    return coef * weights, weights


def _resid_norm(solution: _core.Solution) -> float:
    return solution.resid_norm * solution.outcome_scale


def strength(
    stages: _core.TwoStage,
    first_stages: Sequence[_core.Regression],
    exogenous: int,
    with_variance: Callable[[_core.Solution], _core.Regression],
) -> tuple[float, float]:
    """Kleibergen and Paap's rk Wald F, and Montiel Olea and Pflueger's effective F."""
    first = first_stages[0]
    if len(first_stages) == 1:
        excluded = Excluded.of(first.solution, exogenous)
        coef, vcov = excluded.coef(first.solution), excluded.vcov(first)
        with np.errstate(divide="ignore", invalid="ignore"):
            return _f(coef, vcov, len(coef), first), float(coef @ coef / vcov.trace())

    # The null is that some combination of the endogenous columns is not predicted. The likeliest has the least
    # canonical correlation, and is tested in the directions of the instruments that the others leave.
    count = len(first_stages)
    excluded = Excluded.of(stages.reduced_form([0.0] * count + [1.0], False), exogenous)
    coef, weights = predicted_coordinates(stages, excluded)
    totals = np.eye(count)
    for i, j in combinations(range(count), 2):
        both = stages.reduced_form([*(weights * np.isin(range(count), (i, j))), 0.0], False)
        totals[i, j] = totals[j, i] = (np.square(excluded.coef(both)).sum() + _resid_norm(both) ** 2) / 2 - 1
    values, vectors = np.linalg.eigh(totals)
    root = vectors / np.sqrt(values.clip(1e-15))
    left, _, right = np.linalg.svd(coef @ root)
    weakest = with_variance(stages.reduced_form([*(weights * (root @ right[-1])), 0.0], False))
    rest = left[:, count - 1 :].T
    return _f(
        rest @ excluded.coef(weakest.solution), rest @ excluded.vcov(weakest) @ rest.T, len(coef), weakest
    ), math.nan


def _f(coef: Floats, vcov: Floats, instruments: int, regression: _core.Regression) -> float:
    is_testable = len(coef) < min(regression.groups, default=math.inf)
    return wald_statistic(coef, vcov) / instruments if is_testable else math.nan
