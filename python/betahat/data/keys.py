"""Keys and factors as integer codes. Their values never pass through float64."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.columns import Codes, Mask, kind_of
from betahat.errors import Error

type Levels = Any  # a NumPy array; or one of pandas', for periods and zoned times

_NO_CODES = np.empty(0, np.int32)


class Categories(NamedTuple):
    """What a categorical column says of its levels."""

    levels: Levels  # all of them, in use or not
    is_declared: bool  # whether their order was chosen; otherwise they are sorted
    is_ordered: bool  # whether that order also says which is greater


@dataclass(eq=False)
class Key:
    """`levels[codes[i]]` is row i's value, and a code of -1 is missing. Levels are sorted or declared."""

    name: str
    codes: Codes
    levels: Levels
    has_missing: bool
    parts: tuple[Key, ...] = ()  # of a crossed key; its levels then number the combinations
    is_compact: bool = False  # whether each level is known to have a row
    categories: Categories | None = None
    infinite: int = 0  # the rows that are missing because they were infinite

    @staticmethod
    def of_levels(name: str, levels: Levels) -> Key:
        return Key(name, _NO_CODES, levels, False)

    @property
    def count(self) -> int:
        return len(self.levels)

    @cached_property
    def view(self) -> _core.Key:
        """The key as the kernel takes it."""
        return _core.Key(self.codes, self.count)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def label(self, code: int) -> str:
        return level_label(self.levels[code]).removesuffix(" 00:00:00")

    def without_rows(self, present: Mask | None = None) -> Key:
        """Its levels alone, or those marked `present`."""
        levels = self.levels if present is None or present.all() else self.levels[present]
        parts = tuple(part.without_rows() for part in self.parts)
        return Key(self.name, _NO_CODES, levels, False, parts, categories=self.categories)

    def places_of(self, other: Key) -> Codes:
        """For each of the other key's levels, its place among these, or -1."""
        if other.levels is self.levels:
            return np.arange(self.count, dtype=np.int32)
        if not self.count or not other.count:
            return np.full(other.count, -1, np.int32)
        if not self.parts:
            return np.asarray(self._index.get_indexer(dates_like(as_index(other.levels), self._index)), np.int32)
        cells = self.cells_of(other)
        places = np.searchsorted(self.levels, cells).clip(max=self.count - 1)
        return np.where(self.levels[places] == cells, places, -1).astype(np.int32)

    def cells_of(self, other: Key) -> NDArray[np.int64]:
        """Another crossing's combinations, as this one numbers them; negative for one with an unknown part."""
        picks = np.divmod(other.levels, max(other.parts[1].count, 1))
        left, right = (ours.places_of(theirs)[pick] for ours, theirs, pick in zip(self.parts, other.parts, picks))
        return np.asarray(np.where(right < 0, -1, left.astype(np.int64) * self.parts[1].count + right))

    @cached_property
    def _index(self) -> Any:
        index = as_index(self.levels)
        index.get_indexer(index[:1])  # its hash table is built here, before other threads can see it
        return index

    def recode(self, other: Key) -> Key:
        """The other key's rows with these levels. A row whose level is not among them is missing."""
        codes = renumbered(other.codes, self.places_of(other))
        return replace(self, codes=codes, has_missing=has_missing(codes), is_compact=False, infinite=other.infinite)

    def take(self, rows: NDArray[Any]) -> Key:
        """Some of the rows, with the same levels."""
        return replace(self, codes=self.codes[rows], is_compact=False, infinite=0)

    def check_complete(self, used: Mask, remedy: str) -> None:
        """Refuse a key that is missing in a row which a fit used."""
        if (lacking := (self.codes < 0) & used).any():
            raise Error(f"'{self.name}' is missing in row {int(lacking.argmax())}, which the fit used. {remedy}")

    def compacted(self, used: Mask | None = None) -> Key:
        """With only the levels that its rows have, or those `used`. Any other row becomes missing."""
        if used is None and self.count > len(self.codes):  # the work then follows the rows
            kept, codes = np.unique(np.append(self.codes, np.int32(-1)), return_inverse=True)
            return replace(self, codes=codes[:-1].astype(np.int32) - 1, levels=self.levels[kept[1:]], is_compact=True)
        if (self.is_compact and used is None) or (present := _core.present_levels(self.view, used)).all():
            return self
        return self._with_levels(present)

    def _with_levels(self, kept: Mask) -> Key:
        codes = renumbered(self.codes, np.where(kept, np.cumsum(kept) - 1, -1))
        return replace(self, codes=codes, levels=self.levels[kept], has_missing=has_missing(codes))

    @property
    def finite(self) -> Key:
        """The key as a fit uses it, in which an infinite value is missing."""
        return self._without_infinity if self.levels.dtype.kind == "f" and np.isinf(self.levels).any() else self

    @cached_property
    def _without_infinity(self) -> Key:
        infinite = np.isinf(self.levels)
        return replace(self._with_levels(~infinite), infinite=int(self.sizes()[infinite].sum()))

    def sizes(self, used: Mask | None = None) -> NDArray[np.int64]:
        """The rows at each level."""
        return _core.count_levels(self.codes, self.count, used)

    def labels(self) -> dict[str, Any]:
        """Each level's value in each of the columns that make the key, in that column's own type."""
        if self.parts:
            picks = np.divmod(self.levels, max(self.parts[1].count, 1))
            return {
                name: values[pick] for part, pick in zip(self.parts, picks) for name, values in part.labels().items()
            }
        if self.categories is None:
            return {self.name: self.levels}
        import pandas as pd

        return {self.name: pd.Categorical(self.levels, self.categories.levels, self.categories.is_ordered)}


def renumbered(codes: NDArray[Any], places: NDArray[Any]) -> Codes:
    """`places[codes]`, in which a missing code stays missing."""
    with_missing: Codes = np.concatenate((places, (-1,)), dtype=np.int32, casting="unsafe")
    return np.asarray(with_missing.take(codes))


def has_missing(codes: NDArray[Any]) -> bool:
    return bool(len(codes) and codes.min() < 0)


def cross(keys: Sequence[Key]) -> Key:
    """One key for the combinations of several, sorted by the first, then the second, and so on."""
    left = keys[0]
    for right in keys[1:]:
        left = Key(f"{left.name}:{right.name}", *_core.encode_pairs(left.view, right.view), (left, right), True)
    return left


def as_index(levels: Levels) -> Any:
    """A pandas index in which to look levels up. It matches no Boolean with a number, and holds no float16."""
    import pandas as pd

    if isinstance(levels, np.ndarray) and kind_of(levels) == "date":
        return pd.to_datetime(levels)
    return pd.Index(levels.astype(np.float32) if levels.dtype in (np.bool_, np.float16) else levels, copy=False)


def dates_like(index: Any, known: Any) -> Any:
    """Dates in the form of those known. A time with no zone stands for a local time, and for the period it is in."""
    import pandas as pd

    if not all(isinstance(each, pd.DatetimeIndex | pd.PeriodIndex) for each in (index, known)):
        return index
    if isinstance(known, pd.PeriodIndex):
        return index if isinstance(index, pd.PeriodIndex) else index.tz_localize(None).to_period(known.freq)
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    return index if index.tz and known.tz else index.tz_localize(known.tz, "NaT", "NaT")


def level_label(level: Any) -> str:
    """A level as it reads in a coefficient's name."""
    if isinstance(level, np.datetime64) or hasattr(level, "toordinal"):
        import pandas as pd

        return str(pd.Timestamp(level))
    return str(level)
