"""The rows of a fit: their weights, their keys, and which of them are used."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat import _core
from betahat.caching import cached_property
from betahat.data.columns import Mask, Numbers
from betahat.data.keys import Key
from betahat.data.numbers import as_numbers
from betahat.data.table import Table
from betahat.data.time import TimeIndex
from betahat.errors import Error, counted, listed, warn, warn_of_undefined
from betahat.formula.evaluate import Columns, Evaluator
from betahat.formula.expressions import Expression
from betahat.variance.choice import Variance
from betahat.variance.keys import VarianceKeys


@dataclass(slots=True)
class Options:
    """The keyword arguments that the fitting calls share."""

    variance: Variance
    weights: Any = None
    freq: Any = None
    entity: Any = None
    time: Any = None


@dataclass(slots=True)
class Weights:
    name: str
    values: Numbers
    frequency: bool

    @property
    def label(self) -> str:
        return weights_label(self.name, self.frequency)


def weights_label(name: str, frequency: bool = False) -> str:
    return f"{'frequency' if frequency else 'analytic'} weights: {name}"


def read_weights(table: Table, weights: Any, freq: Any) -> Weights | None:
    if weights is None and freq is None:
        return None
    if weights is not None and freq is not None:
        raise Error("Pass weights= or freq=, not both.")
    role = "weights" if freq is None else "freq"
    column, name = table.named(weights if freq is None else freq, role)
    values = as_numbers(column, name)

    def refuse(faulty: Mask, fault: str, remedy: str) -> None:
        if np.count_nonzero(faulty):
            row = int(faulty.argmax())
            raise Error(
                f"{role} column '{name}' has {counted(int(faulty.sum()), fault + ' value')} "
                f"(the first is {values[row]}, in row {row}). {remedy}"
            )

    if values.dtype.kind in "iub" and not int(np.bitwise_or.reduce(values)) >> 53:  # one look clears whole numbers
        return Weights(name, values, freq is not None)
    refuse(values < 0, "negative", "Correct them, or set them to missing to leave those rows out.")
    if freq is not None and values.dtype.kind == "f":
        refuse(
            values > np.floor(values),
            "fractional",
            "Frequencies count rows; for other weights, pass weights=.",
        )
    if freq is not None:
        refuse((values > 2.0**53) & (values < np.inf), "huge", "A frequency may be at most 2^53.")
    return Weights(name, values, freq is not None)


class Sample:
    """A row is used if all of `values`, `keys`, `factors` and the weights are there, and it is no singleton.

    `terms` are the design's columns. They may be set after `used` has told which levels are present.
    """

    def __init__(
        self,
        time: TimeIndex,
        options: Options,
        values: dict[str, Numbers],
        keys: Sequence[Key],
        effects: list[Key],
        factors: dict[Expression, Key],
        source: Evaluator | None = None,
    ) -> None:
        self.source = source  # of the values, if they came from a formula
        self.time, self.table, self.values, self.effects, self.factors = time, time.table, values, effects, factors
        self.weights = read_weights(self.table, options.weights, options.freq)
        self.frequency = options.freq is not None
        self.variance = self.variance_keys(options.variance)
        self.keys = [*factors.values(), *keys, *effects, *self.variance.keys]
        self.terms: list[Columns] = []
        self.singletons = 0
        self.mask: Mask | None = None  # rows that may be used; the kernel drops those with missing values
        for key in self.keys:
            if key.has_missing:
                self.mask = key.codes >= 0 if self.mask is None else self.mask & (key.codes >= 0)

    def variance_keys(self, variance: Variance) -> VarianceKeys:
        return VarianceKeys.read(variance, self.time, self.frequency, len(self.effects))

    @cached_property
    def used(self) -> Mask:
        """Before singletons are dropped, unless `settle` has done so."""
        return _core.find_usable(self._values_design())

    def _values_design(self) -> _core.Design:
        return self.design(list(self.values.values()), absorbing=False)

    def levels_used(self, key: Key) -> Any:
        present = _core.usable_levels(self._values_design(), key.view)
        if not (count := np.count_nonzero(present)):
            raise Error(self.why_no_rows())
        return key.levels if count == len(present) else key.levels[present]

    def settle(self, drop_singletons: bool = True) -> None:
        """Make the mask exact, as effects need it to be."""
        self.mask = self.used
        if self.effects and drop_singletons:
            self.used, self.singletons = _core.drop_singletons(self.design([]))
            self.mask = self.used

    def design(
        self,
        terms: Sequence[Columns] | None = None,
        variance: VarianceKeys | None = None,
        absorbing: bool = True,
    ) -> _core.Design:
        extra = () if variance is None else variance.design_arguments(self.used if variance.needs_used_rows else None)
        return _core.Design(
            self.table.rows,
            self.terms if terms is None else list(terms),
            self.weights.values if self.weights else None,
            self.frequency,
            self.mask,
            [key.view for key in self.effects] if absorbing and self.effects else [],
            *extra,
        )

    def _numbers(self) -> dict[str, Numbers]:
        return self.values | ({self.weights.name: self.weights.values} if self.weights else {})

    def count_infinite(self) -> dict[str, int]:
        counts = {label: int(np.isinf(numbers).sum()) for label, numbers in self._numbers().items()}
        return {label: count for label, count in counts.items() if count}

    def why_no_rows(self) -> str:
        rows = self.table.rows
        if not rows:
            return "The data has no rows. Check the filter or the file that it came from."
        if self.singletons:
            names = listed(key.name for key in self.effects)
            return f"No rows are left: each is alone in its level of {names}. Absorb a coarser effect."
        lost = {label: int((~np.isfinite(numbers)).sum()) for label, numbers in self._numbers().items()}
        lost |= {key.name: int((key.codes < 0).sum()) for key in self.keys}
        if self.weights:
            lost[self.weights.name] += int((self.weights.values == 0).sum())
        worst = sorted((label for label in lost if lost[label]), key=lambda label: -lost[label])[:5]
        counts = ", ".join(f"'{label}' in {lost[label]:,}" for label in worst)
        return (
            f"No rows are left of {rows:,}: each has a missing or infinite value or a zero weight ({counts}). "
            "Check those columns, or leave them out."
        )


def warn_of_infinity(counts: dict[str, int]) -> None:
    for label, count in counts.items():
        warn_of_undefined(label, count)
    if not counts:
        warn("An interaction overflows in some rows; those rows are left out. Rescale its columns.")
