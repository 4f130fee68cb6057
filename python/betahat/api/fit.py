"""One fitted regression."""

import math
from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from typing import Any, NoReturn

import numpy as np

from betahat import _core
from betahat.data.columns import Floats, Mask
from betahat.data.frames import make_frame
from betahat.errors import Error, suggestion
from betahat.estimators.batch.fama_macbeth import FamaMacBethResult
from betahat.estimators.event_result import EventResult
from betahat.estimators.iv import IVFitted
from betahat.estimators.iv_result import IVResult
from betahat.estimators.joint import JointResult
from betahat.estimators.ols import Fitted
from betahat.estimators.panel_result import PanelResult
from betahat.estimators.result import Recipe, Result
from betahat.inference.distributions import interval, ratio, two_sided_p
from betahat.inference.effects import effect_tables
from betahat.inference.hypothesis import Test
from betahat.inference.linear import lincom, pretrend, restriction_test
from betahat.inference.nonlinear import nlcom
from betahat.inference.prediction import predict
from betahat.inference.restrictions import place_of
from betahat.inference.wald import Estimate, covariance, model_test
from betahat.report.exchange import MaketablesHooks
from betahat.report.summary import Summary, anova_columns, coefficient_columns
from betahat.stored.fit import dump_fit, load_fit
from betahat.variance.white import as_variance


class _Absent(Error, AttributeError):
    """A member that only another estimator's fits have."""


def frozen(array: Any) -> Any:
    array.setflags(False)
    return array


def _from_result(name: str, doc: str) -> Any:
    return property(attrgetter(f"_result.{name}"), doc=doc)


def _of_panel(name: str, doc: str) -> Any:
    def figure(fit: Fit) -> float:
        value = getattr(fit._result.details, name) if isinstance(fit._result, PanelResult) else None
        return math.nan if value is None else float(value)

    return property(figure, doc=doc)


