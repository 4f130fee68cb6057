"""Average marginal effects: the mean derivative of each column, taken from the formula, times its coefficient."""

from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from betahat import _core
from betahat.data.columns import Floats, kind_of
from betahat.data.keys import renumbered
from betahat.data.table import Table
from betahat.errors import Error, listed, suggestion
from betahat.formula.coding import Block, Coding
from betahat.formula.evaluate import Evaluator, Values
from betahat.formula.expressions import Expression, Node
from betahat.inference.checks.auxiliary import AuxColumn
from betahat.inference.checks.under_test import FitUnderTest
from betahat.inference.derivatives import current_columns, derivative, renamed
from betahat.inference.linear import combine
from betahat.inference.wald import Estimate

_HELD = "\0"  # marks a held column's name, and is in no name of the user's


class _Scenario(Evaluator):
    """A formula's values with some columns held. Lags keep what was observed."""

    def __init__(self, observed: Evaluator, trees: Mapping[Expression, Node], held: Mapping[str, Any]) -> None:
        self.observed = observed
        self.trees = {each: renamed(tree, {name: name + _HELD for name in held}) for each, tree in trees.items()}
        self.changed = {each for each, tree in self.trees.items() if tree != each.node}
        names = {node.value for tree in self.trees.values() for node in tree.walk() if node.kind == "column"}
        # Where nothing varies, one row serves for all.
        self.rows = 1 if all(name.endswith(_HELD) for name in names) else observed.table.rows
        columns = {name: observed.table.column(name) for name in names if not name.endswith(_HELD)}
        for name, value in held.items():
            if name + _HELD in names:
                columns[name + _HELD] = np.full(self.rows, value, object if isinstance(value, str) else None)
        super().__init__(observed.time)
        self.table = Table(columns or {"": np.zeros(1)})

    def values(self, expression: Expression) -> Values:
        if expression not in self.changed:
            return self.observed.values(expression)
        numbers = super().values(expression.with_node(self.trees[expression])).numbers
        return Values(np.full(self.rows, numbers) if np.ndim(numbers) == 0 else numbers)

    def key(self, expression: Expression) -> Any:
        if expression not in self.changed:
            return self.observed.key(expression)
        return super().key(expression.with_node(self.trees[expression]))


