"""How each cluster's residuals move an estimate, and through the refit, the other clusters' scores."""

from typing import NamedTuple

import numpy as np

from betahat import _core
from betahat.data.columns import Codes, Floats, Mask
from betahat.data.keys import Key, renumbered
from betahat.errors import Error, listed
from betahat.estimators.ols import Fitted

MAX_CROSSED = 2500  # of the clusters, or else of the levels of the effects that are not nested in them


class Pulls(NamedTuple):
    """For two residuals r, the fit's own and the restriction's regressor z, in units that make z a step of 1 in t.

    If each cluster's r is multiplied by v and the model refitted, the estimate is v'own, and the clusters' scores
    are v * own - span @ through'v.
    """

    own: Floats  # (clusters, 2): the sum of w z r
    span: Floats  # (clusters, rank), with orthonormal columns
    through: Floats  # (clusters, 2, rank)


def cluster_pulls(fitted: Fitted, direction: Floats) -> Pulls:
    """`direction` has the restriction's multipliers of the basis's coefficients."""
    chunk, solution, rows = fitted.sample.chunk, fitted.solution, fitted.sample.rows_for(fitted.variance)
    key = chunk.variance_keys(fitted.variance)[0]
    present, bread = chunk.levels_used(key), fitted.result.basis.bread
    along = bread @ direction
    combinations = np.array([solution.residual, along @ solution.score_columns])
    scores, checksum = _core.scores_by_cluster(rows, solution, 0, combinations)
    if checksum != solution.checksum:  # the rows have changed, or were only read in another way
        fitted.check_unchanged()
    scores = scores[present] / solution.weight_unit  # with weights of mean 1, as the bread has them
    own, left, right = scores @ along, scores[:, 1] @ bread, scores
    if chunk.effects:
        nested = _core.are_nested(chunk.design(arrangement=chunk.arrange(fitted.variance)))
        if not all(nested):
            columns = np.nan_to_num(_core.combine_rows(chunk.design(), solution.basis, combinations))
            more_left, more_right = _through_effects(fitted, key, present, nested, columns)
            left, right = np.hstack([left, more_left]), np.concatenate([right, more_right], axis=2)
    span, triangle = np.linalg.qr(left)
    length = np.linalg.norm(own[:, 0])
    units = np.array([1 / length, 1 / own[:, 1].sum()])
    return Pulls(own * units, span, right @ triangle.T * units[:, None])


def _through_effects(
    fitted: Fitted, key: Key, present: Mask, nested: list[bool], columns: Floats
) -> tuple[Floats, Floats]:
    """Two factors of the sum over cluster g of w z times what the effects explain of cluster h's r.

    An effect that is nested in the clusters adds nothing, since z sums to zero in each of its levels.
    """
    chunk, n, clusters = fitted.sample.chunk, fitted.result.n, int(present.sum())
    crossed = [each for each, is_nested in zip(chunk.effects, nested) if not is_nested]
    levels = sum(each.count for each in crossed)
    weights = np.where(chunk.used, chunk.weights.values if chunk.weights else 1.0, 0.0)
    weighted = columns * (weights * (n / weights.sum()))
    numbers = np.where(present, np.cumsum(present) - 1, -1).astype(np.int32)
    by_levels = not chunk.slopes and levels < 2 * clusters
    if (levels if by_levels else clusters) > MAX_CROSSED:
        raise Error(
            f"The bootstrap must refit {listed(each.name for each in crossed)}, which are not nested in the "
            f"{clusters:,} clusters of '{key.name}'. The limit is {MAX_CROSSED:,} levels or clusters; with so many, "
            "use fit.test."
        )
    places = renumbered(key.codes, numbers) + 1
    if by_levels:
        # The crossed effects' dummies, net of the nested ones, and their sums by cluster.
        terms = [_core.Term(factor=x.view, dummies=np.arange(x.count, dtype=np.int32), width=x.count) for x in crossed]
        gram = _products(fitted, terms, [each for each, is_nested in zip(chunk.effects, nested) if is_nested])
        sizes = np.concatenate([np.bincount(x.codes + 1, weights, x.count + 1)[1:] for x in crossed]) * (
            n / weights.sum()
        )
        root = np.sqrt(sizes) + (sizes == 0)
        values, vectors = np.linalg.eigh(gram / root / root[:, None])
        whitening = vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10]) / root[:, None]
        tables = [np.hstack([_table(places, clusters, x, each) for x in crossed]) @ whitening for each in weighted]
        return tables[1], np.stack(tables, axis=1)
    # Each cluster's r as a column of its own, from which the effects come off.
    terms = [_core.Term(each, factor=key.view, dummies=numbers, width=clusters) for each in columns]
    left = _products(fitted, terms, chunk.effects)[:, clusters:].reshape(2, clusters, clusters)
    whole = np.array([np.diag(np.bincount(places, each * columns[1], clusters + 1)[1:]) for each in weighted])
    return np.eye(clusters), (whole - left).transpose(1, 0, 2)


def _table(places: Codes, clusters: int, effect: Key, values: Floats) -> Floats:
    cells = places * np.int64(effect.count + 1) + effect.codes + 1
    sums = np.bincount(cells, values, (clusters + 1) * (effect.count + 1))
    return np.asarray(sums, np.float64).reshape(clusters + 1, -1)[1:, 1:]


def _products(fitted: Fitted, terms: list[_core.Term], effects: list[Key]) -> Floats:
    products = _core.absorbed_products(fitted.sample.chunk.design(terms, effects=effects))
    if products is None:
        raise Error(f"The effects {listed(each.name for each in effects)} did not converge in the bootstrap.")
    return products * fitted.result.n