class Fit(MaketablesHooks):
    """A fitted regression, as `ols` returns it. Immutable; vectors are in the order of `names`.

    Residuals are made on demand from views of the input. A pickle holds the results and none of the rows.

    Attributes
    ----------
    coef, se : ndarray
        The coefficients and their standard errors; NaN for those omitted.
    """

    __module__ = "betahat"  # a pickle names the public class, which stays put

    coef: Floats
    se: Floats
    _df: Any
    _describe: Callable[[], Fitted]

    def __init__(self, fitted: Fitted) -> None:
        self._hold(fitted.result, fitted.result.coef_df).update(_result=fitted.result, _fitted=fitted)

    @staticmethod
    def _without_rows(result: Result, recipe: Recipe) -> Fit:
        fit = Fit.__new__(Fit)
        fit._hold(result, result.coef_df).update(_result=result, _fitted=None, _recipe=recipe)
        return fit

    @staticmethod
    def _pending(regression: _core.Regression, describe: Callable[[], Fitted]) -> Fit:
        fit = Fit.__new__(Fit)
        fit._hold(regression, regression.df)["_describe"] = describe
        return fit

    def _hold(self, numbers: Result | _core.Regression, df: Any) -> dict[str, Any]:
        """Sets the coefficients, and returns the attributes, which cannot be set in any other way."""
        state = self.__dict__
        state["coef"], state["se"], state["_df"] = frozen(numbers.coef), frozen(numbers.se), df
        return state

    @cached_property
    def _fitted(self) -> Fitted | None:
        return self._describe()

    @cached_property
    def _result(self) -> Result:
        return fitted_of(self).result

    @cached_property
    def _recipe(self) -> Recipe:
        return fitted_of(self).recipe()

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A Fit is immutable, so '{name}' cannot be set.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A Fit is immutable, so '{name}' cannot be deleted.")

    def __getstate__(self) -> dict[str, Any]:
        return dump_fit(self._result, self._recipe)

    def __setstate__(self, state: Any) -> None:
        vars(self).update(vars(Fit._without_rows(*load_fit(state))))

    def __copy__(self) -> Fit:
        return self

    def __deepcopy__(self, memo: object) -> Fit:
        return self

    outcome: str = _from_result("outcome", "The left side, as written.")
    n: int = _from_result("n", "The rows used; with `freq`, the sum of their frequencies.")
    n_dropped: int = _from_result("n_dropped", "The input rows left out, for any reason.")
    left_out: dict[str, int] = _from_result("left_out", "The rows that each reason cost, each under its first.")
    df_model: int = _from_result("df_model", "The slopes estimated.")
    df_resid: int = _from_result("df_resid", "n - k, whatever the `vcov`.")
    omitted: list[str] = _from_result("omitted", "The names of the collinear columns.")
    tss: float = _from_result("tss", "The total sum of squares; uncentred only where there is no constant.")
    ess: float = _from_result("ess", "The explained sum of squares.")
    rss: float = _from_result("rss", "The residual sum of squares.")
    r2: float = _from_result("r2", "R-squared; NaN for a constant y.")
    r2_adj: float = _from_result("r2_adj", "Adjusted R-squared.")
    r2_within: float = _from_result("r2_within", "R-squared once the effects are taken out; NaN with none.")
    rmse: float = _from_result("rmse", "The root of RSS / (n - k).")
    loglik: float = _from_result("loglik", "For normal errors, with no term for the weights.")
    vcov_label: str = _from_result("variance.label", "The variance, in words.")
    sigma_u: float = _of_panel("sigma_u", "Of a panel: the standard deviation of the entity effects.")
    sigma_e: float = _of_panel("sigma_e", "Of a panel: the standard deviation of the errors.")
    rho: float = _of_panel("rho", "Of a panel: the share of the variance that is due to the entity effects.")
    r2_between: float = _of_panel("r2_between", "Of a panel: the squared correlation of x'b and y in group means.")
    r2_overall: float = _of_panel("r2_overall", "Of a panel: the squared correlation of x'b and y.")

    @property
    def names(self) -> list[str]:
        """The coefficients' names."""
        return list(self._result.names)

    @property
    def effects(self) -> dict[str, int]:
        """Each absorbed effect's count of levels."""
        return {name: counts.levels for name, counts in self._result.effects.items()}

    @property
    def clusters(self) -> dict[str, int]:
        """Each cluster key's count of clusters."""
        return dict(self._result.variance.clusters)

    @cached_property
    def t(self) -> Floats:
        """Each coefficient over its standard error."""
        t: Floats = frozen(ratio(self.coef, self.se))
        return t

    @cached_property
    def p(self) -> Floats:
        """Two-sided p-values."""
        p: Floats = frozen(two_sided_p(self.t, self._df))
        return p

    @cached_property
    def vcov(self) -> Floats:
        """The coefficients' variance matrix."""
        vcov: Floats = frozen(covariance(self._result))
        return vcov

    def ci(self, level: float = 0.95) -> Floats:
        """Confidence limits, as (k, 2)."""
        limits: Floats = interval(self.coef, self.se, self._df, level)
        return limits

    def __getitem__(self, name: str) -> Estimate:
        """One coefficient, with `.coef`, `.se`, `.t`, `.p` and `.ci()`. Spaces do not matter, and `a:b` is `b:a`."""
        result = self._result
        j = place_of(str(name), result.names)
        if j is None:
            raise Error(f"The fit has no coefficient '{name}'. {suggestion(str(name), result.names, 'coefficients')}")
        df = result.df_of(np.arange(len(result.names)) == j)
        return Estimate(result.names[j], float(self.coef[j]), float(self.se[j]), df)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and place_of(name, self._result.names) is not None

    __iter__ = None  # or Python would iterate with fit[0], fit[1], ...

    @property
    def aic(self) -> float:
        """2k - 2 loglik, where k counts absorbed levels too."""
        return 2 * (self._result.rank + self._result.absorbed) - 2 * self.loglik

    @property
    def bic(self) -> float:
        """k log(n) - 2 loglik."""
        return (self._result.rank + self._result.absorbed) * math.log(self.n) - 2 * self.loglik

    @cached_property
    def f(self) -> Test:
        """Wald's test against the constant-only model, on the fit's `vcov`."""
        return model_test(self._result)

    @cached_property
    def resid(self) -> Floats:
        """y less the fitted value, unweighted, for each input row; NaN where the row was left out."""
        resid: Floats = frozen(fitted_of(self).residuals())
        return resid

    @cached_property
    def fitted(self) -> Floats:
        """Fitted values for each input row, with the absorbed effects; NaN where the row was left out."""
        fitted: Floats = frozen(fitted_of(self).fitted_values())
        return fitted

    @cached_property
    def used(self) -> Mask:
        """For each input row, whether the fit used it."""
        used: Mask = frozen(fitted_of(self).used())
        return used

    def augment(self) -> Any:
        """A table of `fitted`, `resid` and `used`, with a row for each input row and, for pandas, its index."""
        columns = {"fitted": self.fitted.copy(), "resid": self.resid.copy(), "used": self.used.copy()}
        table, index = make_frame(columns, self._result.sample.library), fitted_of(self).sample.chunk.table.index
        return table if index is None or not hasattr(table, "set_axis") else table.set_axis(index)

    def with_vcov(self, vcov: Any) -> Fit:
        """A new `Fit` with another variance, without refitting. The key must be there in every row used."""
        return Fit(fitted_of(self).with_variance(as_variance(vcov)))

    def test(self, *restrictions: str, alternative: str = "two-sided") -> Test:
        """Wald's `Test` of linear restrictions, on the fit's `vcov`: Stata's `test`.

        Parameters
        ----------
        *restrictions : str
            Such as ``"x = 0"``, ``"z = 2*w"`` or ``"a = b = c"``. With no ``=``, the right side is 0.
            A factor's term, such as ``"C(year)"``, stands for all of its dummies.
        alternative : {"two-sided", "greater", "less"}
            For one restriction, "greater" or "less" gives a t test that the left side is so.

        Examples
        --------
        >>> import betahat as bh
        >>> round(bh.ols("y1 ~ x1", bh.datasets.anscombe()).test("x1 = 0.25").p, 3)
        0.063
        """
        return restriction_test(self._result, restrictions, alternative)

    def lincom(self, combination: str) -> Estimate:
        """A linear combination of coefficients, such as ``"a + 10*b"``, as a row like ``fit["a"]``."""
        return lincom(self._result, combination)

    def nlcom(self, function: str) -> Estimate:
        """A function of the coefficients, such as ``"exp(big4) - 1"``, as a row like ``fit["a"]``: Stata's `nlcom`.

        Its error is by the delta method. It takes a formula's arithmetic and transforms.
        """
        return nlcom(self._result, function)

    @cached_property
    def first_stage(self) -> dict[str, Fit]:
        """Of a fit with instruments: each endogenous column's `Fit` on the exogenous columns and the instruments."""
        result = self._only(IVResult, "first_stage", "bh.iv")
        if isinstance(self._fitted, IVFitted):
            return {name: Fit(each) for name, each in self._fitted.first_stages.items()}
        return {
            name: Fit._without_rows(each, self._recipe.first_stages[name]) for name, each in result.first_stages.items()
        }

    @property
    def att(self) -> Estimate:
        """Of an event study: the mean effect on the treated from time 0 on, as a row like ``fit["a"]``."""
        result = self._only(EventResult, "att", "bh.event_study")
        return Estimate("Mean effect on the treated", result.details.att, result.details.att_se, result.df)

    @property
    def pretrend(self) -> Test:
        """Of an event study: the F `Test` that the coefficients before time 0 are all zero."""
        return pretrend(self._only(EventResult, "pretrend", "bh.event_study"))

    def _only[Kind: Result](self, kind: type[Kind], member: str, maker: str) -> Kind:
        if not isinstance(self._result, kind):
            raise _Absent(f"Only a fit from {maker} has {member}.")
        return self._result

    def predict(self, data: Any, interval: str | None = None, level: float = 0.95) -> Floats:
        """Predicted values for each row of `data`, with any absorbed effects.

        Parameters
        ----------
        data : table, path or array
            The formula's columns, or one row as a Series or a dict; for a fit on arrays, another X.
        interval : {None, "confidence", "prediction"}
            Of the mean, on the fit's `vcov`; or of one new row, which adds `rmse` squared to the variance.
        level : float

        Returns
        -------
        ndarray
            (n,), or with an interval (n, 3): value, lower, upper. A row with a missing value is NaN, and so,
            with a warning, is one that the fit does not determine, such as one with a level that it did not see.

        Examples
        --------
        >>> import betahat as bh
        >>> bh.ols("y1 ~ x1", bh.datasets.anscombe()).predict({"x1": [10]}, "prediction").round(1)
        array([[ 8. ,  5.1, 10.9]])
        """
        return predict(self._result, self._recipe, data, interval, level)

    def fixed_effects(self) -> dict[str, Any]:
        """A dict with, for each absorbed effect, a table of `level` and `value`.

        A row's values add up to its fitted value less x'b. A slope has a table of its own, as "firm[year]", whose
        values multiply the variable. With several effects, only differences within one of them (and within one
        connected set of rows) are identified.
        """
        if not self._recipe.effects:
            raise Error("This fit absorbs no effects. Write them after a bar: 'y ~ x | firm + year'.")
        library = self._result.sample.library
        return {name: make_frame(columns, library) for name, columns in effect_tables(self._recipe).items()}

    def tidy(self, level: float = 0.95) -> Any:
        """A table with a row for each coefficient: term, coef, se, t, p, lower, upper."""
        return make_frame(coefficient_columns(self._result, level), self._result.sample.library)

    def anova(self) -> Any:
        """A table of the model, residual and total sums of squares: source, ss, df, ms."""
        if isinstance(self._result, FamaMacBethResult | JointResult):
            raise Error(
                f"There is no one analysis of variance for {self._result.estimator}, which has many regressions."
            )
        return make_frame(anova_columns(self._result), self._result.sample.library)

    def summary(self) -> Summary:
        """The table that Stata's `regress` prints. `print(fit)` shows the same."""
        return Summary(self._result)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _checked(fit: Any, maker: str = "bh.ols") -> Fit:
    if not isinstance(fit, Fit):
        raise Error(f"Pass one fit, as {maker} returns it, not {type(fit).__name__}.")
    return fit


def result_of(fit: Any, maker: str = "bh.ols") -> Result:
    """The record behind an argument that must be a `Fit`."""
    return _checked(fit, maker)._result


def fitted_of(fit: Any) -> Fitted:
    """The same with its rows, if it still has them."""
    if _checked(fit)._fitted is None:
        raise Error(
            "This fit keeps no rows: it was unpickled, or made by an Accumulator, fama_macbeth or joint. "
            "Fit on the data with bh.ols to get residuals, other variances and diagnostics."
        )
    fitted: Fitted = fit._fitted
    return fitted
