"""A formula's text as its outcome, terms and effects.

While the terms are expanded, arithmetic that the grammar would read as something else is caught, and no expansion
may run away.
"""

import keyword
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from betahat import _core
from betahat.errors import Error
from betahat.formula.compiler import compile_expressions
from betahat.formula.expressions import Expression, column_expression
from betahat.formula.grammar import Syntax, Unreadable, read_terms
from betahat.formula.spellings import syntax_hint

MAX_LENGTH, MAX_NESTING, MAX_DEGREE = 100_000, 50, 10

type Term = tuple[Expression, ...]  # a product; the empty one is the constant
type Terms = dict[frozenset[Expression], Term]

_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|[\w.]+|\s+|.""", re.DOTALL)
_LONE_DOT = re.compile(r"(?<![\w.])\.(?![\w.])")
_STAND_IN = re.compile(r"_betahat_\d+_")


class Slopes(NamedTuple):
    """What an absorbed effect has besides, or in place of, a level of its own."""

    variables: Term = ()
    has_level: bool = True


@dataclass(frozen=True, eq=False)
class Formula:
    text: str  # empty for a fit on arrays, whose columns are its terms
    outcome: Expression
    intercept: bool
    terms: tuple[Term, ...]
    effects: tuple[Term, ...]
    nestings: tuple[tuple[Term, Term], ...]  # the two sides of each `/`, which must not all be numbers
    dotted: tuple[str, ...]  # the columns that `.` stood for
    slopes: tuple[Slopes, ...] = ()  # of each effect, if any has slopes
    endogenous: tuple[Term, ...] = ()  # those of the terms that are instrumented
    instruments: tuple[Term, ...] = ()  # the excluded ones
    constants: tuple[tuple[float, float], ...] = ()  # the mean and the divisor of each `center()` and `scale()`

    @property
    def absorbs_constant(self) -> bool:
        return bool(self.effects) and (not self.slopes or any(each.has_level for each in self.slopes))

    @cached_property
    def regressors(self) -> list[Expression]:
        """Instruments too."""
        return _distinct([*self.terms, *self.instruments])

    @cached_property
    def slope_variables(self) -> list[Expression]:
        return _distinct(each.variables for each in self.slopes)

    @cached_property
    def expressions(self) -> list[Expression]:
        return _distinct([(self.outcome, *self.regressors), *self.effects, tuple(self.slope_variables)])

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for expression in self.expressions for name in expression.columns))

    @cached_property
    def uses_time(self) -> bool:
        return any(each.uses_time for each in self.expressions)

    def first_stage(self) -> Formula:
        """Its right side for an endogenous column: the exogenous terms, and then the instruments."""
        terms = (*self.terms[len(self.endogenous) :], *self.instruments)
        return replace(self, terms=terms, endogenous=(), instruments=())

    def rewritten(self, change: Callable[[Expression], Expression]) -> Formula:
        """With `change` applied to the outcome, the regressors and the slopes' variables."""
        changed = {each: change(each) for each in self.expressions}

        def terms(given: Iterable[Term]) -> Any:
            return tuple(tuple(changed.get(each, each) for each in term) for term in given)

        return replace(
            self,
            outcome=changed[self.outcome],
            nestings=tuple(map(terms, self.nestings)),
            slopes=tuple(each._replace(variables=terms([each.variables])[0]) for each in self.slopes),
            **{name: terms(getattr(self, name)) for name in ("terms", "endogenous", "instruments")},
        )


def parse(text: Any, columns: Iterable[str] = ()) -> Formula:
    """`columns` are those that a `.` may stand for."""
    if not isinstance(text, str):
        raise Error(f"The formula must be text, such as 'y ~ x', not {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise Error(f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Use bh.ols_xy.")
    return _parse(text, tuple(columns) if "." in text and _LONE_DOT.search(text) else ())


