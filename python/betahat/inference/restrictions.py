"""Text such as 'a + 2*b = 1' as exact linear forms in the coefficients."""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import pairwise

from betahat.errors import Error, suggestion

MAX_LENGTH, MAX_NESTING = 100_000, 50
CONSTANT = -1
type Linear = dict[int, Fraction]  # each coefficient's multiplier by its place, and the CONSTANT; no zeros

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_OPERATOR = re.compile(r"\*\*|==|[-+*/^()=,]")
_ENDS_A_NAME = "+-*/^)=,<>!"


def add(left: Linear, right: Linear, times: Fraction | int = 1) -> Linear:
    """Adds `times * right` to `left`, in place."""
    for place, value in right.items():
        left[place] = left.get(place, 0) + times * value
        if not left[place]:
            del left[place]
    return left


def independent(forms: Iterable[Linear], written: str) -> list[Linear]:
    """Forms that are zero exactly when these are, with none implied by the others."""
    pivots: dict[int, Linear] = {}
    for form in map(dict, forms):
        while (last := max(form, default=CONSTANT)) in pivots:
            add(form, pivots[last], -form[last] / pivots[last][last])
        if last != CONSTANT:
            pivots[last] = form
        elif form:
            raise Error(f"The restrictions contradict one another: {written}. Drop or correct one of them.")
    return list(pivots.values())


def place_of(name: str, names: Sequence[str]) -> int | None:
    """Of the one coefficient that is so named, but for spaces, backticks and the order of an interaction."""
    if name in names:
        return names.index(name)
    wanted = _parts(name)
    alike = [place for place, each in enumerate(names) if _parts(each) == wanted]
    return alike[0] if len(alike) == 1 else None


def _parts(name: str) -> list[str]:
    squeezed = "".join(name.replace("^", "**").replace("`", "").split())
    return sorted(re.findall(r"(?:\[[^\]]*\]|::|[^:])+", squeezed))


