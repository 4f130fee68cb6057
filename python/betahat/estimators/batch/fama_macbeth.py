"""Fama and MacBeth's mean of per-period coefficients."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from betahat import _core
from betahat.data.columns import Floats, Mask
from betahat.data.table import Table
from betahat.data.time import MAX_LAG, Period
from betahat.errors import Error, check_whole, counted, listed, warn
from betahat.estimators.batch.groups import Groups, fit_groups
from betahat.estimators.batch.stack import STATUSES, Stack
from betahat.estimators.model import evaluator_for
from betahat.estimators.outcome import OK
from betahat.estimators.result import Headline, Recipe, Result, adjusted_r_squared, r_squared, root_mse
from betahat.estimators.sample import Options
from betahat.formula.parse import Formula

_NO_TIMES = np.empty(0, np.int64)


def fit_fama_macbeth(
    formula: Formula, table: Table, lags: Any, min_obs: Any, options: Options
) -> tuple[Headline, Callable[[], Result], Recipe]:
    """The `Result` is made when it is called for."""
    lags = check_whole("lags", lags, 0, MAX_LAG)
    if options.time is None:
        raise Error("Fama-MacBeth fits one regression for each period. Name the time column.")
    source = evaluator_for(table, options)
    # Without lags the periods need no order, so any key will do.
    in_order = lags > 0 or isinstance(options.time, Period)
    key = (source.time.periods if in_order else source.time.time).compacted()
    groups = fit_groups(formula, source, key, min_obs, options)
    stack, times = groups.stack, key.levels if lags else _NO_TIMES
    if np.count_nonzero(stack.status) or key.count < 2:
        fitted = stack.status == OK
        _report_unfitted(stack, fitted, key.name)
        stack, times = Stack(*(each[fitted] for each in vars(stack).values())), times[fitted] if lags else times
    if lags and np.diff(times).min() > 1:
        raise Error(
            f"No two periods of '{key.name}' are one step apart, so lags={lags} has no meaning. Use bh.period()."
        )
    coding = groups.model.coding
    assert coding is not None
    recipe = Recipe(formula.text, formula.dotted, coding.levels_by_label, *source.time.names)
    mean, se, *variance = _core.mean_coefficients(stack.coef, times, lags)
    result = partial(_result, groups, stack, lags, mean, se, *variance)
    return (mean, se, len(stack.n) - 1.0), result, Recipe() if formula.effects else recipe


def _report_unfitted(stack: Stack, fitted: Mask, name: str) -> None:
    periods = int(fitted.sum())
    if periods < 2:
        reasons = listed({STATUSES[status] for status in stack.status[~fitted]}) or "there are no more"
        raise Error(
            f"Fama-MacBeth needs at least two periods, and {periods} of {len(fitted):,} in '{name}' could be "
            f"fitted ({reasons}). Check the time column and min_obs."
        )
    warn(f"{counted(len(fitted) - periods, 'period')} of {len(fitted):,} in '{name}' could not be fitted.")


def _length(values: Floats) -> float:
    return math.hypot(*values.tolist())


def _average(values: Floats) -> float:
    known = values[values == values]
    return float(np.add.reduce(known)) / len(known) if len(known) else math.nan


def _result(groups: Groups, stack: Stack, lags: int, mean: Floats, se: Floats, spread: Floats, vcov: Floats) -> Result:
    """`stack` holds the periods that were fitted."""
    model, sample, periods = groups.model, groups.sample, len(stack.n)
    kept, n = ~np.isnan(mean), int(np.add.reduce(stack.n))
    r2 = r_squared(stack.resid_length, stack.total_length)
    adjusted = adjusted_r_squared(r2, stack.n, stack.has_constant, stack.df_resid)
    resid_length, total_length = _length(stack.resid_length), _length(stack.total_length)
    reported = {"r2": _average(r2), "r2_adj": _average(adjusted), "r2_within": math.nan, "periods": periods}
    reported |= {"df_resid": periods - 1, "rmse": root_mse(resid_length, int(np.add.reduce(stack.df_resid)))}
    return Result(
        names=model.names,
        outcome=model.outcome,
        library=sample.table.library,
        intercept=model.intercept and bool(kept[0]),
        n_dropped=sample.table.rows - n,
        coef=mean,
        se=se,
        n=n,
        rank=int(np.count_nonzero(kept)),
        df=periods - 1.0,
        has_constant=model.intercept or bool(sample.effects),
        resid_length=resid_length,
        total_length=total_length,
        within_length=math.nan,
        scale=spread,
        outcome_scale=1.0,
        shares=np.diag(kept.astype(np.float64)),
        basis_vcov=vcov,
        basis_bread=vcov * math.nan,
        basis_coef=np.where(kept, mean / spread, 0.0),
        basis_constant=mean * math.nan,
        lags=lags,
        vcov_kind="fama_macbeth",
        weighting=sample.weights.label if sample.weights else "",
        time_step=sample.time.step_if_used,
        effects={key.name: (key.count, key.count, False) for key in sample.effects},
        method="fama_macbeth",
        reported=reported,
    )
