"""Cross-validation: the error of predicting rows that the fit has not seen."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.columns import Floats, Mask
from betahat.errors import Error, check_whole, counted, warn
from betahat.estimators.outcome import read_estimate
from betahat.inference.checks.subject import Subject
from betahat.inference.prediction import unlinked


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation:
    """Of all the held-out errors, pooled.

    Attributes
    ----------
    rmse : float
    r2 : float
        1 less their mean square over TSS / n. It may be negative.
    n, folds : int
        The rows predicted, and the parts that the sample was split into.
    errors : ndarray
        For each input row, y less its prediction from the other folds.
    """

    rmse: float
    r2: float
    n: int
    folds: int
    errors: Floats

    def __repr__(self) -> str:
        return (
            f"Cross-validation of {counted(self.n, 'row')} in {self.folds:,} folds: "
            f"root MSE = {self.rmse:.7g}, R-squared = {self.r2:.4f}"
        )


def cross_validate(subject: Subject, folds: Any, seed: int) -> CrossValidation:
    result, n = subject.result, subject.result.n
    seed = check_whole("seed", seed, 0, 2**63 - 1)
    count = n if isinstance(folds, str) and folds == "loo" else check_whole("folds, if not 'loo',", folds, 2, max(n, 2))
    errors = _leave_one_out(subject) if count == n else _by_folds(subject, count, seed)
    known = ~np.isnan(errors)
    predicted = int(np.count_nonzero(known))
    if not predicted:
        raise Error("No row can be predicted from the others. Use fewer regressors or effects, or more folds.")
    if predicted < n:
        warn(
            f"The other folds cannot predict {counted(n - predicted, 'row')}, as where a level occurs in one fold "
            "only. Those are left out of the error."
        )
    pooled = errors if predicted == len(errors) else errors[known]
    unit = result.total_length or 1.0
    squares = np.square(pooled / unit)
    if result.weighting and subject.weights is not None:
        squares *= subject.weights[known] / subject.weights[known].mean()
    mean_square = float(squares.sum()) / predicted
    r2 = 1 - n * mean_square if result.total_length else math.nan
    return CrossValidation(unit * math.sqrt(mean_square), r2, predicted, count, errors)


def _leave_one_out(subject: Subject) -> Floats:
    """e / (1 - h), with no refitting."""
    effects, leverage = subject.sample.effects, subject.leverage()
    if len(effects) > 1:
        raise Error("Leave-one-out needs each row's leverage, known only with one absorbed effect. Use folds=10.")
    for key in effects:
        weights = np.where(subject.used, 1.0 if subject.weights is None else subject.weights, 0)
        leverage = leverage + weights / np.bincount(key.codes + 1, weights).clip(min=1e-300)[key.codes + 1]
    free = 1 - leverage
    free[free < 1e-11] = np.nan
    return subject.rows.residuals() / free


def _by_folds(subject: Subject, count: int, seed: int) -> Floats:
    fold = np.random.default_rng(seed).permutation(subject.result.n).astype(np.int32) % count
    if not subject.is_whole:
        fold, dealt = np.full(subject.size, -1, np.int32), fold
        fold[subject.used] = dealt
    errors, ranks = _core.held_out_errors(subject.design, *subject.model.variables, _core.Key(fold, count))
    effects = subject.sample.effects if subject.result.effects else []
    for number, rank in enumerate(ranks.tolist()):
        if rank == subject.result.rank and not effects:
            continue
        training, rows = subject.used & (fold != number), np.flatnonzero(fold == number)
        if rank != subject.result.rank:
            errors[rows[_need_lost_columns(subject, training, rows)]] = np.nan
        for key in effects:
            errors[rows[~_core.present_levels(key.view, training)[key.codes[rows]]]] = np.nan
        if len(effects) > 1:
            errors[rows[unlinked(*([key.codes[each] for key in effects] for each in (training, rows)))]] = np.nan
    return errors


def _need_lost_columns(subject: Subject, training: Mask, rows: NDArray[np.intp]) -> Mask:
    """A column that only this fold tells from the others has no coefficient. Of the fold's rows, those need one in
    which it departs from its relation to the others."""
    sample, model = subject.sample, subject.model
    weights = sample.weights.values if sample.weights else None
    design = _core.Design(subject.size, sample.terms, weights, False, training, [key.view for key in sample.effects])
    kept = read_estimate(_core.fit(design, [model.variables])[0], model, subject.rows.setting()).kept
    regressors, needing = np.array(model.regressors, np.int64), np.zeros(len(rows), bool)
    lost = [(regressors[kept].tolist(), int(v)) for v in regressors[subject.result.kept & ~kept]]
    for relation in _core.fit(design, lost) if lost else ():
        departure = np.abs(_core.combine_rows(subject.design, relation.basis, relation.residual[None])[0])
        needing |= departure[rows] > max(1e-7 * departure[rows].max(), 100 * departure[training].max())
    return needing
