"""The arithmetic inside a formula. It is parsed by Python's grammar, checked against a list, and never run."""

import ast
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.data.time import MAX_LAG
from betahat.errors import Error, listed
from betahat.formula.expressions import Expression, Node, column_expression
from betahat.formula.missing import fill_missing, is_missing, where
from betahat.formula.spellings import FOREIGN_FUNCTIONS, syntax_hint

MAX_DEPTH = 150  # operations within operations; a sum of n columns is n deep

_MATH = (
    *("log", "log2", "log10", "log1p", "exp", "sqrt", "abs"),
    *("sign", "floor", "ceil", "arcsinh", "sin", "cos", "minimum", "maximum", "power"),
)
_REWRITTEN = {"square": 1, "clip": 3, "where": 3}  # with their counts of arguments; also after np.
_OWN = {"I": 1, "D": 1, "Q": 1, "isna": 1, "fillna": 2, "center": 1, "scale": 1, "standardize": 1}
FUNCTIONS: dict[str, Any] = {prefix + name: getattr(np, name) for name in _MATH for prefix in ("", "np.")}
ARITHMETIC: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
}
COMPARISONS: dict[type, Any] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def compile_expressions(
    text: str, restore: Callable[[str], str], quoted: dict[str, str], as_written: bool = False
) -> list[Expression]:
    """One expression, or one for each lag of `L(x, [1, 2])`.

    `quoted` maps the stand-ins in `text` to the column names that they replace, and `restore` puts those back.
    """
    compiler = _Compiler(restore(text.strip()), quoted, restore)
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd escapes in text
            tree = ast.parse(text.strip(), mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise Error(f"Cannot read '{compiler.label}'. {syntax_hint(compiler.label)}") from None
    match tree:
        case ast.Call(ast.Name("L"), [operand, ast.List(lags) | ast.Tuple(lags)], []) if lags and not as_written:
            return [compiler.expression(ast.Call(tree.func, [operand, lag], [])) for lag in lags]
    return [compiler.expression(tree, as_written)]


def _dotted(tree: ast.expr) -> str:
    """'x', 'np.log' or 'Solar.R'; empty for anything else."""
    parts = []
    while isinstance(tree, ast.Attribute):
        parts.append(tree.attr)
        tree = tree.value
    return ".".join([tree.id, *reversed(parts)]) if isinstance(tree, ast.Name) else ""


def _literal(tree: ast.expr) -> Any:
    if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub) and isinstance(tree.operand, ast.Constant):
        return -tree.operand.value if isinstance(tree.operand.value, int | float) else None
    return tree.value if isinstance(tree, ast.Constant) and isinstance(tree.value, int | float | str) else None


def _joined(function: Any, operands: Sequence[Node]) -> Node:
    """Conditions joined two at a time, in halves, so that a long chain is not deep."""
    if len(operands) == 1:
        return operands[0]
    half = len(operands) // 2
    return Node("compare", function, (_joined(function, operands[:half]), _joined(function, operands[half:])))


