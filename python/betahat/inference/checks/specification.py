"""Tests of the model's form, and of the errors' shape."""

import math
from typing import Any

import numpy as np

from betahat import _core
from betahat.data.keys import Key
from betahat.errors import Error, check_whole, listed
from betahat.estimators.result import Result
from betahat.inference.checks.pieces import Piece
from betahat.inference.checks.subject import ABSORBED_ROUNDOFF, Subject, trailing_test
from betahat.inference.distributions import ratio
from betahat.inference.hypothesis import Test
from betahat.variance.choice import IID

MAX_POWER = 10
_MOST_APART = 200_000  # rows; with more, the groups' sums of squares seldom differ enough from the pooled one


def shape_of_errors(subject: Subject) -> tuple[float, float]:
    """The residuals' skewness and kurtosis."""
    deviations = subject.errors - subject.mean(subject.errors)
    squares = np.square(deviations)
    variance = subject.mean(squares)
    if variance < 1e-24:
        raise Error("The residuals are all the same, so they have no shape to test. Add a constant to the model.")
    third = subject.mean(np.multiply(deviations, squares, out=deviations))
    return third / variance**1.5, subject.mean(np.square(squares, out=squares)) / variance**2


def jarque_bera(subject: Subject) -> Test:
    skewness, kurtosis = shape_of_errors(subject)
    stat = subject.result.n * (skewness**2 / 6 + (kurtosis - 3) ** 2 / 24)
    note = f"Skewness {skewness:.2f} and kurtosis {kurtosis:.2f}; a normal's are 0 and 3."
    return Test("Jarque-Bera test", "the errors are normal", "chi2", stat, (2,), note=note)


