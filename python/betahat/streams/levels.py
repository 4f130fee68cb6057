"""A key's levels over all the chunks, and each chunk's place among them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.data.columns import kind_of
from betahat.data.keys import Key, as_index, encode
from betahat.errors import Error

_NO_CODES = np.empty(0, np.int32)


class Levels:
    """A key without its rows. Its levels are numbered as those of the whole column would be in memory."""

    def __init__(self, name: str, values: NDArray[Any], parts: tuple["Levels", ...], declared: bool) -> None:
        self.name, self.values, self.parts, self.declared = name, values, parts, declared
        self._index: Any = None

    @staticmethod
    def of(key: Key, categories: Collection[str]) -> "Levels":
        """`categories` are the columns whose levels have a declared order."""
        parts = tuple(Levels.of(part, categories) for part in key.parts)
        return Levels(key.name, key.levels, parts, key.name in categories)

    @staticmethod
    def union(pieces: Sequence["Levels"]) -> "Levels":
        first = pieces[0]
        union = Levels(
            first.name, first.values, tuple(map(Levels.union, zip(*(p.parts for p in pieces)))), first.declared
        )
        if first.parts:
            cells = np.concatenate([union._cells(piece) for piece in pieces])
            cells.sort()
            union.values = cells[np.diff(cells, prepend=-1) != 0]
        else:
            import pandas as pd

            values = _stacked(first.name, [piece.values for piece in pieces])
            union.values = pd.unique(values) if first.declared else encode(values, first.name).levels
        return union

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Levels, (self.name, self.values, self.parts, self.declared)

    def places(self, other: "Levels") -> NDArray[np.int32]:
        """For each of the other's levels, its place among these, or -1."""
        if not len(other) or not len(self):
            return np.full(len(other), -1, np.int32)
        if self.parts:
            cells = self._cells(other)
            places = np.searchsorted(self.values, cells).clip(max=len(self) - 1)
            return np.where(self.values[places] == cells, places, -1).astype(np.int32)
        if self._index is None:
            index = as_index(self.values)
            index.get_indexer(index[:1])  # its hash table is built here, before other threads can see it
            self._index = index
        return np.asarray(self._index.get_indexer(as_index(other.values)), np.int32)

    def recoded(self, key: Key) -> Key:
        """A chunk's key, with these levels."""
        places = np.append(self.places(Levels.of(key, ())), np.int32(-1))
        return self.key(places.take(key.codes))

    def key(self, codes: NDArray[np.int32] = _NO_CODES) -> Key:
        return Key(self.name, codes, self.values, True, tuple(part.key() for part in self.parts))

    def _cells(self, other: "Levels") -> NDArray[np.int64]:
        """The other's combinations, numbered by these parts; negative for one with an unknown part."""
        picks = np.divmod(other.values, max(len(other.parts[1]), 1))
        left, right = (ours.places(theirs)[pick] for ours, theirs, pick in zip(self.parts, other.parts, picks))
        return np.where(right < 0, -1, left.astype(np.int64) * len(self.parts[1]) + right)


@dataclass
class Census:
    """The levels that one key has in some chunks, and for each its count of rows or whether it has any."""

    pieces: list[tuple[Levels, NDArray[Any]]]
    _held: int = field(default=0, init=False)  # levels in the pieces after the first

    def add(self, other: "Census") -> None:
        self.pieces += other.pieces
        self._held += sum(len(levels) for levels, _ in other.pieces)
        # Joined only when they have doubled, which keeps the work in proportion to the levels that come in.
        if self._held > max(len(self.pieces[0][0]), 1 << 16):
            self.pieces, self._held = [self.result()], 0

    def result(self) -> tuple[Levels, NDArray[Any]]:
        union = Levels.union([levels for levels, _ in self.pieces])
        totals = np.zeros(len(union), self.pieces[0][1].dtype)
        for levels, counts in self.pieces:
            totals[union.places(levels)] += counts
        return union, totals


def _stacked(name: str, arrays: list[NDArray[Any]]) -> NDArray[Any]:
    arrays = [each for each in arrays if len(each)] or arrays[:1]
    if len(kinds := sorted(set(map(kind_of, arrays)))) > 1:
        raise Error(f"'{name}' is of the kind '{kinds[0]}' in some rows and '{kinds[1]}' in others. Store it alike.")
    stacked = np.concatenate(arrays)
    if stacked.dtype.kind == "f" and any(each.dtype.kind in "iu" and np.abs(each).max() > 2**53 for each in arrays):
        raise Error(
            f"'{name}' holds ids too long for float64, and is stored with another type in some rows. "
            "Store it as one integer type, or as text."
        )
    return stacked