@lru_cache(maxsize=256)
def parse_expression(text: str) -> Expression:
    """Arithmetic or a condition on its own, labelled as written."""
    if len(text) > MAX_LENGTH:
        raise Error(f"The expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Make it a column.")
    parser = _Parser(text)
    return parser.expression(parser.split(())[0][0])


def _distinct(terms: Iterable[Term]) -> list[Expression]:
    return list(dict.fromkeys(expression for term in terms for expression in term))


def _label(terms: Terms) -> str:
    text = " + ".join(":".join(each.label for each in term) or "1" for term in terms.values())
    return f"({text})" if len(terms) > 1 else text


@lru_cache(maxsize=256)
def _parse(text: str, columns: tuple[str, ...]) -> Formula:
    parser = _Parser(text)
    sides, marks = parser.split(("~", "|"))
    if marks not in ("~", "~|", "~|~", "~||~") or not all(side.strip() for side in sides):
        raise Error(
            "A formula reads 'y ~ x + z', 'y ~ x | firm + year' or, with instruments, 'y ~ x | firm | d ~ z'; "
            f"this one is '{text}'."
        )
    left, right, *rest = sides
    outcome = parser.expression(left)
    effects, slopes = parser.effects(rest[0]) if len(rest) % 2 else ((), ())
    endogenous, instruments = (parser.terms(each, False) for each in rest[-2:]) if len(rest) > 1 else ({}, {})
    others = [(outcome,), *effects, *endogenous.values(), *instruments.values(), *(each.variables for each in slopes)]
    taken = {name for each in _distinct(others) for name in each.columns}
    parser.others = [name for name in columns if name not in taken]
    terms = parser.terms(right)
    intercept = terms.pop(frozenset(), None) is not None
    if not terms and not intercept and not effects and not endogenous:
        raise Error(f"The formula '{text}' has no regressor and no constant.")
    if len(rest) > 1:
        _check_roles(outcome, terms, endogenous, instruments)
    formula = Formula(
        text,
        outcome,
        intercept,
        (*endogenous.values(), *sorted(terms.values(), key=_degree)),
        effects,
        tuple(parser.nestings),
        columns,
        slopes,
        tuple(endogenous.values()),
        tuple(sorted(instruments.values(), key=_degree)),
    )
    return replace(formula, intercept=False) if formula.absorbs_constant else formula


def _degree(term: Term) -> int:
    """`i(f, x)` is written as one term, and keeps its place among the main effects."""
    return len(term) - sum(each.multiplier is not None for each in term)


def _check_roles(outcome: Expression, exogenous: Terms, endogenous: Terms, instruments: Terms) -> None:
    if not endogenous or not instruments:
        raise Error("Name the endogenous columns and then their instruments: 'y ~ x | d ~ z'.")
    faults: list[tuple[Terms, Terms, str]] = [
        (instruments, exogenous, "an instrument and a regressor. Exogenous regressors instrument themselves"),
        (instruments, endogenous, "an instrument and an endogenous regressor. It cannot instrument itself"),
        (endogenous, exogenous, "an endogenous and an exogenous regressor. Write it only after the bar"),
        (instruments, {frozenset([outcome]): ()}, "an instrument and the outcome"),
    ]
    for first, second, fault in faults:
        if both := [key for key in first if key in second]:
            raise Error(f"'{_label({both[0]: first[both[0]]})}' is both {fault}.")


