"""One regression for each group of any source: as many groups at a time as fit in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import system
from betahat.data.census import Census
from betahat.data.columns import Floats, Mask
from betahat.data.keys import Key, cross
from betahat.data.table import Table
from betahat.estimators.batch.groups import GroupFits, batch_sample, fit_groups, group_key
from betahat.estimators.batch.predictor import Predictor, Record, records_of
from betahat.estimators.batch.stack import Batch, Stack, least_rows
from betahat.estimators.messages import Faults
from betahat.sample.chunk import Chunk
from betahat.sample.spec import Spec
from betahat.sample.streamed import StreamedSample
from betahat.sources.source import ChunkedSource, Source, blaming, check_room

_SHARE = 0.5  # of the free memory, for the groups in hand


def fit_by(source: Source, spec: Spec, min_obs: Any) -> Batch:
    """The regressions of the groups that the spec's required keys make."""
    batch = _fit_by(source, spec, min_obs)
    if all(isinstance(each, str) for each in spec.required):
        return batch
    remedy = "The groups came as an array, so other rows cannot be matched to them. Fit again with by= naming a column."
    return replace(batch, predictor=None, unpredicting=remedy)


def _fit_by(source: Source, spec: Spec, min_obs: Any) -> Batch:
    least_rows(min_obs, 1)
    if isinstance(source, ChunkedSource) and not spec.needs_all_rows and source.loaded_size(spec.columns) > _room():
        return _fit_in_portions(source, spec, min_obs)
    table = source.load(spec.columns)
    with blaming(source.name):
        key = group_key(table, spec)
        groups = fit_groups(batch_sample(Chunk.read(replace(spec, required=[key]), table)), key, min_obs)
    groups.faults.warn()
    return groups.batch()


def _room() -> float:
    return _SHARE * system.available_memory()


@dataclass(frozen=True)
class _Portions:
    """Loads and fits ranges of the groups. Anything by row is read and fitted again."""

    source: ChunkedSource
    spec: Spec
    groups: Key  # with no rows
    ranges: list[tuple[int, int]]
    min_obs: Any

    def fit(self, start: int, stop: int) -> GroupFits:
        table = self.source.load(self.spec.columns, partial(_in_range, self.groups, self.spec, start, stop))
        with blaming(f"{self.source.name}, among the rows of groups {start + 1:,} to {stop:,}"):
            codes = self.groups.recode(group_key(table, self.spec)).codes - np.int32(start)
            key = Key(self.groups.name, codes, np.arange(start, stop), False)
            return fit_groups(batch_sample(Chunk.read(self.spec, table)), key, self.min_obs)

    def residuals(self) -> Floats:
        rows = self.source.rows
        check_room(10 * rows, f"A residual for each of the {rows:,} rows", "Take fits[key].resid.")
        resid = np.full(rows, np.nan)
        for each in self.ranges:
            resid[self._by_row(partial(_in_range, self.groups, self.spec, *each))] = self.fit(*each).residuals()
        return resid

    def records(self, groups: Iterable[int]) -> Iterator[Record]:
        wanted = np.fromiter(groups, np.int64)
        for start, stop in self.ranges:
            if len(own := wanted[(wanted >= start) & (wanted < stop)]):
                yield from records_of(partial(self.fit(start, stop).member, shared=True), (own - start).tolist())

    def outcome(self) -> Any:
        return self._by_row(partial(_outcome, self.spec))

    def _by_row(self, task: Any) -> Any:
        parts: list[Any] = list(self.source.each(task, self.spec.columns, "Reading rows"))
        values = np.concatenate(parts)
        self.source.check_order()
        return values


def _fit_in_portions(source: ChunkedSource, spec: Spec, min_obs: Any) -> Batch:
    spec = StreamedSample(source, spec, drops_singletons=False).spec
    census = source.total(partial(_sizes, spec), Census.add, spec.columns, "Finding groups")
    assert census is not None
    groups, sizes = census.present(), census.result()[1]
    row_bytes = source.loaded_size(spec.columns) / source.row_bytes(spec.columns)[1]
    source.forget()
    check_room(sizes.max() * row_bytes, f"The largest group of '{groups.name}'", "Fit it alone, with bh.ols.")
    portions = _Portions(source, spec, groups, _ranges(sizes[sizes > 0], _room() / row_bytes), min_obs)
    stacks, predictors, faults = [], [], Faults()
    for each in portions.ranges:
        fits = portions.fit(*each)
        stacks.append(fits.stack)
        predictors.append(replace(fits.predictor(), records=portions.records if spec.formulas[0].effects else None))
        faults.add(fits.faults)
        del fits  # or two portions would be in memory at once
    faults.warn()
    (model,) = spec.models
    return Batch(
        f"{model.formula.outcome.label}, by {groups.name}",
        model.coding.names,
        Stack.joined(stacks),
        groups.labels,
        files=source.files,
        residuals=portions.residuals,
        outcome=portions.outcome,
        member=lambda group: portions.fit(group, group + 1).member(0),
        predictor=Predictor.joined(predictors),
    )


def _ranges(sizes: NDArray[np.int64], most_rows: float) -> list[tuple[int, int]]:
    """Runs of groups with no more rows than that, but of one group at least."""
    before, cuts = np.concatenate([[0], np.cumsum(sizes)]), [0]
    while cuts[-1] < len(sizes):
        cuts.append(max(int(np.searchsorted(before, before[cuts[-1]] + most_rows, "right")) - 1, cuts[-1] + 1))
    return list(pairwise(cuts))


# The tasks, which run wherever a chunk is.


def _sizes(spec: Spec, table: Table) -> Census:
    key = cross(list(map(table.key, spec.required)))  # with all its declared levels, for their order
    return Census.of(key, key.sizes())


def _in_range(groups: Key, spec: Spec, start: int, stop: int, table: Table) -> Mask:
    codes = groups.recode(group_key(table, spec)).codes
    return (codes >= start) & (codes < stop)


def _outcome(spec: Spec, table: Table) -> Floats:
    return spec.options.evaluator(table).values(spec.formulas[0].outcome).numbers.astype(np.float64)
