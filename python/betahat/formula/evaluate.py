"""Expressions on a table's columns, as numbers or as keys."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.columns import EXACT_LIMIT, Column, Floats, Mask, Numbers, kind_of
from betahat.data.encoding import encode
from betahat.data.keys import Key, renumbered
from betahat.data.numbers import narrow_float
from betahat.data.table import PartOfTable
from betahat.data.time import TimeIndex
from betahat.errors import Error, listed
from betahat.formula.comparisons import compare_keys, compare_with_constant, is_among, is_ordered
from betahat.formula.expressions import Expression, Node
from betahat.formula.missing import is_missing
from betahat.threads import in_slices

ROUNDOFF = 2.0**-53
type Columns = _core.Term | Numbers  # a term of a design; an array alone is one column, with float64's roundoff
_LEVELLED = ("text", "category")
_SIGN_ONLY = (np.negative, np.positive, np.abs)
# An infinite or NaN operand makes these infinite or NaN, so they need not look for one.
_PROPAGATING = {*_SIGN_ONLY, np.add, np.subtract, np.multiply, np.floor, np.ceil, np.arcsinh}
_PROPAGATING |= {np.log, np.log2, np.log10, np.log1p, np.sqrt, np.sin, np.cos}


@dataclass(slots=True)
class Values:
    """NaN is missing. Infinity marks a row that was infinite or outside a transform's domain at any step."""

    numbers: Numbers
    roundoff: float = ROUNDOFF  # of the coarsest type that the inputs were stored in

    @staticmethod
    def stored(numbers: Numbers) -> Values:
        return Values(numbers, _core.stored_roundoff(numbers) if numbers.itemsize == 4 else ROUNDOFF)

    def term(self) -> Columns:
        return self.numbers if self.roundoff == ROUNDOFF else _core.Term(self.numbers, roundoff=self.roundoff)


class Evaluator:
    """Evaluates each expression once."""

    def __init__(self, time: TimeIndex) -> None:
        self.table, self.time = time.table, time
        self._values: dict[Expression, Values] = {}
        self._keys: dict[Expression, Key] = {}

    def again(self) -> Evaluator:
        """One that reads the same table afresh."""
        return Evaluator(self.time.on(self.table.reread()))

    def take(self, rows: NDArray[Any]) -> Evaluator:
        """One for some of the rows, whose lags and periods are still those of the whole table."""
        return _PartOfEvaluator(self, rows)

    def is_factor(self, expression: Expression) -> bool:
        """Whether a regressor gets dummies: `C(...)`, text, a category, or a lag of one."""
        return expression.is_factor or self._kind(expression.node) in _LEVELLED

    def values(self, expression: Expression) -> Values:
        values = self._values.get(expression)
        if values is None:
            node = expression.node
            if node.kind == "column":
                values = Values.stored(self.table.numbers(node.value))
            else:
                values = Values(self._numbers(node))
                for name in expression.rounded_columns:
                    if narrow_float(self.table.column(name)):
                        values.roundoff = max(values.roundoff, Values.stored(self.table.numbers(name)).roundoff)
            self._values[expression] = values
        return values

    def holds(self, condition: Expression) -> Mask:
        """Where a condition is true. A column is compared with a number as it is stored, which saves two copies."""
        node = condition.node
        if node.kind == "compare" and len(node.operands) == 2 and node.operands[0].kind == "column":
            column, other = self.table.column(node.operands[0].value), node.operands[1]
            sign, other = (-1, other.operands[0]) if other.value is np.negative else (1, other)
            if other.kind == "constant" and _compares_as_stored(column, other.value):
                number = sign * other.value
                parts = in_slices(
                    lambda rows: node.value(column[rows], number) & np.isfinite(column[rows]), len(column)
                )
                return np.concatenate(parts)
        return np.asarray(self._numbers(node) == 1)

    def key(self, expression: Expression) -> Key:
        if expression not in self._keys:
            self._keys[expression] = self._key(expression.node, expression.label)
        return self._keys[expression]

    def _key(self, node: Node, label: str) -> Key:
        if node.kind == "key":
            made: Key = node.value
            return made
        if node.kind == "column":
            return self.table.key(node.value).finite
        if node.kind == "lag":
            key = self._key(node.operands[0], label)
            codes = renumbered(self._earlier(node.value), key.codes)
            return replace(key, name=label, codes=codes, has_missing=True, is_compact=False)
        key = encode(self._numbers(node), label).finite
        return replace(key, levels=key.levels == 1) if node.is_condition else key

    def _key_of(self, operand: Node) -> Key:
        return self._key(operand, str(_unlagged(operand).value) if self._kind(operand) else "a comparison")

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
        is_negated = node.value is np.logical_not
        member = node.operands[0] if is_negated else node
        if member.kind == "member":
            return is_among(self._key_of(member.operands[0]), member.value, is_in=not is_negated)
        if node.value is is_missing and self._kind(node.operands[0]) not in ("", "number"):
            return (self._key_of(node.operands[0]).codes < 0).astype(np.float64)
        operands = list(map(self._numbers, node.operands))
        if node.kind == "select":
            return node.value(*operands)
        if node.kind == "center":  # until its constants are known, it only tells which rows have a value
            return np.where(np.isfinite(operands[0]), 1.0, operands[0])
        if node.kind == "compare":
            operands = [self._like(value, other) for value, other in zip(operands, node.operands[::-1])]
        if node.kind in ("apply", "compare"):
            return apply(node.value, *operands)
        lagged = _core.take_rows(operands[0], self._earlier(node.value), np.nan)
        return lagged if node.kind == "lag" else apply(np.subtract, operands[0], lagged)

    def _like(self, value: Any, other: Node) -> Any:
        """A written number at the precision of the column that it is compared with, where 0.2 may be a float32."""
        while other.kind == "lag" or other.value in _SIGN_ONLY:
            other = other.operands[0]
        stored = narrow_float(self.table.column(other.value)) if other.kind == "column" and not value.ndim else None
        return np.float64(stored(value)) if stored and abs(value) <= float(np.finfo(stored).max) else value

    def _compare_levels(self, node: Node) -> Floats | None:
        """A comparison of text, of ordered categories, or of ids too long for float64, made on the levels."""
        if node.value in (np.logical_and, np.logical_or, np.logical_not):
            return None
        constants = [side.value for side in node.operands if side.kind == "constant"]
        is_on_ids = node.value in (np.equal, np.not_equal) or bool(constants)
        has_words = any(map(self._has_words, node.operands)) or set(map(self._kind, node.operands)) == {"date"}
        if not has_words and not (is_on_ids and any(map(self._has_long_ids, node.operands))):
            return None
        keys = [self._key_of(side) for side in node.operands if side.kind != "constant"]
        is_text = [isinstance(each, str) for each in constants] + [
            kind_of(key.levels) in (("text", "date") if constants else ("text",)) for key in keys if key.count
        ]
        if not keys or len(set(is_text)) > 1:
            names = [each.value for each in node.walk() if each.kind == "column"]
            raise Error(
                f"Cannot compare {listed(dict.fromkeys(names or constants))} in that way: text compares with text in "
                "quotes, as in I(auditor == 'PwC'), and numbers with numbers."
            )
        if len(keys) == 2:
            return compare_keys(node.value, keys[0], keys[1])
        return compare_with_constant(node.value, keys[0], constants[0], node.operands[0].kind == "constant")

    def _kind(self, node: Node) -> str:
        """Of the column, if the node is one or a lag of one."""
        source = _unlagged(node) if node.kind == "lag" else node
        return kind_of(self.table.column(source.value)) if source.kind == "column" else ""

    def _has_words(self, node: Node) -> bool:
        """Whether it is text, or categories that are text or have an order of their own."""
        if self._kind(node) == "category":
            key = self.table.key(_unlagged(node).value)
            return kind_of(key.levels) == "text" or (is_ordered(key) and not all(key.levels[1:] > key.levels[:-1]))
        return self._kind(node) == "text" or (node.kind == "constant" and isinstance(node.value, str))

    def _has_long_ids(self, node: Node) -> bool:
        """Whether whole numbers past 2^53, which float64 would merge, may be among its values."""
        if self._kind(node) not in ("number", "category"):
            return node.kind == "constant" and isinstance(node.value, int) and abs(node.value) > EXACT_LIMIT
        column = self.table.column(_unlagged(node).value)
        if isinstance(column, np.ndarray) and column.dtype.kind in "fb":
            return False
        numbers = self.table.numbers(_unlagged(node).value)
        return numbers.itemsize == 8 and bool((numbers >= EXACT_LIMIT).any() or (numbers <= -EXACT_LIMIT).any())


