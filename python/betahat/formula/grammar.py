"""The operators between a formula's terms, with formulaic's precedence.

formulaic's own parser would do, but importing it takes longer than all the rest of `betahat fit`. The tests hold
this one to it.
"""

import re
from typing import NamedTuple

_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|%in%|\*\*|[\w.]+|\S)""")
_LEVELS = (("*", "/", "%in%"), (":",))  # between sums and powers, loosest first
_CLOSING = {"(": ")", "{": "}", "[": "]"}


class Syntax(NamedTuple):
    """`kind` is an operator, with two parts; 'sum', whose parts are '+' or '-' with one each; or a leaf."""

    kind: str
    parts: tuple[Syntax, ...] = ()
    text: str = ""  # of a 'name', a 'number', or 'python' code; or of 'slopes', whose one part is their key


class Unreadable(Exception):
    pass


def read_terms(text: str) -> Syntax:
    """One side of a formula, whose brackets are known to nest no deeper than Python can recurse."""
    reader = _Reader(text)
    tree = reader.sum()
    if reader.peek():
        raise Unreadable(f"an operator is missing before '{reader.peek()}'")
    return tree


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self.tokens, self.at = text, list(_TOKEN.finditer(text.rstrip())), 0

    def peek(self) -> str:
        return self.tokens[self.at][1] if self.at < len(self.tokens) else ""

    def take(self) -> str:
        token = self.peek()
        self.at += 1
        return token

    def sum(self) -> Syntax:
        parts: list[Syntax] = []
        while not parts or self.peek() in ("+", "-"):
            negative = False
            while self.peek() in ("+", "-"):
                negative ^= self.take() == "-"
            term = self.product(0)
            if term == Syntax("number", text="0"):  # + 0 is - 1
                term, negative = Syntax("number", text="1"), not negative
            parts.append(Syntax("-" if negative else "+", (term,)))
        return Syntax("sum", tuple(parts))

    def product(self, level: int) -> Syntax:
        if level == len(_LEVELS):
            tree = self.leaf()
            while self.peek() == "**":
                tree = Syntax(self.take(), (tree, self.leaf()))
            return tree
        tree = self.product(level + 1)
        while self.peek() in _LEVELS[level]:
            tree = Syntax(self.take(), (tree, self.product(level + 1)))
        if level == len(_LEVELS) - 1 and self.peek() == "[":
            return Syntax("slopes", (tree,), self.code(self.at, self.take())[1:-1])
        return tree

    def leaf(self) -> Syntax:
        first, token = self.at, self.take()
        if token == "(":
            tree = self.sum()
            if self.take() != ")":
                raise Unreadable("an operator or a closing bracket is missing")
            return tree
        if token == "{":
            return Syntax("python", text=self.code(first, token)[1:-1])
        if not re.fullmatch(r"[\w.]+", token):
            raise Unreadable(f"'{token}' stands where a term should" if token else "it ends in an operator")
        if self.peek() == "(":
            return Syntax("python", text=self.code(first, self.take()))
        is_number = re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE]\d+)?", token)
        return Syntax("." if token == "." else "number" if is_number else "name", text=token)

    def code(self, first: int, opening: str) -> str:
        """The text from token `first` to the bracket that closes the one just taken."""
        depth = 1
        while depth and self.peek():
            token = self.take()
            depth += (token == opening) - (token == _CLOSING[opening])
        if depth:
            raise Unreadable("a closing bracket is missing")
        return self.text[self.tokens[first].start(1) : self.tokens[self.at - 1].end()]