class Margins:
    """The effect of one column, at any values of the others."""

    def __init__(self, tested: FitUnderTest, coding: Coding, variable: str) -> None:
        self.tested, self.coding, self.variable = tested, coding, variable
        self.columns = list(dict.fromkeys(n for each in coding.formula.regressors for n in current_columns(each.node)))
        if any(
            variable in each.columns
            for effect in (*coding.formula.effects, coding.formula.slope_variables)
            for each in effect
        ):
            raise Error(f"'{variable}' is among the absorbed effects, so its own effect is not estimated.")
        self._check_known(variable)
        tested.fitted.check_unchanged(reread=True)
        self.observed = tested.chunk.evaluator
        self._means: dict[Any, Floats] = {}

    def _check_known(self, name: Any) -> None:
        if name in self.columns:
            return
        if any(name in each.columns for each in self.coding.formula.regressors):
            raise Error(f"'{name}' enters the model only through its lags. Read those coefficients, or use lincom.")
        hint = suggestion(str(name), self.columns, "columns")
        raise Error(f"The right side of the formula has no column '{name}'. {hint}")

    def is_number(self, name: str) -> bool:
        return kind_of(self.observed.table.column(name)) == "number"

    @cached_property
    def is_binary(self) -> bool:
        name, tested = self.variable, self.tested
        if kind_of(self.observed.table.column(name)) == "category":
            key = self.observed.table.key(name)
            return set(key.levels[_core.present_levels(key.view, tested.used)].tolist()) <= {0, 1}
        if not self.is_number(name):
            return False
        values = self.observed.table.numbers(name)
        return _zero_or_one(values[tested.probe]) and _zero_or_one(tested.of_used(values))

    @property
    def moderators(self) -> list[str]:
        """The other columns in the terms that this one enters."""
        terms = [[name for each in term for name in current_columns(each.node)] for term in self.coding.formula.terms]
        shared = (name for names in terms if self.variable in names for name in names)
        return [name for name in dict.fromkeys(shared) if name != self.variable]

    def levels_of(self, name: str) -> list[Any] | None:
        """A column's values in the rows used, if it is a factor or has only two; otherwise None."""
        self._check_known(name)
        table, tested = self.observed.table, self.tested
        is_factor = not self.is_number(name) or any(each.node == Node("column", name) for each in self.coding.bases)
        if not is_factor and len(np.unique(table.numbers(name)[tested.probe])) > 2:
            return None
        key = table.key(name)
        levels = key.levels[_core.present_levels(key.view, tested.used)]
        return list(levels) if is_factor or len(levels) <= 2 else None

    def range_of(self, name: str) -> tuple[float, float]:
        values = self.tested.of_used(self.observed.table.numbers(name))
        return float(values.min()), float(values.max())

    def is_logged(self, name: str) -> bool:
        nodes = (node for each in self.coding.formula.regressors for node in each.node.walk())
        return any(node.value in (np.log, np.log2, np.log10) and name in current_columns(node) for node in nodes)

    def at(self, held: Mapping[str, Any]) -> Estimate:
        for name, value in held.items():
            self._check_value(name, value)
        gradient = np.zeros(len(self.coding.names))
        start = int(self.coding.formula.intercept)
        for block in self.coding.blocks:
            width = self.coding.width(block)
            moving = [each for each in block.term if self.variable in current_columns(each.node)]
            if moving and width:
                with np.errstate(all="ignore"):
                    gradient[start : start + width] = self._slope(block, moving, held)
            start += width
        where = " at " + ", ".join(f"{name} = {value}" for name, value in held.items()) if held else ""
        name = f"Effect of {self.variable}{' from 0 to 1' if self.is_binary else ''}{where}"
        if not np.isfinite(gradient).all():
            faulty = listed(np.array(self.coding.names)[~np.isfinite(gradient)])
            raise Error(f"'{name}' is undefined: {faulty} has no finite value or slope there.")
        return combine(self.tested.result, name, gradient)

    def _check_value(self, name: str, value: Any) -> None:
        self._check_known(name)
        is_number = isinstance(value, Real | np.bool_)
        if np.ndim(value) or value is None or (is_number and not np.isfinite(float(value))):
            raise Error(f"at['{name}'] must be one finite value, not {value!r}.")
        if self.is_number(name) and not is_number:
            raise Error(f"'{name}' holds numbers, so it cannot be held at {value!r}.")

    def _slope(self, block: Block, moving: list[Expression], held: Mapping[str, Any]) -> Floats:
        trees = {each: each.node for each in block.term}
        if self.is_binary:
            without, within = (self._mean(block, trees, {**held, self.variable: value}) for value in (0, 1))
            return within - without
        if any(each in self.coding.bases for each in moving):
            raise Error(
                f"'{self.variable}' is a factor in the model, so it has no slope. Compare its levels with "
                "fit.lincom, or make a 0/1 column of it."
            )
        slopes = {each: tree for each in moving if (tree := derivative(each.node, self.variable)) is not None}
        if not slopes and not self._has_slope:
            raise Error(f"'{self.variable}' enters the model only in steps, so it has no slope. Use fit.lincom.")
        means = [self._mean(block, trees | {each: tree}, held) for each, tree in slopes.items()]
        return sum(means, np.zeros(self.coding.width(block)))

    @cached_property
    def _has_slope(self) -> bool:
        return any(derivative(each.node, self.variable) for each in self.coding.formula.regressors)

    def _mean(self, block: Block, trees: dict[Expression, Node], held: Mapping[str, Any]) -> Floats:
        """The block's columns, made of these trees, averaged with the fit's weights."""
        needed = {name for tree in trees.values() for name in current_columns(tree)}
        held = {name: value for name, value in held.items() if name in needed}
        identity = block, tuple(trees.values()), tuple(held.items())
        if identity not in self._means:
            scenario = _Scenario(self.observed, trees, held)
            for each in scenario.changed & self.coding.bases.keys():
                self._check_levels(each, scenario, held)
            self._means[identity] = self._average(AuxColumn.of(self.coding.term(block, scenario)), scenario.rows)
        return self._means[identity]

    def _check_levels(self, factor: Expression, scenario: _Scenario, held: Mapping[str, Any]) -> None:
        key, levels = scenario.key(factor), self.coding.levels[factor]
        codes = key.codes if scenario.rows == 1 else self.tested.of_used(key.codes)
        if (renumbered(codes, levels.places_of(key)) < 0).any():
            raise Error(
                f"With {held}, '{factor.label}' has a level that the fit did not see. It saw {listed(levels.levels)}."
            )

    def _average(self, aux_column: AuxColumn, rows: int) -> Floats:
        tested = self.tested
        values, codes = (
            x if x is None or rows == 1 else tested.of_used(x) for x in (aux_column.values, aux_column.codes)
        )
        total = 1 if rows == 1 else tested.result.n
        if rows > 1 and tested.weights is not None:
            values = tested.of_used(tested.weights) * (1 if values is None else values)
        if codes is None:
            return np.full(1, np.asarray(values).sum(dtype=np.float64) / total)
        return np.bincount(codes + 1, values, aux_column.width + 1)[1:] / total


def _zero_or_one(values: Any) -> bool:
    return bool(((values == 0) | (values == 1)).all())