class _PartOfEvaluator(Evaluator):
    def __init__(self, whole: Evaluator, rows: NDArray[Any]) -> None:
        super().__init__(whole.time.take(PartOfTable(whole.table, rows), rows))
        self._whole, self._taken = whole, rows

    def again(self) -> Evaluator:
        return self._whole.again().take(self._taken)

    def holds(self, condition: Expression) -> Mask:
        return np.asarray(self.values(condition).numbers == 1)

    def values(self, expression: Expression) -> Values:
        if expression not in self._values:
            values = self._whole.values(expression)
            self._values[expression] = Values(values.numbers[self._taken], values.roundoff)
        return self._values[expression]

    def key(self, expression: Expression) -> Key:
        if expression not in self._keys:
            self._keys[expression] = self._whole.key(expression).take(self._taken).compacted()
        return self._keys[expression]


def _compares_as_stored(column: Column, constant: Any) -> bool:
    """Whether NumPy's own comparison of the two is exact."""
    if not isinstance(column, np.ndarray):
        return False
    if column.dtype.kind == "i":
        return type(constant) is int
    return column.dtype == np.float64 and type(constant) in (int, float) and bool(abs(constant) < EXACT_LIMIT)


def _unlagged(node: Node) -> Node:
    while node.kind == "lag":
        node = node.operands[0]
    return node


def apply(function: Any, *operands: Any) -> Any:
    """A NumPy function whose result is missing where an operand is, and infinite where it is undefined."""
    if function is np.power and not operands[1].ndim and operands[1] == 2:
        function, operands = np.multiply, (operands[0], operands[0])
    faults: dict[str, int] = {}
    result = np.empty(np.broadcast(*operands).shape)

    def evaluate(rows: Any) -> None:
        with np.errstate(all="ignore", invalid="call", call=faults.__setitem__):
            function(*(each[rows] if each.size > 1 else each for each in operands), out=result[rows])

    if result.size > 1:
        in_slices(evaluate, result.size)
    else:
        evaluate(...)
    if not faults and (function in _PROPAGATING or all(np.isfinite(each).all() for each in operands)):
        return result
    undefined, missing = np.isnan(result), np.False_
    for each in operands:
        undefined, missing = undefined | np.isinf(each), missing | np.isnan(each)
    return np.where(missing, np.nan, np.where(undefined, np.inf, result))
