"""All of a source's rows under one spec. Estimators see only this, whatever the rows came from."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.census import Census, add_censuses
from betahat.data.columns import Floats, Mask
from betahat.data.keys import Key
from betahat.errors import Error, changed, listed
from betahat.formula.centring import pending_centres, with_constants
from betahat.formula.coding import check_not_numbers
from betahat.formula.expressions import Expression
from betahat.formula.parse import Formula
from betahat.sample.chunk import Chunk
from betahat.sample.moments import Moments, add_moments, moments_of
from betahat.sample.singletons import check_not_fractions
from betahat.sample.spec import Model, Spec
from betahat.sources.source import Add, Source, TableSource
from betahat.variance.base import Variance

_FEWEST_SPARSE = 64  # dummies; fewer are quicker dense, beside effects


class Sample:
    """A sample of one chunk. It keeps views of the user's columns, and so must notice if they change.

    `StreamedSample` overrides the methods that reach the rows.
    """

    chunk: Chunk  # with all of the rows, or in a stream with a few that are used
    singletons = 0
    left_out: Mask | None = None  # as a first sweep has found them

    def __init__(self, chunk: Chunk, drops_singletons: bool = True, finds_levels: bool = True) -> None:
        """Unless it `finds_levels`, the factors keep those of the spec."""
        self.chunk = chunk
        if chunk.effects:
            self._settle_effects(drops_singletons and self.spec.options.singletons == "drop")
        while any(map(pending_centres, self.spec.formulas)):
            self._find_constants()
        if finds_levels:
            self._find_levels()

    @cached_property
    def source(self) -> Source:
        return TableSource(self.chunk.table)

    @property
    def spec(self) -> Spec:
        return self.chunk.spec

    def _find_levels(self) -> None:
        factors = list(self.chunk.factors)
        censuses = self.census(_factors) if factors else []
        levels = {factor: census.present() for factor, census in zip(factors, censuses)}
        if not all(key.count for key in levels.values()):
            raise self.no_rows_error()
        for factor, census in zip(factors, censuses):
            check_not_numbers(factor, census.result()[0])
        self.chunk = self.chunk.changed_to(spec=replace(self.spec, levels=levels))

    def _find_constants(self) -> None:
        """Those of the innermost `center()` and `scale()`."""
        formulas = []
        for formula in self.spec.formulas:
            nodes = pending_centres(formula)
            moments: list[Moments] = self.total(partial(moments_of, nodes), add_moments, "Centring") if nodes else []
            if not all(each.count for each in moments):
                raise self.no_rows_error()
            formulas.append(with_constants(formula, list(map(Moments.constants, moments, nodes))))
        chunk = Chunk(replace(self.spec, formulas=formulas), self.chunk.evaluator)
        self.chunk = chunk.restricted(chunk.used & self.chunk.used) if self.singletons else chunk

    def _settle_effects(self, drops_singletons: bool) -> None:
        check_not_fractions(self.chunk.effects, self.chunk.used)
        if not drops_singletons:
            return
        used, self.singletons = _core.drop_singletons(self.chunk.design([]))
        self.chunk = self.chunk.restricted(used)
        if not used.any():
            raise self.no_rows_error()

    def total[T](self, task: Callable[[Chunk], T], add: Add[T], label: str) -> T:
        """The task's results on every chunk, added up by `add(total, part)`."""
        return task(self.chunk)

    def census(self, keys_of: Callable[[Chunk], Sequence[Key]]) -> list[Census]:
        """For each of some keys, its levels and whether the rows used have them."""
        return self.total(partial(take_census, keys_of), add_censuses, "Finding levels")

    def rows_for(self, variance: Variance) -> _core.Source:
        """The rows as the kernel sweeps them for a variance."""
        return _core.Source(self.chunk.design(arrangement=self.chunk.arrange(variance)))

    def extend(self, formula: Formula, factors: Mapping[Expression, Key]) -> None:
        """Take a formula with these further factors, which every row used must have."""
        chunk = self.chunk
        self.chunk = chunk.changed_to(spec=replace(chunk.spec, formulas=[formula]), factors=chunk.factors | {**factors})
        self._find_levels()

    def solve(self, models: Sequence[Model] | None = None) -> list[_core.Solution]:
        """The least-squares solution of each model, by default of the spec's."""
        return self.solved_by(lambda rows: _core.solve(rows, [each.kernel for each in models or self.spec.models]))

    def solved_by[T](self, solver: Callable[[_core.Source], T]) -> T:
        return solver(self.first_rows())

    def first_rows(self) -> _core.Source:
        """The rows for a solution, whose first sweep also finds those that are left out."""
        self.left_out = None if self.chunk.effects else np.zeros(self.chunk.table.rows, bool)
        return _core.Source(self.chunk.design(left_out=self.left_out))

    def keep_dummies_sparse(self) -> None:
        """From now on, where that pays. The checks and some variances then need the `loaded` sample."""
        chunk = self.chunk
        if not chunk.effects or chunk.slopes or not self.spec.options.variance.allows_sparse:
            return
        dummies = sum(width for term in chunk.terms if (width := getattr(term, "width", 1)) > 4)
        smaller_effects = sum(sorted(key.count for key in chunk.effects)[:-1])
        chunk.is_sparse = dummies >= _FEWEST_SPARSE and smaller_effects <= max(2 * dummies, 512)

    def count_reasons(self, formula: Formula) -> dict[str, int]:
        """The rows that each reason costs."""
        counts = dict(self._reasons(formula))
        counts["singletons"] = counts.get("singletons", 0) + self.singletons
        return {reason: count for reason, count in counts.items() if count > 0}

    def _reasons(self, formula: Formula) -> Counter[str]:
        left_out = ~self.chunk.used if self.left_out is None else self.left_out
        return self.chunk.count_reasons(formula, left_out) if left_out.any() else Counter()

    def release(self) -> None:
        """Free what was held only for the call in hand."""

    def by_row[T](
        self, solution: _core.Solution, task: Callable[[Chunk, Floats], T], columns: Sequence[str] = ()
    ) -> Iterator[T]:
        """`task(chunk, residuals)` on each chunk in turn. The task reads these further columns."""
        if columns:
            self.check_unchanged(solution, reread=True)
        yield task(self.chunk, self.residuals(solution))

    def column(self, solution: _core.Solution, task: Callable[[Chunk, Floats], NDArray[Any]]) -> NDArray[Any]:
        """The same, joined into a value for each input row."""
        return next(self.by_row(solution, task))

    def residuals(self, solution: _core.Solution, unit: float = 1.0) -> Floats:
        """The one chunk's residuals over `unit`. The same sweep checks the rows."""
        residuals, checksum = solution.residuals(self.chunk.design(), unit)
        _check_same(solution, checksum)
        return residuals

    def check_unchanged(self, solution: _core.Solution, reread: bool = False) -> None:
        """Refuse rows that are no longer those fitted.

        A transform's values are a copy, so before taking any other column from the table, `reread` it.
        """
        chunk = self.chunk
        if reread:
            again = Chunk(self.spec, chunk.evaluator.again())
            chunk = again.changed_to(
                mask=chunk.mask, effects=chunk.effects, slopes=chunk.slopes, is_sparse=chunk.is_sparse
            )
        _check_same(solution, solution.checksum_of(chunk.design()))

    def loaded(self) -> Sample:
        """The same sample as one chunk that any sweep can take, or an error if that cannot fit in memory."""
        if not self.chunk.is_sparse:
            return self
        sample = copy(self)
        sample.chunk = self.chunk.changed_to(is_sparse=False)
        return sample

    def count_infinite(self, in_values: bool) -> Counter[str]:
        """The rows in which each key is infinite; and each value, if the kernel has met any."""
        return self.total(partial(Chunk.count_infinite, in_values=in_values), Counter.update, "Counting infinities")

    def no_rows_error(self) -> Error:
        """The error that says why no row can be used."""
        if self.singletons:
            names = listed(key.name for key in self.chunk.effects)
            return Error(f"No rows are left: each is alone in its level of {names}. Absorb a coarser effect.")
        return no_rows_error(self.total(Chunk.count_lost, Counter.update, "Counting"), self.source.rows)


def no_rows_error(lost: Counter[str], rows: int) -> Error:
    """`lost` has the rows that each column costs."""
    if not rows:
        return Error("The data has no rows. Check the filter or the file that it came from.")
    if lost["subset"] == rows:
        return Error(f"The subset holds in none of the {rows:,} rows. Check its condition.")
    counts = ", ".join(f"'{label}' in {count:,}" for label, count in (+lost).most_common(5))
    return Error(
        f"No rows are left of {rows:,}: each has a missing or infinite value or a zero weight ({counts}). "
        "Check those columns, or leave them out."
    )


def take_census(keys_of: Callable[[Chunk], Sequence[Key]], chunk: Chunk) -> list[Census]:
    return [Census.of(key, chunk.levels_used(key)) for key in keys_of(chunk)]


def _factors(chunk: Chunk) -> list[Key]:
    return list(chunk.factors.values())


def _check_same(solution: _core.Solution, checksum: float) -> None:
    if checksum != solution.checksum:
        raise changed()
