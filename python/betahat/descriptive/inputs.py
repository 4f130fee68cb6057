"""The arguments that the descriptive calls share."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.data.columns import Column, Numbers, kind_of
from betahat.data.keys import Key, cross
from betahat.data.numbers import as_numbers
from betahat.data.table import Table
from betahat.errors import Error, counted, warn
from betahat.estimators.ols import Fitted
from betahat.files.file import as_list
from betahat.formula.conditions import subset_mask
from betahat.formula.evaluate import Evaluator
from betahat.formula.expressions import Expression, column_expression
from betahat.formula.parse import parse, parse_expression
from betahat.report.estimates import is_fit
from betahat.report.grid import spelled_level
from betahat.sample.chunk import Chunk
from betahat.sample.sample import Sample
from betahat.sample.spec import Options, Spec
from betahat.sample.weights import Weights, read_weights
from betahat.sources.opening import open_source
from betahat.sources.source import check_room
from betahat.threads import for_each_column

Names = str | Sequence[str] | None


def names_in(names: Names) -> list[str]:
    return [] if names is None else list(dict.fromkeys(map(str, as_list(names))))


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows to describe: those of a table that `subset` keeps, or those that a fit used."""

    whole: Evaluator  # of all the rows, on which lags are taken
    taken: NDArray[np.intp] | None = None  # None for all
    of_fit: Mapping[str, Expression] = field(default_factory=dict)  # its outcome and numeric regressors
    notes: Sequence[str] = ()

    @cached_property
    def evaluator(self) -> Evaluator:
        return self.whole if self.taken is None else self.whole.take(self.taken)

    @property
    def table(self) -> Table:
        return self.evaluator.table

    def weights(self, given: Any) -> Weights | None:
        """These rows' analytic weights, from a name, an expression, or an array for all the rows."""
        if given is None or self.taken is None:
            return read_weights(self.whole, Options(weights=given), None)
        kept = np.zeros(self.whole.table.rows, bool)
        kept[self.taken] = True
        weights = read_weights(self.whole, Options(weights=given), kept)
        return weights and replace(weights, values=weights.values[self.taken])

    def expression(self, text: str) -> Expression:
        """A column by its name, or else what a formula would make of the text."""
        if text in self.of_fit:
            return self.of_fit[text]
        if text in self.table:
            return column_expression(text)
        try:
            expression = _parsed(text)
        except Error:
            if "(" not in text:  # more likely a misspelt name than arithmetic
                self.whole.table.place_of(text)
            raise
        if not expression.centres:
            return expression
        # The constants of center() and scale() are found as a fit on these rows would find them.
        formula = replace(parse("y ~ 1"), outcome=expression)
        return Sample(Chunk(Spec([formula], Options()), self.evaluator)).spec.formulas[0].outcome

    def names(self, columns: Names, by: Names = None) -> list[str]:
        """Those given; by default a fit's own, or all the columns of numbers, less those in `by`."""
        table, keys = self.whole.table, names_in(by)
        if columns is not None:
            names = names_in(columns)
        elif self.of_fit:
            names = [name for name in self.of_fit if name not in keys]
        else:
            names = [name for name in table.names if name not in keys and kind_of(table.column(name)) == "number"]
        if not names:
            raise Error("There is no column of numbers. Name one, or convert text with bh.destring.")
        return names

    def numbers(self, names: Sequence[str]) -> dict[str, Numbers]:
        """The values of columns and expressions, under their names as written."""

        def converted(column: Column) -> Column:
            return column if isinstance(column, np.ndarray) or kind_of(column) != "number" else as_numbers(column, "")

        def computed(expression: Expression) -> Numbers:
            if expression.is_factor:
                raise Error(f"'{expression.label}' is a factor, and this needs numbers. bh.tabulate counts its levels.")
            return self.evaluator.values(expression).numbers

        # Numbers with nulls are copied to write their NaN, which is worth the threads.
        plain = {name: self.table.column(name) for name in names if name in self.table and name not in self.of_fit}
        plain = dict(zip(plain, for_each_column(converted, plain.values(), self.table.rows)))
        return {
            name: as_numbers(plain[name], name) if name in plain else computed(self.expression(name)) for name in names
        }

    def key(self, by: Names) -> Key | None:
        """The key of these columns or expressions together."""
        keys = [
            self.table.key(name)
            if name in self.table
            else replace(self.evaluator.key(self.expression(name)), name=name)
            for name in names_in(by)
        ]
        return cross(keys) if keys else None