@dataclass
class _Compiler:
    label: str
    quoted: dict[str, str]
    restore: Callable[[str], str]

    def refuse(self, reason: str) -> Error:
        return Error(f"In '{self.label}': {reason}")

    def expression(self, tree: ast.expr, as_written: bool = False) -> Expression:
        factor = tree if isinstance(tree, ast.Call) and _dotted(tree.func) in ("C", "i") and tree.args else None
        node = self.node(factor.args[0] if factor else tree)
        if _dotted(tree):
            return column_expression(node.value)
        label = self.label if as_written else self.restore(ast.unparse(tree))
        result = Expression(label)
        result.label, result.node, result.is_factor = label, node, bool(factor)
        if not result.columns:
            raise Error(f"'{label}' uses no column of the data.")
        if factor and _dotted(factor.func) == "C":
            result.bases = self.base_level(factor)
        elif factor:
            result.stem, result.bases = self.expression(factor.args[0]).label, self.references(factor)
            result.multiplier = self.expression(factor.args[1]) if len(factor.args) == 2 else None
        return result

    def node(self, tree: ast.expr, depth: int = 0) -> Node:
        if depth > MAX_DEPTH:
            raise self.refuse(f"an expression may be {MAX_DEPTH} operations deep. Make it a column first.")

        def each(*trees: ast.expr) -> tuple[Node, ...]:
            return tuple(map(self.node, trees, [depth + 1] * len(trees)))

        if name := _dotted(tree):
            return Node("column", self.quoted.get(name, name))
        match tree:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
                return Node("constant", value)
            case ast.UnaryOp(op=ast.UAdd() | ast.USub()):
                return Node("apply", np.negative if isinstance(tree.op, ast.USub) else np.positive, each(tree.operand))
            case ast.UnaryOp(op=ast.Not()):
                return self.words(np.logical_not, each(tree.operand))
            case ast.BoolOp():
                return self.words(np.logical_and if isinstance(tree.op, ast.And) else np.logical_or, each(*tree.values))
            case ast.UnaryOp():
                return self.logic(np.logical_not, each(tree.operand))
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
                both = isinstance(tree.op, ast.BitAnd)
                return self.logic(np.logical_and if both else np.logical_or, each(tree.left, tree.right))
            case ast.BinOp() if type(tree.op) in ARITHMETIC:
                return Node("apply", ARITHMETIC[type(tree.op)], each(tree.left, tree.right))
            case ast.Compare():
                pairs = zip(tree.ops, [tree.left, *tree.comparators], tree.comparators)
                return _joined(np.logical_and, [self.comparison(*pair, depth + 1) for pair in pairs])
            case ast.Call():
                return self.call(tree, depth + 1)
        raise self.refuse("a formula may hold only columns, numbers, arithmetic, comparisons and transforms.")

    def comparison(self, op: ast.cmpop, left: ast.expr, right: ast.expr, depth: int) -> Node:
        if any(isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr) for side in (left, right)):
            raise self.refuse(
                "join comparisons with 'and' or 'or', or put each in its own brackets: (a > 0) & (b < 5)."
            )
        if type(op) in COMPARISONS:
            sides = [
                Node("constant", _literal(side)) if isinstance(_literal(side), str) else self.node(side, depth)
                for side in (left, right)
            ]
            return Node("compare", COMPARISONS[type(op)], tuple(sides))
        if isinstance(op, ast.Is | ast.IsNot):
            raise self.refuse("compare with ==, and find missing values with isna(x).")
        member = Node("member", self.constants(right, "in"), (self.of_column(left, "'in'", depth),))
        return member if isinstance(op, ast.In) else Node("compare", np.logical_not, (member,))

    def constants(self, tree: ast.expr, after: str) -> tuple[Any, ...]:
        values = tuple(map(_literal, tree.elts if isinstance(tree, ast.Tuple | ast.List | ast.Set) else [tree]))
        if not values or None in values:
            raise self.refuse(f"'{after}' takes numbers or quoted text, as in {after} (1, 2) or {after} ('a', 'b').")
        return values

    def of_column(self, tree: ast.expr, user: str, depth: int) -> Node:
        node = self.node(tree, depth)
        if not any(each.kind == "column" for each in node.walk()):
            raise self.refuse(f"{user} needs a column.")
        return node

    def logic(self, function: Any, operands: tuple[Node, ...]) -> Node:
        if not all(operand.is_condition for operand in operands):
            raise self.refuse("&, | and ~ join comparisons, each in its own brackets: (a > 0) & (b == 1).")
        return Node("compare", function, operands)

    def words(self, function: Any, operands: tuple[Node, ...]) -> Node:
        if any(operand.kind == "constant" for operand in operands):
            raise self.refuse("'and', 'or' and 'not' join conditions. For one of several values, write x in (1, 2).")
        return Node("compare", function, operands) if len(operands) == 1 else _joined(function, operands)

    def call(self, tree: ast.Call, depth: int) -> Node:
        name, count = _dotted(tree.func), len(tree.args)
        name = name[3:] if name.startswith("np.") and name[3:] in _REWRITTEN else name
        if name in ("C", "i"):
            raise self.refuse(f"{name}() makes dummies of one column or expression, and cannot be inside arithmetic.")
        expected = FUNCTIONS[name].nin if name in FUNCTIONS else (_REWRITTEN | _OWN | {"L": 1}).get(name)
        if expected is None:
            known = f"that is no known transform. They are {listed(['C', 'i', 'L', *_OWN, *_REWRITTEN, *_MATH], 40)}."
            raise self.refuse(FOREIGN_FUNCTIONS.get(name.removeprefix("np."), known))
        if tree.keywords or count not in ((1, 2) if name == "L" else (expected,)):
            raise self.refuse(f"{name}() takes {('one argument', 'two arguments', 'three arguments')[expected - 1]}.")
        if name == "Q":
            if not isinstance(column := _literal(tree.args[0]), str):
                raise self.refuse("Q() takes a column's name in quotes.")
            return Node("column", column)
        if name in ("L", "D"):
            steps = _literal(tree.args[1]) if count == 2 else 1
            if type(steps) is not int or abs(steps) > MAX_LAG:
                raise self.refuse("the second argument of L() is a whole number of steps, as in L(x, 2).")
            return Node(
                "lag" if name == "L" else "difference", steps, (self.of_column(tree.args[0], f"{name}()", depth),)
            )
        if name in ("center", "scale", "standardize"):
            return Node("center", name != "center", (self.of_column(tree.args[0], f"{name}()", depth),))
        if name == "clip":
            node = self.node(tree.args[0], depth)
            for bound, function in zip(tree.args[1:], (np.maximum, np.minimum)):
                if not (isinstance(bound, ast.Constant) and bound.value is None):
                    node = Node("apply", function, (node, self.node(bound, depth)))
            return node
        operands = tuple(self.node(each, depth) for each in tree.args)
        if name in FUNCTIONS:
            return Node("apply", FUNCTIONS[name], operands)
        if name == "square":
            return Node("apply", np.power, (operands[0], Node("constant", 2)))
        selections = {"where": where, "isna": is_missing, "fillna": fill_missing}
        return operands[0] if name == "I" else Node("select", selections[name], operands)

    def references(self, tree: ast.Call) -> tuple[Any, ...]:
        if len(tree.args) > 2 or [each.arg for each in tree.keywords] not in ([], ["ref"]):
            raise self.refuse("i() takes a factor, and if you wish a number and a reference: i(year, treat, ref=2005).")
        return self.constants(tree.keywords[0].value, "ref =") if tree.keywords else ()

    def base_level(self, tree: ast.Call) -> tuple[Any, ...]:
        """From C(x, base=2), or as formulaic and patsy write it: C(x, contr.treatment(2)), C(x, Treatment(2))."""
        arguments, keywords = tree.args[1:], tree.keywords
        if not arguments and not keywords:
            return ()
        inner = arguments[0] if len(arguments) == 1 and not keywords else None
        if isinstance(inner, ast.Call) and _dotted(inner.func) in ("contr.treatment", "Treatment"):
            arguments, keywords = inner.args, inner.keywords
        given = [*arguments, *(keyword.value for keyword in keywords if keyword.arg in ("base", "reference"))]
        if len(given) != 1 or len(arguments) + len(keywords) != 1 or _literal(given[0]) is None:
            raise self.refuse("C() takes a column and, if you wish, a base level: C(year, base=2005).")
        return (_literal(given[0]),)