class Reader:
    """Reads sums, products with numbers, brackets and `=`. Names are spelt as the fit prints them."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.places = {name: place for place, name in enumerate(names)}
        self.lengths = sorted({len(name) for name in names if name}, reverse=True)
        self.text = ""
        self.tokens: list[str | Linear] = []  # those still to come, the next one last

    def combination(self, text: str) -> Linear:
        self._start(text)
        form = self._sum(0)
        if self._take("=", "=="):
            raise self._refuse("lincom takes no '='. Use fit.test for a restriction.")
        self._finish([form])
        return form

    def restrictions(self, text: str) -> list[Linear]:
        """The forms that the text sets to zero. It may chain 'a = b = 0', and list 'a = 0, b = 0'."""
        self._start(text)
        forms: list[Linear] = []
        while not forms or self._take(","):
            sides = [self._sum(0)]
            while self._take("=", "=="):
                sides.append(self._sum(0))
            forms += [add(dict(left), right, -1) for left, right in pairwise(sides)] or sides
        self._finish(forms)
        return forms

    def _refuse(self, reason: str) -> Error:
        return Error(f"In '{self.text[:200]}': {reason}")

    def start(self, text: str) -> None:
        if not isinstance(text, str):
            raise Error(f"Write a restriction or a combination as text, such as 'a + 2*b', not {text!r}.")
        if len(text) > MAX_LENGTH:
            raise Error(f"The text has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Pass it in parts.")
        self.text = text

    def name_at(self, at: int) -> tuple[int | None, int]:
        """The coefficient whose name starts here, if any does, and where the word ends."""
        text = self.text
        for end in (at + length for length in self.lengths):
            whole = end == len(text) or (end < len(text) and (text[end].isspace() or text[end] in _ENDS_A_NAME))
            if whole and text[at:end] in self.places:
                return self.places[text[at:end]], end
        if not re.match(r"[^\W\d]|`", text[at]):
            return None, at
        end = self._end_of_name(at)
        return self.places.get(text[at:end].strip("`"), place_of(text[at:end], self.names)), end

    def _start(self, text: str) -> None:
        self.start(text)
        self.tokens, at = [], 0
        while at < len(text):
            if text[at].isspace():
                at += 1
            else:
                token, at = self._token(at)
                self.tokens.append(token)
        self.tokens.reverse()

    def _finish(self, forms: list[Linear]) -> None:
        if self.tokens:
            raise self._refuse("an operator is missing or out of place. Write products as 2*x.")
        if any(form.keys() <= {CONSTANT} for form in forms):
            raise self._refuse("no coefficient is named, or those named cancel. Write it as in 'x = 0'.")

    def _token(self, at: int) -> tuple[str | Linear, int]:
        text = self.text
        number = _NUMBER.match(text, at)
        place, end = self.name_at(at)
        if place is not None and not (number and number.end() >= end):
            return {place: Fraction(1)}, end
        if number:
            return self._constant(float(number[0])), number.end()
        if operator := _OPERATOR.match(text, at):
            return operator[0], operator.end()
        if text[at] in "<>!":
            raise self._refuse("write the null with '=', and pass alternative='greater' or 'less'.")
        word = text[at : max(self._end_of_name(at), at + 1)]
        hint = suggestion(word, self.names, "coefficients")
        linear = " A restriction must be linear in the coefficients; for more, use fit.nlcom." if "(" in word else ""
        raise self._refuse(f"the fit has no coefficient '{word[:200]}'. {hint}{linear}")

    def _end_of_name(self, start: int) -> int:
        depth, quoted = 0, False
        for at in range(start, len(self.text)):
            letter = self.text[at]
            quoted ^= letter == "`"
            if not quoted:
                if depth <= 0 and (letter.isspace() or letter in _ENDS_A_NAME):
                    return at
                depth += (letter in "([{") - (letter in ")]}")
        return len(self.text)

    def _constant(self, value: float) -> Linear:
        if not math.isfinite(value):
            raise self._refuse("a number is too large, or undefined.")
        return {CONSTANT: Fraction(repr(value))} if value else {}  # in decimal, so that 3 * 0.1 is 0.3

    def _take(self, *operators: str) -> str:
        return str(self.tokens.pop()) if self.tokens and self.tokens[-1] in operators else ""

    def _sum(self, depth: int) -> Linear:
        form = self._product(depth)
        while sign := self._take("+", "-"):
            add(form, self._product(depth), 1 if sign == "+" else -1)
        return form

    def _product(self, depth: int) -> Linear:
        form = self._signed(depth)
        while operator := self._take("*", "/"):
            other = self._signed(depth)
            if operator == "*" and form.keys() <= {CONSTANT}:
                form, other = other, form
            factor = self._number(other)
            if operator == "/" and not factor:
                raise self._refuse("there is a division by zero.")
            form = add({}, form, factor if operator == "*" else 1 / factor)
            if any(max(abs(v.numerator), v.denominator).bit_length() > 4000 for v in form.values()):
                raise self._refuse("a number is too large or too small.")
        return form

    def _number(self, form: Linear) -> Fraction:
        if not form.keys() <= {CONSTANT}:
            raise self._refuse("that is not linear in the coefficients. Write a/b = 2 as a = 2*b, and a term as a:b.")
        return form.get(CONSTANT, Fraction(0))

    def _signed(self, depth: int) -> Linear:
        if depth > MAX_NESTING:
            raise self._refuse(f"brackets and signs may nest {MAX_NESTING} deep.")
        if sign := self._take("+", "-"):
            return add({}, self._signed(depth + 1), 1 if sign == "+" else -1)
        form = self._operand(depth)
        if not self._take("**", "^"):
            return form
        base, exponent = self._number(form), self._number(self._signed(depth + 1))
        try:
            power = math.pow(base, exponent)
        except OverflowError, ValueError:
            power = math.nan
        return self._constant(power)

    def _operand(self, depth: int) -> Linear:
        if self._take("("):
            form = self._sum(depth + 1)
            if not self._take(")"):
                raise self._refuse("the brackets do not match.")
            return form
        token = self.tokens.pop() if self.tokens else ""
        if isinstance(token, str):
            raise self._refuse(f"a coefficient or a number is missing {f'before {token}' if token else 'at the end'}.")
        return token
