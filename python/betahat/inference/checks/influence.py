"""How much each row moves the fit."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from betahat.data.columns import Floats
from betahat.data.frames import make_frame
from betahat.errors import check_whole
from betahat.inference.checks.under_test import FitUnderTest
from betahat.inference.distributions import ratio


class Influence:
    """Arrays with a value for each input row, as R defines them, each made at its first use.

    They are NaN where the row was left out, and all but `leverage` are NaN where that is 1.

    Attributes
    ----------
    leverage : ndarray
        h, the diagonal of the hat matrix.
    """

    def __init__(self, tested: FitUnderTest, coefficients: int = 0) -> None:
        self._hidden = max(coefficients - len(tested.result.names), 0)  # a panel's mean effect, which is absorbed
        self._tested, self._errors, self.leverage = tested, tested.errors, tested.leverage()

    @cached_property
    def _free(self) -> Floats:
        free = 1 - self.leverage
        free[free == 0] = np.nan
        return free

    @cached_property
    def standardized(self) -> Floats:
        """e / (s sqrt(1 - h))."""
        values = np.sqrt(self._free)
        np.divide(self._errors, values, out=values).flags.writeable = False
        return values

    @cached_property
    def studentized(self) -> Floats:
        """The same, with s from the fit without the row."""
        df, standardized = self._tested.result.df_resid, self.standardized
        variance = np.maximum(df - np.square(standardized), 0) / (df - 1 or np.nan)
        values: Floats = ratio(standardized, np.sqrt(variance, out=variance))
        values.flags.writeable = False
        return values

    @cached_property
    def cooks_d(self) -> Floats:
        """Cook's distance: the squared move of all fitted values without the row, over k s^2."""
        values: Floats = np.square(self._errors / self._free)
        values *= self.leverage
        values /= self._tested.result.rank or np.nan
        return values

    @cached_property
    def dffits(self) -> Floats:
        """The move of the row's own fitted value, in standard errors."""
        with np.errstate(invalid="ignore"):
            values: Floats = self.studentized * np.sqrt(self.leverage / self._free)
        return values

    @cached_property
    def dfbetas(self) -> Floats:
        """Each coefficient less its value without the row, in standard errors, as (rows, k)."""
        tested, result = self._tested, self._tested.result
        tested.fitted.check_unchanged()  # refuses rows that have changed since
        moves = result.basis.to_x @ result.basis.bread
        spread = np.sqrt(np.einsum("ij,ij->i", moves, result.basis.to_x))
        values = tested.combine(moves / np.where(result.kept, spread, 1)[:, None])
        with np.errstate(invalid="ignore"):
            values *= tested.rooted(self.studentized / np.sqrt(self._free))
        values[~result.kept] = np.nan
        return (np.pad(values, ((self._hidden, 0), (0, 0)), constant_values=np.nan) if self._hidden else values).T

    def largest(self, count: int = 5) -> Any:
        """A table of the rows with the largest Cook's distance: row (by position), and its measures."""
        return make_frame(self.largest_columns(check_whole("count", count, 1)), self._tested.result.sample.library)

    def largest_columns(self, count: int) -> dict[str, Any]:
        distance = self.cooks_d
        known = np.flatnonzero(distance >= 0)
        if len(known) > count:
            known = known[np.argpartition(distance[known], -count)[-count:]]
        rows = known[np.lexsort((known, -distance[known]))]
        return {"row": rows} | {name: getattr(self, name)[rows] for name in ("cooks_d", "leverage", "studentized")}

    def __repr__(self) -> str:
        return "\n".join(row_lines(self.largest_columns(5)))


def row_lines(columns: Mapping[str, Any]) -> list[str]:
    header = f"{'Row':>9}" + "".join(f"{title:>13}" for title in ("Cook's D", "Leverage", "Studentized"))
    return [header, *(f"{r:>9}{d:>13.3g}{h:>13.3g}{t:>13.2f}" for r, d, h, t in zip(*columns.values()))]
