"""Least squares on a sample, and what a fit can still do with its rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from betahat import _core
from betahat.data.columns import Codes, Column, Floats, Mask
from betahat.data.keys import Key, cross
from betahat.estimators.kernel import result_on, with_variance
from betahat.estimators.messages import Faults
from betahat.estimators.result import EffectValues, Recipe, Result, SampleInfo
from betahat.formula.coding import Coding
from betahat.sample.chunk import Chunk
from betahat.sample.sample import Sample
from betahat.sample.spec import Model
from betahat.variance.base import Variance


class RowValues(NamedTuple):
    """Of one chunk's rows."""

    kept: dict[str, Column]  # columns of the input
    fitted: Floats
    resid: Floats


@dataclass(frozen=True, eq=False)
class Fitted:
    """A result, with the way back to its rows. Arrays have a value for each input row, and NaN for one left out."""

    sample: Sample
    model: Model
    variance: Variance
    regression: _core.Regression
    result: Result

    @staticmethod
    def of(
        sample: Sample, model: Model, variance: Variance, regression: _core.Regression, info: SampleInfo | None = None
    ) -> Fitted:
        result = result_on(sample, regression, model.coding.names, model.formula, variance, info)
        if bases := bases_of(model.coding, result.coef):
            result = replace(result, bases=bases)
        return Fitted(sample, model, variance, regression, result)

    @cached_property
    def solution(self) -> _core.Solution:
        return self.regression.solution

    def used(self) -> Mask:
        if not self.result.n_dropped:
            return np.ones(self.result.sample.rows, bool)
        return self.sample.column(self.solution, _is_used)

    def residuals(self) -> Floats:
        return self.sample.column(self.solution, _residuals)

    def fitted_values(self) -> Floats:
        return self.sample.column(self.solution, partial(_fitted_values, self.model.outcome_variable))

    def by_chunk(self, keep: Sequence[str]) -> Iterator[RowValues]:
        """The fitted values and the residuals, beside these columns."""
        return self.sample.by_row(self.solution, partial(_row_values, self.model.outcome_variable, keep), keep)

    def with_variance(self, variance: Variance) -> Fitted:
        """The same solution with another variance."""
        needs_dense = self.sample.chunk.is_sparse and not variance.allows_sparse
        fitted = self.loaded() if variance.needs_all_rows or needs_dense else self
        fitted.check_unchanged(reread=variance.needs_order or bool(variance.keys))
        try:
            if variance.needs_order:  # which settles the step
                fitted.sample.chunk.arrange(variance)
            step = fitted.sample.chunk.time.step_if_used or self.result.sample.time_step
            other = fitted.under(variance, replace(self.result.sample, time_step=step))
        finally:
            fitted.sample.release()
        other.warn_of_variance()
        return other

    def under(self, variance: Variance, info: SampleInfo) -> Fitted:
        """The same solution with a variance that its sample suits."""
        (regression,) = with_variance(self.sample, [self.solution], variance)
        return Fitted.of(self.sample, self.model, variance, regression, info)

    def on(self, sample: Sample) -> Fitted:
        """The same estimator and variance, on the same rows held in another way."""
        (regression,) = with_variance(sample, sample.solve([self.model]), self.variance)
        return Fitted.of(sample, self.model, self.variance, regression, self.result.sample)

    def warn_of_variance(self) -> None:
        Faults.of_variance(self.regression, self.result).warn()

    def check_unchanged(self, reread: bool = False) -> None:
        """Refuse rows that are no longer those fitted. To `reread` them allows taking another column of the table."""
        self.sample.check_unchanged(self.solution, reread)

    def for_margins(self) -> Fitted:
        """The fit on one chunk whose columns are those of `result`."""
        return self.in_memory()

    def in_memory(self) -> Fitted:
        """The same fit as least squares on one chunk, as the checks need it."""
        return self.loaded()

    def loaded(self) -> Fitted:
        """The same fit on one chunk that any sweep can take."""
        return self._loaded or self

    @cached_property
    def _loaded(self) -> Fitted | None:
        sample = self.sample.loaded()
        if sample is self.sample:
            return None
        self.check_unchanged()
        return self.on(sample)

    def recipe(self) -> Recipe:
        chunk = self.sample.chunk
        keys = [key.without_rows(each.is_present) for key, each in zip(chunk.effects, self.regression.effects)]
        effects = {key.name: self._effect_values(number, key) for number, key in enumerate(keys)}
        if keys and not (self.result.intercept and self.result.kept[0]):
            with_levels = [key for key, names in zip(keys, chunk.effect_names) if names[0]]
            effects[(with_levels or keys)[0].name].values[:] += self.solution.level
        return replace(recipe_of(chunk, self.model.coding), effects=effects, connected_sets=self._connected_sets(keys))

    def _effect_values(self, number: int, key: Key) -> EffectValues:
        regression, table = self.regression, self.regression.effect_values(number)
        relation = regression.effect_relation(number) if self.result.relation else None
        if table.shape[1] == 1:
            return EffectValues(key.labels(), table[:, 0], relation=relation)
        records = regression.slope_records(number)[regression.effects[number].is_present]
        return EffectValues(key.labels(), table[:, 0].copy(), table[:, 1:].copy(), records, relation)

    def _connected_sets(self, effects: list[Key]) -> dict[tuple[int, int], tuple[Codes, Codes]]:
        # Effects that the rows connect lose just one level for each after the first.
        counts = [each for each in self.result.effects.values() if not each.is_slope]
        if sum(each.levels - each.counted for each in counts) < max(len(counts), 1):
            return {}
        sets, names = {}, self.sample.chunk.effect_names
        for (i, j), census in zip(combinations(range(len(effects)), 2), self.sample.census(_pairs_of_effects)):
            if not (names[i][0] and names[j][0]):
                continue
            pairs = census.present()
            picks = np.divmod(pairs.levels, pairs.parts[1].count)
            first, second = (effects[e].places_of(part)[pick] for e, part, pick in zip((i, j), pairs.parts, picks))
            sets[i, j] = connected_sets(first, second, effects[i].count, effects[j].count)
        return sets


