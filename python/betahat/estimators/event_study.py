"""Sun and Abraham's event study: a dummy for each cohort and event time, averaged over the cohorts."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.columns import Floats, Mask
from betahat.data.keys import Key, cross, renumbered
from betahat.data.time import TimeIndex
from betahat.errors import Error, counted, listed, warn
from betahat.estimators.event_result import EventDetails, EventResult
from betahat.estimators.ols import Fitted, fit_ols
from betahat.estimators.result import InBasis, Recipe, Result, SampleInfo
from betahat.formula.evaluate import Evaluator
from betahat.formula.expressions import key_expression
from betahat.formula.parse import Slopes
from betahat.sample.chunk import Chunk
from betahat.sample.sample import Sample
from betahat.sample.spec import Spec
from betahat.variance.base import Variance

_NO_DUMMY = "base"


class Cells(NamedTuple):
    """Of each cohort and event time that has a dummy."""

    times: NDArray[np.int64]
    weights: Floats  # of its rows used
    cohorts: int
    control: str
    base: int


@dataclass(frozen=True, eq=False)
class EventFitted(Fitted):
    """Its rows, residuals and checks are those of the regression on the cells."""

    result: EventResult
    by_cell: Fitted
    cells: Cells

    @staticmethod
    def of_cells(by_cell: Fitted, cells: Cells) -> EventFitted:
        result = _averaged(by_cell.result, cells)
        return EventFitted(by_cell.sample, by_cell.model, by_cell.variance, by_cell.regression, result, by_cell, cells)

    def on(self, sample: Sample) -> Fitted:
        return EventFitted.of_cells(self.by_cell.on(sample), self.cells)

    def under(self, variance: Variance, info: SampleInfo) -> Fitted:
        return EventFitted.of_cells(self.by_cell.under(variance, info), self.cells)

    def warn_of_variance(self) -> None:
        self.by_cell.warn_of_variance()

    def in_memory(self) -> Fitted:
        return self.by_cell.in_memory()

    def recipe(self) -> Recipe:
        return replace(self.by_cell.recipe(), levels={})


def fit_event_study(spec: Spec, evaluator: Evaluator, start: Any, base: int) -> EventFitted:
    time = evaluator.time
    if time.entity is None or not time.has_time:
        raise Error("An event study needs its entity, its time and its start. Name those columns.")
    time.check_periods()
    starts = time.table.key_of(start, "start").finite
    _check_constant(starts, time.entity)
    spec = _with_effects(spec, time)
    # The rows are told apart by cohort and period alone, so the work below is on those pairs.
    pairs = cross(
        [replace(starts, codes=starts.codes + 1, levels=np.arange(starts.count + 1), has_missing=False), time.periods]
    )
    cohort, period = np.divmod(pairs.levels, max(time.periods.count, 1))
    now, first = time.periods.levels[period], np.append(np.inf, time.steps_at(starts))[cohort]

    allowed, control = np.ones(pairs.count, bool), "never treated"
    while True:
        required = Key(starts.name, renumbered(pairs.codes, np.where(allowed, 0, -1)), np.zeros(1), not allowed.all())
        sample = Sample(Chunk(replace(spec, required=[required] * (not allowed.all())), evaluator), finds_levels=False)
        present = pairs.sizes(sample.chunk.used) > 0
        if not present.any():
            raise sample.no_rows_error()
        treated = present & (first <= now[present].max())
        if not treated.any():
            raise Error(f"No entity is treated in the rows used, beside a control group. Check '{starts.name}'.")
        if (treated == present).all():
            last = treated & (first == first[treated].max())
            allowed &= now < first[last][0]
            control = f"{starts.name} = {starts.label(cohort[last][0] - 1)}, until then"
            if not (allowed & present).any():
                raise Error(
                    f"Every entity is treated from its first time, so there is no control. Check '{starts.name}'."
                )
        elif (unbased := treated & ~np.isin(first, first[treated & (now - first == base)])).any():
            labels = [starts.label(each - 1) for each in np.unique(cohort[unbased])]
            warn(
                f"Left out, for want of a row at event time {base}: the cohorts with {starts.name} = {listed(labels)}."
            )
            allowed &= ~np.isin(first, first[unbased])
        else:
            break

    has_dummy = treated & (now - first != base)
    found, cell_of_pair = np.unique(np.column_stack([first, now - first])[has_dummy], axis=0, return_inverse=True)
    if not 0 < len(found) < _core.MAX_COLUMNS:
        raise Error(
            f"The cohorts of '{starts.name}' and their event times make {counted(len(found), 'cell')}; there may be "
            f"1 to {_core.MAX_COLUMNS - 1:,}. Check its values, or use coarser periods."
        )
    places = np.zeros(pairs.count, np.int64)
    places[has_dummy] = cell_of_pair.ravel() + 1
    label_of = dict(zip(first[has_dummy].tolist(), (cohort[has_dummy] - 1).tolist()))
    labels = [f"{starts.label(label_of[step])} at {event:+.0f}" for step, event in found.tolist()]
    key = Key(starts.name, renumbered(pairs.codes, places), np.array([_NO_DUMMY, *labels], object), pairs.has_missing)
    by_cell = _fit_cells(sample, key)
    chunk = by_cell.sample.chunk
    weights = (
        np.bincount(key.codes[chunk.used], chunk.weights.values[chunk.used]) if chunk.weights else key.sizes(chunk.used)
    )
    cells = Cells(found[:, 1].astype(np.int64), weights[1:].astype(np.float64), len(label_of), control, base)
    return EventFitted.of_cells(by_cell, cells)


def _check_constant(starts: Key, entity: Key) -> None:
    own = np.empty(entity.count + 1, np.int32)
    own[entity.codes] = starts.codes
    if (differs := (own[entity.codes] != starts.codes) & (entity.codes >= 0)).any():
        row = int(differs.argmax())
        one, other = (
            starts.label(code) if code >= 0 else "missing" for code in (starts.codes[row], own[entity.codes[row]])
        )
        raise Error(
            f"'{starts.name}' is both {one} and {other} for {entity.name} = {entity.label(entity.codes[row])}. "
            "Give every row of an entity its first treated time, or leave it missing in all of them."
        )


def _with_effects(spec: Spec, time: TimeIndex) -> Spec:
    """With those of the entity and the period, unless the formula has them."""
    (formula,) = spec.formulas
    slopes = formula.slopes or (Slopes(),) * len(formula.effects)
    written = [effect[0].label for effect in formula.effects if len(effect) == 1]
    added = [(key_expression(key),) for key in (time.entity, time.periods) if key and key.name not in written]
    own = [
        each._replace(has_level=True) if len(effect) == 1 and effect[0].label in time.names else each
        for effect, each in zip(formula.effects, slopes)
    ]
    slopes = (*own, *[Slopes()] * len(added)) if formula.slopes else ()
    return replace(
        spec, formulas=[replace(formula, intercept=False, effects=(*formula.effects, *added), slopes=slopes)]
    )


def _fit_cells(sample: Sample, key: Key) -> Fitted:
    factor = key_expression(key, f"cells of {key.name}")
    factor.is_factor, factor.stem, factor.bases = True, key.name, (_NO_DUMMY,)
    formula = sample.spec.formulas[0]
    sample.extend(replace(formula, terms=((factor,), *formula.terms)), {factor: key})
    return fit_ols(sample)[0]


def _averaged(by_cell: Result, cells: Cells) -> EventResult:
    count, k = len(cells.times), len(by_cell.names)
    times = np.unique(cells.times)
    # Each event time, then each control, then the mean from time 0.
    shares = np.zeros((len(times) + k - count + 1, k))
    shares[: len(times), :count] = (cells.times == times[:, None]) * cells.weights
    shares[len(times) : -1, count:] = np.eye(k - count)
    shares[-1, :count] = (cells.times >= 0) * cells.weights
    with np.errstate(invalid="ignore"):
        shares /= shares.sum(axis=1, keepdims=True)
    involved, shares = shares != 0, np.nan_to_num(shares)
    lost = involved[:, _undetermined(by_cell, count)].any(axis=1) | ~shares.any(axis=1)
    shares[lost] = 0

    inner = by_cell.basis
    mapped = shares @ inner.to_user
    unit = np.abs(mapped).max(axis=1) + lost
    mapped /= unit[:, None]
    vcov, bread = mapped @ inner.vcov @ mapped.T, mapped @ inner.bread @ mapped.T
    coef = np.where(lost, np.nan, shares @ np.nan_to_num(by_cell.coef))
    lacks_error = lost | (vcov.diagonal() < inner.floor * bread.diagonal())
    lacks_error |= involved[:, by_cell.variance.undetermined].any(axis=1)
    se = np.where(lacks_error, np.nan, unit * np.sqrt(vcov.diagonal().clip(0)))
    kept = ~lost[:-1]
    values = np.nan_to_num(coef / unit)[:-1]
    basis = InBasis(
        unit[:-1], 1.0, np.diag(kept * 1.0), values, vcov[:-1, :-1], bread[:-1, :-1], 0 * values, inner.floor
    )
    undetermined = np.flatnonzero(involved[:-1, by_cell.variance.undetermined].any(axis=1)).tolist()
    result = replace(
        by_cell,
        names=[*(f"event::{each}" for each in times), *by_cell.names[count:]],
        coef=coef[:-1],
        se=se[:-1],
        basis=basis,
        variance=replace(by_cell.variance, undetermined=undetermined),
        absorbed=by_cell.absorbed + by_cell.rank - int(kept.sum()),
        bases=[f"event::{cells.base}", *by_cell.bases[1:]],
        relation=None,
    )
    details = EventDetails(times.tolist(), float(coef[-1]), float(se[-1]), cells.cohorts, cells.control)
    return EventResult(**vars(result), details=details)


def _undetermined(by_cell: Result, count: int) -> Mask:
    """The omitted columns; and if a cell is among them, every cell that it is collinear with."""
    lost = ~by_cell.kept
    if by_cell.relation and lost[:count].any():
        shares = np.abs(by_cell.relation.coef[:count])
        lost[:count] |= shares > 1e-6 * shares.max()
    return lost
