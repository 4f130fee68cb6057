"""A sample whose rows are never all in memory. Each pass reads the chunks again."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.census import Census, add_censuses
from betahat.data.columns import Codes, Column, Floats, Numbers, take
from betahat.data.keys import Key
from betahat.data.table import MAX_ROWS, Table
from betahat.errors import Error, listed
from betahat.formula.expressions import Expression
from betahat.formula.parse import Formula
from betahat.sample.chunk import Chunk
from betahat.sample.sample import Sample, no_rows_error, take_census
from betahat.sample.singletons import check_not_fractions
from betahat.sample.spec import Spec
from betahat.sources.source import Add, Source, check_room
from betahat.variance.base import Arrangement, Variance
from betahat.variance.white import IID

_LEADING_ROWS = 1000  # from which the kernel takes the design's shape, and a typical value of each column


@dataclass
class _Groups:
    """For each key that a variance sums by, its levels in the rows used; and the count of those rows."""

    censuses: list[Census]
    rows: int

    def add(self, other: _Groups) -> None:
        add_censuses(self.censuses, other.censuses)
        self.rows += other.rows


@dataclass
class _Swept:
    """A job's result on some chunks, and what was noticed on the way."""

    sums: Floats
    roundoffs: dict[Expression, float]
    has_infinite_keys: bool
    groups: _Groups | None
    reasons: Counter[str]