def fit_ols(sample: Sample) -> list[Fitted]:
    """The fit of each of the sample's formulas, with its warnings."""
    variance = sample.spec.options.variance
    try:
        sample.keep_dummies_sparse()
        regressions = with_variance(sample, sample.solve(), variance)
        infinite = sample.count_infinite(regressions[0].solution.saw_infinity)
        return [conclude(sample, model, each, infinite) for model, each in zip(sample.spec.models, regressions)]
    finally:
        sample.release()


def conclude(sample: Sample, model: Model, regression: _core.Regression, infinite: Counter[str]) -> Fitted:
    """A new fit, once its warnings have been given. `infinite` counts the rows for the columns of all the models."""
    fitted = Fitted.of(sample, model, sample.spec.options.variance, regression)
    foreign = {each.label for other in sample.spec.formulas for each in other.expressions if infinite}
    foreign -= {each.label for each in model.formula.expressions}
    faults = Faults.of_fit(regression, fitted.result, Counter({k: v for k, v in infinite.items() if k not in foreign}))
    faults.saw_infinity &= not infinite
    faults.warn()
    return fitted


def conclude_alone(sample: Sample, regression: _core.Regression) -> Fitted:
    """The same for a sample's one model, which the kernel has already been given."""
    if not regression.solution.rows:
        raise sample.no_rows_error()
    return conclude(sample, sample.spec.models[0], regression, sample.count_infinite(regression.solution.saw_infinity))


def bases_of(coding: Coding, coef: Floats) -> list[str]:
    """The names of the base levels that have no coefficient."""
    return coding.references + [coding.names[j] for j in coding.yielding if np.isnan(coef[j])]


def recipe_of(chunk: Chunk, coding: Coding) -> Recipe:
    """The recipe of a fit without effects."""
    if not coding.formula.text:
        return Recipe()
    levels = {each.label: coding.levels[each].levels for each in coding.bases}
    return Recipe(coding.formula.text, coding.formula.dotted, levels, *chunk.time.names, coding.formula.constants)


def connected_sets(first: Codes, second: Codes, first_count: int, second_count: int) -> tuple[Codes, Codes]:
    """For each level of two effects, a number that it shares with those to which some chain of these rows leads."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(first), bool), (first, second + first_count)), (first_count + second_count,) * 2)
    sets = csgraph.connected_components(links, directed=False)[1].astype(np.int32)
    return sets[:first_count], sets[first_count:]


# The tasks, which run wherever a chunk is.


def _pairs_of_effects(chunk: Chunk) -> list[Key]:
    return [cross(pair) for pair in combinations(chunk.effects, 2)]


def _residuals(chunk: Chunk, resid: Floats) -> Floats:
    return resid


def _is_used(chunk: Chunk, resid: Floats) -> Mask:
    return ~np.isnan(resid)


def _fitted_values(outcome: int, chunk: Chunk, resid: Floats) -> Floats:
    return np.subtract(chunk.variable(outcome), resid, out=resid)


def _row_values(outcome: int, keep: Sequence[str], chunk: Chunk, resid: Floats) -> RowValues:
    return RowValues({name: chunk.table.column(name) for name in keep}, chunk.variable(outcome) - resid, resid)
