"""Linear combinations of the coefficients, and Wald tests of them, in the kernel's well-conditioned basis."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.data.columns import Floats, Mask
from betahat.estimators.quadratic import wald_statistic
from betahat.estimators.result import Result
from betahat.inference.distributions import interval, ratio, two_sided_p
from betahat.inference.hypothesis import Test


@dataclass(frozen=True, repr=False)
class Estimate:
    """One coefficient, or a linear combination of them."""

    name: str
    coef: float
    se: float
    df: float

    @property
    def t(self) -> float:
        return float(ratio(self.coef, self.se))

    @property
    def p(self) -> float:
        return float(two_sided_p(self.t, self.df))

    def ci(self, level: float = 0.95) -> Floats:
        """The lower and the upper confidence limit."""
        limits: Floats = interval(self.coef, self.se, self.df, level)
        return limits

    def __repr__(self) -> str:
        low, high = self.ci()
        return (
            f"{self.name} = {self.coef:.7g} (se {self.se:.7g}, {'z' if math.isinf(self.df) else 't'} = "
            f"{self.t:.2f}, p = {self.p:.3f}, 95% interval {low:.7g} to {high:.7g})"
        )


def covariance(result: Result) -> Floats:
    """The coefficients' variance matrix, with NaN for those that have no error."""
    to_user = result.basis.to_user
    with np.errstate(all="ignore"):
        vcov = to_user @ result.basis.vcov @ to_user.T
        vcov = np.triu(vcov) + np.triu(vcov, 1).T
    unknown = np.isnan(result.se)
    vcov[unknown] = vcov[:, unknown] = np.nan
    return vcov


class Combinations(NamedTuple):
    """Sums of the basis's coefficients: their values, their variance, and their bread."""

    values: Floats
    vcov: Floats
    bread: Floats
    involved: Mask | None = None  # the user's coefficients in them; by default, all

    def mapped(self, rows: Floats) -> Combinations:
        return self._replace(
            values=rows @ self.values, vcov=rows @ self.vcov @ rows.T, bread=rows @ self.bread @ rows.T
        )


def kept_from(result: Result, first: int) -> Combinations:
    """The basis's coefficients from `first` on, without those omitted."""
    return _among(result, result.kept & (np.arange(len(result.names)) >= first))


def _among(result: Result, marks: Mask) -> Combinations:
    basis = result.basis
    return Combinations(basis.coef[marks], basis.vcov[marks][:, marks], basis.bread[marks][:, marks], marks)


def wald_test(result: Result, name: str, null: str, tested: Combinations) -> Test:
    """F, or chi-squared for a fit with normal p-values, that the combinations are all zero."""
    values, vcov, bread, involved = tested
    involved = result.kept if involved is None else involved
    count, df = len(values), result.df_of(involved)
    fewest = result.variance.fewest_groups or math.inf
    stat, note = wald_statistic(values, vcov), ""
    if result.basis.floor and math.isnan(wald_statistic(values, vcov - result.basis.floor * bread)):
        stat = math.nan
    if involved[result.variance.undetermined].any():
        stat, note = math.nan, "Some coefficient is not determined once a cluster is left out."
    elif count >= fewest:
        stat, note = math.nan, f"{fewest} clusters can test at most {fewest - 1} restrictions."
    elif count and (math.isnan(stat) or (math.isinf(stat) and result.resid_norm != 0)):
        stat, note = math.nan, "The variance of the restrictions is singular."
    if math.isinf(df):
        return Test(name, null, "chi2", stat, (count,), note=note)
    return Test(name, null, "F", stat / count if count else math.nan, (count, int(df)), note=note)


def model_test(result: Result) -> Test:
    """Against the constant-only model; against zero, where the columns span no constant."""
    tested = _among(result, result.slopes)
    if result.has_constant and not result.intercept and not result.absorbs_constant:
        kept = np.flatnonzero(result.kept)
        # The null is that the coefficients are a multiple of the constant's own.
        constant = result.basis.constant_coef[kept]
        pivot = int(np.argmax(constant**2 / result.basis.bread.diagonal()[kept]))
        restrictions = np.eye(len(kept))
        restrictions[:, pivot] -= constant / constant[pivot]
        tested = tested.mapped(np.delete(restrictions, pivot, axis=0))
    if result.total_norm == 0:
        tested = tested._replace(vcov=np.full_like(tested.vcov, np.nan))
    null = (
        "all slopes are zero"
        if result.has_constant or (result.slopes != result.kept).any()
        else "all coefficients are zero"
    )
    return wald_test(result, "Test of the model", null, tested)
