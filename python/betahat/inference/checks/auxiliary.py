"""Columns of an auxiliary regression. Unlike the kernel's terms, they can be centred, weighted and multiplied."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.columns import Floats, Mask, Numbers
from betahat.data.keys import renumbered
from betahat.formula.evaluate import ROUNDOFF, Columns


@dataclass(eq=False)
class AuxColumn:
    """`values - centre`, or 1 if there are none; times each of `width` dummies, if there are `codes`."""

    values: Numbers | None = None
    codes: NDArray[np.int32] | None = None  # each row's dummy, or -1
    width: int = 1
    centre: float = 0.0
    roundoff: float = ROUNDOFF  # relative to the centred values

    @staticmethod
    def of(term: Columns, kept: Mask | None = None) -> AuxColumn:
        """A term, with only its `kept` dummies."""
        if isinstance(term, np.ndarray):
            return AuxColumn(term)
        first, second, codes, dummies, roundoff = term.first, term.second, term.codes, term.dummies, term.roundoff
        with np.errstate(all="ignore"):
            values = first if first is None or second is None else np.multiply(first, second, dtype=np.float64)
        if codes is None or dummies is None:
            return AuxColumn(values, roundoff=roundoff)
        kept = np.ones(term.width, bool) if kept is None else kept
        places = renumbered(dummies, np.where(kept, np.cumsum(kept) - 1, -1))
        return AuxColumn(values, renumbered(codes, places), int(kept.sum()), roundoff=roundoff)

    @cached_property
    def key(self) -> _core.Key | None:
        return None if self.codes is None else _core.Key(self.codes, self.width)

    def term(self) -> _core.Term:
        return self.times(ONE)

    def times(self, other: AuxColumn) -> _core.Term:
        """Every product of a column of this with a column of the other. The kernel forms them as it reads."""
        numeric = [each for each in (self, other) if each.values is not None]
        first, second = [*numeric, ONE, ONE][:2]
        factor = other if self.codes is None or self is other else self
        if self.codes is not None and other.codes is not None and self is not other:
            cells = np.where((self.codes < 0) | (other.codes < 0), -1, self.codes + self.width * other.codes)
            factor = AuxColumn(codes=cells.astype(np.int32), width=self.width * other.width)
        dummies = None if factor.codes is None else np.arange(factor.width, dtype=np.int32)
        roundoff = sum(each.roundoff for each in numeric) or ROUNDOFF
        centres = first.centre, second.centre
        return _core.Term(first.values, second.values, centres, factor.key, dummies, factor.width, roundoff)

    def rescaled(self, probe: NDArray[Any], centred: bool) -> AuxColumn:
        """Fit to be multiplied: in moderate units, and `centred` if it is one column. `probe` are some used rows."""
        if self.values is None:
            return self
        values, seen = self.values, self.values[probe].astype(np.float64)
        size = np.abs(seen).max()
        if size and not 1e-30 < size < 1e30:
            unit = np.ldexp(1.0, min(-int(np.frexp(size)[1]), 1000))
            with np.errstate(over="ignore"):
                values, seen, size = np.multiply(values, unit, dtype=np.float64), seen * unit, size * unit
        if not centred or self.codes is not None:
            return replace(self, values=values)
        centre = float(np.sort(seen)[len(seen) // 2])
        spread = np.abs(seen - centre).mean()
        # Centring leaves the stored values' rounding error as it was, on a shorter column.
        growth = max(np.abs(seen).mean() / spread, 1) if spread else 1
        return replace(self, values=values, centre=centre, roundoff=self.roundoff * growth)

    def scaled(self, by: Floats) -> AuxColumn:
        with np.errstate(all="ignore"):
            values = by if self.values is None else np.subtract(self.values, self.centre, dtype=np.float64) * by
        return replace(self, values=values, centre=0.0, roundoff=self.roundoff + 2 * ROUNDOFF)

    def take(self, rows: NDArray[Any]) -> AuxColumn:
        values, codes = (None if each is None else each[rows] for each in (self.values, self.codes))
        return replace(self, values=values, codes=codes)


ONE = AuxColumn()
