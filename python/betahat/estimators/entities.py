"""A panel's rows and group means, and the plain regressions on them that the panel models are made of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from betahat import _core
from betahat._core import Status
from betahat.data.columns import Floats, Mask
from betahat.data.keys import Key
from betahat.errors import Error
from betahat.estimators.kernel import regress, with_variance
from betahat.estimators.ols import Fitted
from betahat.estimators.result import r_squared
from betahat.formula.evaluate import ROUNDOFF, Columns
from betahat.sample.chunk import Chunk
from betahat.sample.sample import Sample
from betahat.variance.base import Variance
from betahat.variance.white import IID


@dataclass(frozen=True)
class Entities:
    """Arrays run over the design's variables (the constant, the regressors, y) and the entities in the rows used."""

    pooled: Fitted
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
    def chunk(self) -> Chunk:
        return self.pooled.sample.chunk

    @cached_property
    def absorbing(self) -> Sample:
        """The sample with the entity as its effect."""
        return _absorbing(self.chunk, self.entity)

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
        return _core.combine_rows(self.chunk.design(), basis, np.pad(coef, ((0, 0), (0, 1))))

    def derived_terms(self, columns: Sequence[Floats], noise: Floats) -> list[Columns]:
        """Columns made from the variables. They keep those variables' rounding error, however little else is left."""
        terms: list[Columns] = []
        for column, error in zip(columns, noise):
            size = max(np.fmax.reduce(column), -np.fmin.reduce(column))
            terms.append(_core.Term(column, roundoff=float(np.clip(4 * error / size, ROUNDOFF, 1)) if size else 1.0))
        return terms

    def between(self, regressors: list[int], variance: Variance, clusters: Sequence[Key] = ()) -> _core.Regression:
        """The regression on the group means."""
        terms = self.derived_terms(list(self.means[1:] + self.centres[1:, None]), self.noise[1:])
        design = _core.Design(self.count, terms, clusters=[key.view for key in clusters])
        return regress(design, regressors, variance)

    def between_squares(self) -> tuple[float, int]:
        """The between regression's residual length and rank, even with more columns than groups."""
        regressors, waiting = [0], self.pooled.model.regressors[1:]
        while True:
            room = self.count - len(regressors)
            regressors, waiting = regressors + waiting[:room], waiting[room:]
            solution = self.between(regressors, IID).solution
            regressors = [v for v, coef in zip(regressors, solution.coef) if not math.isnan(coef)]
            if not waiting or len(regressors) == self.count:
                return solution.resid_norm, len(regressors)

    @cached_property
    def variance_components(self) -> tuple[float, float]:
        """Swamy and Arora's sigma_u and sigma_e, with the harmonic mean of the group sizes."""
        name = self.entity.name
        within = regress(self.absorbing.chunk.design(), self.pooled.model.regressors)
        if within.df < 1:
            raise Error(
                f"Too few rows share a value of '{name}' to tell its effect from the error. Use model='pooled'."
            )
        between, rank = self.between_squares()
        if self.count <= rank:
            raise Error(
                f"Random effects need more groups than coefficients, and '{name}' has {self.count:,}. "
                "Use fewer regressors, or model='fe'."
            )
        sigma_e = within.solution.resid_norm / math.sqrt(within.df)
        if sigma_e <= 16 * self.noise[-1]:
            raise Error(
                f"The model fits '{self.pooled.result.outcome}' exactly within each '{name}', which leaves random "
                "effects undefined. Use model='between' or model='fe'."
            )
        ratio = (between / sigma_e) ** 2 / (self.count - rank) - np.mean(1 / self.sizes)
        return sigma_e * math.sqrt(max(ratio, 0)), sigma_e

    def correlations(self, slopes: Floats, within: bool) -> tuple[dict[str, float], float]:
        """xtreg's squared correlations of x'b with y, and the root of x'b's sum of squares. The one `within` groups
        takes the longest, and is the fixed-effects model's own R-squared."""
        predicted = self.combine(np.array([[0, *slopes, 0]]))[0]
        size = max(np.fmax.reduce(predicted), -np.fmin.reduce(predicted))
        noise = np.array([max(np.abs(slopes) @ self.noise[1:-1], ROUNDOFF * size), self.noise[-1]])
        rows = self.derived_terms([predicted], noise[:1]) + self.chunk.terms[-1:]
        means = self.derived_terms([self.mean_predictions(slopes), self.means[-1]], noise)
        fits = {
            "overall": regress(self.chunk.design(rows), [0, 1]),
            "between": regress(_core.Design(self.count, means), [0, 1]),
        }
        if within:
            fits["within"] = regress(self.absorbing.chunk.design(rows), [1])
        spread = regress(self.chunk.design(rows[:1]), [0]).solution.total_norm
        return {name: _squared_correlation(each.solution) for name, each in fits.items()}, spread

    def clusters(self, keys: Sequence[Key]) -> list[Key]:
        """Each cluster key with one code for each group."""
        used = self.chunk.used
        entities = self.entity.codes[used]
        by_group = []
        for key in keys:
            codes: Any = np.zeros(self.entity.count, np.int32)
            codes[entities] = key.codes[used]
            if (astray := codes[entities] != key.codes[used]).any():
                raise Error(
                    f"'{key.name}' varies within {self.entity.name} = {self.entity.label(entities[astray.argmax()])}, "
                    "and the between regression has one row for each entity. Cluster by a key that is fixed within it."
                )
            by_group.append(replace(key, codes=codes[self.present]))
        return by_group


def _squared_correlation(solution: _core.Solution) -> float:
    """From the regression on one column, and on a constant unless effects are absorbed."""
    if solution.status == Status.TOO_FEW_ROWS:
        return math.nan
    total = solution.total_norm if solution.k == 2 else solution.within_norm
    return float(r_squared(solution.resid_norm if solution.rank == solution.k else total, total))


def _absorbing(chunk: Chunk, entity: Key) -> Sample:
    return Sample(chunk.restricted(chunk.used).changed_to(effects=[entity]), drops_singletons=False, finds_levels=False)


def read_entities(sample: Sample, entity: Key) -> Entities:
    """Fit the pooled regression, and take the group means."""
    (regression,) = with_variance(sample, sample.solve(), IID)
    pooled, chunk = Fitted.of(sample, sample.spec.models[0], IID, regression), sample.chunk
    if not pooled.result.n_dropped:  # which saves a pass
        chunk.used = np.ones(chunk.table.rows, bool)
    means, centres, noise = _core.group_means(_absorbing(chunk, entity).chunk.design(), pooled.solution.basis)
    present = means[0] > 0
    means = means if present.all() else means[:, present]
    sizes, means[0] = means[0].copy(), 0
    return Entities(pooled, entity, present, sizes, means, centres, noise)
