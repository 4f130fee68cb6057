"""One regression for each row, on the window that ends there."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat import _core
from betahat.data.columns import Floats, Mask
from betahat.data.keys import Key
from betahat.data.table import Table
from betahat.data.time import MAX_LAG
from betahat.errors import Error, check_whole
from betahat.estimators.batch.groups import least_rows, prepare_batch
from betahat.estimators.batch.stack import Loop, Stack, blank_unbased, warn_once
from betahat.estimators.model import Model, evaluator_for
from betahat.estimators.sample import Options
from betahat.formula.parse import Formula


@dataclass(slots=True)
class Windows:
    stack: Stack
    keys: list[Key]  # the entity and the time, where given
    loop: Loop
    model: Model

    def residuals(self) -> Floats:
        return self.loop.residuals(self.stack)


def fit_windows(formula: Formula, table: Table, window: Any, min_obs: Any, options: Options) -> Windows:
    length = None if window is None else check_whole("window", window, 1, MAX_LAG)
    source = evaluator_for(table, options)
    sample, model = prepare_batch(formula, source, options, [])
    k, time, rows = len(model.names), sample.time, table.rows
    least = least_rows(min_obs, length or k + 1)
    if length is not None and max(least, k) > length:
        need = f"min_obs={least}" if least > length else f"the {k} coefficients"
        raise Error(f"window={length} holds too few rows for {need}. Lengthen the window.")

    times, order = time.arrange()
    if times is not None and time.entity is not None and time.entity.has_missing:
        times = np.where(time.entity.codes < 0, -1, times)
    if length is None:  # one time for all of an entity's rows makes each window reach back to its first
        starts = np.zeros(rows, np.int64) if time.entity is None else time.entity.codes.astype(np.int64)
        times = starts if times is None else np.where(times < 0, -1, starts)
    design, line = sample.design(variance=sample.variance), _core.Design(rows, [], times=times, time_order=order)
    loop = Loop(
        lambda request: _core.fit_windows(design, line, length or 1, request),
        model.intercept,
        options.variance,
        least,
        rows,
    )
    found = loop()
    warn_once(found, model.names, sample.count_infinite)

    def has_any(marked: Mask) -> Mask:
        along = slice(None) if order is None else order
        ascending = np.arange(rows) if times is None else times[along]
        latest = np.maximum.accumulate(np.where(marked[along], ascending, -1))
        within = np.empty(rows, bool)
        within[along] = (latest >= 0) & (latest > ascending - (length or 1))
        return within

    stack = Stack.read(found)
    blank_unbased(stack, sample, model, source, has_any)
    return Windows(stack, time.keys, loop, model)
