"""A fit's numbers, with none of its rows. Inference and reports are functions of these records."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from betahat.data.columns import Codes, Floats, Mask
from betahat.data.keys import Levels
from betahat.formula.centring import with_constants
from betahat.formula.parse import Formula, parse
from betahat.variance.base import VarianceInfo


def _over(numerator: Any, denominator: Any) -> Any:
    """Of floats or of arrays: the quotient, or NaN where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def r_squared(resid_norm: Any, total_norm: Any) -> Any:
    """NaN for a constant y."""
    return 1 - np.minimum(_over(resid_norm, total_norm), 1) ** 2


def adjusted_r_squared(r2: Any, n: Any, has_constant: Any, df_resid: Any) -> Any:
    return 1 - _over((1 - r2) * (n - has_constant), df_resid)


def root_mse(resid_norm: Any, df_resid: Any) -> Any:
    return resid_norm * _over(1, df_resid) ** 0.5


class EffectCount(NamedTuple):
    levels: int  # in the rows used
    counted: int  # those less the redundant ones
    is_nested: bool  # in a cluster key
    is_slope: bool = False


@dataclass(frozen=True)
class SampleInfo:
    """What a fit tells of its input."""

    rows: int  # used or not
    library: str = "pandas"  # of the tables that it gives back
    weighting: str = ""
    time_step: str = ""
    singletons: int = 0
    files: tuple[Path, ...] = ()  # which no output may replace; they are not stored
    reasons: dict[str, int] = field(default_factory=dict)  # the rows left out for each


@dataclass(frozen=True, eq=False)
class InBasis:
    """A fit in the kernel's well-conditioned basis, Z = (X * scale) @ to_x, with y * outcome_scale.

    Variances are kept here and mapped to the user's units last, so that a far origin costs no digits.
    """

    scale: Floats
    outcome_scale: float
    to_x: Floats
    coef: Floats  # of y, less a constant where there is an intercept
    vcov: Floats
    bread: Floats  # (Z'WZ)^-1, with weights of mean 1
    constant_coef: Floats  # of a column of ones
    floor: float = 0.0  # a combination whose variance is under this multiple of its bread has scores that cancel

    @property
    def to_user(self) -> Floats:
        """The user's coefficients are this times `coef`, but for y's shift in the intercept."""
        return self.to_x * (self.scale / self.outcome_scale)[:, None]


