"""The stacked numbers of many regressions, and what is common to fitting them."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.columns import Floats, Mask
from betahat.errors import Error, counted, listed, warn
from betahat.estimators.model import Model
from betahat.estimators.outcome import OK
from betahat.estimators.rows import CHANGED
from betahat.estimators.sample import Sample, warn_of_infinity
from betahat.formula.coding import Coding
from betahat.formula.evaluate import Evaluator
from betahat.progress import Progress
from betahat.variance.choice import Variance

# In the order of the kernel's Status.
STATUSES = ("ok", "no usable rows", "too few rows", "one cluster", "effects did not converge", "collinear", "no time")


@dataclass(eq=False)
class Stack:
    """An entry, or a row of k, for each regression."""

    coef: Floats
    se: Floats
    resid_length: Floats
    total_length: Floats
    n: NDArray[np.int32]
    df_resid: NDArray[np.int32]
    df: NDArray[np.int32]
    status: NDArray[np.uint8]
    has_constant: NDArray[np.uint8]

    @staticmethod
    def read(found: dict[str, Any]) -> "Stack":
        return Stack(*_STACKED(found))


_STACKED = itemgetter(*(each.name for each in fields(Stack)))


@dataclass(slots=True)
class Loop:
    """One of the kernel's loops on its data. It runs again for residuals, which most callers never ask for."""

    run: Callable[[_core.Request], dict[str, Any]]
    intercept: bool
    variance: Variance
    least_rows: int
    steps: int  # of its progress

    def __call__(self, residuals: bool = False) -> dict[str, Any]:
        with Progress(self.steps, "Fitting") as advance:
            kind, lags = self.variance.number, self.variance.lags
            return self.run(_core.Request(self.intercept, kind, lags, self.least_rows, residuals, advance))

    def residuals(self, stack: Stack) -> Floats:
        """Sweeps repeat to the bit, so other sums of squares mean other data."""
        found = self(residuals=True)
        known = ~np.isnan(stack.coef)
        pairs = [(found[name], getattr(stack, name)) for name in ("resid_length", "total_length")]
        if not all(
            np.array_equal(a, b, equal_nan=True) for a, b in [*pairs, (found["coef"][known], stack.coef[known])]
        ):
            raise Error(CHANGED)
        residuals: Floats = found["resid"]
        return residuals


def warn_once(found: dict[str, Any], names: list[str], count_infinite: Callable[[], dict[str, int]]) -> None:
    """The warnings of all the regressions, summed up."""
    if found["saw_infinity"]:
        warn_of_infinity(count_infinite())
    if found["omitted"]:
        fitted = found["status"] == OK
        counts = np.isnan(found["coef"][fitted]).sum(axis=0)
        each = [f"'{name}' in {count:,}" for name, count in zip(names, counts) if count]
        more = f" and {len(each) - 8} more" if len(each) > 8 else ""
        total = counted(int(fitted.sum()), "fit")
        warn(f"Omitted, as collinear with earlier columns: {', '.join(each[:8])}{more} of {total}.")
    if found["leverage_one"]:
        warn(f"Some row has leverage 1 in {counted(found['leverage_one'], 'fit')}, and adds nothing to the variance.")
    if found["repaired"]:
        warn(f"The clustered variance had negative eigenvalues, set to zero, in {counted(found['repaired'], 'fit')}.")


def blank_unbased(
    stack: Stack, sample: Sample, model: Model, source: Evaluator, has_any: Callable[[Mask], Mask]
) -> Mask:
    """Make NaN the coefficients that a fit measures from a base level which it lacks, and return such fits.

    `has_any` tells, for a mask of rows, which fits have one of them.
    """
    coding, lacking = model.coding, np.zeros(len(stack.n), bool)
    for factor, base in coding.bases.items() if coding else ():
        assert coding is not None
        columns = _measured_from_base(coding, factor)
        if not columns.any():
            continue
        key = source.key(factor)
        at_base = key.codes == int(np.argmax(key.places_in(coding.levels[factor]) == base))
        lacks = ~has_any(at_base & sample.used) & (stack.status == OK)
        if lacks.any():
            stack.coef[np.ix_(lacks, columns)] = stack.se[np.ix_(lacks, columns)] = np.nan
            warn(
                f"{counted(int(lacks.sum()), 'fit')} had no row at the base level of '{factor.label}', so there "
                f"{listed(np.array(model.names)[columns], 4)} are NaN. C(..., base=...) chooses another."
            )
        lacking |= lacks
    return lacking


def _measured_from_base(coding: Coding, factor: Any) -> Mask:
    """The factor's contrasts, and the columns that stand for its base level: the same terms without it."""
    contrasts = [block for block in coding.blocks if factor in block.reduced]
    parents = [frozenset(block.term) - {factor} for block in contrasts]

    def is_measured(term: frozenset[Any], full: frozenset[Any]) -> bool:
        # A block with a full set of another factor's dummies stands in for the term without that factor.
        return any(term - full <= parent <= term for parent in parents) and factor not in term

    marks = [is_measured(frozenset(), frozenset())] * coding.formula.intercept
    for block in coding.blocks:
        full = frozenset(block.term) & coding.bases.keys() - block.reduced
        marks += [block in contrasts or is_measured(frozenset(block.term), frozenset(full))] * coding.width(block)
    return np.array(marks, bool)
