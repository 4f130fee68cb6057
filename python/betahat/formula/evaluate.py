"""Expressions on a table's columns, as numbers or as keys."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from betahat import _core
from betahat.data.columns import Floats, Numbers, kind_of
from betahat.data.keys import Key, encode
from betahat.data.numbers import least_like_a_number, may_be_single, reads_as_number
from betahat.data.table import Table
from betahat.data.time import TimeIndex
from betahat.errors import Error, listed
from betahat.formula.expressions import Expression, Node

ROUNDOFF = 2.0**-53
Columns: TypeAlias = _core.Term | Numbers  # a term of a design; an array alone is one column, with float64's roundoff
_LEVELLED = ("text", "category")
# An infinite or NaN operand makes these infinite or NaN, so they need not look for one.
_PROPAGATING = {
    np.add,
    np.subtract,
    np.multiply,
    np.negative,
    np.positive,
    np.abs,
    np.floor,
    np.ceil,
    np.arcsinh,
}
_PROPAGATING |= {np.log, np.log2, np.log10, np.log1p, np.sqrt, np.sin, np.cos}


@dataclass(slots=True)
class Values:
    """NaN is missing. Infinity marks a row that was infinite or outside a transform's domain at any step."""

    numbers: Numbers
    roundoff: float = ROUNDOFF  # of the coarsest type that the inputs were stored in

    @staticmethod
    def stored(numbers: Numbers) -> "Values":
        return Values(numbers, _core.stored_roundoff(numbers) if numbers.itemsize == 4 else ROUNDOFF)

    def term(self) -> Columns:
        return self.numbers if self.roundoff == ROUNDOFF else _core.Term(self.numbers, roundoff=self.roundoff)


