"""From formulas to a sample and the models on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from betahat.data.columns import Numbers
from betahat.data.keys import Key, cross
from betahat.data.table import Table
from betahat.data.time import TimeIndex
from betahat.errors import Error
from betahat.estimators.sample import Options, Sample
from betahat.formula.coding import Coding, coding_of
from betahat.formula.evaluate import Columns, Evaluator
from betahat.formula.expressions import Expression
from betahat.formula.parse import Formula, Term


@dataclass(slots=True)
class Model:
    """One regression on a sample's variables. Variable 0 is the constant."""

    names: list[str]
    outcome: str
    regressors: list[int]
    outcome_variable: int
    y: Numbers
    coding: Coding | None = None  # None for arrays

    @property
    def variables(self) -> tuple[list[int], int]:
        return self.regressors, self.outcome_variable

    @property
    def intercept(self) -> bool:
        return bool(self.regressors) and self.regressors[0] == 0


def evaluator_for(table: Table, options: Options) -> Evaluator:
    return Evaluator(table, TimeIndex(table, options.entity, options.time))


def effect_key(effect: Term, source: Evaluator) -> Key:
    return cross([source.key(each) for each in effect])


def gather(formulas: Sequence[Formula], source: Evaluator, options: Options, keys: Sequence[Key] = ()) -> Sample:
    """The sample of formulas that share their effects, as yet without terms. A row also needs `keys`."""
    for formula in formulas:
        for name in formula.columns:
            source.table.column(name)
    values: dict[str, Numbers] = {}
    factors: dict[Expression, Key] = {}
    for formula in formulas:
        values[formula.outcome] = source.values(formula.outcome).numbers
        for each in formula.regressors:
            if source.is_factor(each):
                factors[each] = source.key(each)
                source.check_text(each)
            else:
                values[each] = source.values(each).numbers
    effects = [effect_key(effect, source) for effect in formulas[0].effects]
    return Sample(source.time, options, values, keys, effects, factors, source)


def prepare(
    formulas: Sequence[Formula],
    source: Evaluator,
    options: Options,
    keys: Sequence[Key] = (),
    drop_singletons: bool = True,
) -> tuple[Sample, list[Model]]:
    """One sample with the columns of all the formulas, each once, and a model for each formula."""
    sample = gather(formulas, source, options, keys)
    if sample.effects:
        sample.settle(drop_singletons)
        if not sample.used.any():
            raise Error(sample.why_no_rows())
    levels = {each: sample.levels_used(key) for each, key in sample.factors.items()}
    sample.terms, models = lay_out([coding_of(formula, levels) for formula in formulas], source)
    return sample, models


def lay_out(codings: Sequence[Coding], source: Evaluator) -> tuple[list[Columns], list[Model]]:
    """The codings' blocks on one table, each once, and then their outcomes."""
    terms: list[Columns] = []
    places: dict[Any, range] = {}
    end = 1
    regressors: list[list[int]] = []
    for coding in codings:
        regressors.append([0] * coding.formula.intercept)
        for block, width in zip(coding.blocks, coding.widths):
            place = places.get(block)
            if place is None:
                terms.append(coding.term(block, source))
                place = places[block] = range(end, end := end + width)
            regressors[-1] += place
    models = []
    for coding, variables in zip(codings, regressors):
        outcome = coding.formula.outcome
        values = source.values(outcome)
        if outcome not in places:
            terms.append(values.term())
            places[outcome] = range(end, end := end + 1)
        models.append(Model(coding.names, outcome.label, variables, places[outcome][0], values.numbers, coding))
    return terms, models
