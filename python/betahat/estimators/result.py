"""A fit's numbers, with none of its rows. Inference and reports are functions of this record."""

import math
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from betahat.data.columns import Floats, Mask

Headline: TypeAlias = tuple[Floats, Floats, float]  # the coefficients, their errors, and t's degrees of freedom
PANEL_MODELS = ("fe", "re", "between", "pooled")


def _over(numerator: Any, denominator: Any) -> Any:
    """Of floats or of arrays: the quotient, or NaN where the denominator is not positive."""
    if isinstance(denominator, np.ndarray):
        return numerator / np.where(denominator > 0, denominator, np.nan)
    return numerator / denominator if denominator > 0 else math.nan


def r_squared(resid_length: Any, total_length: Any) -> Any:
    """NaN for a constant y."""
    share = _over(resid_length, total_length)
    share = np.minimum(share, 1) if isinstance(share, np.ndarray) else min(share, 1.0)
    return 1 - share * share


def adjusted_r_squared(r2: Any, n: Any, has_constant: Any, df_resid: Any) -> Any:
    return 1 - _over((1 - r2) * (n - has_constant), df_resid)


def root_mse(resid_length: Any, df_resid: Any) -> Any:
    return resid_length * _over(1, df_resid) ** 0.5


@dataclass(eq=False, slots=True)
class Result:
    """Only plain values and arrays, because a pickled fit stores these fields: see api/state.py.

    The kernel works in a well-conditioned basis Z = (X * scale) @ shares, with y * outcome_scale. Its variances
    are kept there, and mapped to the user's units last, so that a far origin costs no digits.
    """

    names: list[str]
    outcome: str
    library: str
    intercept: bool
    n_dropped: int

    # The kernel's, in the order of `Estimate.numbers`.
    coef: Floats
    se: Floats
    n: int
    rank: int
    df: float  # of t; infinite for normal p-values
    has_constant: bool  # the columns or the effects span one
    resid_length: float  # roots of the sums of squares, which stay finite where those would overflow
    total_length: float
    within_length: float
    scale: Floats
    outcome_scale: float
    shares: Floats
    basis_vcov: Floats
    basis_bread: Floats  # (Z'WZ)^-1, with weights of mean 1
    basis_coef: Floats  # of y, less a constant where there is an intercept
    basis_constant: Floats  # of a column of ones
    lags: int = 0
    absorbed: int = 0  # the effects' levels, less the redundant ones

    vcov_kind: str = "iid"
    clusters: dict[str, int] = field(default_factory=dict)  # or the periods, for Driscoll-Kraay
    weighting: str = ""
    time_step: str = ""
    effects: dict[str, tuple[int, int, bool]] = field(default_factory=dict)  # levels, counted, nested in a cluster
    singletons: int = 0
    method: str = "ols"  # or 'fama_macbeth', or a panel model
    reported: dict[str, Any] = field(default_factory=dict)  # that method's own figures, such as sigma_u

    @property
    def is_panel(self) -> bool:
        return self.method in PANEL_MODELS

    @property
    def kept(self) -> Mask:
        return ~np.isnan(self.coef)

    @property
    def omitted(self) -> list[str]:
        return [name for name, coef in zip(self.names, self.coef.tolist()) if math.isnan(coef)]

    @property
    def df_resid(self) -> int:
        return int(self.reported.get("df_resid", self.n - self.rank - self.absorbed))

    @property
    def df_model(self) -> int:
        return self.rank - (self.intercept or (self.has_constant and not self.effects))

    @property
    def rss(self) -> float:
        return self.resid_length * self.resid_length

    @property
    def tss(self) -> float:
        return self.total_length * self.total_length

    @property
    def ess(self) -> float:
        return max(self.tss - self.rss, 0.0) if self.df_model or self.absorbed else 0.0

    @property
    def r2(self) -> float:
        explained = self.resid_length if self.df_model or self.absorbed else self.total_length
        return float(self.reported.get("r2", r_squared(explained, self.total_length)))

    @property
    def r2_adj(self) -> float:
        observations = self.df_resid + self.rank + self.absorbed
        return float(
            self.reported.get("r2_adj", adjusted_r_squared(self.r2, observations, self.has_constant, self.df_resid))
        )

    @property
    def r2_within(self) -> float:
        within = r_squared(self.resid_length if self.rank else self.within_length, self.within_length)
        return float(self.reported.get("r2_within", within if self.effects else math.nan))

    @property
    def rmse(self) -> float:
        return float(self.reported.get("rmse", root_mse(self.resid_length, self.df_resid)))

    @property
    def loglik(self) -> float:
        n = self.df_resid + self.rank + self.absorbed
        if self.method in ("re", "fama_macbeth"):  # neither maximizes a likelihood
            return math.nan
        if self.resid_length == 0:
            return math.inf
        return -n / 2 * (math.log(2 * math.pi / n) + 2 * math.log(self.resid_length) + 1)

    @property
    def to_user(self) -> Floats:
        """The coefficients are this times those in the basis (but for y's shift, in the intercept)."""
        return self.shares * (self.scale / self.outcome_scale)[:, None]

    @property
    def vcov_label(self) -> str:
        if self.vcov_kind == "cluster":
            return f"clustered by {' and '.join(self.clusters)}"
        if self.vcov_kind == "fama_macbeth":
            return "Fama-MacBeth" + (
                f", Newey-West with {self.lags} lag{'' if self.lags == 1 else 's'}" if self.lags else ""
            )
        if self.vcov_kind in ("newey_west", "driscoll_kraay"):
            name = self.vcov_kind.replace("_", "-").title()
            return f"{name}, {self.lags} lag{'' if self.lags == 1 else 's'}"
        return "classical" if self.vcov_kind == "iid" else f"robust ({self.vcov_kind.upper()})"


@dataclass(eq=False, slots=True)
class Recipe:
    """What `predict` needs to build a fit's columns on new data. Plain values too."""

    formula: str = ""  # empty for a fit on arrays
    dotted: tuple[str, ...] = ()
    levels: dict[str, Any] = field(default_factory=dict)  # of each factor, by its label
    entity: str | None = None
    time: str | None = None
    # For each effect: its levels, as one array for each column that it crosses, and each level's value.
    effects: dict[str, tuple[dict[str, Any], Floats]] = field(default_factory=dict)
