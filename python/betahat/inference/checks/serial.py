"""Tests that the errors are uncorrelated over time."""

import math
from dataclasses import replace

import numpy as np

from betahat import _core
from betahat.data.columns import Floats
from betahat.errors import Error, check_option, check_whole, counted, warn
from betahat.inference.checks.subject import Subject, trailing_test
from betahat.inference.hypothesis import Test
from betahat.variance.choice import IID, Variance

NULL = "the errors are not serially correlated"


def lagged(subject: Subject, name: str, values: Floats, lags: int, absent: float) -> list[Floats]:
    """The values 1 to `lags` steps earlier, by `time` within `entity`. With no `time`, the rows used are in order."""
    time = subject.sample.time
    if subject.sample.frequency:
        raise Error(f"{name} needs one row for each time, and freq= repeats rows.")
    if not time.keys and subject.is_whole:
        padded = np.concatenate([np.full(lags, absent), values])
        return [padded[lags - j : len(padded) - j] for j in range(1, lags + 1)]
    if time.keys:
        subject.rows.check_table()
    for key in time.keys:
        subject.complete(key)
    if time.has_time:
        sources = [time.earlier_rows(j) for j in range(1, lags + 1)]
    else:
        order = time.arrange()[1]
        rows = np.flatnonzero(subject.used) if order is None else order[subject.used[order]].astype(np.int64)
        previous = np.full(subject.size + 1, -1, np.int32)
        follows = True if time.entity is None else np.diff(time.entity.codes[rows]) == 0
        previous[rows[1:]] = np.where(follows, rows[:-1], -1)
        sources = [previous[:-1]]
        while len(sources) < lags:
            sources.append(previous.take(sources[-1]))
    known = values if subject.is_whole else np.where(subject.used, values, absent)
    return [_core.take_rows(known, source, absent) for source in sources]


def durbin_watson(subject: Subject) -> float:
    name = "The Durbin-Watson statistic"
    if subject.sample.time.keys or subject.sample.frequency:
        steps = subject.errors - lagged(subject, name, subject.errors, 1, np.nan)[0]
        steps = steps[~np.isnan(steps)]
    else:
        errors = subject.of_used(subject.errors)
        steps = errors[1:] - errors[:-1]
    if not len(steps):
        raise Error(f"{name} does not apply: no two rows of the fit are one step apart in time.")
    return float(np.einsum("i,i", steps, steps) / subject.result.df_resid)


def breusch_godfrey(subject: Subject, lags: int, form: str) -> Test:
    check_option("form", form, ("f", "chi2"))
    name, result = "The Breusch-Godfrey test", subject.result
    lags = check_whole("lags", lags, 1)
    subject.check_width(name, result.rank + result.absorbed + lags, "Use fewer lags.")
    columns = lagged(subject, name, subject.errors, lags, 0.0)
    # The kernel weights every column, and these are weighted already.
    added = [_core.Term(each if subject.root is None else each / subject.root) for each in columns]
    test = trailing_test(
        subject.widened(name, added, IID), name, NULL, lags, "no two rows of the fit are that close in time."
    )
    test = replace(test, name=f"Breusch-Godfrey test, {counted(lags, 'lag')}")
    if test.df[0] < lags:
        test = replace(test, note=f"The rows have only {test.df[0]} of those lags.")
    if biased_by_effects(subject):
        note = (
            "Taking out the effects makes residuals correlated by itself, so this test rejects too often. "
            "With entity= and time=, use bh.wooldridge(fit)."
        )
        warn(note)
        test = replace(test, note=f"{test.note} {note}".strip())
    if form == "f":
        return test
    explained = test.stat * test.df[0]
    return replace(test, distribution="chi2", stat=result.n * explained / (explained + test.df[1]), df=test.df[:1])


def biased_by_effects(subject: Subject) -> bool:
    """Demeaning T rows correlates their residuals by -1/T. Whether that moves the test's z by over a half."""
    factors = [(each.codes, each.width) for each in subject.pieces if each.codes is not None and each.values is None]
    limit = math.sqrt(subject.result.n) / 2
    for codes, levels in [*factors, *((key.codes, key.count) for key in subject.sample.effects)]:
        if levels > limit:
            repeats = lagged(subject, "This test", codes.astype(np.float64), 1, np.nan)[0] == codes
            sizes = np.bincount(subject.of_used(codes) + 1)
            if (1 / sizes[codes[repeats & subject.used] + 1]).sum() > limit:
                return True
    return False


def wooldridge(subject: Subject) -> Test:
    """Differences of uncorrelated errors have an autocorrelation of -1/2, with or without an entity's effect."""
    name, entity = "Wooldridge's test", subject.sample.time.entity
    if entity is None:
        raise Error(f"{name} is for panels. Fit with entity= and time=, or use bh.breusch_godfrey.")
    if subject.root is not None:
        raise Error(f"{name} needs errors of equal variance within an entity, so it does not apply with weights.")
    once, twice = lagged(subject, name, subject.resid, 2, np.nan)
    earlier = once - twice
    terms = [_core.Term(earlier), _core.Term(subject.resid - once + earlier / 2)]
    clustered = Variance("cluster")
    estimate = _core.fit(_core.Design(subject.size, terms, clusters=[entity.view]), [([1], 2)], clustered.number)[0]
    if estimate.status or not estimate.se[0] > 0:
        raise Error(f"{name} needs at least two levels of '{entity.name}' with three periods in a row.")
    stat = float(estimate.coef[0] / estimate.se[0]) ** 2
    return Test("Wooldridge's test, on the residuals' differences", NULL, "F", stat, (1, int(estimate.df)))
