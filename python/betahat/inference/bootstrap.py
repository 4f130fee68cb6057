"""The wild cluster bootstrap-t with the null imposed, in the fast form of Roodman, MacKinnon, Nielsen and Webb (2019).

Write z for what the rest of the model leaves of the restriction's regressor. Under a null whose t is tau, the residuals
are e + tau z, for z suitably scaled. A draw multiplies each cluster's by a weight v, and both its estimate and its
clusters' scores are linear in v and in tau. So no draw touches the rows, and five numbers give its t under any null.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from betahat import _core
from betahat.data.columns import Floats
from betahat.errors import Error, check_option, check_whole, counted
from betahat.estimators.ols import Fitted
from betahat.inference.distributions import check_probability
from betahat.inference.hypothesis import Test
from betahat.inference.linear import one_restriction
from betahat.inference.pulls import Pulls, cluster_pulls
from betahat.progress import Progress

WEIGHTS = {
    "rademacher": [1.0, -1.0],
    "webb": [sign * math.sqrt(square) for square in (0.5, 1.0, 1.5) for sign in (1, -1)],
}
MAX_DRAWS = 10_000_000
_FEWEST_FOR_SIGNS = 12  # clusters; with fewer, signs alone give too few distinct draws
_TIE = (1 - 1e-9) ** 2
_BATCH_WORK, _BATCH_SUMS = 1 << 32, 1 << 22


class _Draws(NamedTuple):
    pulls: Pulls
    values: list[float]
    seed: int
    total: int
    enumerates: bool

    def sums(self, own: Floats, through: Floats) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
        """For a batch of draws at a time, and for each of some residuals: the estimate; its clusters' scores within
        the span of the pulls; the weighted own scores within that span; and the products of the weighted own scores.

        `own` is (clusters, residuals), and `through` (clusters, residuals, span).
        """
        span, (clusters, count) = self.pulls.span, own.shape
        spanned = own[:, :, None] * span[:, None]
        rows = np.concatenate([own[:, :, None], spanned - through, spanned], axis=2).reshape(clusters, -1)
        squares, values = (own[:, :, None] * own[:, None]).reshape(clusters, -1), np.square(self.values).tolist()
        batch = max(min(_BATCH_WORK // rows.size, _BATCH_SUMS // rows.shape[1]), 256)
        with Progress(self.total, "Bootstrapping") as advance:
            for first in range(0, self.total, batch):
                choice = self.seed, self.enumerates, first, min(batch, self.total - first)
                sums = _core.weighted_sums(rows, self.values, *choice).reshape(choice[-1], count, -1)
                products = _core.weighted_sums(squares, values, *choice) if max(values) > 1 else squares.sum(axis=0)
                yield sums[..., 0], *np.split(sums[..., 1:], 2, axis=2), products.reshape(-1, count, count)  # type: ignore[misc]
                advance(choice[-1])

    def terms(self, mixtures: Floats) -> tuple[Floats, Floats]:
        """For these mixtures of e and z: each draw's estimates, and the cross-products of their scores."""
        own, through = self.pulls.own @ mixtures.T, np.einsum("gjs,mj->gms", self.pulls.through, mixtures)
        estimates, products = [], []
        for estimate, within, spanned, whole in self.sums(own, through):
            estimates.append(estimate.copy())
            products.append(
                whole + np.einsum("dis,djs->dij", within, within) - np.einsum("dis,djs->dij", spanned, spanned)
            )
        return np.concatenate(estimates), np.concatenate(products)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Bootstrap(Test):
    """A t test whose p-value is the share of the draws with |t| at least as large."""

    squares: Floats = field(repr=False)  # each draw's t, squared
    estimate: float
    se: float
    factor: float  # the small-sample factor of the variance
    draws: _Draws = field(repr=False)

    @property
    def p(self) -> float:
        """The bootstrap's p-value."""
        return float(np.mean(self.squares >= _TIE * self.stat**2))

    def critical(self, alpha: float = 0.05) -> float:
        """The |t| that this share of the draws passes."""
        return math.sqrt(np.quantile(self.squares, 1 - check_probability("alpha", alpha), method="inverted_cdf"))

    def ci(self, level: float = 0.95) -> Floats:
        """The outermost values whose p-value, on the same draws, is over 1 - level. An open end is infinite."""
        edges, counts = self._steps
        above = np.flatnonzero(counts > round((1 - check_probability("level", level)) * self.draws.total, 6))
        tau = np.array([edges[above[-1] + 1], edges[above[0]]]) if len(above) else np.zeros(2)
        limits: Floats = self.estimate - self.se / math.sqrt(self.factor) * np.where(
            np.abs(tau) > 1e7, tau * np.inf, tau
        )
        return limits

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        """The taus at which the p-value steps, and the draws that it counts between them.

        A draw counts where its estimate squared, less tau squared times its scores squared, is not negative: a quartic.
        """
        estimates, products = self.draws.terms(np.eye(2))
        (a, b), (ee, ez, zz) = estimates.T, products.reshape(-1, 4).T[[0, 1, 3]] * _TIE
        is_flat = zz < 1e-13 * np.square(self.draws.pulls.own[:, 1]).sum()  # as where all the weights are the same
        quartic = np.column_stack(
            [np.where(is_flat, -1e-40, -zz), np.where(is_flat, 0, -2 * ez), b * b - ee, 2 * a * b, a * a]
        )
        companion = np.tile(np.eye(4, k=-1), (len(a), 1, 1))
        companion[:, 0] = -quartic[:, 1:] / quartic[:, :1]
        roots = np.sort(np.linalg.eigvals(companion).real, axis=1)
        between = (roots[:, 1:] + roots[:, :-1]) / 2
        counted = sum(quartic[:, [j]] * between ** (4 - j) for j in range(5)) >= np.zeros(between.shape)
        changes = np.diff(counted.astype(np.int64), axis=1, prepend=0, append=0).ravel()
        edges, places = np.unique(roots.ravel(), return_inverse=True)
        return edges, np.bincount(places, changes).cumsum()[:-1]