class StreamedSample(Sample):
    def __init__(self, source: Source, spec: Spec, drops_singletons: bool = True) -> None:
        self.source = source
        leading = source.first(partial(_on_chunk, spec, _some_rows_used), spec.columns)
        if leading is None:
            lost = source.total(partial(_on_chunk, spec, Chunk.count_lost), Counter.update, spec.columns, "Counting")
            raise no_rows_error(lost or Counter(), source.rows)
        # These rows tell which regressors are factors, as a chunk in which a column is blank cannot.
        table = Table(leading)
        table.library = source.library
        chunk = Chunk.read(spec, table)
        levels = {each: key.without_rows() for each, key in chunk.factors.items()}
        self._groups: dict[Variance, _Groups] = {}
        self._keys: dict[Variance, _core.Design] = {}
        self._swept: _Swept | None = None
        self._counted: Counter[str] | None = None  # the reasons, from the first sweep
        super().__init__(chunk.changed_to(spec=replace(spec, levels=levels)), drops_singletons)

    def total[T](
        self, task: Callable[[Chunk], T], add: Add[T], label: str, variance: Variance = IID, size: int = 0
    ) -> T:
        """`variance` is one whose keys the task reads, and `size` the count of numbers in each result."""
        columns = list(dict.fromkeys([*self.spec.columns, *self.spec.columns_of(variance.keys)]))
        total = self.source.total(partial(_on_chunk, self.spec, task), add, columns, label, size)
        assert total is not None  # some rows are known to be used
        return total

    def _settle_effects(self, drops_singletons: bool) -> None:
        """The singletons' levels leave the spec, which leaves their rows out of every chunk."""
        variance = self.spec.options.variance
        found = self.total(partial(_count_groups, variance, True), _Groups.add, "Finding levels")
        count = len(self.chunk.effects)
        self._groups[variance] = _Groups(found.censuses[count:], found.rows)
        self._number_effects([census.present() for census in found.censuses[:count]])
        effects, design = self._gather_keys(variance)
        used = np.ones(found.rows, bool)
        check_not_fractions(effects, used)
        if drops_singletons:
            used, self.singletons = _core.drop_singletons(design(effects, used))
        if not used.any():
            raise self.no_rows_error()
        effects = [key.compacted(used) for key in effects]
        self._number_effects([key.without_rows() for key in effects])
        self._keys[variance] = design(effects, used)

    def _number_effects(self, effects: list[Key]) -> None:
        self.chunk = Chunk(replace(self.spec, effects=effects), self.chunk.evaluator)

    def _gather_keys(self, variance: Variance) -> tuple[list[Key], Callable[[list[Key], Any], _core.Design]]:
        """The effects of every row used, and what makes a design of them with the weights and the clusters."""
        groups, effects = self._groups_of(variance), self.spec.effects or []
        what = f"Absorbing {listed(key.name for key in effects)} in {groups.rows:,} rows"
        if groups.rows > MAX_ROWS:
            raise Error(f"{what} is past the limit of {MAX_ROWS:,}. Use C() for effects with few levels.")
        # Each code is held twice while its pieces are joined, and the solver keeps the rows in its own order.
        each_row = 12 * (len(effects) + len(variance.keys)) + 24 * bool(self.chunk.weights) + 8
        check_room(groups.rows * each_row, what, "Use C() for effects with few levels, or fit part of the data.")
        clusters = [groups.censuses[2**j - 1].result()[0] for j in range(len(variance.keys))]
        pieces = self.total(partial(_keys_by_row, variance, clusters), list.extend, "Reading effects", variance)
        columns = [np.concatenate(parts) for parts in zip(*pieces)]
        keys = [replace(known, codes=codes) for known, codes in zip([*effects, *clusters], columns)]
        singles, weights = keys[len(effects) :], columns[-1] if self.chunk.weights else None
        # Only the keys themselves are read from this design, so each stands in for the crossings that end with it.
        crossings = [singles[number.bit_length() - 1].view for number in range(1, 2 ** len(singles))]

        def design(numbered: list[Key], used: Any) -> _core.Design:
            views = [key.view for key in numbered]
            return _core.Design(len(used), [], weights, self.chunk.frequency, used, views, crossings)

        return keys[: len(effects)], design

    def _groups_of(self, variance: Variance) -> _Groups:
        if variance not in self._groups:
            task = partial(_count_groups, variance, False)
            self._groups[variance] = self.total(task, _Groups.add, "Finding levels", variance)
        return self._groups[variance]

    def first_rows(self) -> _core.Source:
        return self.rows_for(None)

    def keep_dummies_sparse(self) -> None:
        """That needs all the rows at once."""

    def _reasons(self, formula: Formula) -> Counter[str]:
        return self._counted or Counter()

    def rows_for(self, variance: Variance | None) -> _core.Source:
        own = variance or self.spec.options.variance
        if self.chunk.effects and own not in self._keys:
            effects, design = self._gather_keys(own)
            self._keys[own] = design(effects, np.ones(len(effects[0].codes), bool))
        leading = self.chunk.design()
        known: list[Key] = []
        one_row_each: list[bool] = []
        if variance and variance.keys:
            groups = self._groups_of(variance)
            known = [census.present() for census in groups.censuses]
            one_row_each = [key.count == groups.rows and not self.chunk.frequency for key in known]
            blank = [replace(key, codes=np.full(self.chunk.table.rows, -1, np.int32)) for key in known]
            leading = self.chunk.design(arrangement=Arrangement(blank))
        elif variance:
            self.chunk.variance_keys(variance)
        return _core.Source(leading, partial(self._sweep, own, known), self._keys.get(own), one_row_each)

    def _sweep(self, variance: Variance, known: list[Key], basis: _core.Basis, job: _core.Job, size: int) -> Floats:
        """A job's result over all the chunks. A variance's groups are counted on the way, to save a pass."""
        is_counting = bool(variance.keys) and variance not in self._groups
        groups = None if job.cluster_key is None else known[job.cluster_key]
        task = partial(_sweep_chunk, basis, job, variance, groups, is_counting, self._counted is None)
        swept: _Swept = self.total(task, partial(_add_swept, job), "Fitting", variance, size)
        if swept.groups is not None:
            self._groups[variance] = swept.groups
        self._counted = swept.reasons if self._counted is None else self._counted
        self._swept = replace(swept, sums=np.empty(0), groups=None)
        return swept.sums

    def solved_by[T](self, solver: Callable[[_core.Source], T]) -> T:
        solutions = super().solved_by(solver)
        assert self._swept is not None
        leading = {each: self.chunk.evaluator.values(each) for each in self.chunk.values}
        if all(leading[each].roundoff >= roundoff for each, roundoff in self._swept.roundoffs.items()):
            return solutions
        # Later rows were stored less exactly than the first, which changes what counts as collinear.
        for each, roundoff in self._swept.roundoffs.items():
            leading[each].roundoff = roundoff
        self.chunk = Chunk(self.spec, self.chunk.evaluator)
        return super().solved_by(solver)

    def count_infinite(self, in_values: bool) -> Counter[str]:
        is_needed = in_values or self._swept is None or self._swept.has_infinite_keys
        return super().count_infinite(in_values) if is_needed else Counter()

    def release(self) -> None:
        self._groups, self._keys = {}, {}
        self.source.forget()

    def by_row[T](
        self, solution: _core.Solution, task: Callable[[Chunk, Floats], T], columns: Sequence[str] = ()
    ) -> Iterator[T]:
        on_chunk = partial(_with_residuals, task, solution.basis, solution.residual / solution.outcome_scale)
        columns = list(dict.fromkeys([*self.spec.columns, *columns]))
        results = self.source.each(partial(_on_chunk, self.spec, on_chunk), columns, "Reading rows")
        return (result for result in results if result is not None)

    def column(self, solution: _core.Solution, task: Callable[[Chunk, Floats], NDArray[Any]]) -> NDArray[Any]:
        what = f"A value for each of the {self.source.rows:,} rows"
        check_room(16 * self.source.rows, what, "Write them to a file with bh.write_residuals(fit, path).")
        pieces = list(self.by_row(solution, task))
        self.source.check_order()
        return np.concatenate(pieces)

    def check_unchanged(self, solution: _core.Solution, reread: bool = False) -> None:
        """The source checks each of its readings."""

    def loaded(self) -> Sample:
        sample = Sample(Chunk.read(self.spec, self.source.load(self.spec.columns)), False, finds_levels=False)
        sample.singletons = self.singletons
        return sample


