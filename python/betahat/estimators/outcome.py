"""From what the kernel reports to a `Result`, or to an error or a warning in the user's terms."""

from collections.abc import Sequence
from dataclasses import dataclass

from betahat import _core
from betahat.errors import Error, counted, listed, warn
from betahat.estimators.model import Model
from betahat.estimators.result import Result

OK, NO_ROWS, TOO_FEW_ROWS, ONE_CLUSTER, NOT_CONVERGED, UNRESOLVED = range(6)  # the kernel's Status


@dataclass(slots=True)
class Setting:
    """What a result tells of its sample besides the kernel's numbers."""

    rows: int  # of the input
    vcov_kind: str
    weighting: str = ""
    library: str = "pandas"
    cluster_names: Sequence[str] = ()
    effect_names: Sequence[str] = ()
    singletons: int = 0
    time_step: str = ""


def read_estimate(estimate: _core.Estimate, model: Model, setting: Setting) -> Result:
    if any(faults := estimate.faults()):
        _report(estimate, *faults, model, setting)
    return Result(
        model.names,
        model.outcome,
        setting.library,
        model.intercept,
        setting.rows - estimate.rows,
        *estimate.numbers(),
        setting.vcov_kind,
        dict(zip(setting.cluster_names, estimate.clusters)) if setting.cluster_names else {},
        setting.weighting,
        setting.time_step,
        dict(zip(setting.effect_names, estimate.effect_counts())) if setting.effect_names else {},
        setting.singletons,
    )


def _report(
    estimate: _core.Estimate, status: int, leverage_one: int, repaired: bool, model: Model, setting: Setting
) -> None:
    if status == NO_ROWS:
        raise Error(f"No rows are left of {setting.rows:,}: each has a missing value or a zero weight.")
    if status == TOO_FEW_ROWS:
        raise Error(
            f"There are {len(model.names):,} coefficients but only {counted(round(estimate.n), 'usable row')} "
            f"of {setting.rows:,}. Use fewer regressors, or more rows."
        )
    if status == ONE_CLUSTER:
        name = setting.cluster_names[estimate.clusters.index(min(estimate.clusters))]
        unit = "cluster" if setting.vcov_kind == "cluster" else "period"
        raise Error(f"'{name}' has only one {unit} in the rows used; at least two are needed. Use vcov='robust'.")
    if status == NOT_CONVERGED:
        raise Error(
            f"The effects {listed(setting.effect_names)} did not converge. Absorb fewer, or trim the weights: "
            "the largest may be at most 1e13 times the smallest."
        )
    if status == UNRESOLVED:
        raise Error("The regressors are too nearly collinear to tell their rank. Centre them, or drop some.")
    if leverage_one:
        warn(
            f"Leverage is 1 in {counted(leverage_one, 'row')}, as where a dummy marks a single row. "
            f"Such rows add nothing to {setting.vcov_kind}, so the errors of those dummies are too small."
        )
    if repaired:
        warn(
            f"The variance clustered by {listed(setting.cluster_names)} had negative eigenvalues, which were set "
            "to zero. That is common with few clusters, or with dummies for a cluster key."
        )


def warn_of_omitted(result: Result) -> None:
    if result.rank < len(result.names):
        cause = "earlier columns or the absorbed effects" if result.effects else "earlier columns"
        warn(f"Omitted, as collinear with {cause}: {listed(result.omitted, 20)}.")
