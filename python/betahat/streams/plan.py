"""What is done to each chunk. A plan holds what is known of all the rows, and travels to wherever a chunk is."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from betahat import _core
from betahat.data.columns import Column, Floats, Mask, Numbers, kind_of
from betahat.data.keys import Key
from betahat.data.table import Table
from betahat.data.time import TimeIndex
from betahat.estimators.model import Model, gather, lay_out
from betahat.estimators.sample import Options, Sample
from betahat.formula.coding import Coding
from betahat.formula.evaluate import ROUNDOFF, Evaluator, Values
from betahat.formula.expressions import Expression
from betahat.formula.parse import Formula
from betahat.streams.evaluate import ChunkEvaluator, ShapeEvaluator
from betahat.streams.levels import Census, Levels
from betahat.variance.choice import Variance
from betahat.variance.keys import crossings

_PROBED_ROWS = 1000


@dataclass(frozen=True)
class Probe:
    """What the first chunk with any values tells of all."""

    factors: list[Expression]
    kinds: dict[str, str]  # of the columns
    typical: dict[Expression, float]  # of the numeric expressions, which the first sweep shifts them by
    roundoffs: dict[Expression, float]
    weighting: str

    @property
    def categories(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind == "category"]


@dataclass
class Counts:
    """Each key's levels: the factors', the effects' and the clusters'."""

    factors: list[Census]
    effects: list[Census]
    clusters: list[Census]  # and their crossings
    used: int

    def add(self, other: "Counts") -> None:
        for ours, theirs in zip(*([*each.factors, *each.effects, *each.clusters] for each in (self, other))):
            ours.add(theirs)
        self.used += other.used


@dataclass
class Swept:
    sums: Floats
    roundoffs: dict[Expression, float]
    undefined: Counter[str]  # rows with an infinite key
    counts: Counts | None


@dataclass(frozen=True)
class Codes:
    """Of the rows in a chunk that could be used: all that absorbing the effects needs of them."""

    effects: list[Any]
    clusters: list[Any]
    weights: Numbers | None


@dataclass(frozen=True)
class Plan:
    """The fields after `by` are filled in as the passes over the data find them."""

    formula: Formula
    options: Options  # those of the fit, which settle its rows
    variance: Variance  # that which is wanted now
    by: tuple[str, ...] = ()  # the columns that make groups, if each is fitted apart
    probe: Probe = field(default_factory=lambda: Probe([], {}, {}, {}, ""))
    coding: Coding | None = None
    effects: tuple[Levels, ...] = ()
    survivors: tuple[Mask, ...] = ()  # of each effect's levels, once singletons are dropped
    clusters: tuple[Levels | None, ...] = ()  # with their crossings; None for one whose cells are single rows

    @property
    def required(self) -> list[str]:
        """The columns that a row must have."""
        given = (self.options.weights, self.options.freq, *self.options.variance.keys, *self.by)
        return list(dict.fromkeys([*self.formula.columns, *(name for name in given if name is not None)]))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.required, *self.variance.keys]))

    def shape(self) -> tuple[_core.Design, Model]:
        """A design of one row, with the terms and the level counts of all."""
        assert self.coding is not None
        row = {
            each: Values(np.full(1, value), self.probe.roundoffs[each]) for each, value in self.probe.typical.items()
        }
        terms, (model,) = lay_out([self.coding], ShapeEvaluator(row, self.coding))
        effects = [_core.Key(np.zeros(1, np.int32), len(each)) for each in self.effects]
        clusters = [_core.Key(np.full(1, -1, np.int32), len(each or ())) for each in self.clusters]
        frequency = self.options.freq is not None
        return _core.Design(1, terms, np.ones(1), frequency, np.ones(1, bool), effects, clusters), model

    def is_blank(self, table: Table) -> bool:
        """Whether a required column has no values here. Such a column may not even have its usual type."""
        return any(_is_blank(table.column(name)) for name in self.required)

    def read(self, table: Table) -> tuple[Sample, ChunkEvaluator]:
        """A chunk's sample, with the effects numbered as in all the rows, and their singletons left out."""
        source = ChunkEvaluator(TimeIndex(table, self.options.entity, self.options.time), self.coding)
        for name in self.options.variance.keys:
            source.settle_key(name)
        sample = gather([self.formula], source, self.options, list(map(table.key, self.by)))
        if self.effects:
            sample.effects = [levels.recoded(key) for levels, key in zip(self.effects, sample.effects)]
        if sample.effects:
            sample.settle(drop_singletons=False)
        for key, survives in zip(sample.effects, self.survivors):
            sample.mask = sample.used = sample.used & np.append(survives, False).take(key.codes)
        return sample, source

    def laid_out(self, table: Table) -> tuple[Sample, Model, ChunkEvaluator]:
        assert self.coding is not None
        sample, source = self.read(table)
        sample.terms, (model,) = lay_out([self.coding], source)
        return sample, model, source

    # The tasks.

    def look(self, table: Table) -> Probe | None:
        if self.is_blank(table):
            return None
        sample, source = self.read(table)
        factors = [each for each in self.formula.regressors if source.is_factor(each)]
        numeric = [self.formula.outcome, *(each for each in self.formula.regressors if each not in factors)]
        return Probe(
            factors,
            {name: kind_of(table.column(name)) for name in self.required},
            {each: _typical(source.values(each).numbers) for each in numeric},
            {each: source.values(each).roundoff for each in numeric},
            sample.weights.label if sample.weights else "",
        )

    def count(self, table: Table) -> Counts | None:
        return None if self.is_blank(table) else self._count(*self.read(table))

    def codes(self, table: Table) -> list[Codes] | None:
        if self.is_blank(table):
            return None
        sample = self.read(table)[0]
        used, keys = sample.used, self._cluster_keys(sample)
        singles = (self.clusters[2**j - 1] for j in range(len(keys)))
        clusters = [levels.recoded(key).codes[used] for levels, key in zip(singles, keys) if levels is not None]
        weights = sample.weights.values[used] if sample.weights else None
        return [Codes([key.codes[used] for key in sample.effects], clusters, weights)]

    def sweep(self, basis: _core.Basis, job: _core.Job, counting: bool, table: Table) -> Swept | None:
        """One chunk's part of a job. The clusters can be counted on the way."""
        if self.is_blank(table):
            return None
        sample, _, source = self.laid_out(table)
        clusters = [_core.Key(np.full(table.rows, -1, np.int32), 0)] * len(self.clusters) if self.clusters else []
        if (number := job.cluster_key) is not None and (levels := self.clusters[number]) is not None:
            clusters[number] = levels.recoded(crossings(self._cluster_keys(sample))[number]).view
        weights = sample.weights.values if sample.weights else None
        effects = [key.view for key in sample.effects]
        design = _core.Design(table.rows, sample.terms, weights, sample.frequency, sample.mask, effects, clusters)
        roundoffs = {each: source.values(each).roundoff for each in self.probe.roundoffs}
        coarse = {each: roundoff for each, roundoff in roundoffs.items() if roundoff > ROUNDOFF}
        return Swept(
            job.sweep(design, basis), coarse, source.undefined, self._count(sample, source) if counting else None
        )

    def count_infinite(self, table: Table) -> Counter[str] | None:
        return None if self.is_blank(table) else Counter(self.read(table)[0].count_infinite())

    def why_no_rows(self, table: Table) -> str | None:
        if not table.rows:
            return None
        blank = [name for name in self.required if _is_blank(table.column(name))]
        return f"'{blank[0]}' is missing in every row." if blank else self.read(table)[0].why_no_rows()

    def outcome(self, table: Table) -> Floats:
        if self.is_blank(table):
            return np.full(table.rows, np.nan)
        return self.read(table)[1].values(self.formula.outcome).numbers.astype(np.float64)

    def by_row(self, basis: _core.Basis, residual: Floats, table: Table) -> tuple[Floats, Floats]:
        """The residuals and the fitted values."""
        if self.is_blank(table):
            return np.full(table.rows, np.nan), np.full(table.rows, np.nan)
        sample, model, _ = self.laid_out(table)
        resid = _core.combine_rows(sample.design(), basis, residual[None])[0]
        return resid, model.y - resid

    def _cluster_keys(self, sample: Sample) -> list[Key]:
        if self.variance is self.options.variance:
            return sample.variance.keys
        keys = sample.variance_keys(self.variance).keys
        for key in keys:
            if key.has_missing:
                key.check_complete(sample.used, "Fit again with this vcov, which leaves those rows out.")
        return keys

    def _count(self, sample: Sample, source: Evaluator) -> Counts:
        categories = self.probe.categories

        def censuses(keys: list[Key]) -> list[Census]:
            return [Census([(Levels.of(key, categories), _core.present_levels(key.view, sample.used))]) for key in keys]

        return Counts(
            censuses([source.key(each) for each in self.probe.factors]),
            censuses([] if self.effects else sample.effects),
            censuses(crossings(self._cluster_keys(sample))),
            int(np.count_nonzero(sample.used)),
        )


def _is_blank(column: Column) -> bool:
    if hasattr(column, "null_count"):
        return bool(column.null_count == len(column))
    if len(column) and column.dtype.kind in "fiub" and column[0] == column[0]:
        return False
    import pandas as pd

    return bool(pd.isna(column[:1]).all() and pd.isna(column).all())


def _typical(numbers: Numbers) -> float:
    """The mean of the middle half of some scattered rows."""
    some = np.sort(numbers[:: len(numbers) // _PROBED_ROWS + 1].astype(np.float64))
    some = some[np.isfinite(some)]
    middle = some[len(some) // 4 : len(some) - len(some) // 4]
    return float((middle / len(middle)).sum()) if len(middle) else 0.0
