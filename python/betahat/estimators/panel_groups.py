"""A panel's rows and group means, and the plain regressions on them that the panel models are made of."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat import _core
from betahat.caching import cached_property
from betahat.data.columns import Floats, Mask
from betahat.data.keys import Key
from betahat.errors import Error
from betahat.estimators.model import Model, prepare
from betahat.estimators.outcome import OK, TOO_FEW_ROWS
from betahat.estimators.result import r_squared
from betahat.estimators.rows import ResidentRows, check_rows
from betahat.estimators.sample import Options, Sample
from betahat.formula.evaluate import ROUNDOFF, Evaluator
from betahat.formula.parse import Formula
from betahat.variance.choice import IID, Variance
from betahat.variance.keys import VarianceKeys


@dataclass(frozen=True)
class Groups:
    """Arrays run over the design's variables (the constant, the regressors, y) and the entities in the rows used."""

    pooled: ResidentRows
    entity: Key
    present: Mask  # of the entity's levels
    sizes: Floats
    means: Floats  # (variables, groups), each less its variable's centre; zero for the constant
    centres: Floats
    noise: Floats  # the rounding error in a typical row of each variable

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def sample(self) -> Sample:
        return self.pooled.sample

    @property
    def model(self) -> Model:
        return self.pooled.model

    @cached_property
    def absorbing(self) -> Sample:
        return _absorbing(self.sample, self.entity)

    @cached_property
    def grand_means(self) -> Floats:
        """Less the centres."""
        means: Floats = np.einsum("jg,g->j", self.means, self.sizes / self.sizes.sum())
        return means

    def by_level(self, values: Floats) -> Floats:
        """One value for each group, placed for indexing by the entity's codes."""
        spread = np.zeros(self.entity.count)
        spread[self.present] = values
        return spread

    def mean_predictions(self, slopes: Floats) -> Floats:
        """Each group's mean of x'b, measured from the centres."""
        predictions: Floats = np.einsum("j,jg->g", slopes, self.means[1:-1])
        return predictions

    def combine(self, coef: Floats) -> Floats:
        """For each row of `coef`, that sum of the variables less their centres, by input row."""
        basis = _core.Basis(np.ones_like(self.centres), self.centres, [])
        return _core.combine_rows(self.sample.design(), basis, np.pad(coef, ((0, 0), (0, 1))))

    def derived_terms(self, columns: Sequence[Floats], noise: Floats) -> list[_core.Term]:
        """Columns made from the variables. They keep those variables' rounding error, however little else is left."""
        terms = []
        for column, error in zip(columns, noise):
            size = max(np.fmax.reduce(column), -np.fmin.reduce(column))
            terms.append(_core.Term(column, roundoff=float(np.clip(4 * error / size, ROUNDOFF, 1)) if size else 1.0))
        return terms

    def between(self, regressors: list[int], variance: Variance, clusters: Sequence[Key] = ()) -> _core.Estimate:
        """The regression on the group means."""
        terms = self.derived_terms(list(self.means[1:] + self.centres[1:, None]), self.noise[1:])
        design = _core.Design(self.count, terms, clusters=[key.view for key in clusters])
        return _core.fit(design, [(regressors, len(terms))], variance.number)[0]

    def between_squares(self) -> tuple[float, int]:
        """The between regression's residual length and rank, even with more columns than groups."""
        regressors, waiting = [0], self.model.regressors[1:]
        while True:
            room = self.count - len(regressors)
            regressors, waiting = regressors + waiting[:room], waiting[room:]
            estimate = self.between(regressors, IID)
            regressors = [v for v, coef in zip(regressors, estimate.coef) if not math.isnan(coef)]
            if not waiting or len(regressors) == self.count:
                return estimate.resid_length, len(regressors)

    def correlations(self, slopes: Floats, within: bool) -> tuple[dict[str, float], float]:
        """xtreg's squared correlations of x'b with y, and the root of x'b's sum of squares. The one `within` groups
        takes the longest, and is the fixed-effects model's own R-squared."""
        predicted = self.combine(np.array([[0, *slopes, 0]]))[0]
        size = max(np.fmax.reduce(predicted), -np.fmin.reduce(predicted))
        noise = np.array([max(np.abs(slopes) @ self.noise[1:-1], ROUNDOFF * size), self.noise[-1]])
        rows = self.derived_terms([predicted], noise[:1]) + self.sample.terms[-1:]
        means = self.derived_terms([self.mean_predictions(slopes), self.means[-1]], noise)
        overall, alone = _core.fit(self.sample.design(rows), [([0, 1], 2), ([0], 1)])
        fits = {"r2_between": _core.fit(_core.Design(self.count, means), [([0, 1], 2)])[0], "r2_overall": overall}
        if within:
            fits["r2_within"] = _core.fit(self.absorbing.design(rows), [([1], 2)])[0]
        return {name: _squared_correlation(each) for name, each in fits.items()}, alone.total_length


def _squared_correlation(estimate: _core.Estimate) -> float:
    """From the regression on one column, and on a constant unless effects are absorbed."""
    if estimate.status == TOO_FEW_ROWS:
        return math.nan
    total = estimate.total_length if estimate.k == 2 else estimate.within_length
    return float(r_squared(estimate.resid_length if estimate.rank == estimate.k else total, total))


def _absorbing(sample: Sample, entity: Key) -> Sample:
    absorbing = copy.copy(sample)
    absorbing.effects, absorbing.mask = [entity], sample.used
    return absorbing


def read_groups(formula: Formula, source: Evaluator, options: Options) -> Groups:
    """Settle the rows, fit the pooled regression, and take the group means."""
    entity = source.time.entity
    if entity is None:
        raise Error("A panel needs its entity, such as bh.panel('y ~ x', data, 'firm').")
    if formula.effects:
        raise Error("bh.panel takes no effects after '|'. Write them as C(year), or absorb all with bh.ols.")
    if not formula.intercept:
        raise Error("A panel model has a constant. Remove the '- 1', or use bh.ols.")
    sample, (model,) = prepare([formula], source, options, [entity])
    pooled = ResidentRows(sample, model, estimate := _core.fit(sample.design(), [model.variables])[0])
    check_rows(pooled)
    if estimate.status != OK:
        pooled.result()  # raises
    if estimate.rows == sample.table.rows:  # which saves a pass
        sample.used = np.ones(estimate.rows, bool)
    means, centres, noise = _core.group_means(_absorbing(sample, entity).design(), estimate.basis)
    present = means[0] > 0
    means = means if present.all() else means[:, present]
    sizes, means[0] = means[0].copy(), 0
    return Groups(pooled, entity, present, sizes, means, centres, noise)


def clusters_of_groups(groups: Groups, keys: VarianceKeys) -> list[Key]:
    """Each cluster key with one code for each group."""
    used = groups.sample.used
    entities = groups.entity.codes[used]
    by_group = []
    for key in keys.keys:
        codes: Any = np.zeros(groups.entity.count, np.int32)
        codes[entities] = key.codes[used]
        if (astray := codes[entities] != key.codes[used]).any():
            raise Error(
                f"'{key.name}' varies within {groups.entity.name} = {groups.entity.label(entities[astray.argmax()])}, "
                "and the between regression has one row for each entity. Cluster by a key that is fixed within it."
            )
        by_group.append(replace(key, codes=codes[groups.present]))
    return by_group
