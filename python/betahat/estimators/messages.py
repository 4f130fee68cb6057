"""What the kernel reports, as errors and warnings in the user's terms."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from betahat import _core
from betahat._core import Status
from betahat.errors import Error, counted, listed, warn
from betahat.estimators.result import Result

# Why one of many regressions was not fitted. A stored `Fits` holds these numbers, so they never change.
STATUS_WORDS = {
    Status.OK: "ok",
    Status.NO_ROWS: "no usable rows",
    Status.TOO_FEW_ROWS: "too few rows",
    Status.ONE_CLUSTER: "one cluster",
    Status.NOT_CONVERGED: "effects did not converge",
    Status.UNRESOLVED: "collinear",
    Status.NO_TIME: "no time",
}


def check_status(regression: _core.Regression, rows: int, effects: Sequence[str], groups: Sequence[str]) -> None:
    """Refuse a regression that failed, on so many input rows and with these names for its keys."""
    solution = regression.solution
    match regression.status:
        case Status.NO_ROWS:
            raise Error(f"No rows are left of {rows:,}: each has a missing value or a zero weight.")
        case Status.TOO_FEW_ROWS:
            raise Error(
                f"There are {solution.k:,} coefficients but only {counted(round(solution.n), 'usable row')} "
                f"of {rows:,}. Use fewer regressors, or more rows."
            )
        case Status.ONE_CLUSTER:
            name = groups[regression.groups.index(min(regression.groups))]
            raise Error(
                f"'{name}' has only one cluster or period in the rows used; at least two are needed. Use vcov='robust'."
            )
        case Status.NOT_CONVERGED:
            raise Error(
                f"The effects {listed(effects)} did not converge. Absorb fewer, or trim the weights: "
                "the largest may be at most 1e13 times the smallest. Rescale a slope's variable of extreme size."
            )
        case Status.UNRESOLVED:
            raise Error("The regressors are too nearly collinear to tell their rank. Centre them, or drop some.")


@dataclass
class Faults:
    """What the user must be told of one fit, or of `fits` of them. The counts are of fits."""

    infinite: Counter[str] = field(default_factory=Counter)  # the rows in which each column is infinite
    saw_infinity: bool = False
    omitted: Counter[str] = field(default_factory=Counter)
    leverage_one: int = 0  # for one fit, its rows
    repaired: int = 0
    cancelled: Counter[str] = field(default_factory=Counter)  # the coefficients whose scores cancel
    undetermined: Counter[str] = field(default_factory=Counter)  # those that need some one cluster
    unbased: Counter[tuple[str, tuple[str, ...]]] = field(default_factory=Counter)  # by factor, and its coefficients
    fits: int | None = None
    cause: str = "collinear with earlier columns"  # of the omissions

    @staticmethod
    def of_variance(regression: _core.Regression, result: Result) -> Faults:
        faults = Faults(leverage_one=regression.leverage_one, repaired=regression.repaired)
        for j in result.variance.undetermined:
            faults.undetermined[result.names[j]] += 1
        if regression.cancelled:
            faults.cancelled.update(compress(result.names, np.isnan(result.se) & result.kept))
            faults.cancelled -= faults.undetermined
        return faults

    @staticmethod
    def of_fit(regression: _core.Regression, result: Result, infinite: Counter[str]) -> Faults:
        faults = Faults.of_variance(regression, result)
        faults.infinite, faults.saw_infinity = infinite, regression.solution.saw_infinity
        if omitted := result.omitted:
            faults.omitted = Counter(omitted) - Counter(result.bases)
        faults.cause += " or the absorbed effects" * bool(result.effects)
        return faults

    def add(self, other: Faults) -> None:
        self.infinite.update(other.infinite)
        self.saw_infinity |= other.saw_infinity
        self.omitted += other.omitted
        self.leverage_one += other.leverage_one
        self.repaired += other.repaired
        self.cancelled += other.cancelled
        self.undetermined += other.undetermined
        self.unbased += other.unbased
        self.fits = (self.fits or 0) + (other.fits or 0)

    def warn(self) -> None:
        for label, count in (+self.infinite).items():
            rows = "that row is" if count == 1 else "those rows are"
            warn(f"'{label}' is infinite or undefined in {counted(count, 'row')}; {rows} left out.")
        if self.saw_infinity and not self.infinite:
            warn("An interaction overflows in some rows; those rows are left out. Rescale its columns.")
        if self.leverage_one:
            rows = counted(self.leverage_one, "row") if self.fits is None else "some row"
            warn(
                f"Leverage is 1 in {rows}{self._among(self.leverage_one)}, as where a dummy marks a single row. "
                "Such rows add nothing to the variance, so the errors of those dummies are too small."
            )
        if self.repaired:
            warn(
                f"The clustered variance had negative eigenvalues{self._among(self.repaired)}, which were set to "
                "zero. That is common with few clusters, or with dummies for a cluster key."
            )
        if self.cancelled:
            warn(
                f"The scores of {self._listed(self.cancelled)} cancel within every cluster or period, so the data do "
                "not determine those errors, and they are NaN. That is so for one period's dummy, clustered by period."
            )
        if self.undetermined:
            warn(
                f"Without some one cluster, {self._listed(self.undetermined)} cannot be estimated, so the jackknife "
                "error is NaN. If that is a treatment, no method is reliable: it needs more treated clusters."
            )
        if self.omitted:
            warn(f"Omitted, as {self.cause}: {self._listed(self.omitted)}.")
        for (factor, measured), count in self.unbased.items():
            warn(
                f"{counted(count, 'fit')} had no row at the base level of '{factor}', so there {listed(measured, 4)} "
                "are NaN. C(..., base=...) chooses another."
            )

    def _listed(self, counts: Counter[str]) -> str:
        names = [f"'{name}'{self._among(count)}" for name, count in counts.items()]
        return ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")

    def _among(self, count: int) -> str:
        return "" if self.fits is None else f" in {count:,} of {counted(self.fits, 'fit')}"
