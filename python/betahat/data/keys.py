"""Keys and factors as integer codes. Their values never pass through float64."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.caching import cached_property
from betahat.data.columns import Column, Mask, arrow_buffers, as_column, from_arrow, is_instance, kind_of
from betahat.errors import Error, warn_of_undefined


@dataclass(eq=False)
class Key:
    """`levels[codes[i]]` is row i's value, and a code of -1 is missing. Levels are sorted or declared."""

    name: str
    codes: NDArray[np.int32]
    levels: NDArray[Any]
    has_missing: bool
    parts: tuple["Key", ...] = ()  # of a crossed key; its levels then number the combinations
    is_compact: bool = False  # whether each level is known to have a row

    @property
    def count(self) -> int:
        return len(self.levels)

    @cached_property
    def view(self) -> _core.Key:
        """The key as the kernel takes it."""
        return _core.Key(self.codes, self.count)

    def label(self, code: int) -> str:
        return level_label(self.levels[code]).removesuffix(" 00:00:00")

    def places_in(self, levels: NDArray[Any]) -> NDArray[np.int32]:
        """For each of this key's levels, its place among `levels`, or -1."""
        if levels is self.levels:
            return np.arange(self.count, dtype=np.int32)
        import pandas as pd

        def index(values: NDArray[Any]) -> Any:
            return pd.to_datetime(values) if kind_of(values) == "date" else as_index(values)

        return np.asarray(index(levels).get_indexer(index(self.levels)), dtype=np.int32)

    def take(self, rows: NDArray[Any]) -> "Key":
        """Some of the rows, with the same levels."""
        return replace(self, codes=self.codes.take(rows), is_compact=False)

    def check_complete(self, used: Mask, remedy: str) -> None:
        """Refuse a key that is missing in a row which a fit used."""
        if (lacking := (self.codes < 0) & used).any():
            raise Error(f"'{self.name}' is missing in row {int(lacking.argmax())}, which the fit used. {remedy}")

    def compacted(self) -> "Key":
        """Without the declared levels that no row has."""
        if self.is_compact or (present := _core.present_levels(self.view, None)).all():
            return self
        rank = np.append(np.cumsum(present, dtype=np.int32) - 1, np.int32(-1))
        return replace(self, codes=rank.take(self.codes), levels=self.levels[present])

    @property
    def finite(self) -> "Key":
        """The key as a fit uses it: an infinite value is missing, with a warning."""
        return self._without_infinity if self.has_infinite else self

    @property
    def has_infinite(self) -> bool:
        return self.levels.dtype.kind == "f" and bool(np.count_nonzero(np.isinf(self.levels)))

    @cached_property
    def _without_infinity(self) -> "Key":
        kept = ~np.isinf(self.levels)
        warn_of_undefined(self.name, int(self.sizes()[~kept].sum()))
        places = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)
        return Key(self.name, places[self.codes], self.levels[kept], True)

    def sizes(self, used: Mask | None = None) -> NDArray[np.int64]:
        """The rows at each level."""
        return _core.count_levels(self.codes, self.count, used)

    def labels(self) -> dict[str, NDArray[Any]]:
        """Each level's value, in each of the columns that make the key."""
        if not self.parts:
            return {self.name: self.levels}
        left, right = self.parts
        picks = np.divmod(self.levels, max(right.count, 1))
        return {
            name: values[pick] for part, pick in zip((left, right), picks) for name, values in part.labels().items()
        }


def as_index(levels: NDArray[Any]) -> Any:
    """A pandas index in which to look levels up. It matches no Boolean with a number, and holds no float16."""
    import pandas as pd

    return pd.Index(levels.astype(np.float32) if levels.dtype in (np.bool_, np.float16) else levels, copy=False)


def level_label(level: Any) -> str:
    """A level as it reads in a coefficient's name."""
    if isinstance(level, np.datetime64):
        import pandas as pd

        return str(pd.Timestamp(level))
    return str(level)


def encode(column: Column, name: str) -> Key:
    """Number a column's distinct values. Blank text is missing."""
    if isinstance(column, np.ndarray):
        return _from_numpy(column, name)
    if is_instance(column, "pandas", "Categorical"):
        return _declared(_categories(column.categories), column.codes, name)
    return _from_arrow(column, name)


