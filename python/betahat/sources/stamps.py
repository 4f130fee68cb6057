"""Telling whether rows that are computed anew for each reading come out the same."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from betahat.data.columns import kind_of
from betahat.data.table import Table
from betahat.errors import Error, changed

_ODD = np.uint64(0x9E3779B97F4A7C15)


class Stamp(NamedTuple):
    """Checksums of some rows, which do not depend on how the rows were cut into chunks."""

    rows: int = 0
    contents: int = 0  # which the rows' order does not change, as it changes no fit
    order: int = 0

    def followed_by(self, table: Table, names: Sequence[str]) -> Stamp:
        hashes = np.zeros(table.rows, np.uint64)
        for name in names:
            hashes ^= _bits(table, name)
            hashes *= _ODD
            hashes ^= hashes >> np.uint64(32)
        order = self.order + self.contents * table.rows + int(hashes.cumsum().sum())
        return Stamp(self.rows + table.rows, (self.contents + int(hashes.sum())) % 2**64, order % 2**64)


def _bits(table: Table, name: str) -> Any:
    if kind_of(table.column(name)) == "number":
        return table.floats(name).view(np.uint64)
    try:
        key = table.key(name)
    except Error:  # lists and the like, which no fit can use
        return np.uint64(0)
    return np.append(pd.util.hash_pandas_object(pd.Index(key.levels)).to_numpy(), np.uint64(0))[key.codes]


class Stamps:
    """What each part of a frame held when it was first read. `remedy` says how to make the frame hold still."""

    def __init__(self, name: str, remedy: str) -> None:
        self._name, self._remedy, self._is_reordered = name, remedy, False
        self._first: dict[str, Stamp] = {}

    @property
    def rows(self) -> int:
        return sum(stamp.rows for stamp in self._first.values())

    def check(self, part: str, stamp: Stamp) -> None:
        earlier = self._first.setdefault(part, stamp)
        if (earlier.rows, earlier.contents) != (stamp.rows, stamp.contents):
            raise changed(part, f"If it is drawn at random, {self._remedy}, or write it to Parquet.")
        self._is_reordered |= earlier.order != stamp.order

    def check_order(self) -> None:
        if self._is_reordered:
            raise Error(
                f"The rows of {self._name} come in another order each time, as after a shuffle or a join, so "
                f"results by row cannot be matched to them. First {self._remedy}, and fit again."
            )
