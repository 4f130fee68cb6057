"""Two-stage least squares on a sample."""

from dataclasses import dataclass, replace

import numpy as np

from betahat import _core
from betahat.errors import Error, counted, listed, warn
from betahat.estimators.iv_result import IVDetails, IVResult
from betahat.estimators.kernel import result_on, with_variance
from betahat.estimators.messages import Faults
from betahat.estimators.ols import Fitted, bases_of
from betahat.estimators.result import Recipe, Result, SampleInfo
from betahat.estimators.strength import strength
from betahat.formula.coding import coding_of
from betahat.formula.expressions import column_expression
from betahat.sample.sample import Sample
from betahat.sample.spec import Model
from betahat.variance.base import Variance
from betahat.variance.white import IID

WEAK_F = 10  # Staiger and Stock's rule of thumb


@dataclass(frozen=True)
class Roles:
    """The places of a model's columns, which come as the constant, the endogenous, the exogenous and the excluded."""

    model: Model
    endogenous: list[int]
    exogenous: list[int]  # with the constant
    excluded: list[int]

    @staticmethod
    def of(model: Model) -> Roles:
        coding, first = model.coding, int(model.formula.intercept)
        count, excluded = (
            sum(coding.width(block) for term in terms for block in coding.blocks_of[term])
            for terms in (model.formula.endogenous, model.formula.instruments)
        )
        if not count:
            raise Error("The endogenous factor has one level in the rows used, which leaves nothing to instrument.")
        places, k = list(range(len(coding.names))), len(coding.names) - excluded
        return Roles(model, places[first : first + count], places[:first] + places[first + count : k], places[k:])

    def names(self, places: list[int]) -> list[str]:
        return [self.model.coding.names[j] for j in places]

    def variables(self, places: list[int]) -> list[int]:
        return [self.model.regressors[j] for j in places]

    def structural(self) -> Model:
        coding = coding_of(replace(self.model.formula, instruments=()), self.model.coding.levels)
        return Model(coding, self.model.regressors[: len(coding.names)], self.model.outcome_variable)

    def first_stage(self, place: int) -> Model:
        formula = replace(self.model.formula.first_stage(), outcome=column_expression(self.names([place])[0]))
        regressors = self.variables(self.exogenous + self.excluded)
        return Model(coding_of(formula, self.model.coding.levels), regressors, self.model.regressors[place])


@dataclass(frozen=True, eq=False)
class IVFitted(Fitted):
    result: IVResult
    roles: Roles
    stages: _core.TwoStage
    first_stages: dict[str, Fitted]

    def on(self, sample: Sample) -> Fitted:
        return _with_variance(sample, self.roles, _solve(sample, self.roles), self.variance, self.result.sample)

    def under(self, variance: Variance, info: SampleInfo) -> Fitted:
        _check_variance(variance)
        return _with_variance(self.sample, self.roles, self.stages, variance, info)

    def warn_of_variance(self) -> None:
        super().warn_of_variance()
        self.warn_if_weak()

    def warn_if_weak(self) -> None:
        details = self.result.details
        if details.rank_f < WEAK_F:
            remedy = "use bh.anderson_rubin(fit).ci()" if len(details.endogenous) == 1 else "find stronger ones"
            warn(
                f"The instruments {listed(details.instruments)} are weak for {listed(details.endogenous)}: F is "
                f"{details.rank_f:.2f}, under {WEAK_F}. The estimates and intervals are unreliable; {remedy}."
            )

    def in_memory(self) -> Fitted:
        raise Error(
            "This check is of ordinary least squares, and does not apply to a fit with instruments. Use bh.diagnose, "
            "bh.instrument_strength, bh.overidentification or bh.endogeneity; or check one of fit.first_stage."
        )

    def for_margins(self) -> Fitted:
        return self.loaded()

    def recipe(self) -> Recipe:
        stages = {name: replace(each.recipe(), is_first_stage=True) for name, each in self.first_stages.items()}
        return replace(super().recipe(), first_stages=stages)


