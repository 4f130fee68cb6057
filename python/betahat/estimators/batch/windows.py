"""One regression for each row, on a window that ends there or some steps before."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat._core import Status
from betahat.data.columns import Mask
from betahat.data.keys import Key
from betahat.data.time import MAX_LAG, TimeIndex, timeline
from betahat.errors import Error, changed, check_whole
from betahat.estimators.batch.groups import batch_sample, fit_rows
from betahat.estimators.batch.predictor import HeldOut, Predictor
from betahat.estimators.batch.stack import Batch, Loop, blank_unbased, least_rows
from betahat.estimators.ols import Fitted
from betahat.sample.chunk import Chunk
from betahat.variance.white import IID


@dataclass(frozen=True)
class Shape:
    """Which times make a row's window."""

    length: int | None
    gap: int
    pooled: bool

    @staticmethod
    def checked(window: Any, gap: Any, pooled: Any) -> Shape:
        if not isinstance(pooled, bool | np.bool_):
            raise Error(f"pooled must be True or False, not {pooled!r}. To pool within groups, name them in entity=.")
        length = None if window is None else check_whole("window", window, 1, MAX_LAG)
        return Shape(length, check_whole("gap", gap, 0, MAX_LAG), bool(pooled))

    def least_rows(self, min_obs: Any, k: int) -> int:
        if self.length is None or self.pooled:
            return least_rows(min_obs, k + 1)
        least = least_rows(min_obs, self.length)
        if max(least, k) > self.length:
            need = f"min_obs={least}" if least > self.length else f"the {k} coefficients"
            raise Error(f"window={self.length} holds too few rows for {need}. Lengthen the window.")
        return least

    def __str__(self) -> str:
        pooled = "pooled " * self.pooled
        kind = f"expanding {pooled}windows" if self.length is None else f"{pooled}windows of {self.length:,}"
        return kind + f", with a gap of {self.gap:,}" * bool(self.gap)


class _PooledTime(TimeIndex):
    """Rows in time, of which several may share an entity and a period."""

    @cached_property
    def line(self) -> tuple[NDArray[np.int64], NDArray[np.uint32] | None, Key]:
        """As `arrange` gives, and a key that numbers the distinct times along the line."""
        if not self.has_time:
            raise Error("pooled=True pools the rows of each period. Name the periods' column in time=.")
        if self.entity is None:
            self.check_one_calendar()
        times, order, _ = self._arranged(self.periods)
        along = slice(None) if order is None else order
        ascending = times[along]
        starts = np.concatenate([[True], ascending[1:] != ascending[:-1]])
        distinct = ascending[starts]
        steps = np.diff(distinct[distinct >= 0])
        if len(steps) and steps.min() > 1 and (self.entity is None or steps.min() < MAX_LAG):
            raise Error(self._no_neighbours())
        codes = np.empty(len(times), np.int32)
        codes[along] = np.cumsum(starts, dtype=np.int32) - 1
        return times, order, Key("window", codes, distinct, False)

    def check_periods(self) -> None:
        """`line` has checked them."""


class _Windows:
    """The distinct windows: one for each row, or where they are pooled, for each entity and period."""

    def __init__(self, time: TimeIndex, shape: Shape) -> None:
        self.rows = time.table.rows
        self.pooled: Key | None = None
        times: NDArray[np.int64] | None = None
        self.order: NDArray[np.uint32] | None = None
        if isinstance(time, _PooledTime):
            times, self.order, self.pooled = time.line
        elif time.has_time:
            times, self.order = time.arrange()
        elif key := time.entity:
            self.order = _core.group_rows(key.codes + 1 if key.has_missing else key.codes, key.count + 1)[1]
        entity, pooled = (None if key is None else key.view for key in (time.entity, self.pooled))
        self.kernel = _core.Windows(
            timeline(self.rows, times, self.order), shape.length or 0, shape.gap, entity, pooled
        )

    @cached_property
    def _bounds(self) -> NDArray[np.int64]:
        return self.kernel.bounds()

    def have_any(self, marked: Mask) -> Mask:
        """For each window, whether it holds a marked row."""
        before = np.concatenate([[0], np.cumsum(marked if self.order is None else marked[self.order])])
        return np.asarray(before[self._bounds[:, 1]] > before[self._bounds[:, 0]])

    def rows_of(self, number: int) -> NDArray[Any]:
        """The rows in a window, in input order."""
        places = np.arange(*self._bounds[number])
        return places if self.order is None else np.sort(self.order[places])

    def key(self, fitted: Mask) -> Key:
        """Each row's window, if that is one of those `fitted`."""
        numbers = np.where(fitted, np.arange(len(fitted), dtype=np.int32), np.int32(-1))
        codes = numbers if self.pooled is None else numbers[self.pooled.codes]
        return Key("window", codes, np.arange(len(fitted)), True)


def fit_windows(chunk: Chunk, shape: Shape, min_obs: Any) -> Batch:
    sample = batch_sample(chunk)
    chunk, options, coding = sample.chunk, sample.spec.options, sample.spec.models[0].coding
    least, variance = shape.least_rows(min_obs, len(coding.names)), options.variance
    time = _PooledTime(chunk.table, options.entity, options.time) if shape.pooled else chunk.time
    windows, keys = _Windows(time, shape), chunk.time.keys
    design = chunk.design(arrangement=variance.arrange(time, chunk.variance_keys(variance)))
    loop = Loop(
        lambda request: [_core.fit_windows(design, windows.kernel, request)],
        coding.formula.intercept,
        variance,
        least,
        windows.rows,
    )
    stack, faults = loop.fit(coding, sample.count_infinite)
    blank_unbased(stack, faults, sample, windows.have_any)
    faults.warn()
    # The last rows are in no window, so fitting again would not show a change to them.
    checksum = _core.checksum(design) if shape.gap else None

    plain = replace(sample.spec, options=replace(options, variance=IID))

    def member(number: int) -> Fitted:
        # Only the coefficients and the effects are wanted, so the variance does no more than leave rows out.
        rows = windows.rows_of(number)
        return fit_rows(plain, chunk.evaluator.take(rows[chunk.used[rows]]), own_levels=False)

    def check_unchanged() -> None:
        if shape.gap and _core.checksum(design) != checksum:
            raise changed()

    def outcome() -> Any:
        check_unchanged()
        return chunk.values[coding.formula.outcome]

    def held_out() -> HeldOut:
        check_unchanged()
        again = loop.again(stack, aliases=True)[0]
        predictor = Predictor.of(chunk, again.coef, again.aliases, member)
        return HeldOut(predictor, chunk.evaluator, windows.key(stack.status == Status.OK))

    return Batch(
        f"{coding.formula.outcome.label}, in {shape}",
        coding.names,
        stack if windows.pooled is None else stack.take(windows.pooled.codes),
        lambda: {key.name: _by_row(key) for key in keys} or {"row": np.arange(windows.rows)},
        chunk.table.library,
        chunk.table.files,
        None if shape.gap else lambda: loop.residuals(stack),
        outcome,
        held_out=held_out if shape.gap else None,
    )


def _by_row(key: Key) -> Any:
    """The key's value in each row."""
    levels = key.labels()[key.name]
    if not isinstance(levels, np.ndarray):
        return levels.take(key.codes, allow_fill=True)
    gap = np.array([None], levels.dtype if levels.dtype.kind in "Mf" else object)  # NaT, NaN or None
    return (np.append(levels, gap) if key.has_missing else levels)[key.codes]