def _split_commas(text: str) -> list[str]:
    """At those outside brackets and quotes."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.quoted: dict[str, str] = {}
        self.nestings: list[tuple[Term, Term]] = []
        self.others: list[str] = []
        self.work = 0

    def split(self, separators: tuple[str, ...]) -> tuple[list[str], str]:
        """The parts and the separators met. Parts have ^ as **, and stand-ins for names that Python could not read."""
        parts: list[list[str]] = [[]]
        stand_ins: dict[str, str] = {}
        depth, marks = 0, ""
        for token in _TOKEN.findall(self.text):
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            if depth > MAX_NESTING:
                raise Error(f"The formula's brackets may nest {MAX_NESTING} deep. Make the inner part a column.")
            if depth == 0 and token in separators:
                parts.append([])
                marks += token
                continue
            if token == "#":  # Python would take the rest for a comment
                raise Error(f"Cannot read '{self.text}'. {syntax_hint(token)}")
            reserved = keyword.iskeyword(token) and token not in ("True", "False", "None", "and", "or", "not", "in")
            odd = not token.isascii() and (token[0].isalpha() or token[0] == "_")  # Python would normalize it
            if (token[0] == "`" and len(token) > 1) or reserved or odd or _STAND_IN.fullmatch(token):
                stand_in = stand_ins.setdefault(token.strip("`"), f"_betahat_{len(stand_ins)}_")
                self.quoted[stand_in], token = token.strip("`"), stand_in
            parts[-1].append("**" if token == "^" else " " if token.isspace() else token)
        if depth:
            raise Error(f"The brackets in '{self.text}' do not match.")
        return ["".join(part) for part in parts], marks

    def expression(self, text: str) -> Expression:
        (expression,) = compile_expressions(text, self.restore, self.quoted, as_written=True)
        if expression.is_factor:
            raise Error(f"'{expression.label}' is a factor, where a number is needed, as on the left side.")
        return expression

    def restore(self, text: str) -> str:
        def name(match: re.Match[str]) -> str:
            column = self.quoted.get(match[0], match[0])
            return column if column.isidentifier() else f"`{column}`"

        return _STAND_IN.sub(name, text)

    def read(self, text: str) -> Syntax:
        try:
            return read_terms(f"1 + {text}")
        except Unreadable as reason:
            hint = syntax_hint(re.sub(r"\(.*\)", "", text))
            raise Error(f"Cannot read the formula '{self.text}': {self.restore(str(reason))}. {hint}") from None

    def terms(self, text: str, with_constant: bool = True) -> Terms:
        return {key: term for key, term in self.expand(self.read(text), 0).items() if key or with_constant}

    def effects(self, text: str) -> tuple[tuple[Term, ...], tuple[Slopes, ...]]:
        """The keys, and their slopes. A key that is written twice is one effect."""
        if re.search(r"\w\s*\*\*\s*[^\W\d]", re.sub(r"\[.*?\]", "", text)):  # as fixest crosses them
            raise Error(f"Cross effects with a colon: '| {self.restore(text.replace('**', ':').strip())}'.")
        tree = self.read(text)
        sloped = {part: part.parts[0] for part in tree.parts if part.kind == "+" and part.parts[0].kind == "slopes"}
        bare = tuple(Syntax("+", sloped[part].parts) if part in sloped else part for part in tree.parts)
        effects = {key: term for key, term in self.expand(Syntax("sum", bare), 0).items() if key}
        plain = self.expand(Syntax("sum", tuple(part for part in tree.parts if part not in sloped)), 0)
        slopes = {key: Slopes((), key in plain) for key in effects}
        for each in sloped.values():
            inner = each.text.strip()
            is_alone = inner.startswith("[") and inner.endswith("]")
            variables = [self.expression(part) for part in _split_commas(inner[1:-1] if is_alone else inner)]
            for key in self.expand(each.parts[0], 1).keys() & slopes.keys():
                joined = tuple(dict.fromkeys([*slopes[key].variables, *variables]))
                slopes[key] = Slopes(joined, slopes[key].has_level or not is_alone)
                if len(joined) > MAX_DEGREE:
                    raise Error(f"An effect may have {MAX_DEGREE} slopes; one in '{self.text}' has {len(joined)}.")
        self.nestings.clear()  # effects are factors, so a/b is no ratio
        if centred := [each for each in _distinct(effects.values()) if each.centres]:
            raise Error(f"'{centred[0].label}' depends on the rows used, so it cannot be absorbed. Make it a column.")
        return tuple(effects.values()), tuple(slopes.values()) if sloped else ()

    def expand(self, tree: Syntax, depth: int) -> Terms:
        if depth > 4 * MAX_NESTING:
            raise Error("The formula chains too many products. Use fewer interactions.")
        if tree.kind == "sum":
            return self.add_up(tree, depth)
        if tree.kind == "slopes":
            raise Error(f"In '{self.text}': slopes in [] are absorbed, so they go after the bar: 'y ~ x | firm[year]'.")
        if not tree.parts:
            return self.join(self.leaf(tree.kind, tree.text))
        left = self.expand(tree.parts[0], depth + 1)
        if tree.kind == "**":
            return self.power(left, tree.parts[1].text)
        return self.product(tree.kind, left, self.expand(tree.parts[1], depth + 1))

    def leaf(self, kind: str, text: str) -> list[Term]:
        if kind == ".":
            return [(column_expression(name),) for name in self.others]
        if kind == "name":
            return [(column_expression(self.quoted.get(text) or self.restore(text)),)]
        if kind == "python":
            compiled = compile_expressions(text, self.restore, self.quoted)
            return [(each,) if each.multiplier is None else (each, each.multiplier) for each in compiled]
        if text != "1":
            raise Error(f"{text} is no term. Put arithmetic inside I(), as in I(x / 100).")
        return [()]

    def add_up(self, tree: Syntax, depth: int) -> Terms:
        terms: Terms = {}
        for symbol, (operand,), _ in tree.parts:
            others = self.expand(operand, depth + 1)
            if symbol == "+":
                terms |= {key: term for key, term in others.items() if key not in terms}
                self.check_count(len(terms))
                continue
            for key in others:
                if terms.pop(key, None) is None and (key or depth):
                    raise Error(
                        f"'- {_label(others)}' removes a term, and the formula has no such term before it. "
                        f"For a difference, write I(x - {_label(others)})."
                    )
        return terms

    def product(self, symbol: str, left: Terms, right: Terms) -> Terms:
        same = len(left) == 1 == len(right) and bool(next(iter(left)) & next(iter(right)))
        if same or not left or not right or frozenset() in left or frozenset() in right:
            written = f"{_label(left)} {'/' if symbol == '/' else '*'} {_label(right)}".replace(":", " * ")
            raise Error(f"Between terms, '{symbol}' makes interactions. For arithmetic, write I({written}).")
        if symbol == "%in%":
            left, right = right, left
        if symbol in ("/", "%in%"):
            outer = tuple(_distinct(left.values()))
            self.nestings.append((outer, tuple(_distinct(right.values()))))
            return self.join([*left.values(), *(outer + term for term in right.values())])
        crossed = self.cross(left, right)
        return crossed if symbol == ":" else self.join([*left.values(), *right.values(), *crossed.values()])

    def power(self, base: Terms, text: str) -> Terms:
        whole = re.fullmatch(r"[1-9][0-9]{0,8}", text)
        if len(base) < 2 or frozenset() in base or not whole:
            raise Error(
                f"In a formula, ** and ^ cross the terms of a sum. For a power of {_label(base)}, "
                f"write I({_label(base)}**{self.restore(text) or 2})."
            )
        result = base
        for _ in range(min(int(text), 2 * MAX_DEGREE) - 1):
            result = self.cross(result, base)
        return result

    def cross(self, left: Terms, right: Terms) -> Terms:
        return self.join(a + b for a in left.values() for b in right.values())

    def join(self, products: Iterable[Term]) -> Terms:
        terms: Terms = {}
        for product in products:
            key = frozenset(product)
            if len(key) > MAX_DEGREE:
                raise Error(f"An interaction may join {MAX_DEGREE} variables; this formula has one of {len(key)}.")
            if key not in terms:
                terms[key] = tuple(dict.fromkeys(product))
            self.work += 1
            self.check_count(max(len(terms), self.work // 30))
        return terms

    def check_count(self, count: int) -> None:
        if count > _core.MAX_COLUMNS:
            raise Error(f"The formula expands to over {_core.MAX_COLUMNS:,} terms, the limit. Use fewer interactions.")