def fit_iv(sample: Sample) -> IVFitted:
    variance, roles = sample.spec.options.variance, Roles.of(sample.spec.models[0])
    _check_variance(variance)
    try:
        fitted = _with_variance(sample, roles, _solve(sample, roles), variance, None)
        faults = Faults.of_fit(fitted.regression, fitted.result, sample.count_infinite(fitted.solution.saw_infinity))
    finally:
        sample.release()
    first = next(iter(fitted.first_stages.values())).result
    faults.omitted.update(set(first.omitted) - set(first.bases) - set(faults.omitted))
    faults.warn()
    fitted.warn_if_weak()
    return fitted


def _check_variance(variance: Variance) -> None:
    if variance.refits:
        raise Error(f"With instruments, {variance.refits} is not defined. Use vcov='hc1' or bh.cluster(...).")


def _solve(sample: Sample, roles: Roles) -> _core.TwoStage:
    model = _core.Model(roles.variables(roles.exogenous + roles.endogenous), roles.model.outcome_variable)
    count, excluded = len(roles.endogenous), roles.variables(roles.excluded)
    stages = sample.solved_by(lambda rows: _core.TwoStage(rows, model, count, excluded))
    for solution in (stages.ordinary, *stages.first_stages):
        if solution.status:
            result_on(sample, with_variance(sample, [solution], IID)[0], [], roles.model.formula, IID)
    endogenous, effects = np.array(roles.names(roles.endogenous)), " and the effects" * bool(sample.chunk.effects)
    if len(spanned := endogenous[np.isnan(stages.ordinary.coef[-count:])]):
        raise Error(f"The endogenous {listed(spanned)} is collinear with the other regressors{effects}. Leave it out.")
    instruments = np.array(roles.names(roles.excluded))
    lost = instruments[np.isnan(stages.first_stages[0].coef[len(roles.exogenous) :])]
    if len(instruments) - len(lost) < count:
        cause = f", since {listed(lost)} is collinear with the other exogenous columns{effects}" if len(lost) else ""
        raise Error(
            f"{listed(endogenous)} needs at least {counted(count, 'instrument')}, and has "
            f"{len(instruments) - len(lost):,}{cause}. Add instruments."
        )
    assert stages.structural is not None
    if not stages.structural.status and len(unseen := endogenous[np.isnan(stages.structural.coef[-count:])]):
        raise Error(
            f"The instruments {listed(instruments)} predict nothing of {listed(unseen)} beyond what the other "
            "regressors do, so it is not identified. Add instruments."
        )
    return stages


def _with_variance(
    sample: Sample, roles: Roles, stages: _core.TwoStage, variance: Variance, info: SampleInfo | None
) -> IVFitted:
    assert stages.structural is not None
    regression, *firsts = with_variance(sample, [stages.structural, *stages.first_stages], variance)
    order, model = roles.exogenous + roles.endogenous, roles.structural()
    result = _reordered(result_on(sample, regression, roles.names(order), roles.model.formula, variance, info), order)
    first_stages = {
        name: Fitted.of(sample, roles.first_stage(place), variance, first, result.sample)
        for name, place, first in zip(roles.names(roles.endogenous), roles.endogenous, firsts)
    }
    omitted = next(iter(first_stages.values())).result.omitted
    figures = strength(stages, firsts, len(roles.exogenous), lambda each: with_variance(sample, [each], variance)[0])
    details = IVDetails(
        list(first_stages), [name for name in roles.names(roles.excluded) if name not in omitted], *figures
    )
    result = replace(result, bases=bases_of(model.coding, result.coef))
    result = IVResult(
        **vars(result), details=details, first_stages={name: each.result for name, each in first_stages.items()}
    )
    return IVFitted(sample, model, variance, regression, result, roles, stages, first_stages)


def _reordered(result: Result, places: list[int]) -> Result:
    """With each coefficient moved to its place."""
    order, basis, relation = np.argsort(places), result.basis, result.relation
    moved = {name: getattr(basis, name)[order] for name in ("scale", "coef", "constant_coef")}
    moved |= {name: getattr(basis, name)[np.ix_(order, order)] for name in ("to_x", "vcov", "bread")}
    return replace(
        result,
        names=[result.names[j] for j in order],
        coef=result.coef[order],
        se=result.se[order],
        basis=replace(basis, **moved),
        relation=relation and relation._replace(coef=relation.coef[order]),
    )
