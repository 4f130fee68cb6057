"""One regression for each group, on more rows than memory holds: as many groups at a time as fit."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.data.columns import Floats, Mask
from betahat.data.keys import Key, cross
from betahat.data.table import Table
from betahat.errors import warn_of_undefined
from betahat.estimators.batch.groups import Groups, fit_prepared, group_key, least_rows
from betahat.estimators.batch.stack import Stack
from betahat.estimators.result import Result
from betahat.estimators.rows import ResidentRows
from betahat.estimators.sample import Options
from betahat.formula.parse import Formula
from betahat.streams import chunks as memory
from betahat.streams.chunks import Chunks, LoadedTable, blaming, can_stream, check_room
from betahat.streams.fit import Passes, without_time
from betahat.streams.levels import Census, Levels
from betahat.streams.plan import Plan
from betahat.variance.choice import IID

_SHARE = 0.5  # of the free memory, for the groups in hand


def needs_portions(chunks: Chunks, formula: Formula, by: Any, options: Options) -> bool:
    names = _as_names(by)
    if not names or not can_stream(formula, options):
        return False
    columns = Plan(formula, options, options.variance, names).columns
    return memory.loaded_size(chunks, columns) > _SHARE * memory.available_memory()


def _as_names(by: Any) -> tuple[str, ...]:
    names = tuple(by) if isinstance(by, list | tuple) else (by,)
    return names if all(isinstance(name, str) for name in names) else ()


@dataclass(frozen=True)
class _Reader:
    """Loads and fits a range of the groups."""

    chunks: Chunks
    plan: Plan
    levels: Levels  # of the groups' key
    places: NDArray[np.intp]  # of the levels that have rows, which are the groups
    min_obs: Any

    def marker(self, start: int, stop: int) -> "partial[Mask]":
        return partial(_in_range, self.levels, self.plan.by, int(self.places[start]), int(self.places[stop - 1]))

    def fit(self, start: int, stop: int) -> Groups:
        table = LoadedTable(self.chunks, self.plan.required, self.marker(start, stop))
        with blaming(f"{self.chunks.name}, among the rows of groups {start + 1:,} to {stop:,}"):
            sample, model, source = self.plan.laid_out(table)
            codes = self.levels.recoded(group_key(table, list(self.plan.by))).codes
            own = self.places[start:stop]
            key = Key(self.levels.name, np.searchsorted(own, codes).astype(np.int32), own, False)
        for label, count in source.undefined.items():
            warn_of_undefined(label, count)
        return fit_prepared(sample, model, source, key, self.min_obs, self.plan.options)


@dataclass(frozen=True)
class Portions:
    """The groups' stacked numbers. Anything by row is read and fitted again."""

    stack: Stack
    reader: _Reader
    ranges: list[tuple[int, int]]

    @property
    def title(self) -> str:
        return f"{self.reader.plan.formula.outcome.label}, by {self.reader.levels.name}"

    @property
    def names(self) -> list[str]:
        assert self.reader.plan.coding is not None
        return self.reader.plan.coding.names

    @property
    def outcome(self) -> "_Outcome":
        return _Outcome(self.reader)

    def labels(self) -> dict[str, NDArray[Any]]:
        return {name: values[self.reader.places] for name, values in self.reader.levels.key().labels().items()}

    def member(self, group: int) -> tuple[Result, ResidentRows]:
        return self.reader.fit(group, group + 1).member(0)

    def residuals(self) -> Floats:
        reader, chunks = self.reader, self.reader.chunks
        check_room(10 * chunks.rows, f"A residual for each of the {chunks.rows:,} rows", "Take fits[key].resid.")
        resid = np.full(chunks.rows, np.nan)
        for each in self.ranges:
            rows = np.concatenate(list(chunks.each(reader.marker(*each), reader.plan.by, "Finding rows")))
            resid[rows] = reader.fit(*each).residuals()
        chunks.check_order()
        return resid


@dataclass(frozen=True)
class _Outcome:
    """y, which is read only if fitted values are asked for."""

    reader: _Reader

    def __sub__(self, resid: Floats) -> Floats:
        chunks, plan = self.reader.chunks, self.reader.plan
        y: Floats = np.concatenate(list(chunks.each(plan.outcome, plan.columns, "Reading rows")))
        chunks.check_order()
        return np.subtract(y, resid, out=y)


def fit_in_portions(chunks: Chunks, formula: Formula, by: Any, min_obs: Any, options: Options) -> Portions:
    least_rows(min_obs, 1)
    passes = Passes(chunks, Plan(formula, without_time(options, chunks), IID, _as_names(by)))
    passes.prepare()
    plan = passes.plan
    census = chunks.total(partial(_sizes, plan.by, plan.probe.categories), Census.add, plan.by, "Finding groups")
    assert census is not None
    levels, sizes = census.result()
    places = np.flatnonzero(sizes)
    row_bytes = memory.COPIES * chunks.row_bytes(plan.columns)[0]
    chunks.forget()
    check_room(sizes.max() * row_bytes, f"The largest group of '{levels.name}'", "Fit it alone, with bh.ols.")
    ranges = _ranges(sizes[places], _SHARE * memory.available_memory() / row_bytes)
    reader = _Reader(chunks, plan, levels, places, min_obs)
    stacks = [reader.fit(*each).stack for each in ranges]
    stack = Stack(*(np.concatenate([getattr(each, part.name) for each in stacks]) for part in fields(Stack)))
    return Portions(stack, reader, ranges)


def _ranges(sizes: NDArray[np.int64], most_rows: float) -> list[tuple[int, int]]:
    """Runs of groups with no more rows than that, but of one group at least."""
    before, cuts = np.concatenate([[0], np.cumsum(sizes)]), [0]
    while cuts[-1] < len(sizes):
        cuts.append(max(int(np.searchsorted(before, before[cuts[-1]] + most_rows, "right")) - 1, cuts[-1] + 1))
    return list(pairwise(cuts))


def _sizes(by: Sequence[str], categories: Sequence[str], table: Table) -> Census:
    key = cross([table.key(name) for name in by])  # with all its declared levels, for their order
    return Census([(Levels.of(key, categories), key.sizes())])


def _in_range(levels: Levels, by: Sequence[str], first: int, last: int, table: Table) -> Mask:
    codes = levels.recoded(group_key(table, list(by))).codes
    return (codes >= first) & (codes <= last)