def wild_bootstrap(fitted: Fitted, restriction: str, draws: Any, seed: Any, weights: Any) -> Bootstrap:
    draws, seed = check_whole("draws", draws, 1, MAX_DRAWS), check_whole("seed", seed, 0, 2**63 - 1)
    row, direction, constant = one_restriction(fitted.result, restriction)
    if not row.se > 0:
        raise Error(f"'{restriction}' has no clustered error, so it has no t to bootstrap. Check the fit's warnings.")
    pulls = cluster_pulls(fitted, direction)
    clusters = len(pulls.own)
    weights = weights or ("webb" if clusters < _FEWEST_FOR_SIGNS else "rademacher")
    check_option("weights", weights, WEIGHTS)
    enumerates = weights == "rademacher" and clusters < 63 and 2**clusters <= draws
    plan = _Draws(pulls, WEIGHTS[weights], seed, 2**clusters if enumerates else draws, enumerates)
    factor = fitted.regression.factor
    estimates, products = plan.terms(np.array([[1, row.t * math.sqrt(factor)]]))
    with np.errstate(divide="ignore", invalid="ignore"):
        squares = np.nan_to_num(np.square(estimates[:, 0]) / (factor * products[:, 0, 0].clip(0)), posinf=np.inf)
    note = (
        f"{'All ' * enumerates}{counted(plan.total, 'draw')} of {weights.title()}'s weights, on {clusters:,} clusters."
    )
    null = restriction.strip() + ("" if "=" in restriction else " = 0")
    return Bootstrap(
        "Wild cluster bootstrap",
        null,
        "t",
        row.t,
        (int(row.df),),
        note=note,
        squares=squares,
        estimate=row.coef - constant,
        se=row.se,
        factor=factor,
        draws=plan,
    )
