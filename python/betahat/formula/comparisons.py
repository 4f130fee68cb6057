"""Comparisons that are made on a key's levels: by their order if they have one, and otherwise by their value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat import _core
from betahat.data.census import union
from betahat.data.columns import Floats, kind_of
from betahat.data.keys import Key, as_index, dates_like
from betahat.data.numbers import narrow_float
from betahat.errors import Error, listed


def is_ordered(key: Key) -> bool:
    return key.categories is not None and key.categories.is_ordered


def compare_with_constant(comparison: Any, key: Key, constant: Any, is_constant_first: bool) -> Floats:
    """1 or 0 for each row, and NaN where the key is missing."""
    sides = [np.asarray(key.levels, dtype=object), np.array(constant, dtype=object)]
    if kind_of(key.levels) == "date":
        sides = [as_index(key.levels), _dates(key, [constant])[0]]
    elif is_ordered(key) and comparison not in (np.equal, np.not_equal):
        if constant not in sides[0]:
            raise Error(f"'{key.name}' has no level {constant!r} to compare with. It has {listed(key.levels)}.")
        sides = [np.arange(key.count), np.flatnonzero(sides[0] == constant)]
    verdicts = comparison(*(sides[::-1] if is_constant_first else sides))
    return _by_row(key, verdicts)


def is_among(key: Key, constants: Sequence[Any], is_in: bool) -> Floats:
    """The same for `key in constants`, or for `not in`."""
    kind = kind_of(key.levels)
    if key.count and any(isinstance(each, str) == (kind == "number") for each in constants):
        raise Error(f"'{key.name}' is compared with {listed(constants)}. Put text and dates in quotes, and no number.")
    if kind == "date":
        return _by_row(key, as_index(key.levels).isin(_dates(key, constants)) == is_in)
    stored = narrow_float(key.levels)
    with np.errstate(over="ignore"):
        wanted = {float(stored(each)) for each in constants} if stored and key.count else set(constants)
    return _by_row(key, np.fromiter(map(wanted.__contains__, key.levels.tolist()), bool, key.count) == is_in)


def _by_row(key: Key, verdicts: Any) -> Floats:
    return _core.take_rows(np.asarray(verdicts, np.float64), key.codes, np.nan)


def _dates(key: Key, constants: Sequence[str]) -> Any:
    import pandas as pd

    try:
        return dates_like(pd.to_datetime(list(constants), format="ISO8601"), as_index(key.levels))
    except ValueError:
        raise Error(f"'{key.name}' holds dates. Write {listed(constants)} in the form '2005-12-31'.") from None


def compare_keys(comparison: Any, left: Key, right: Key) -> Floats:
    """The same for two keys."""
    ordered = [key for key in (left, right) if is_ordered(key)]
    if ordered and comparison not in (np.equal, np.not_equal):
        scale = ordered[0]
        if any((np.diff(scale.places_of(key), prepend=-1) <= 0).any() for key in ordered) or any(
            (scale.places_of(key) < 0).any() for key in (left, right)
        ):
            raise Error(f"'{left.name}' and '{right.name}' do not share one order of levels. Give both the same.")
    else:
        both = [Key.of_levels(key.name, np.asarray(key.levels, dtype=object)) for key in (left, right)]
        if kind_of(left.levels) == "date":
            both = [Key.of_levels(key.name, key.levels) for key in (left, right)]
        scale = union(both)
    first, second = scale.recode(left).codes, scale.recode(right).codes
    return np.asarray(np.where((first < 0) | (second < 0), np.nan, comparison(first, second)))
