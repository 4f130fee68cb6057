"""A time column's values as dates, and dates as counts of steps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.data.columns import Mask, kind_of
from betahat.data.keys import Key
from betahat.errors import Error

MONTHS_IN = {"year": 12, "half-year": 6, "quarter": 3, "month": 1}
CLOCK_UNITS = {"hour": "h", "minute": "m", "second": "s"}


def whole_numbers_or_dates(time: Key, step: str | None) -> Any:
    """The key's levels as int64 or as datetime64. `step` is the one that the user gave."""
    levels = time.levels
    if not isinstance(levels, np.ndarray):
        return _from_pandas(levels, step)
    kind = kind_of(levels)
    if kind == "date":
        return levels.astype("datetime64[us]") if levels.dtype.kind == "O" else levels
    with np.errstate(invalid="ignore"):
        fits = kind == "number" and bool((np.abs(levels.astype(np.float64)) < 2.0**62).all())
        whole = levels.astype(np.int64) if fits else np.zeros(len(levels), np.int64)
    odd = np.flatnonzero(whole != levels) if kind == "number" else np.arange(len(levels))
    if len(odd):
        raise Error(
            f"time column '{time.name}' must hold whole numbers or dates, but it holds '{levels[odd[0]]}'. "
            "Convert it first, for example with pandas.to_datetime."
        )
    return _decoded(whole, time.name, step) if len(whole) and whole.max() > 10_000 else whole


def _from_pandas(levels: Any, step: str | None) -> Any:
    """A period counts from its start, and a zoned time by the local calendar."""
    if hasattr(levels, "to_timestamp"):
        return levels.to_timestamp().to_numpy()
    local, universal = levels.tz_localize(None).to_numpy(), levels.tz_convert(None).to_numpy()
    # An hour is an hour on the night that the clocks change.
    return universal + (local - universal)[:1] if step in CLOCK_UNITS else local


def _decoded(whole: NDArray[np.int64], name: str, step: str | None) -> Any:
    """The dates that codes such as 20011 or 200103 stand for; or the numbers, if they are plain counts."""
    readings: dict[str, tuple[Any, Any, Any]] = {
        "yyyyq": (whole // 10, whole % 10 * 3 - 2, 1),
        "yyyymm": (whole // 100, whole % 100, 1),
        "yyyymmdd": (whole // 10_000, whole // 100 % 100, whole % 100),
    }
    for form, (year, month, day) in readings.items():
        starts = ((year.clip(0, 10_000) - 1970) * 12 + month - 1).astype("datetime64[M]")
        dates = starts.astype("datetime64[D]") + np.asarray(day - 1).astype("timedelta64[D]")
        reads = (year >= 1000) & (year <= 9999) & (month >= 1) & (month <= 12)
        reads &= dates.astype("datetime64[M]") == starts
        spans_years = _varies(year, reads)
        if reads.all() and (spans_years or step or form != "yyyyq"):
            if spans_years and _varies(month, reads) and month.max() <= 4 and form != "yyyymmdd":
                _check_early_in_year(name, form, step, whole)
            return dates
        if reads.mean() >= 0.75 and (spans_years or (form == "yyyymmdd" and _varies(month, reads))):
            raise Error(
                f"Most of '{name}' reads as {form}, but {whole[~reads][0]} does not, and as plain numbers the codes "
                "would have a false gap each year. Correct that value, or set it to missing."
            )
    year, week = np.divmod(whole, 100)
    if ((year >= 1800) & (year <= 2200) & (week <= 53)).all() and year.min() < year.max():
        raise Error(f"'{name}' reads as yyyyww, which would have a false gap each year. {_next(name)}")
    return whole


def _varies(values: NDArray[np.int64], among: Mask) -> bool:
    return bool(among.any() and np.ptp(values[among]))


def _check_early_in_year(name: str, form: str, step: str | None, whole: NDArray[np.int64]) -> None:
    """Refuse codes that end in 01 to 04, or in 1 and 2, unless the step says that the rest of each year is absent."""
    own, other = ("quarter", "half-years") if form == "yyyyq" else ("month", "quarters")
    if step not in (own, "year"):
        raise Error(
            f"The codes in '{name}', such as {whole[1]}, may be {other} or each year's first {own}s. If they are "
            f"{own}s, pass time=bh.period({name!r}, {own!r}). {_next(name)}"
        )


def _next(name: str) -> str:
    return f"To step from each value to the next, pass time=bh.period({name!r}, 'next')."


def count_steps(dates: NDArray[Any], step: str) -> NDArray[np.int64]:
    """Each date's period, as a count of steps."""
    if step in MONTHS_IN:
        return dates.astype("datetime64[M]").astype(np.int64) // MONTHS_IN[step]
    if step in CLOCK_UNITS:
        return dates.astype(f"datetime64[{CLOCK_UNITS[step]}]").astype(np.int64)
    dates = dates.astype("datetime64[D]")
    if step == "week":
        years = dates.astype("datetime64[Y]")
        week, day = np.divmod((dates - years).astype(np.int64), 7)
        if not day.any() and (week < 52).all():  # Stata's weeks start on 1 January, and the 52nd is longer
            return np.asarray(52 * years.astype(np.int64) + week)
        return (dates.astype(np.int64) + 3) // 7  # weeks start on Monday; day 0 is a Thursday
    distinct, rank = np.unique(dates, return_inverse=True)
    # Trading days follow one another. A hole of over two weeks is a gap, as long as its weekdays.
    holes = np.diff(distinct).astype(np.int64) > 14
    strides = np.where(holes, np.busday_count(distinct[:-1], distinct[1:]), 1)
    return np.concatenate([[0], np.cumsum(strides)]).astype(np.int64)[rank]
