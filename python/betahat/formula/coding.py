"""Which columns a formula's terms become: formulaic's treatment coding, without its dense matrix."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.columns import Mask, kind_of
from betahat.data.keys import Key, level_label, renumbered
from betahat.data.numbers import least_like_a_number, reads_as_number
from betahat.errors import Error, listed
from betahat.formula.evaluate import ROUNDOFF, Columns, Evaluator, apply
from betahat.formula.expressions import Expression
from betahat.formula.parse import Formula, Term

type FactorLevels = Mapping[Expression, Key]  # of each factor, those in the rows used


class Block(NamedTuple):
    """Columns that are one product: of numbers, and of one dummy from each factor."""

    term: Term
    reduced: frozenset[Expression] = frozenset()  # the factors that lose their base level


class Coding:
    """A formula's columns, given its factors' levels. It applies to any table: a chunk, or new data."""

    def __init__(self, formula: Formula, levels: FactorLevels) -> None:
        self.formula, self.levels = formula, levels
        for outer, inner in formula.nestings:
            if not any(each in levels for each in outer + inner):
                a, b = outer[0].label, inner[0].label
                raise Error(f"In a formula, {a}/{b} means {a} + {a}:{b}. For the ratio, write I({a} / {b}).")
        self.without_dummy = {each: _bases(each, levels[each].levels) for each in formula.regressors if each in levels}
        self.bases = {each: places[0] for each, places in self.without_dummy.items()}
        self.blocks_of = _blocks(formula, frozenset(self.bases))
        self.blocks = [block for term in (*formula.terms, *formula.instruments) for block in self.blocks_of[term]]
        self.widths = widths = [self.width(block) for block in self.blocks]
        if sum(widths) + formula.intercept > _core.MAX_COLUMNS:
            raise Error(self._too_wide(sum(widths), self.blocks[widths.index(max(widths))]))
        self.names = ["Intercept"] * formula.intercept
        for block in self.blocks:
            self.names += self._names(block)

    @cached_property
    def yielding(self) -> list[int]:
        """The columns that are the first to be omitted: in a term with a named base, those at any factor's base."""
        columns, start = [], int(self.formula.intercept)
        for block, width in zip(self.blocks, self.widths):
            if any(each.bases and not each.stem for each in block.term):
                at_base = np.zeros(1, bool)
                for each in filter(self.bases.__contains__, block.term):
                    own = np.flatnonzero(self._has_dummy(each, block)) == self.bases[each]
                    at_base = (own[:, None] | at_base).ravel()
                columns += (start + np.flatnonzero(at_base)).tolist()
            start += width
        return columns

    @property
    def references(self) -> list[str]:
        """The names that the levels which `i()` leaves out would have had."""
        names: list[str] = []
        for block in self.blocks:
            if own := frozenset(each for each in block.reduced if each.stem):
                kept = set(self._names(block))
                names += [name for name in self._names(Block(block.term, block.reduced - own)) if name not in kept]
        return names

    def _has_dummy(self, factor: Expression, block: Block) -> Mask:
        """For each of the factor's levels."""
        marks = np.ones(self.levels[factor].count, bool)
        marks[self.without_dummy[factor]] = factor not in block.reduced
        return marks

    def _count(self, factor: Expression, block: Block) -> int:
        return self.levels[factor].count - (factor in block.reduced) * len(self.without_dummy[factor])

    def width(self, block: Block) -> int:
        width = 1
        for each in block.term:
            if each in self.bases:
                width *= self._count(each, block)
        return width

    def _too_wide(self, count: int, widest: Block) -> str:
        factors = [each for each in widest.term if each in self.bases]
        sizes = " and ".join(f"{each.label} has {self.levels[each].count:,} levels" for each in factors)
        absorbed = ":".join(name for each in factors for name in each.columns)
        remedy = f" {sizes}: absorb them instead, with 'y ~ x | {absorbed}'." if factors else ""
        return f"The formula makes {count:,} columns; the limit is {_core.MAX_COLUMNS:,}.{remedy}"

    def _names(self, block: Block) -> list[str]:
        names: list[str] = []
        for place, each in enumerate(block.term):
            own = self._dummy_names(each, block) if each in self.bases else [each.label]
            names = [f"{a}:{b}" for b in own for a in names] if place else own  # the first factor varies fastest
        return names

    def _dummy_names(self, factor: Expression, block: Block) -> list[str]:
        levels = self.levels[factor].levels[self._has_dummy(factor, block)]
        labels = levels.tolist() if levels.dtype.kind in "iub" else list(map(level_label, levels))
        if factor.stem:
            ending = {"number": ".0", "date": " 00:00:00"}.get(kind_of(levels), "")
            return [f"{factor.stem}::{str(each).removesuffix(ending)}" for each in labels]
        start = factor.label + ("[T." if factor in block.reduced else "[")
        return [f"{start}{each}]" for each in labels]

    def terms(self, evaluator: Evaluator) -> list[Columns]:
        """All the blocks on one table's rows."""
        return [self.term(block, evaluator) for block in self.blocks]

    def term(self, block: Block, evaluator: Evaluator) -> Columns:
        """The block on one table's rows. A row with a missing or unseen level gets no dummy: mask it."""
        if len(block.term) == 1 and block.term[0] not in self.bases:
            return evaluator.values(block.term[0]).term()
        numbers, factors, roundoff = [], [], 0.0
        for each in block.term:
            if each in self.bases:
                factors.append(each)
            else:
                values = evaluator.values(each)
                numbers.append(values.numbers)
                roundoff += values.roundoff
        roundoff = roundoff or ROUNDOFF
        if len(numbers) > 2:
            numbers = [
                reduce(lambda a, b: apply(np.multiply, a, b), numbers[1:-1], numbers[0] * np.float64(1)),
                numbers[-1],
            ]
        first, second = [*numbers, None, None][:2]
        if not factors:
            return _core.Term(first, second, (0.0, 0.0), None, None, 1, roundoff)
        if len(factors) == 1:
            key = evaluator.key(factors[0])
            view, dummies = key.view, self._dummies(factors[0], key, block)
        else:
            view, dummies = self._cells(factors, block, evaluator)
        return _core.Term(first, second, (0.0, 0.0), view, dummies, self.width(block), roundoff)

    def _cells(
        self, factors: list[Expression], block: Block, evaluator: Evaluator
    ) -> tuple[_core.Key, NDArray[np.int32]]:
        """Several factors as one key, whose levels are the block's dummies."""
        width = self.width(block)
        cells, stride = np.zeros(evaluator.table.rows, np.int32), 1
        for each in factors:
            key = evaluator.key(each)
            dummy = self._dummies(each, key, block)
            offsets = np.where(dummy < 0, -width - 1, dummy * stride)
            cells += np.append(offsets, np.int32(-width - 1)).astype(np.int32).take(key.codes)
            stride *= self._count(each, block)
        return _core.Key(np.maximum(cells, -1), width), np.arange(width, dtype=np.int32)

    def _dummies(self, factor: Expression, key: Key, block: Block) -> NDArray[np.int32]:
        """For each of the key's levels, its dummy or -1."""
        marks = self._has_dummy(factor, block)
        return renumbered(self.levels[factor].places_of(key), marks.cumsum() * marks - 1)


