"""One regression for each group of a table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat import _core
from betahat.caching import cached_property
from betahat.data.columns import Floats, Mask
from betahat.data.keys import Key, cross
from betahat.data.table import Table
from betahat.data.time import TimeIndex
from betahat.errors import Error, check_whole, listed
from betahat.estimators.batch.stack import STATUSES, Loop, Stack, blank_unbased, warn_once
from betahat.estimators.batch.subset import SubsetEvaluator
from betahat.estimators.model import Model, evaluator_for, gather, lay_out, prepare
from betahat.estimators.outcome import OK
from betahat.estimators.result import Result
from betahat.estimators.rows import CHANGED, ResidentRows, fit_sample
from betahat.estimators.sample import Options, Sample
from betahat.formula.evaluate import Evaluator
from betahat.formula.parse import Formula


def least_rows(min_obs: Any, default: int) -> int:
    return default if min_obs is None else check_whole("min_obs", min_obs, 1)


def prepare_batch(formula: Formula, source: Evaluator, options: Options, keys: list[Key]) -> tuple[Sample, Model]:
    """Each fit drops its own singletons."""
    sample, (model,) = prepare([formula], source, options, keys, drop_singletons=False)
    if not sample.table.rows:
        raise Error(sample.why_no_rows())
    return sample, model


@dataclass
class Groups:
    stack: Stack
    key: Key  # its levels are the stack's entries
    loop: Loop
    sample: Sample
    model: Model
    source: Evaluator
    options: Options
    unbased: Mask

    def residuals(self) -> Floats:
        return self.loop.residuals(self.stack)

    @cached_property
    def _rows(self) -> Any:
        return _core.group_rows(self.key.codes, self.key.count)

    def member(self, group: int) -> tuple[Result, ResidentRows]:
        """A single fit on the group's rows: on the shared columns, unless it lacks a base level."""
        if self.stack.status[group] != OK:
            raise Error(f"That group was not fitted: {STATUSES[self.stack.status[group]]} (n = {self.stack.n[group]}).")
        starts, order = self._rows
        rows = np.arange(starts[group], starts[group + 1])
        source = SubsetEvaluator(self.source, rows if order is None else order[rows])
        coding = self.model.coding
        assert coding is not None
        if self.unbased[group]:
            sample, (model,) = prepare([coding.formula], source, self.options)
        else:
            sample = gather([coding.formula], source, self.options)
            sample.settle()
            sample.terms, (model,) = lay_out([coding], source)
        (member,) = fit_sample(sample, [model])
        result = member.conclude()
        lengths = self.stack.resid_length[group], self.stack.total_length[group]
        if not np.allclose((result.resid_length, result.total_length), lengths, 1e-8, 1e-8 * max(lengths)):
            raise Error(CHANGED)
        return result, member


def group_key(table: Table, by: Any) -> Key:
    if isinstance(by, str):
        return table.key(by).compacted()
    is_names = isinstance(by, list | tuple) and len(by) <= 20 and all(isinstance(each, str) for each in by)
    if by is None or (is_names and not by):
        raise Error("by must name the column, or the columns, whose values make the groups.")
    if is_names and len(set(by)) < len(by):
        raise Error(f"by names a column twice: {listed(by)}.")
    return cross([table.key_of(each, "by") for each in (by if is_names else [by])]).compacted()


def fit_groups(formula: Formula, source: Evaluator, key: Key, min_obs: Any, options: Options) -> Groups:
    return fit_prepared(*prepare_batch(formula, source, options, [key]), source, key, min_obs, options)


def fit_prepared(sample: Sample, model: Model, source: Evaluator, key: Key, min_obs: Any, options: Options) -> Groups:
    variance = sample.variance
    if options.variance.kind == "newey_west":  # rows are paired within their group, where times need not be unique
        time = sample.time
        entity = key if time.entity is None else cross([key, time.entity])
        variance = replace(variance, time=TimeIndex(sample.table, entity, options.time))
    design = sample.design(variance=variance)
    loop = Loop(
        lambda request: _core.fit_groups(design, key.view, request),
        model.intercept,
        options.variance,
        least_rows(min_obs, len(model.names) + 1),
        sample.table.rows,
    )
    found = loop()
    warn_once(found, model.names, sample.count_infinite)
    stack = Stack.read(found)
    unbased = blank_unbased(stack, sample, model, source, lambda rows: _core.present_levels(key.view, rows))
    return Groups(stack, key, loop, sample, model, source, options, unbased)


def fit_by(formula: Formula, table: Table, by: Any, min_obs: Any, options: Options) -> Groups:
    return fit_groups(formula, evaluator_for(table, options), group_key(table, by), min_obs, options)
