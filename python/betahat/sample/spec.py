"""What is to be fitted. A spec holds no rows, and travels to wherever a chunk is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from betahat import _core
from betahat.data.keys import Key
from betahat.data.table import Table
from betahat.data.time import Period, TimeIndex
from betahat.errors import check_option
from betahat.formula.arguments import expressions_of
from betahat.formula.coding import Block, Coding, coding_of
from betahat.formula.evaluate import Columns, Evaluator
from betahat.formula.expressions import Expression
from betahat.formula.parse import Formula
from betahat.variance.base import Variance
from betahat.variance.white import IID

type _Part = Block | Expression  # of a design: some regressors, or an outcome


@dataclass(frozen=True, eq=False)
class Options:
    """The keyword arguments that the fitting calls share. Most are a column's name, an array, or None."""

    variance: Variance = IID
    weights: Any = None
    freq: Any = None
    entity: Any = None
    time: Any = None
    subset: Any = None
    singletons: str = "drop"

    def __post_init__(self) -> None:
        check_option("singletons", self.singletons, ("drop", "keep"))

    @property
    def given(self) -> list[Any]:
        """Every name, expression or array among them."""
        time = (self.time.column, self.time.within) if isinstance(self.time, Period) else (self.time,)
        arguments = (*self.variance.keys, self.weights, self.freq, self.entity, *time, self.subset)
        return [each for each in arguments if each is not None]

    def evaluator(self, table: Table) -> Evaluator:
        return Evaluator(TimeIndex(table, self.entity, self.time))


@dataclass(frozen=True, eq=False)
class Model:
    """One regression among a design's variables, of which number 0 is the constant."""

    coding: Coding
    regressors: list[int]
    outcome_variable: int

    @property
    def formula(self) -> Formula:
        return self.coding.formula

    @property
    def kernel(self) -> _core.Model:
        return _core.Model(self.regressors, self.outcome_variable)


@dataclass(frozen=True, eq=False)
class Spec:
    """Formulas that share their rows and effects. `levels` and `effects` are filled in from the data."""

    formulas: Sequence[Formula]
    options: Options
    required: Sequence[Any] = ()  # further keys that a row must have, such as its group
    levels: Mapping[Expression, Key] | None = None  # of each regressor that is a factor, in the rows used
    effects: Sequence[Key] | None = None  # their levels, where the chunks must number them alike
    names: Sequence[str] = ()  # of the data's columns, which tell an argument that is a name from an expression

    @cached_property
    def columns(self) -> list[str]:
        """Those that it reads by name."""
        given = self.columns_of([*self.options.given, *self.required])
        return list(dict.fromkeys([*(name for formula in self.formulas for name in formula.columns), *given]))

    def columns_of(self, arguments: Iterable[Any]) -> list[str]:
        return [name for each in self._expressions_of(arguments) for name in each.columns]

    def _expressions_of(self, arguments: Iterable[Any]) -> list[Expression]:
        return [part for each in arguments if isinstance(each, str) for part in expressions_of(each, self.names)]

    @property
    def needs_all_rows(self) -> bool:
        """Whether anything goes by time, comes as an array or has slopes, so that chunks cannot be taken alone."""
        arguments = [*self.options.given, *self.required]
        return (
            not all(isinstance(each, str) for each in arguments)
            or self.options.variance.needs_all_rows
            or any(each.uses_time or each.slopes for each in self.formulas)
            or any(each.uses_time for each in self._expressions_of(arguments))
        )

    @property
    def has_keys(self) -> bool:
        """Whether it is plain without the data that levels must be matched."""
        factors = any(each.is_factor for formula in self.formulas for each in formula.regressors)
        return factors or bool(self.formulas[0].effects or self.options.variance.keys)

    @property
    def models(self) -> list[Model]:
        return self._layout[0]

    @cached_property
    def yielding(self) -> list[int]:
        """The variables that are the first to be omitted as collinear."""
        return [model.regressors[j] for model in self.models for j in model.coding.yielding]

    def terms(self, evaluator: Evaluator) -> list[Columns]:
        """The design's columns on one chunk."""
        return [
            evaluator.values(part).term() if isinstance(part, Expression) else coding.term(part, evaluator)
            for part, coding in self._layout[1].items()
        ]

    @cached_property
    def _layout(self) -> tuple[list[Model], dict[_Part, Coding]]:
        """The models, and the design's parts: every block of regressors once, and then every outcome."""
        codings = [coding_of(formula, self.levels) for formula in self.formulas]
        wanted: list[tuple[_Part, int, Coding]] = [
            (block, width, coding) for coding in codings for block, width in zip(coding.blocks, coding.widths)
        ]
        wanted += [(coding.formula.outcome, 1, coding) for coding in codings]
        parts: dict[_Part, Coding] = {}
        variables: dict[_Part, range] = {}
        start = 1
        for part, width, coding in wanted:
            if part not in parts:
                parts[part], variables[part] = coding, range(start, start + width)
                start += width
        models = []
        for coding in codings:
            regressors = [0] * coding.formula.intercept + [v for block in coding.blocks for v in variables[block]]
            models.append(Model(coding, regressors, variables[coding.formula.outcome].start))
        return models, parts