def cross(keys: Sequence[Key]) -> Key:
    """One key for the combinations of several, sorted by the first, then the second, and so on."""
    left = keys[0]
    for right in keys[1:]:
        left = Key(f"{left.name}:{right.name}", *_core.encode_pairs(left.view, right.view), (left, right), True)
    return left


def _spread(key: Key, known: Mask) -> Key:
    codes = np.full(len(known), -1, np.int32)
    codes[known] = key.codes
    return Key(key.name, codes, key.levels, True)


def _from_numpy(values: NDArray[Any], name: str) -> Key:
    if not (values.dtype.isnative and values.flags.aligned):
        values = values.astype(values.dtype.newbyteorder("="))
    is_date = values.dtype.kind == "M"
    if is_date or values.dtype.kind in "iub" or values.dtype in (np.float32, np.float64):
        if not is_date and (whole := _core.encode_whole(values)):
            return Key(name, whole[0], whole[1].astype(values.dtype, copy=False), whole[2], (), True)
        codes, rows, has_missing = _core.encode_numbers(values.view(np.int64) if is_date else values, is_date)
        return Key(name, codes, values[rows], has_missing, (), True)
    if values.dtype.kind in "OUT" and (texts := _core.encode_objects(values.astype(object, copy=False))):
        return Key(name, *texts, (), True)
    import pandas as pd

    try:
        places, levels = pd.factorize(values.astype(object) if values.dtype.kind in "ST" else values)
        return _recoded(_sorted(np.asarray(levels), name), places)
    except TypeError:
        raise Error(f"'{name}' holds values that cannot be sorted into levels. Use numbers or text.") from None


def _from_arrow(column: Any, name: str) -> Key:
    kind = kind_of(column)
    if kind == "text":
        return _from_text(column, name)
    if kind == "category":
        if not len(column):
            return Key(name, np.empty(0, np.int32), np.empty(0, object), False)
        encoded = column.unify_dictionaries()
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
        codes = encoded.indices.cast("int32").fill_null(-1) if encoded.null_count else encoded.indices
        return _declared(from_arrow(encoded.dictionary), codes.to_numpy(), name)
    if getattr(column.type, "tz", None):
        import pyarrow.compute as pc

        column = pc.local_timestamp(column)
    if not column.null_count:
        return _from_numpy(column.to_numpy(), name)
    return _spread(_from_numpy(column.drop_null().to_numpy(), name), column.is_valid().to_numpy())


def _from_text(column: Any, name: str) -> Key:
    stored = str(column.type)
    if stored == "string_view":
        column = column.cast(stored := "large_string")
    return Key(name, *_core.encode_text(arrow_buffers(column), stored == "large_string"), (), True)


def _sorted(levels: NDArray[Any], name: str) -> Key:
    """Distinct values as a key of their own, in which blank text is missing, and 1 and '1' are one level."""
    if kind_of(levels) != "text":
        order = np.argsort(levels)
        return Key(name, np.argsort(order).astype(np.int32), levels[order], False)
    spelled = (level if isinstance(level, bytes) else str(level).encode(errors="backslashreplace") for level in levels)
    return _from_numpy(np.array([text.decode(errors="replace") for text in spelled], object), name)


def _categories(index: Any) -> Column:
    """Text stays in Arrow's form, if pandas has it so."""
    return as_column(index, "") if index.dtype == "string" or index.dtype == "str" else index.to_numpy()


def _declared(levels: Column, codes: NDArray[Any], name: str) -> Key:
    """A categorical column, whose levels stay in their order."""
    has_missing = bool(len(codes) and codes.min() < 0)
    if isinstance(levels, np.ndarray) and levels.dtype.kind == "O" and kind_of(levels) != "text":  # such as intervals
        return Key(name, codes.astype(np.int32), levels, has_missing)
    key = encode(levels, name)
    if key.count == len(levels):  # none is blank, and no two are spelled alike
        return Key(name, codes.astype(np.int32), key.levels[key.codes], has_missing)
    order = np.argsort(np.unique(key.codes, return_index=True)[1][key.has_missing :])
    places = np.append(np.argsort(order), -1).astype(np.int32)[key.codes]
    return _recoded(Key(name, places, key.levels[order], False), codes)


def _recoded(levels: Key, codes: NDArray[Any]) -> Key:
    """The key whose row i is row `codes[i]` of `levels`."""
    recoded = np.append(levels.codes, np.int32(-1)).take(codes)
    return Key(levels.name, recoded, levels.levels, bool(len(recoded) and recoded.min() < 0))
