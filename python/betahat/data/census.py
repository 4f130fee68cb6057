"""A key's levels over many chunks, numbered as those of the whole column would be."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.data.columns import EXACT_LIMIT, as_column, kind_of
from betahat.data.encoding import encode
from betahat.data.keys import Key, Levels, as_index
from betahat.errors import Error


@dataclass
class Census:
    """The levels that one key has in some chunks, and for each its count of rows or whether it has any."""

    pieces: list[tuple[Key, NDArray[Any]]]
    _held: int = field(default=0, init=False)  # levels in the pieces after the first

    @staticmethod
    def of(key: Key, counts: NDArray[Any]) -> Census:
        return Census([(key.without_rows(), counts)])

    def add(self, other: Census) -> None:
        self.pieces += other.pieces
        self._held += sum(key.count for key, _ in other.pieces)
        # Joined only when they have doubled, which keeps the work in proportion to the levels that come in.
        if self._held > max(self.pieces[0][0].count, 1 << 16):
            self.pieces, self._held = [self.result()], 0

    def result(self) -> tuple[Key, NDArray[Any]]:
        """A key with all the levels and no rows, and their totals."""
        if len(self.pieces) == 1:
            return self.pieces[0]
        whole = union([key for key, _ in self.pieces])
        totals = np.zeros(whole.count, self.pieces[0][1].dtype)
        for key, counts in self.pieces:
            totals[whole.places_of(key)] += counts
        return whole, totals

    def present(self) -> Key:
        """A key with the levels that have rows."""
        whole, totals = self.result()
        return whole.without_rows(totals > 0)


def add_censuses(totals: Sequence[Census], parts: Sequence[Census]) -> None:
    for total, part in zip(totals, parts):
        total.add(part)


def union(keys: Sequence[Key]) -> Key:
    """A key with no rows, and every level of these."""
    keys = [key for key in keys if key.count] or keys[:1]
    first = keys[0].without_rows()
    if first.parts:
        whole = replace(first, parts=tuple(map(union, zip(*(key.parts for key in keys)))))
        cells = np.sort(np.concatenate([whole.cells_of(key) for key in keys]))
        return replace(whole, levels=cells[np.diff(cells, prepend=-1) != 0])
    key = encode(_stacked(first.name, [key.levels for key in keys]), first.name)
    if first.categories is None:
        return replace(first, levels=key.levels)
    order = np.argsort(np.unique(key.codes, return_index=True)[1]) if first.categories.is_declared else slice(None)
    return replace(first, levels=key.levels[order], categories=first.categories._replace(levels=key.levels[order]))


def _stacked(name: str, arrays: list[Levels]) -> Levels:
    if len(kinds := sorted(set(map(kind_of, arrays)))) > 1:
        raise Error(f"'{name}' is of the kind '{kinds[0]}' in some rows and '{kinds[1]}' in others. Store it alike.")
    if not all(isinstance(each, np.ndarray) for each in arrays):
        return as_column(as_index(arrays[0]).append(list(map(as_index, arrays[1:]))), name)
    stacked = np.concatenate(arrays)
    if stacked.dtype.kind == "f" and any(each.dtype.kind in "iu" and abs(each).max() > EXACT_LIMIT for each in arrays):
        raise Error(
            f"'{name}' holds ids too long for float64, and is stored with another type in some rows. "
            "Store it as one integer type, or as text."
        )
    return stacked