class Evaluator:
    """Evaluates each expression once."""

    def __init__(self, table: Table, time: TimeIndex) -> None:
        self.table, self.time = table, time
        self._values: dict[Expression, Values] = {}
        self._keys: dict[Expression, Key] = {}
        self._factors: dict[Expression, bool] = {}

    def again(self) -> "Evaluator":
        """One that reads the same table afresh."""
        return Evaluator(self.table.reread(), self.time)

    def is_factor(self, expression: Expression) -> bool:
        """Whether a regressor gets dummies: `C(...)`, text, a category, or a lag of one."""
        if expression.node.kind == "apply":
            return expression.is_factor
        found = self._factors.get(expression)
        if found is None:
            found = self._factors[expression] = expression.is_factor or self._kind(expression.node) in _LEVELLED
        return found

    def check_text(self, expression: Expression) -> None:
        """Refuse to make dummies of numbers that were read as text."""
        name = expression.columns[0]
        if expression.is_factor or kind_of(self.table.column(name)) != "text":
            return
        levels = self.table.key(name).levels
        sample = levels[:: len(levels) // 2000 + 1]
        numeric = reads_as_number(sample)
        if 2 * numeric.sum() > len(sample):
            examples = listed(dict.fromkeys([sample[numeric.argmax()], least_like_a_number(levels)]))
            raise Error(
                f"'{name}' holds numbers as text, such as {examples}. Convert it with "
                f"bh.destring(data, {name!r}), or write C({name}) for a dummy for each value."
            )

    def values(self, expression: Expression) -> Values:
        values = self._values.get(expression)
        if values is None:
            node = expression.node
            if node.kind == "column":
                values = Values.stored(self.table.numbers(node.value))
            else:
                values = Values(self._numbers(node))
                for name in expression.rounded_columns:
                    if may_be_single(self.table.column(name)):
                        values.roundoff = max(values.roundoff, Values.stored(self.table.numbers(name)).roundoff)
            self._values[expression] = values
        return values

    def key(self, expression: Expression) -> Key:
        if expression not in self._keys:
            self._keys[expression] = self._key(expression.node, expression.label)
        return self._keys[expression]

    def _key(self, node: Node, label: str) -> Key:
        if node.kind == "column":
            return self.table.key(node.value).finite
        if node.kind == "lag":
            key = self._key(node.operands[0], label)
            return Key(label, np.append(key.codes, np.int32(-1))[self._earlier(node.value)], key.levels, True)
        key = encode(self._numbers(node), label).finite
        return Key(label, key.codes, key.levels == 1, key.has_missing) if node.kind == "compare" else key

    def _earlier(self, steps: int) -> Any:
        if not self.time.has_time:
            raise Error("L() and D() go by time, not by row order. Pass time=, and entity= for a panel.")
        return self.time.earlier_rows(steps)

    def _numbers(self, node: Node) -> Any:
        if node.kind == "constant":
            return np.float64(node.value)
        if node.kind == "column":
            return self.table.floats(node.value)
        if node.kind == "compare" and (exact := self._compare_levels(node)) is not None:
            return exact
        operands = list(map(self._numbers, node.operands))
        if node.kind in ("apply", "compare"):
            return apply(node.value, *operands)
        lagged = _core.take_rows(operands[0], self._earlier(node.value), np.nan)
        return lagged if node.kind == "lag" else apply(np.subtract, operands[0], lagged)

    def _compare_levels(self, node: Node) -> Floats | None:
        """A comparison of text, or of ids too long for float64, made on the levels themselves."""
        constants = [side.value for side in node.operands if side.kind == "constant"]
        is_equality = node.value in (np.equal, np.not_equal)
        holds_text = any(map(self._holds_text, node.operands))
        if not holds_text and not ((is_equality or constants) and any(map(self._holds_long_ids, node.operands))):
            return None
        keys = [
            self._key(side, str(_unlagged(side).value) if self._kind(side) else "a comparison")
            for side in node.operands
            if side.kind != "constant"
        ]
        if len(keys) == 2 and is_equality:
            left, right = keys
            if (kind_of(left.levels) == "text") == (kind_of(right.levels) == "text"):
                equal = np.append(left.places_in(right.levels), -1)[left.codes] == right.codes
                return np.where((left.codes < 0) | (right.codes < 0), np.nan, equal == (node.value is np.equal))
        if len(keys) != 1 or (kind_of(keys[0].levels) == "text") != isinstance(constants[0], str):
            names = [each.value for each in node.walk() if each.kind == "column"]
            raise Error(
                f"Cannot compare {listed(dict.fromkeys(names or constants))} in that way: text compares with text in "
                "quotes, as in I(auditor == 'PwC'), and numbers with numbers."
            )
        (key,), (constant,) = keys, constants
        sides = [key.levels.astype(object), np.array(constant, dtype=object)]
        is_declared = any(self._kind(side) == "category" for side in node.operands)
        if is_declared and not is_equality and isinstance(constant, str):  # a rating goes by its declared order
            if constant not in sides[0]:
                raise Error(f"'{key.name}' has no level {constant!r} to compare with. It has {listed(key.levels)}.")
            sides = [np.arange(key.count), np.flatnonzero(sides[0] == constant)]
        verdicts = node.value(*(sides[::-1] if node.operands[0].kind == "constant" else sides))
        return np.append(verdicts.astype(np.float64), np.nan)[key.codes]

    def _kind(self, node: Node) -> str:
        """Of the column, if the node is one or a lag of one."""
        source = _unlagged(node) if node.kind == "lag" else node
        return kind_of(self.table.column(source.value)) if source.kind == "column" else ""

    def _holds_text(self, node: Node) -> bool:
        if self._kind(node) == "category":
            return kind_of(self.table.key(_unlagged(node).value).levels) == "text"
        return self._kind(node) == "text" or (node.kind == "constant" and isinstance(node.value, str))

    def _holds_long_ids(self, node: Node) -> bool:
        """Whether whole numbers past 2^53, which float64 would merge, may be among its values."""
        if self._kind(node) not in ("number", "category"):
            return node.kind == "constant" and isinstance(node.value, int) and abs(node.value) > 2**53
        column = self.table.column(_unlagged(node).value)
        if isinstance(column, np.ndarray) and column.dtype.kind in "fb":
            return False
        numbers = self.table.numbers(_unlagged(node).value)
        return bool((numbers >= 2**53).any() or (numbers <= -(2**53)).any()) if numbers.itemsize == 8 else False


def _unlagged(node: Node) -> Node:
    while node.kind == "lag":
        node = node.operands[0]
    return node


def apply(function: Any, *operands: Any) -> Any:
    """A NumPy function whose result is missing where an operand is, and infinite where it is undefined."""
    if function is np.power and not operands[1].ndim and operands[1] == 2:
        function, operands = np.multiply, (operands[0], operands[0])
    faults: dict[str, int] = {}
    with np.errstate(all="ignore", invalid="call", call=faults.__setitem__):
        result = function(*operands).astype(np.float64, copy=False)
    if not faults and (function in _PROPAGATING or all(np.isfinite(each).all() for each in operands)):
        return result
    undefined, missing = np.isnan(result), np.False_
    for each in operands:
        undefined, missing = undefined | np.isinf(each), missing | np.isnan(each)
    return np.where(missing, np.nan, np.where(undefined, np.inf, result))
