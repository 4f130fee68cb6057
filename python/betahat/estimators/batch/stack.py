"""The stacked numbers of many regressions, and what is common to fitting them."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat._core import Status
from betahat.data.columns import Floats, Mask
from betahat.errors import FitWarning, changed, check_whole
from betahat.estimators.batch.predictor import HeldOut, Predictor
from betahat.estimators.messages import Faults
from betahat.estimators.ols import Fitted
from betahat.formula.coding import Coding
from betahat.formula.expressions import Expression
from betahat.progress import Progress
from betahat.sample.sample import Sample
from betahat.variance.base import Variance


@dataclass(frozen=True, eq=False)
class Stack:
    """An entry, or a row of k, for each regression."""

    coef: Floats
    se: Floats
    resid_norm: Floats
    total_norm: Floats
    n: NDArray[np.int32]
    df_resid: NDArray[np.int32]
    df: NDArray[np.int32]
    status: NDArray[np.uint8]
    has_constant: NDArray[np.uint8]

    @staticmethod
    def joined(parts: Sequence[Stack | _core.Stack]) -> Stack:
        """The regressions of the parts, one after another."""
        arrays = ([getattr(part, each.name) for part in parts] for each in fields(Stack))
        return Stack(*(np.concatenate(each) if len(each) > 1 else each[0] for each in arrays))

    def take(self, places: Any) -> Stack:
        """The regressions with these numbers, or those that a mask marks."""
        places = np.asarray(places)
        numbers = np.flatnonzero(places) if places.dtype == bool else places.astype(np.intp)
        return Stack(*(getattr(self, each.name).take(numbers, axis=0) for each in fields(Stack)))

    def check_repeated(self, coef: Floats, resid_norm: Any, total_norm: Any) -> None:
        """Refuse the numbers of a refit unless they are these, to the rounding in which two loops may differ.

        The loops take no checksum of the rows, so this is how a change to them shows.
        """
        with np.errstate(all="ignore"):
            # A coefficient's natural size is the error that it would have if the model explained nothing.
            size = np.abs(self.coef) + self.se * (self.total_norm / self.resid_norm)[:, None]
            norms = np.abs(resid_norm - self.resid_norm) + np.abs(total_norm - self.total_norm)
            differ = (np.abs(coef - self.coef) > 1e-8 * size).any() or (norms > 1e-10 * self.total_norm).any()
        if differ or (np.isnan(resid_norm) != np.isnan(self.resid_norm)).any():
            raise changed()


@dataclass(frozen=True)
class Batch:
    """Many regressions, with what can still be had from their input."""

    title: str
    names: list[str]
    stack: Stack
    labels: Callable[[], dict[str, Any]]  # each regression's keys
    library: str = "pandas"
    files: tuple[Path, ...] = ()
    residuals: Callable[[], Floats] | None = None
    outcome: Callable[[], Any] = lambda: np.nan  # y, in the shape of the residuals
    member: Callable[[int], Fitted] | None = None
    held_out: Callable[[], HeldOut] | None = None  # in place of the residuals, where they are out of sample
    predictor: Predictor | None = None
    unpredicting: str = "Only the Fits of ols_by predict. In ols_rolling, gap=1 makes `fitted` a forecast."


@dataclass
class Loop:
    """One of the kernel's loops on its data. It runs again for residuals, which most callers never ask for."""

    run: Callable[[_core.Request], list[_core.Stack]]  # in parts, where the data is too large for one call
    intercept: bool
    variance: Variance
    least_rows: int
    steps: int  # of its progress
    keeps_aliases: bool = False
    aliases: Floats = field(init=False)  # once it has been fitted

    def _parts(self, residuals: bool, aliases: bool) -> list[_core.Stack]:
        with Progress(self.steps, "Fitting") as advance:
            kernel = self.variance.kernel
            return self.run(_core.Request(self.intercept, kernel, self.least_rows, residuals, aliases, advance))

    def fit(self, coding: Coding, count_infinite: Callable[[bool], Counter[str]]) -> tuple[Stack, Faults]:
        """The regressions, and what the user must be told of them."""
        parts = self._parts(False, self.keeps_aliases)
        self.aliases = parts[0].aliases
        stack, saw_infinity = Stack.joined(parts), any(part.saw_infinity for part in parts)
        faults = Faults(count_infinite(saw_infinity), saw_infinity)
        faults.leverage_one = sum(part.leverage_one for part in parts)
        faults.repaired = sum(part.repaired for part in parts)
        faults.fits = len(stack.status) - int(np.count_nonzero(stack.status))
        if any(part.omitted for part in parts):
            counts = np.isnan(stack.coef[stack.status == Status.OK]).sum(axis=0)
            counts[coding.yielding] = 0  # the user chose those as bases
            faults.omitted = +Counter(dict(zip(coding.names, counts.tolist())))
        is_jackknife = bool(self.variance.refits and self.variance.keys)
        if is_jackknife or any(part.cancelled for part in parts):
            counts = (np.isnan(stack.se) & ~np.isnan(stack.coef))[stack.df_resid > 0].sum(axis=0)
            lacking = faults.undetermined if is_jackknife else faults.cancelled
            lacking += Counter(dict(zip(coding.names, counts.tolist())))
        return stack, faults

    def again(self, stack: Stack, residuals: bool = False, aliases: bool = False) -> list[_core.Stack]:
        """The kernel's parts once more, or an error if they are no longer the stack's regressions."""
        parts = self._parts(residuals, aliases)
        again = Stack.joined(parts)
        stack.check_repeated(again.coef, again.resid_norm, again.total_norm)
        return parts

    def residuals(self, stack: Stack) -> Floats:
        parts = self.again(stack, residuals=True)
        return np.concatenate([part.resid for part in parts]) if len(parts) > 1 else parts[0].resid