# The tasks, which run wherever a chunk is.


def _on_chunk[T](spec: Spec, task: Callable[[Chunk], T], table: Table) -> T | None:
    return task(Chunk.read(spec, table)) if table.rows else None


def _some_rows_used(chunk: Chunk) -> dict[str, Column] | None:
    rows = np.flatnonzero(chunk.used)
    rows = rows[:: len(rows) // _LEADING_ROWS + 1]
    return {name: take(chunk.table.column(name), rows) for name in chunk.spec.columns} if len(rows) else None


def _count_groups(variance: Variance, with_effects: bool, chunk: Chunk) -> _Groups:
    keys = [*(chunk.effects if with_effects else ()), *chunk.arrange(variance).groups]
    return _Groups(take_census(lambda _: keys, chunk), int(np.count_nonzero(chunk.used)))


def _keys_by_row(variance: Variance, clusters: list[Key], chunk: Chunk) -> list[list[Codes | Numbers]]:
    """Of the rows used: each effect's codes, each cluster key's, and then any weights."""
    keys = [*chunk.effects, *map(Key.recode, clusters, chunk.variance_keys(variance))]
    columns = [key.codes for key in keys] + ([chunk.weights.values] if chunk.weights else [])
    return [[column[chunk.used] for column in columns]]


def _sweep_chunk(
    basis: _core.Basis,
    job: _core.Job,
    variance: Variance,
    groups: Key | None,
    is_counting: bool,
    is_first: bool,
    chunk: Chunk,
) -> _Swept:
    own = [] if groups is None else [groups.recode(chunk.arrange(variance).groups[job.cluster_key or 0])]
    left_out = np.zeros(chunk.table.rows, bool)
    return _Swept(
        job.sweep(chunk.design(arrangement=Arrangement(own), left_out=left_out), basis),
        {each: chunk.evaluator.values(each).roundoff for each in chunk.values},
        bool(chunk.count_infinite(in_values=False)),
        _count_groups(variance, False, chunk) if is_counting else None,
        chunk.count_reasons(chunk.spec.formulas[0], left_out) if is_first and left_out.any() else Counter(),
    )


def _add_swept(job: _core.Job, total: _Swept, part: _Swept) -> None:
    total.sums = np.require(total.sums, requirements=["ALIGNED", "WRITEABLE"])  # it may have come over a network
    job.merge(total.sums, part.sums)
    total.roundoffs = {each: max(roundoff, part.roundoffs[each]) for each, roundoff in total.roundoffs.items()}
    total.reasons.update(part.reasons)
    total.has_infinite_keys |= part.has_infinite_keys
    if total.groups is not None and part.groups is not None:
        total.groups.add(part.groups)


def _with_residuals[T](task: Callable[[Chunk, Floats], T], basis: _core.Basis, residual: Floats, chunk: Chunk) -> T:
    return task(chunk, _core.combine_rows(chunk.design(), basis, residual[None])[0])