def coding_of(formula: Formula, levels: FactorLevels | None = None) -> Coding:
    """With no factors, a coding depends on the formula alone."""
    return Coding(formula, levels) if levels else _numeric_coding(formula)


@lru_cache(maxsize=256)
def _numeric_coding(formula: Formula) -> Coding:
    return Coding(formula, {})


def check_not_numbers(factor: Expression, key: Key) -> None:
    """Refuse to make dummies of numbers that were read as text. `key` has all of the column's levels."""
    if factor.is_factor or key.categories is not None:
        return
    name, sample = factor.columns[0], key.levels[:: key.count // 2000 + 1]
    numeric = reads_as_number(sample)
    if 2 * numeric.sum() > len(sample):
        examples = listed(dict.fromkeys([sample[numeric.argmax()], least_like_a_number(key.levels)]))
        raise Error(
            f"'{name}' holds numbers as text, such as {examples}. Convert it with "
            f"bh.destring(data, {name!r}), or write C({name}) for a dummy for each value."
        )


def _bases(factor: Expression, levels: NDArray[Any]) -> list[int]:
    """The places of the levels that the factor names, or else of the first."""
    return list(dict.fromkeys(_place(factor, base, levels) for base in factor.bases)) or [0]


def _place(factor: Expression, base: Any, levels: NDArray[Any]) -> int:
    for place, level in enumerate(levels):
        if str(base) == level_label(level).removesuffix(" 00:00:00") or (
            not isinstance(level, np.datetime64) and base == level
        ):
            return place
    raise Error(f"In '{factor.label}': the rows used have no level {base!r}. They have {listed(levels)}.")


@lru_cache(maxsize=256)
def _blocks(formula: Formula, factors: frozenset[Expression]) -> dict[Term, list[Block]]:
    """A factor loses its base level wherever earlier terms already span the term without it."""
    has_constant = formula.intercept or formula.absorbs_constant
    spanned: set[frozenset[Expression]] = {frozenset()} if has_constant else set()
    # `i()` says for itself whether it loses a level.
    own = frozenset(each for each in factors if each.stem and (each.bases or (has_constant and not each.multiplier)))
    factors = frozenset(each for each in factors if not each.stem)
    blocks: dict[Term, list[Block]] = {}
    # The exogenous terms are coded first, since they must be the same in both stages.
    for term in (*formula.terms[len(formula.endogenous) :], *formula.endogenous, *formula.instruments):
        choices: list[Sequence[Any]] = [(each, None) if each in factors else (each,) for each in term]
        pieces = [frozenset(filter(None, piece)) for piece in itertools.product(*choices)]
        fresh = [piece for piece in pieces if piece not in spanned]
        spanned.update(fresh)
        merged = _merge([(piece, piece & factors) for piece in sorted(fresh, key=len)])
        blocks[term] = [
            Block(tuple(each for each in term if each in piece), reduced | (own & piece)) for piece, reduced in merged
        ]
    return blocks


type _Piece = tuple[frozenset[Expression], frozenset[Expression]]  # its variables, and the reduced ones


def _merge(pieces: list[_Piece]) -> list[_Piece]:
    """A piece, and the same piece times a reduced factor, together are that piece times the full factor."""
    merged: list[_Piece] = []
    for members, reduced in pieces:
        for smaller in merged:
            extra = members - smaller[0]
            if len(extra) == 1 and extra <= reduced and smaller == (members - extra, reduced - extra):
                merged.remove(smaller)
                merged = _merge(sorted([*merged, (members, reduced - extra)], key=lambda piece: len(piece[0])))
                break
        else:
            merged.append((members, reduced))
    return merged
