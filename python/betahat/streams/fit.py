"""The passes of a streamed fit, and its way back to the rows."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from betahat import _core
from betahat.caching import cached_property
from betahat.data.columns import Column, Floats, Mask
from betahat.data.table import MAX_ROWS, Table
from betahat.data.time import TimeIndex
from betahat.errors import Error, listed, warn_of_undefined
from betahat.estimators.outcome import NO_ROWS, OK, Setting, read_estimate, warn_of_omitted
from betahat.estimators.result import Recipe, Result
from betahat.estimators.rows import ResidentRows, Rows
from betahat.estimators.sample import Options, warn_of_infinity
from betahat.formula.coding import Coding
from betahat.formula.evaluate import Evaluator
from betahat.formula.expressions import Expression
from betahat.formula.parse import Formula
from betahat.streams.chunks import Chunks, LoadedTable, blaming, check_room, is_summed
from betahat.streams.levels import Levels
from betahat.streams.plan import Counts, Plan, Swept
from betahat.variance.choice import Variance
from betahat.variance.keys import check_applies


def without_time(options: Options, chunks: Chunks) -> Options:
    """The options that a chunk needs. The names of the others are checked."""
    TimeIndex(Table(dict.fromkeys(chunks.names, ())), options.entity, options.time)
    return replace(options, entity=None, time=None)


def fit_chunks(chunks: Chunks, formula: Formula, options: Options) -> tuple[Result, "StreamedRows"]:
    check_applies(options.variance, False, options.freq is not None, len(formula.effects))
    passes = Passes(chunks, Plan(formula, without_time(options, chunks), options.variance))
    passes.prepare()
    estimate = passes.solve()
    for label, count in passes.undefined.items():
        warn_of_undefined(label, count)
    if estimate.saw_infinity:
        plan = passes.plan
        warn_of_infinity(chunks.total(plan.count_infinite, operator.iadd, plan.columns, "Counting infinities") or {})
    result, rows = passes.conclude(estimate, options)
    chunks.forget()
    warn_of_omitted(result)
    return result, rows


class Passes:
    """Reads the chunks as often as a fit needs, and fills in its plan."""

    def __init__(self, chunks: Chunks, plan: Plan, singletons: int = 0) -> None:
        self.chunks, self.plan, self.singletons = chunks, plan, singletons
        self.keys: _core.Design | None = None  # where there are effects
        self.roundoffs: dict[Expression, float] = {}
        self.undefined: Counter[str] = Counter()

    def prepare(self) -> None:
        """Find all that the sweeps must know beforehand: the factors' levels, and the effects'."""
        probe = self.chunks.first(self.plan.look, self.plan.columns)
        if probe is None:
            raise self._no_rows()
        self.plan = replace(self.plan, probe=probe)
        factors = []
        if probe.factors or self.plan.formula.effects:
            counts = self._count()
            if counts.effects and not self.plan.by:  # a group absorbs its own
                self.plan = replace(self.plan, effects=tuple(each.result()[0] for each in counts.effects))
                self._gather_keys(counts.used)
            if self.singletons and probe.factors:  # a level may have gone with them
                counts = self._count()
            factors = [each.result() for each in counts.factors]
        for each, (levels, _) in zip(probe.factors, factors):
            if not each.is_factor and probe.kinds[levels.name] == "text":
                table = Table({levels.name: levels.values})
                with blaming(self.chunks.name):
                    Evaluator(table, TimeIndex(table, None, None)).check_text(each)
        present = {each: levels.values[used] for each, (levels, used) in zip(probe.factors, factors)}
        self.plan = replace(self.plan, coding=Coding(self.plan.formula, present))

    def solve(self) -> _core.Estimate:
        while True:
            shape, model = self.plan.shape()
            estimate = _core.fit(shape, [model.variables], stream=self._sweep, keys=self.keys)[0]
            probe = self.plan.probe
            if self.roundoffs.items() <= probe.roundoffs.items():
                break
            # Later chunks were stored less exactly than the first, which changes what counts as collinear.
            self.plan = replace(self.plan, probe=replace(probe, roundoffs=probe.roundoffs | self.roundoffs))
        if estimate.status == NO_ROWS:
            raise self._no_rows()
        return estimate

    def recount(self, used: int) -> None:
        """Find what the sweeps of another variance must know."""
        if self.plan.variance.keys:
            self._count()
        if self.plan.effects:
            self._gather_keys(used)

    def conclude(self, estimate: _core.Estimate, options: Options) -> tuple[Result, "StreamedRows"]:
        plan, variance = self.plan, self.plan.variance
        shape, model = plan.shape()
        if estimate.status == OK:
            estimate = _core.with_variance(shape, estimate, variance.number, stream=self._sweep, keys=self.keys)
        effects = [each.name for each in plan.effects]
        setting = Setting(
            self.chunks.rows, variance.kind, plan.probe.weighting, "pandas", variance.keys, effects, self.singletons
        )
        rows = StreamedRows(self.chunks, plan, options, estimate, self.singletons)
        return read_estimate(estimate, model, setting), rows

    def _count(self) -> Counts:
        counts = self.chunks.total(self.plan.count, Counts.add, self.plan.columns, "Finding levels")
        if counts is None or not counts.used:
            raise self._no_rows()
        self._take_clusters(counts)
        return counts

    def _take_clusters(self, counts: Counts) -> None:
        clusters: list[Levels | None] = []
        for number, census in enumerate(counts.clusters, 1):
            levels, present = census.result()
            # A crossing is often a single row, as firm and date are. Its meat is then White's, in one sweep.
            is_by_row = number.bit_count() > 1 and present.sum() == counts.used and self.plan.options.freq is None
            clusters.append(None if is_by_row else levels)
        self.plan = replace(self.plan, clusters=tuple(clusters))

    def _gather_keys(self, rows: int) -> None:
        """Load the effects' and clusters' codes, and drop singletons. Nothing else is held for every row."""
        plan = self.plan
        what = f"Absorbing {listed(each.name for each in plan.effects)} in {rows:,} rows"
        if rows > MAX_ROWS:
            raise Error(f"{what} is past the limit of {MAX_ROWS:,}. Use C() for effects with few levels.")
        # Each code is held twice while its pieces are joined, and the solver keeps the rows in its own order.
        each_row = 12 * (len(plan.effects) + len(plan.variance.keys)) + 24 * bool(plan.probe.weighting) + 8
        check_room(rows * each_row, what, "Use C() for effects with few levels, or fit part of the data.")
        pieces = self.chunks.total(plan.codes, list.extend, plan.columns, "Reading effects") or []

        def joined(codes: list[list[Any]], levels: Sequence[Levels | None]) -> list[_core.Key]:
            return [_core.Key(np.concatenate(parts), len(each or ())) for parts, each in zip(zip(*codes), levels)]

        effects = joined([piece.effects for piece in pieces], plan.effects)
        singles = [plan.clusters[2**j - 1] for j in range(len(plan.variance.keys))]
        keys = joined([piece.clusters for piece in pieces], singles)
        clusters = [keys[number.bit_length() - 1] for number in range(1, 2 ** len(keys))]  # crossings are not read
        weights = np.concatenate([piece.weights for piece in pieces]) if plan.probe.weighting else None
        del pieces
        design = partial(_core.Design, rows, [], weights, plan.options.freq is not None)
        used = np.ones(rows, bool)
        if not plan.survivors:
            used, self.singletons = _core.drop_singletons(design(used, effects))
            if not used.any():
                raise Error(f"{what} leaves none: each is alone in its level. Absorb a coarser effect.")
            self.plan = replace(plan, survivors=tuple(_core.present_levels(key, used) for key in effects))
        self.keys = design(used, effects, clusters)

    def _sweep(self, basis: _core.Basis, job: _core.Job, size: int) -> Floats:
        plan = self.plan
        counting = bool(plan.variance.keys) and not plan.clusters
        task, add = partial(plan.sweep, basis, job, counting), partial(_add_swept, job)
        swept: Swept | None = self.chunks.total(task, add, plan.columns, "Fitting", size)
        if swept is None:
            raise self._no_rows()
        if swept.counts is not None:
            self._take_clusters(swept.counts)
        self.roundoffs = _coarser(self.roundoffs, swept.roundoffs)
        self.undefined = swept.undefined
        return swept.sums

    def _no_rows(self) -> Error:
        cause = self.chunks.first(self.plan.why_no_rows, self.plan.columns)
        if cause is None:
            return Error(f"There are no rows in {self.chunks.name}. Check the filter that made it.")
        return Error(f"No row of {self.chunks.name} can be used. In its first chunk: {cause}")


def _coarser(ours: dict[Expression, float], theirs: dict[Expression, float]) -> dict[Expression, float]:
    return ours | {each: max(roundoff, ours.get(each, 0)) for each, roundoff in theirs.items()}


def _add_swept(job: _core.Job, total: Swept, part: Swept) -> None:
    total.sums = np.require(total.sums, requirements=["ALIGNED", "WRITEABLE"])  # it may have come over a network
    job.merge(total.sums, part.sums)
    total.roundoffs = _coarser(total.roundoffs, part.roundoffs)
    total.undefined += part.undefined
    if total.counts is not None and part.counts is not None:
        total.counts.add(part.counts)


@dataclass(frozen=True)
class StreamedRows:
    """Reads the chunks again for whatever is asked of the rows."""

    chunks: Chunks
    plan: Plan
    options: Options
    estimate: _core.Estimate
    singletons: int

    def used(self) -> Mask:
        return self._column(_is_used)  # type: ignore[no-any-return]

    def residuals(self) -> Floats:
        return self._column(operator.itemgetter(0))  # type: ignore[no-any-return]

    def fitted(self) -> Floats:
        return self._column(operator.itemgetter(1))  # type: ignore[no-any-return]

    def by_chunk(self, keep: Sequence[str]) -> Iterator[tuple[dict[str, Column], Floats, Floats]]:
        """Each chunk's `keep` columns, residuals and fitted values."""
        task = partial(_with_columns, self._by_row, keep)
        return filter(None, self.chunks.each(task, [*self.plan.columns, *keep], "Writing residuals"))

    def recipe(self) -> Recipe:
        plan, coding = self.plan, self.plan.coding
        assert coding is not None
        effects = {}
        for number, (levels, present) in enumerate(zip(plan.effects, plan.survivors)):
            labels = {name: values[present] for name, values in levels.key().labels().items()}
            effects[levels.name] = labels, self.estimate.effect_values(number, len(levels))[present]
        time = getattr(self.options.time, "column", self.options.time)
        return Recipe(
            plan.formula.text, plan.formula.dotted, coding.levels_by_label, self.options.entity, time, effects
        )

    def with_variance(self, variance: Variance) -> tuple[Result, Rows]:
        if not is_summed(variance):
            rows = self.resident().varied(variance)
            return rows.result(), rows
        check_applies(variance, False, self.options.freq is not None, len(self.plan.effects))
        passes = Passes(self.chunks, replace(self.plan, variance=variance, clusters=()), self.singletons)
        passes.recount(self.estimate.rows)
        return passes.conclude(self.estimate, self.options)

    def resident(self) -> ResidentRows:
        """The same fit on its columns in memory, or an error if they cannot fit there."""
        return self._resident

    @cached_property
    def _resident(self) -> ResidentRows:
        plan = replace(self.plan, options=self.options)
        sample, model, _ = plan.laid_out(LoadedTable(self.chunks, plan.required))
        sample.settle(drop_singletons=False)
        sample.singletons = self.singletons
        keys = None if plan.variance is self.options.variance else sample.variance_keys(plan.variance)
        return ResidentRows(sample, model, self.estimate.moved_to(sample.design()), keys)

    @property
    def _by_row(self) -> Callable[[Table], tuple[Floats, Floats]]:
        return partial(self.plan.by_row, self.estimate.basis, self.estimate.residual / self.estimate.outcome_scale)

    def _column(self, pick: Callable[[tuple[Floats, Floats]], Any]) -> Any:
        what = f"A value for each of the {self.chunks.rows:,} rows"
        check_room(16 * self.chunks.rows, what, "Write them to a file with bh.write_residuals(fit, path).")
        task = partial(_picked, self._by_row, pick)
        pieces = self.chunks.total(task, list.extend, self.plan.columns, "Reading rows")
        self.chunks.check_order()
        return np.concatenate(pieces or [])


def _is_used(by_row: tuple[Floats, Floats]) -> Mask:
    return ~np.isnan(by_row[0])


def _picked(task: Callable[[Table], Any], pick: Callable[[Any], Any], table: Table) -> list[Any]:
    return [pick(task(table))]


def _with_columns(task: Callable[[Table], Any], names: Sequence[str], table: Table) -> Any:
    return {name: table.column(name) for name in names}, *task(table)
