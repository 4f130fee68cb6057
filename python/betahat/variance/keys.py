"""A variance on one table: the keys that a row must have, and what the kernel needs of them."""

from dataclasses import dataclass
from typing import Any

from betahat.data.columns import Mask
from betahat.data.keys import Key, cross
from betahat.data.table import Table
from betahat.data.time import TimeIndex
from betahat.errors import Error
from betahat.variance.choice import NAMED, Variance


@dataclass(slots=True)
class VarianceKeys:
    variance: Variance
    time: TimeIndex
    keys: list[Key]

    @staticmethod
    def read(variance: Variance, time: TimeIndex, frequency: bool, effects: int) -> "VarianceKeys":
        check_applies(variance, time.has_time, frequency, effects)
        if variance.kind in NAMED:
            return VarianceKeys(variance, time, [])
        if variance.kind in ("newey_west", "driscoll_kraay"):
            return VarianceKeys(variance, time, time.keys)
        return VarianceKeys(variance, time, [key.finite for key in cluster_keys(variance, time.table)])

    @property
    def names(self) -> list[str]:
        """Of the keys whose levels the kernel counts."""
        if self.variance.kind == "cluster":
            return [key.name for key in self.keys]
        return [self.time.time.name] if self.variance.kind == "driscoll_kraay" else []

    @property
    def needs_used_rows(self) -> bool:
        return self.variance.kind == "newey_west" and self.time.has_entity and not self.time.has_time

    def design_arguments(self, used: Mask | None) -> tuple[Any, ...]:
        """Those of `_core.Design` from `clusters` on."""
        kind, time = self.variance.kind, self.time
        if kind == "cluster":
            return ([key.view for key in crossings(self.keys)],)
        if kind == "driscoll_kraay":
            time.check_periods()
            return [time.periods.view], time.periods.levels
        if kind != "newey_west":
            return ()
        line, order = time.arrange(used)
        counts_periods = time.has_time and time.has_entity and self.variance.lags < 0
        return [time.periods.view] if counts_periods else [], None, line, order


def cluster_keys(variance: Variance, table: Table) -> list[Key]:
    if len(variance.keys) == 1:
        return [table.key_of(variance.keys[0], "cluster")]
    return [table.key_of(key, f"cluster {number}") for number, key in enumerate(variance.keys, 1)]


def crossings(keys: list[Key]) -> list[Key]:
    """Item m - 1 crosses the keys whose bits are set in m."""
    crossed: list[Key] = []
    for key in keys:
        crossed += [key, *(cross([earlier, key]) for earlier in crossed)]
    return crossed


def check_applies(variance: Variance, has_time: bool, frequency: bool, effects: int) -> None:
    kind = variance.kind
    if kind in ("hc2", "hc3") and effects > 1:
        raise Error(f"vcov='{kind}' needs each row's leverage, known only with one absorbed effect. Use 'hc1'.")
    if kind == "newey_west" and frequency:
        raise Error("Newey-West errors need one row for each time, and freq= repeats rows. Use weights=.")
    if kind == "driscoll_kraay" and not has_time:
        raise Error("Driscoll-Kraay errors sum the scores by period. Pass time=.")