class Relation(NamedTuple):
    """Where columns are omitted: a sum of the columns and the effects that is zero in every row used.

    The fit determines a new row's prediction only if the sum is zero there too.
    """

    coef: Floats
    constant: float
    slack: float  # how far from zero rounding may take a typical row


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """A least-squares fit. Another estimator's result adds its own details, and overrides the figures that differ."""

    names: list[str]
    outcome: str
    coef: Floats  # NaN where omitted
    se: Floats
    df: float  # of t; infinite for normal p-values
    n: int
    n_dropped: int
    df_resid: int
    intercept: bool
    has_constant: bool  # the columns or the effects span one
    resid_norm: float  # roots of the sums of squares, which stay finite where those would overflow
    total_norm: float
    within_norm: float
    basis: InBasis
    variance: VarianceInfo
    sample: SampleInfo
    effects: dict[str, EffectCount] = field(default_factory=dict)
    absorbed: int = 0  # the effects' levels that count in k
    bases: list[str] = field(default_factory=list)  # the names of the base levels that have no coefficient
    relation: Relation | None = None

    estimator: ClassVar[str] = "least squares"  # as messages call it
    predicts: ClassVar[bool] = True

    @property
    def triangular_order(self) -> list[int]:
        """The coefficients in an order in which each column of the basis uses only its own and earlier ones."""
        return list(range(len(self.names)))

    @property
    def slopes(self) -> Mask:
        return self.kept & (np.arange(len(self.names)) >= self.intercept)

    @property
    def coef_df(self) -> Any:
        """The degrees of freedom of each coefficient's t: one number for all, or an array."""
        return self.df

    def df_of(self, involved: Mask) -> float:
        """Those of a combination of these coefficients."""
        return float(np.broadcast_to(self.coef_df, involved.shape)[involved].min(initial=self.df))

    @property
    def left_out(self) -> dict[str, int]:
        rest = self.n_dropped - sum(self.sample.reasons.values())
        return self.sample.reasons | ({"other": rest} if rest else {})

    @property
    def kept(self) -> Mask:
        return ~np.isnan(self.coef)

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.kept))

    @property
    def omitted(self) -> list[str]:
        return [name for name, coef in zip(self.names, self.coef.tolist()) if math.isnan(coef)]

    @property
    def absorbs_constant(self) -> bool:
        """Whether some effect has a level, and not slopes alone."""
        return any(not each.is_slope for each in self.effects.values())

    @property
    def df_model(self) -> int:
        return self.rank - (self.intercept or (self.has_constant and not self.absorbs_constant))

    @property
    def observations(self) -> int:
        """Of the regression that was run, which for a between regression are the groups."""
        return self.df_resid + self.rank + self.absorbed

    @property
    def rss(self) -> float:
        return self.resid_norm * self.resid_norm

    @property
    def tss(self) -> float:
        return self.total_norm * self.total_norm

    @property
    def ess(self) -> float:
        return max(self.tss - self.rss, 0.0) if self.df_model or self.absorbed else 0.0

    @property
    def r2(self) -> float:
        return float(r_squared(self.resid_norm if self.df_model or self.absorbed else self.total_norm, self.total_norm))

    @property
    def r2_adj(self) -> float:
        return float(adjusted_r_squared(self.r2, self.observations, self.has_constant, self.df_resid))

    @property
    def r2_within(self) -> float:
        within = r_squared(self.resid_norm if self.rank else self.within_norm, self.within_norm)
        return float(within) if self.effects else math.nan

    @property
    def rmse(self) -> float:
        return float(root_mse(self.resid_norm, self.df_resid))

    @property
    def loglik(self) -> float:
        n = self.observations
        if self.resid_norm == 0:
            return math.inf
        return -n / 2 * (math.log(2 * math.pi / n) + 2 * math.log(self.resid_norm) + 1)


@dataclass(frozen=True, eq=False)
class EffectValues:
    """One absorbed effect's levels in the rows used."""

    labels: dict[str, Levels]  # an array for each column that it crosses
    values: Floats
    slopes: Floats | None = None  # (levels, slopes), on the columns that `records` makes orthogonal
    records: Floats | None = None  # (levels, slopes, 3 + slopes), as the kernel's OrthogonalSlopes has them
    relation: Floats | None = None  # (levels, 1 + slopes): its part in the result's relation


@dataclass(frozen=True, eq=False)
class Recipe:
    """What `predict` needs to build a fit's columns on new data."""

    formula: str = ""  # empty for a fit on arrays
    dotted: tuple[str, ...] = ()  # the columns that a `.` stood for
    levels: dict[str, Levels] = field(default_factory=dict)  # of each factor, by its label
    entity: str | None = None
    time: str | None = None
    within: str | None = None  # the key of the calendars
    constants: tuple[tuple[float, float], ...] = ()  # of `center()` and `scale()`
    effects: dict[str, EffectValues] = field(default_factory=dict)
    # For each pair of effects that the rows do not wholly connect: the connected set of each level of both.
    # None for a fit whose stored form lacks them.
    connected_sets: dict[tuple[int, int], tuple[Codes, Codes]] | None = field(default_factory=dict)
    first_stages: dict[str, Recipe] = field(default_factory=dict)
    is_first_stage: bool = False  # of the formula

    def parsed(self) -> Formula:
        """The formula as it applies to new rows, for which a second stage needs no instruments."""
        return _parsed(self.formula, self.dotted, self.constants, self.is_first_stage)


@lru_cache(maxsize=64)
def _parsed(
    text: str, dotted: tuple[str, ...], constants: tuple[tuple[float, float], ...], is_first_stage: bool
) -> Formula:
    formula = with_constants(parse(text, dotted), constants)
    return formula.first_stage() if is_first_stage else replace(formula, instruments=())