def reset(subject: Subject, given: Any) -> tuple[Test, float]:
    """The test, and the share of the residuals' variance that the powers explain."""
    powers = sorted({check_whole("Each power", p, 2, MAX_POWER) for p in (given if np.iterable(given) else [given])})
    if not powers:
        raise Error("Give at least one power, as in powers=(2, 3).")
    name, result = "Ramsey's RESET", subject.result
    if not result.df_model:
        raise Error(f"{name} does not apply: the fit has no slopes.")
    # With a constant and every lower power in the model, centring changes nothing but the digits kept.
    centred = result.has_constant and powers[-1] == len(powers) + 1
    fitted = subject.fitted(shifted=centred)
    if centred:
        fitted -= np.median(fitted[subject.probe])
    fitted /= max(np.nanmax(fitted), -np.nanmin(fitted)) or 1
    roundoff = ABSORBED_ROUNDOFF if subject.sample.effects else 2.0**-51
    # Each is a product that the kernel forms, so half of the powers are never stored.
    stored = [fitted]
    while 2 * len(stored) < powers[-1]:
        stored.append(stored[-1] * fitted)
    added = [_core.Term(stored[p // 2 - 1], stored[(p - 1) // 2], roundoff=p * roundoff) for p in powers]
    null = f"powers {', '.join(map(str, powers))} of the fitted values add nothing"
    why_none = "the model already spans every power of its fitted values, as one of dummies alone does."
    wider = subject.widened(name, added, subject.variance)
    return trailing_test(wider, name, null, len(added), why_none), max(1 - wider.rss / result.df_resid, 0)


def chow(subject: Subject, by: Any) -> Test:
    result, table = subject.result, subject.sample.table
    if isinstance(by, str):
        if subject.model.coding is None:
            raise Error(f"With arrays there is no column '{by}'. Pass its values.")
        subject.rows.check_table()
    key = subject.complete(table.key_of(by, "by"))
    present = _core.present_levels(key.view, None if subject.is_whole else subject.used).nonzero()[0]
    if len(present) < 2:
        raise Error(f"'{key.name}' has only one group in the rows used, and Chow's test compares two or more.")
    name, constant = "Chow's test", bool(result.intercept or subject.sample.effects)
    columns = (result.rank + (constant and not result.intercept)) * len(present)
    subject.check_width(name, columns, f"'{key.name}' has {len(present):,} groups; use fewer.")
    null = f"the coefficients are the same in all {len(present):,} groups of {key.name}"
    if apart := _chow_by_separate_fits(subject, key):
        return Test(name, null, "F", *apart)
    dummies = np.full(key.count + 1, -1, np.int32)
    dummies[present[1:]] = np.arange(len(present) - 1)
    groups = Piece(codes=dummies.take(key.codes), width=len(present) - 1)
    added = [groups.term()] * constant + [groups.times(each.tamed(subject.probe, constant)) for each in subject.pieces]
    wider, count = subject.widened(name, added, subject.variance), sum(term.width for term in added)
    return trailing_test(wider, name, null, count, f"the model already differs freely by '{key.name}'.")


def _chow_by_separate_fits(subject: Subject, key: Key) -> tuple[float, tuple[int, int]] | None:
    """The classical F and its degrees of freedom from each group's own RSS, where that applies and keeps its digits."""
    result = subject.result
    is_alone = subject.design.variables == len(result.names) + 2 - result.intercept  # unlike one of ols_many's
    if result.vcov_kind != "iid" or result.weighting or result.effects or not is_alone or result.n > _MOST_APART:
        return None
    subject.check_residuals()
    found = _core.fit_groups(subject.design, key.view, _core.Request(result.intercept, IID.number, -1, 1, False, None))
    df, left = sum(found["df_resid"].tolist()), math.hypot(*found["resid_length"].tolist()) / result.resid_length
    # The difference of the sums keeps 11 digits or so if it is this much of y's own. A failed fit makes it NaN.
    gain, least = 1 - left * left, 1e-5 * (result.total_length / result.resid_length) ** 2
    if not (gain > least and left > 1e-6 and 0 < df < result.df_resid):
        return None
    return gain / (result.df_resid - df) / (left * left / df), (result.df_resid - df, df)


def compare(restricted: Subject, full: Subject) -> Test:
    small, large = restricted.result, full.result
    _check_same_data(restricted, full)
    if small.df_resid < large.df_resid:
        raise Error("The models are not nested: the first has more coefficients. Pass the restricted one first.")
    name, null = "Test of nested models", "the full model's further terms add nothing"
    wider, inherited = _fit_both(restricted, full, name)
    if wider.rank > large.rank:
        foreign = [each for each in (*small.names, *small.effects) if each not in (*large.names, *large.effects)]
        raise Error(f"The models are not nested: the full one does not span {listed(foreign) or 'the other'}.")
    if small.df_resid == large.df_resid:
        raise Error("The two models span the same columns, so there is nothing to test between them.")
    if small.absorbed == large.absorbed:
        return trailing_test(wider, name, null, len(wider.names) - inherited, "the models are the same.")
    if full.variance.kind != "iid":
        raise Error(
            "The models absorb different effects, whose variances are not estimated, so only the classical F can "
            "compare them. Use full.with_vcov('iid'), or write the effects to be tested as dummies, with C()."
        )
    count = small.df_resid - large.df_resid
    gain = max(float(ratio(small.resid_length, large.resid_length)) ** 2 - 1, 0)
    return Test(name, null, "F", gain * large.df_resid / count, (count, large.df_resid))


def _check_same_data(restricted: Subject, full: Subject) -> None:
    counts = [each.rows.estimate.rows for each in (restricted, full)]
    if counts[0] != counts[1] or (restricted.size == full.size and not np.array_equal(restricted.used, full.used)):
        raise Error(
            f"The fits use different rows ({counts[0]:,} and {counts[1]:,} of them), as when a further regressor "
            "has missing values. Fit both on the same rows, such as data[full.used]."
        )
    if not np.array_equal(restricted.of_used(restricted.model.y), full.of_used(full.model.y)):
        raise Error(
            f"The outcomes, '{restricted.result.outcome}' and '{full.result.outcome}', differ in some rows. "
            "Nested models have the same y, with the rows in the same order."
        )
    first, second = (1.0 if each.weights is None else each.of_used(each.weights) for each in (restricted, full))
    if restricted.result.n != full.result.n or not np.allclose(first, second, rtol=1e-12, atol=0):
        raise Error("The fits have different weights. Fit both with the same.")


def _fit_both(restricted: Subject, full: Subject, name: str) -> tuple[Result, int]:
    """The regression on the restricted model's columns and then the full one's; and the count of the former."""
    pieces, outcome = list(restricted.pieces), Piece(restricted.resid)
    # An effect lies in the full model's span if a column with a random value for each of its levels does.
    for key in restricted.sample.effects:
        values = np.random.default_rng(0).standard_normal(key.count + 1).take(key.codes)
        pieces.append(Piece(values, roundoff=ABSORBED_ROUNDOFF))
    if restricted.size != full.size:
        rows = np.full(full.size, -1)
        rows[full.used] = np.flatnonzero(restricted.used)
        pieces = [piece.take(rows) for piece in pieces]
        outcome = Piece(np.where(full.used, restricted.resid[rows], np.nan))
    constant = restricted.result.intercept and not full.sample.effects
    if full.result.intercept and not constant:
        own = [Piece(np.ones(full.size)), *full.pieces]
    else:
        own = [piece for piece in full.pieces if not any(_same(piece, other) for other in pieces)]
    same_effects = restricted.result.absorbed == full.result.absorbed
    terms = [each.term() for each in (*pieces, *own, outcome)]
    wider = full.refit(name, terms, constant, full.variance if same_effects else IID)
    return wider, constant + sum(piece.width for piece in pieces)


def _same(a: Piece, b: Piece) -> bool:
    """Leaving out a plain repeat spares the kernel a careful pass to find that it is one."""

    def equal(x: Any, y: Any) -> bool:
        if x is None or y is None:
            return x is y
        return np.array_equal(x[:64], y[:64], equal_nan=True) and bool(((x == y) | ((x != x) & (y != y))).all())

    return a.width == b.width and equal(a.values, b.values) and equal(a.codes, b.codes)
