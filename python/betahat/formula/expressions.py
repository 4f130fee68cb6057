"""The arithmetic inside a formula, as a tree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from betahat.data.keys import Key
from betahat.formula.missing import is_missing


@dataclass(frozen=True)
class Node:
    """One step of an expression.

    ==================== ========================================================================
    kind                 value
    ==================== ========================================================================
    column, constant     the name, or the constant
    key                  a `Key` that an estimator has made
    apply, compare       a NumPy function, whose result is missing where an operand is
    select               a function that has its own rule for missing values
    member               the constants that the operand is sought among
    lag, difference      the steps back
    center               whether it also scales; a fit replaces it once it knows the constants
    ==================== ========================================================================
    """

    kind: str
    value: Any
    operands: tuple[Node, ...] = ()

    def walk(self) -> list[Node]:
        nodes = [self]
        for node in nodes:
            nodes.extend(node.operands)
        return nodes

    @property
    def is_condition(self) -> bool:
        return self.kind in ("compare", "member") or self.value is is_missing

    def rewritten(self, change: Callable[[Node], Node]) -> Node:
        """With `change` applied to every node, from the leaves up."""
        return change(Node(self.kind, self.value, tuple(each.rewritten(change) for each in self.operands)))


class Expression(str):
    """A column, a transform or `C(...)`. As a string it is a spelling that no other expression has, which makes
    it quick to look up."""

    label: str
    node: Node
    is_factor = False
    bases: tuple[Any, ...] = ()  # the levels that it was told to leave out
    stem = ""  # of `i(f)`: the f in the names `f::level`
    multiplier: Expression | None = None  # of `i(f, x)`

    def with_node(self, node: Node, spelling: str = "") -> Expression:
        """The same label for another computation."""
        other = Expression(spelling or self)
        other.label, other.node, other.is_factor = self.label, node, self.is_factor
        other.bases, other.stem, other.multiplier = self.bases, self.stem, self.multiplier
        return other

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.node.walk() if node.kind == "column"))

    @cached_property
    def rounded_columns(self) -> list[str]:
        """Those whose rounding error reaches the result. A comparison's is exact."""
        nodes = [self.node]
        for each in nodes:
            nodes.extend(() if each.is_condition else each.operands)
        return [each.value for each in nodes if each.kind == "column"]

    @cached_property
    def uses_time(self) -> bool:
        return any(node.kind in ("lag", "difference") for node in self.node.walk())

    @cached_property
    def centres(self) -> list[Node]:
        """The `center()` and `scale()` in it whose constants are still to be found."""
        return [node for node in self.node.walk() if node.kind == "center"]


def column_expression(name: str) -> Expression:
    column = Expression(name if name.isidentifier() else f"`{name}`")
    column.label, column.node = name, Node("column", name)
    return column


def key_expression(key: Key, label: str = "") -> Expression:
    """A factor or an effect that is no column of the table."""
    expression = Expression(f"key {id(key)}")
    expression.label, expression.node = label or key.name, Node("key", key)
    return expression