def quietly() -> AbstractContextManager[None]:
    """For the work of single fits, whose warnings a batch gives once for them all."""
    return warnings.catch_warnings(action="ignore", category=FitWarning)


def least_rows(min_obs: Any, default: int) -> int:
    return default if min_obs is None else check_whole("min_obs", min_obs, 1)


def blank_unbased(stack: Stack, faults: Faults, sample: Sample, has_any: Callable[[Mask], Mask]) -> Mask:
    """Make NaN the coefficients that a fit measures from a base level which it lacks, and return such fits.

    `has_any` tells, for a mask of rows, which fits have one of them.
    """
    chunk, coding = sample.chunk, sample.spec.models[0].coding
    lacking = np.zeros(len(stack.n), bool)
    for factor, bases in coding.without_dummy.items():
        columns = _measured_from_base(coding, factor)
        if not columns.any() and not factor.bases:
            continue
        at_base = np.isin(coding.levels[factor].recode(chunk.factors[factor]).codes, bases)
        has_base, is_fitted = has_any(at_base & chunk.used), stack.status == Status.OK
        lacks = ~has_base & is_fitted
        # Where a named base's own column is omitted as collinear, the rest of its term are measured from it.
        own = np.repeat(
            [False] * coding.formula.intercept + [factor in block.term for block in coding.blocks],
            [1] * coding.formula.intercept + coding.widths,
        )
        yielding = [j for j in coding.yielding if own[j]]
        if np.isnan(stack.coef[np.ix_(has_base & is_fitted, yielding)]).any():
            columns = columns | own
        if lacks.any() and columns.any():
            stack.coef[np.ix_(lacks, columns)] = stack.se[np.ix_(lacks, columns)] = np.nan
            faults.unbased[factor.label, tuple(np.array(coding.names)[columns].tolist())] = int(lacks.sum())
            lacking |= lacks
    return lacking


def _measured_from_base(coding: Coding, factor: Expression) -> Mask:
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
