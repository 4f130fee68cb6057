"""The one index of rows in time, for lags, Newey-West, rolling windows and panels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.columns import Floats, as_column, kind_of
from betahat.data.dates import CLOCK_UNITS, count_steps, whole_numbers_or_dates
from betahat.data.keys import Key, as_index, cross, dates_like, renumbered
from betahat.data.table import Table
from betahat.errors import Error, check_option

MAX_LAG = 2**30  # entities lie further apart than this on the common time line
# The days between neighbouring dates that count as each step. Fiscal periods of 52 or 53 weeks fit in.
_SPACINGS = {
    "day": (1, 4),
    "week": (5, 9),
    "month": (25, 36),
    "quarter": (80, 100),
    "half-year": (170, 196),
    "year": (350, 380),
}


@dataclass(frozen=True)
class Period:
    column: Any
    step: str
    within: Any = None


def period(column: Any, step: str, within: Any = None) -> Period:
    """Say how time steps, where the dates do not show it. Returns a value for `time=`.

    Parameters
    ----------
    column : str
        Dates, or whole numbers written as yyyyq, yyyymm or yyyymmdd.
    step : {"year", "half-year", "quarter", "month", "week", "day", "hour", "minute", "second", "next"}
        Dates in the same calendar period are the same time. Days are the table's own distinct dates.
        "next" steps from each distinct value to the next, with no gaps.
    within : str, optional
        With "next", a column such as the market, each of whose levels has its own calendar.
    """
    check_option("step", step, [*reversed(_SPACINGS), *CLOCK_UNITS, "next"])
    if within is not None and step != "next":
        raise Error(f"within= gives each level its own calendar, which only step='next' has, not {step!r}.")
    return Period(column, step, within)


class TimeIndex:
    """Rows by `time` within `entity`. Nothing is read or checked until an order is needed."""

    def __init__(self, table: Table, entity: Any, time: Any) -> None:
        self.table = table
        self.has_time, self.has_entity = time is not None, entity is not None
        self._entity, self._given_time = entity, time
        self._time = time.column if isinstance(time, Period) else time
        self._step: str | None = time.step if isinstance(time, Period) else None
        self._within = time.within if isinstance(time, Period) else None
        for given in (self._entity, self._time, self._within):
            if isinstance(given, str):
                table.place_of(given)
        self._sources: dict[int, NDArray[np.int32]] = {}

    @cached_property
    def entity(self) -> Key | None:
        return self.table.key_of(self._entity, "entity").finite if self.has_entity else None

    @cached_property
    def time(self) -> Key:
        return self.table.key_of(self._time, "time").finite

    @property
    def names(self) -> tuple[str | None, str | None, str | None]:
        """Of the entity, the time and the calendars' key, where they were given by name."""
        entity, time, within = (x if isinstance(x, str) else None for x in (self._entity, self._time, self._within))
        return entity, time, within

    @property
    def keys(self) -> list[Key]:
        """What a row needs to have a place in time."""
        keys = [self.time] if self.has_time else []
        keys += [] if self._within is None else [self.table.key_of(self._within, "within").finite]
        return keys if self.entity is None else [self.entity, *keys]

    @property
    def keys_read(self) -> list[Key]:
        """Those of `keys` that anything has needed so far."""
        return [key for name in ("entity", "time") if (key := self.__dict__.get(name))]

    @property
    def step(self) -> str:
        """'1', or one of the steps that `period` takes."""
        return self._steps[0]

    @property
    def step_if_used(self) -> str:
        return self.step if "_steps" in self.__dict__ else ""

    @cached_property
    def periods(self) -> Key:
        """Each row's period. The levels count steps from the first."""
        periods = self._counted(self._steps[1])
        return periods if self._within is None else self._in_calendars(periods, self.keys[-1])

    def _in_calendars(self, periods: Key, calendar: Key) -> Key:
        """Each row's place among the distinct times of its own calendar."""
        if self.entity is not None:
            entities = cross([self.entity, calendar]).levels // max(calendar.count, 1)
            if len(moved := entities[1:][np.diff(entities) == 0]):
                raise Error(
                    f"{self.entity.name} = {self.entity.label(moved[0])} has rows in several levels of "
                    f"'{calendar.name}', whose calendars differ. Give it one, or an entity for each."
                )
        pairs = cross([calendar, periods])
        owners = pairs.levels // max(periods.count, 1)
        places = np.arange(pairs.count) - np.searchsorted(owners, owners)
        levels = np.arange(places.max(initial=-1) + 1)
        return Key(periods.name, renumbered(pairs.codes, places), levels, pairs.has_missing, is_compact=True)

    def steps_at(self, other: Key) -> Floats:
        """The step at which each level of another key of times lies; infinite for one after every time."""
        time, (step, steps) = self.time, self._steps
        if not other.count:
            return np.empty(0)
        if kind_of(other.levels) != kind_of(time.levels):
            raise Error(f"'{other.name}' must hold times as '{time.name}' does, but only one of them holds dates.")
        times = as_index(time.levels)
        others = dates_like(as_index(other.levels), times)
        is_early, is_late = np.asarray(others < times.min()), np.asarray(others > times.max())
        if step in ("next", "day"):  # the first time from then on
            following: Floats = np.append(steps - steps[0], np.inf)[times.searchsorted(others)]
            return np.where(is_early, -np.inf, following)
        # A code that stands for never, such as 9999, need not be a date.
        within = ~(is_early | is_late) | (kind_of(time.levels) == "date")
        both = times.append(others[within])
        values = whole_numbers_or_dates(
            Key.of_levels(other.name, as_column(both, other.name)), None if step == "1" else step
        )
        counted = values if values.dtype.kind == "i" else count_steps(values, step)
        found = np.where(is_late, np.inf, -np.inf)
        found[within] = counted[time.count :] - counted[: time.count].min()
        return found

    def check_one_calendar(self) -> None:
        """For whatever pools the rows of a period."""
        if self._within is not None:
            raise Error(
                f"This pools the rows of each period, and within= gives '{self.time.name}' several calendars. "
                "Leave within= out."
            )

    def _counted(self, steps: NDArray[np.int64]) -> Key:
        """The time as a key, given the step at which each of its levels lies."""
        codes = self.time.codes
        if np.count_nonzero(steps[1:] <= steps[:-1]):
            steps, rank = np.unique(steps, return_inverse=True)
            codes = renumbered(codes, rank)
        return Key(self.time.name, codes, steps - steps[:1], self.time.has_missing, (), self.time.is_compact)

    @cached_property
    def _steps(self) -> tuple[str, NDArray[np.int64]]:
        time = self.time
        if self._step == "next":
            if kind_of(time.levels) == "text" and not (time.categories and time.categories.is_ordered):
                raise Error(f"'{time.name}' holds text, which has no order in time. Convert it to dates or numbers.")
            return "next", np.cumsum(time.sizes() > 0)
        values = whole_numbers_or_dates(time, self._step)
        if values.dtype.kind == "i":
            if self._step not in (None, "year"):
                raise Error(f"'{time.name}' holds whole numbers that are not dates, so it has no {self._step}s.")
            return self._step or "1", values
        step = self._step or self._commonest_spacing(values.astype("datetime64[D]").astype(np.int64))
        return step, count_steps(values, step)

    def _check_one_time_a_day(self, days: NDArray[np.int64]) -> None:
        if len(np.unique(days)) == len(days):
            return
        entity = [] if self.entity is None else [self.entity]
        if cross([*entity, self._counted(days)]).compacted().count < cross([*entity, self.time]).compacted().count:
            name = self.time.name
            raise Error(
                f"'{name}' has several times on one day, so its step is not known. Pass time=bh.period({name!r}, "
                "step), with the step 'day', 'hour', 'minute', 'second' or 'next'."
            )

    def _commonest_spacing(self, days: NDArray[np.int64]) -> str:
        self._check_one_time_a_day(days)
        spacings = np.diff(np.unique(days))
        if self.entity is not None:
            line, order, _ = self._arranged(self._counted(days))
            line = line if order is None else line[order]
            spacings = np.diff(line[line >= 0])
        counts = np.bincount(spacings[(spacings > 0) & (spacings < MAX_LAG)], minlength=400)
        shares = {step: counts[low : high + 1].sum() for step, (low, high) in _SPACINGS.items()}
        step = max(shares, key=lambda each: shares[each])
        if counts.any() and shares[step] < counts.max():
            raise Error(
                f"The dates in '{self.time.name}' are most often {counts.argmax()} days apart, which is no day, "
                f"week, month, quarter, half-year or year. Set the step, as in bh.period({self.time.name!r}, 'month'); "
                "'next' steps from each date to the next."
            )
        return step

    def _arranged(self, periods: Key) -> tuple[NDArray[np.int64], NDArray[np.uint32] | None, int]:
        """Each row's place on the line, the rows along it, and the least step between neighbours."""
        entity = self.entity
        stride = (int(periods.levels[-1]) if periods.count else 0) + 2 * MAX_LAG + 2
        if stride * (entity.count if entity else 1) >= 2**62:
            raise Error(f"'{self.time.name}' spans too many steps of 1. Use dates, or number the periods.")
        line, smallest = _core.place_in_time(entity.view if entity else None, periods.view, periods.levels, stride)
        if smallest >= 0:
            return line, None, smallest
        placed = line >= 0
        order = np.arange(len(line), dtype=np.uint32)
        for key in (periods, entity):
            if key is not None:
                again = _core.group_rows(((key.codes + 1) * placed).take(order), key.count + 1)[1]
                order = order if again is None else order.take(again)
        return line, order, _core.least_step(timeline(len(line), line, order))

    @cached_property
    def _ordered(self) -> tuple[NDArray[np.int64], NDArray[np.uint32] | None]:
        line, order, smallest = self._arranged(self.periods)
        if smallest == 0:
            rows = np.arange(len(line)) if order is None else order
            rows = rows[line[rows] >= 0]
            at = int(np.diff(line[rows]).argmin())
            raise Error(self._repeated(*rows[at : at + 2].tolist()))
        if 1 < smallest < 2**63 - 1:
            raise Error(self._no_neighbours())
        return line, order

    def check_periods(self) -> None:
        """For sums by period, where rows may share a time unless they share an entity too."""
        self.check_one_calendar()
        if self.has_entity:
            self.arrange()
        elif self.periods.count > 1 and np.diff(self.periods.levels).min() > 1:
            raise Error(self._no_neighbours())

    def _no_neighbours(self) -> str:
        within = f" within '{self.entity.name}'" if self.entity else ""
        return (
            f"No two rows are one step apart in '{self.time.name}'{within}, where a step is "
            f"{'1' if self.step == '1' else 'a ' + self.step}. Set the step with bh.period(); 'next' has no gaps."
        )

    def _repeated(self, first: int, second: int) -> str:
        where = " and ".join(f"{key.name} = {key.label(key.codes[second])}" for key in self.keys)
        remedy = "Remove the duplicates." if self.entity else "If the data is a panel, name its entity=."
        same = "" if self.step == "1" else f" (the same {self.step})"
        return f"Rows {first} and {second} both have {where}{same}, so their order in time is unknown. {remedy}"

    def arrange(self) -> tuple[NDArray[np.int64] | None, NDArray[np.uint32] | None]:
        """Each row's place on one time line, where entities lie far apart, and the rows along that line.

        A place of -1 is none, and an order of None is the rows' own. With no `time`, a row's place among those of
        its entity is its time.
        """
        if self.has_time:
            return self._ordered
        if self.entity is None:
            return None, None
        order = _core.group_rows(self.entity.codes + 1, self.entity.count + 1)[1]
        rows = slice(None) if order is None else order
        line = np.multiply(self.entity.codes, 2**32, dtype=np.int64)
        line[rows] += np.arange(len(line))
        return line, order

    def on(self, table: Table) -> TimeIndex:
        """The same index, to be read from another table."""
        return TimeIndex(table, self._entity, self._given_time)

    def with_entity(self, entity: Key) -> TimeIndex:
        return TimeIndex(self.table, entity, self._given_time)

    def take(self, table: Table, rows: NDArray[Any]) -> TimeIndex:
        """The index of `table`, which holds some of these rows. Its periods are still those of the whole."""
        return _PartOfTime(table, self, rows)

    def earlier_rows(self, steps: int) -> NDArray[np.int32]:
        """For each row, the row that lies `steps` before it, or -1."""
        if steps not in self._sources:
            rows, (line, order) = self.table.rows, self.arrange()
            self._sources[steps] = _core.earlier_rows(
                timeline(rows, np.arange(rows) if line is None else line, order), steps
            )
        return self._sources[steps]


def timeline(rows: int, line: NDArray[np.int64] | None, order: NDArray[np.uint32] | None) -> _core.Design:
    """What `arrange` gives, as the kernel takes it."""
    return _core.Design(rows, [], times=line, time_order=order)


class _PartOfTime(TimeIndex):
    def __init__(self, table: Table, whole: TimeIndex, rows: NDArray[Any]) -> None:
        super().__init__(table, whole._entity, whole._given_time)
        self._whole, self._taken = whole, rows

    @cached_property
    def _steps(self) -> tuple[str, NDArray[np.int64]]:
        return self._whole._steps

    def _in_calendars(self, periods: Key, calendar: Key) -> Key:
        return self._whole.periods.take(self._taken)

    @cached_property
    def time(self) -> Key:
        return self._whole.time.take(self._taken)
