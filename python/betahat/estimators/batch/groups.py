"""One regression for each group of a table."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from betahat import _core
from betahat._core import Status
from betahat.data.columns import Floats, Mask
from betahat.data.keys import Key, cross
from betahat.data.table import Table
from betahat.errors import Error, listed
from betahat.estimators.batch.predictor import Predictor
from betahat.estimators.batch.stack import Batch, Loop, Stack, blank_unbased, least_rows
from betahat.estimators.messages import STATUS_WORDS, Faults
from betahat.estimators.ols import Fitted, fit_ols
from betahat.formula.evaluate import Evaluator
from betahat.sample.chunk import Chunk
from betahat.sample.sample import Sample
from betahat.sample.spec import Spec


@dataclass
class GroupFits:
    stack: Stack
    faults: Faults
    key: Key  # its levels are the stack's entries
    loop: Loop
    sample: Sample
    unbased: Mask
    coef: Floats  # before any were made NaN for lack of a base level

    def residuals(self) -> Floats:
        return self.loop.residuals(self.stack)

    @cached_property
    def _rows(self) -> Any:
        return _core.group_rows(self.key.codes, self.key.count)

    def member(self, group: int, shared: bool = False) -> Fitted:
        """A single fit on the group's rows. Unless its columns must be `shared`, one that lacks a base has its own."""
        own = self.stack.take([group])
        if own.status[0] != Status.OK:
            raise Error(f"That group was not fitted: {STATUS_WORDS[Status(own.status[0])]} (n = {own.n[0]}).")
        starts, order = self._rows
        rows = np.arange(starts[group], starts[group + 1])
        evaluator = self.sample.chunk.evaluator.take(rows if order is None else order[rows])
        fitted = fit_rows(self.sample.spec, evaluator, bool(self.unbased[group]) and not shared)
        result = fitted.result
        coef = dict(zip(result.names, result.coef))
        by_name = np.array([[coef.get(name, np.nan) for name in self.sample.spec.models[0].coding.names]])
        own.check_repeated(by_name, np.array([result.resid_norm]), np.array([result.total_norm]))
        return fitted

    def predictor(self) -> Predictor:
        return Predictor.of(self.sample.chunk, self.coef, self.loop.aliases, partial(self.member, shared=True))

    def batch(self) -> Batch:
        chunk, (model,) = self.sample.chunk, self.sample.spec.models
        outcome = model.formula.outcome
        return Batch(
            f"{outcome.label}, by {self.key.name}",
            model.coding.names,
            self.stack,
            self.key.labels,
            chunk.table.library,
            chunk.table.files,
            self.residuals,
            lambda: chunk.values[outcome],
            self.member,
            predictor=self.predictor(),
        )


def fit_rows(spec: Spec, evaluator: Evaluator, own_levels: bool) -> Fitted:
    """A single fit on some of a batch's rows: on the shared columns, or else with the levels that those rows have."""
    chunk = Chunk(replace(spec, required=()), evaluator)
    return fit_ols(Sample(chunk, finds_levels=own_levels))[0]


def group_parts(by: Any) -> list[Any]:
    """The names, or the one array, whose values make the groups."""
    is_names = isinstance(by, list | tuple) and len(by) <= 20 and all(isinstance(each, str) for each in by)
    if by is None or (is_names and not by):
        raise Error("by must name the column, or the columns, whose values make the groups.")
    if is_names and len(set(by)) < len(by):
        raise Error(f"by names a column twice: {listed(by)}.")
    return list(by) if is_names else [by]


def group_key(table: Table, spec: Spec) -> Key:
    """The groups that the spec's required keys make."""
    return cross([table.key_of(each, "by") for each in spec.required]).compacted()


def batch_sample(chunk: Chunk) -> Sample:
    """The sample of a batch, in which each fit drops its own singletons."""
    sample = Sample(chunk, drops_singletons=False, finds_levels=chunk.spec.levels is None)
    if not chunk.table.rows:
        raise sample.no_rows_error()
    return sample


def fit_groups(sample: Sample, key: Key, min_obs: Any) -> GroupFits:
    """The regressions, whose faults are yet to be told."""
    chunk, variance, coding = sample.chunk, sample.spec.options.variance, sample.spec.models[0].coding
    design = chunk.design(arrangement=variance.arrange(variance.within(key, chunk.time), chunk.variance_keys(variance)))
    loop = Loop(
        lambda request: [_core.fit_groups(design, key.view, request)],
        coding.formula.intercept,
        variance,
        least_rows(min_obs, len(coding.names) + 1),
        chunk.table.rows,
        keeps_aliases=True,
    )
    stack, faults = loop.fit(coding, sample.count_infinite)
    coef = stack.coef.copy() if coding.bases else stack.coef
    unbased = blank_unbased(stack, faults, sample, lambda rows: _core.present_levels(key.view, rows))
    return GroupFits(stack, faults, key, loop, sample, unbased, coef if unbased.any() else stack.coef)