def open_rows(
    data: Any, needed: Sequence[str] | None, subset: Any = None, entity: Any = None, time: Any = None
) -> Rows:
    """Of a file, only the `needed` columns and expressions are read at once; None stands for all."""
    if is_fit(data):
        if entity is not None or time is not None:
            raise Error("A fit has its own entity and time. Leave them out.")
        return _rows_of_fit(data._fitted, subset)
    source, options = open_source(data), Options(entity=entity, time=time)
    columns = None
    if needed is not None:
        columns = []
        for text in (each for each in (*needed, subset, *options.given) if isinstance(each, str)):
            with suppress(Error):  # it is reported where the text is used
                columns += [text] if text in (*source.names, *source.levels) else _parsed(text).columns
    whole = options.evaluator(source.load(None if columns is None else list(dict.fromkeys(columns))))
    kept = subset_mask(whole, subset)
    return Rows(whole, None if kept is None else _places(kept))


def _rows_of_fit(fitted: Fitted | None, subset: Any) -> Rows:
    if fitted is None:
        raise Error(
            "This fit keeps no rows: it was unpickled, or made by an Accumulator, fama_macbeth or joint. "
            "Describe the data instead, or a fit from bh.ols."
        )
    fitted.check_unchanged(reread=True)
    chunk, used = fitted.sample.loaded().chunk, fitted.used()
    kept = subset_mask(chunk.evaluator, subset)
    taken = _places(used if kept is None else used & kept)
    if chunk.weights and chunk.frequency:
        counts = chunk.weights.values[taken].astype(np.int64)
        size = 16.0 * (len(chunk.values) + 1) * counts.sum(dtype=np.float64)
        check_room(size, "Repeating each row by its frequency", "Describe the data instead.")
        taken = taken.repeat(counts)
    formula = fitted.model.formula
    written = [formula.outcome, *(each for term in formula.terms for each in term)]
    numeric = {each.label: each for each in written if each in chunk.values}
    notes = ["The fit's weights are not applied."] if chunk.weights and not chunk.frequency else []
    return Rows(chunk.evaluator, taken, numeric, notes)


def _places(kept: NDArray[np.bool_]) -> NDArray[np.intp]:
    if not kept.any():
        raise Error(f"subset keeps none of the {len(kept):,} rows. Check the condition.")
    return np.flatnonzero(kept)


def _parsed(text: str) -> Expression:
    """Arithmetic, as on a formula's left side; or one `C(...)`."""
    if text.startswith("C(") and len(factors := parse(f"y ~ {text}").regressors) == 1:
        return factors[0]
    return parse_expression(text)


def missing_last(key: Key) -> NDArray[np.int32]:
    """The key's codes, with the missing rows as one more level."""
    return np.where(key.codes < 0, np.int32(key.count), key.codes)


def spelled_levels(levels: Any) -> list[str]:
    return list(map(str, levels.tolist()) if levels.dtype.kind in "iub" else map(spelled_level, levels))


def spelled_groups(key: Key, places: NDArray[np.intp]) -> list[str]:
    """Some levels of a key that may cross several columns."""
    return [", ".join(each) for each in zip(*(spelled_levels(levels[places]) for levels in key.labels().values()))]


def warn_of_infinite(name: str, count: int) -> None:
    if count:
        warn(f"'{name}' has {counted(count, 'infinite value')}, taken as missing. Check for a division by zero.")
