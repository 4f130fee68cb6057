"""What a fit can still do with its rows. It keeps views of the input, and checks that they have not changed."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from betahat import _core
from betahat.caching import cached_property
from betahat.data.columns import Floats, Mask
from betahat.errors import Error
from betahat.estimators.model import Model, gather
from betahat.estimators.outcome import Setting, read_estimate, warn_of_omitted
from betahat.estimators.result import Recipe, Result
from betahat.estimators.sample import Options, Sample, warn_of_infinity
from betahat.variance.choice import IID, Variance
from betahat.variance.keys import VarianceKeys

CHANGED = "The data has changed since the fit, so its rows no longer match. Fit again, or fit on a copy."


class Rows(Protocol):
    """A fit's way back to its input, in memory or not. Arrays have one value for each input row."""

    def used(self) -> Mask: ...
    def residuals(self) -> Floats: ...
    def fitted(self) -> Floats: ...
    def recipe(self) -> Recipe: ...


class ResidentRows:
    """`keys` are those of the estimate's variance, if that is not the sample's."""

    _keys: VarianceKeys | None = None

    def __init__(self, sample: Sample, model: Model, estimate: _core.Estimate, keys: VarianceKeys | None = None):
        self.sample, self.model, self.estimate, self.y, self._keys = sample, model, estimate, model.y, keys
        self.variance = (keys or sample.variance).variance

    def setting(self) -> Setting:
        return setting_of(self.sample, self._keys or self.sample.variance)

    def result(self) -> Result:
        return read_estimate(self.estimate, self.model, self.setting())

    def conclude(self) -> Result:
        """The result of a new fit, with its warning of omitted columns."""
        result = self.result()
        warn_of_omitted(result)
        return result

    @cached_property
    def design(self) -> _core.Design:
        return self.sample.design()

    def checked_design(self) -> _core.Design:
        """The design, if it is still as it was fitted."""
        if not self.estimate.matches(self.design):
            raise Error(CHANGED)
        return self.design

    def check_table(self) -> None:
        """Before reading another column, make sure that the table's rows are still the ones fitted."""
        self.checked_design()
        coding = self.model.coding
        if coding is None or self.sample.source is None:
            return
        for label, numbers in gather([coding.formula], self.sample.source.again(), Options(IID)).values.items():
            earlier = self.sample.values[label]  # a view of the table itself has just passed the checksum
            if not np.may_share_memory(numbers, earlier) and not np.array_equal(numbers, earlier, equal_nan=True):
                raise Error(CHANGED)

    def used(self) -> Mask:
        if self.estimate.rows == len(self.y):
            return np.ones(len(self.y), bool)
        self.checked_design()
        return self.sample.used

    def residuals(self, unit: float = 1.0) -> Floats:
        """Over `unit`. The same sweep checks the rows."""
        residuals = self.estimate.residuals(self.design, unit)
        if residuals is None:
            raise Error(CHANGED)
        return residuals

    def fitted(self) -> Floats:
        fitted = self.residuals()
        return np.subtract(self.y, fitted, fitted)

    def recipe(self) -> Recipe:
        coding = self.model.coding
        if coding is None:
            return Recipe()
        effects = {}
        for number, key in enumerate(self.sample.effects):
            present = _core.present_levels(key.view, self.sample.used)
            labels = {name: levels[present] for name, levels in key.labels().items()}
            effects[key.name] = labels, self.estimate.effect_values(number, key.count)[present]
        formula = coding.formula
        return Recipe(formula.text, formula.dotted, coding.levels_by_label, *self.sample.time.names, effects)

    def keys_for(self, variance: Variance) -> VarianceKeys:
        """Another variance's keys, which every row used must have."""
        keys = self.sample.variance_keys(variance)
        if keys.keys:
            self.check_table()
        else:
            self.checked_design()
        for key in keys.keys:
            if key.has_missing:  # `used` may cost a sweep
                key.check_complete(self.sample.used, "Fit again with this vcov, which leaves those rows out.")
        return keys

    def varied(self, variance: Variance) -> "ResidentRows":
        """The same fit with another variance."""
        keys = self.keys_for(variance)
        estimate = _core.with_variance(self.sample.design(variance=keys), self.estimate, variance.number, variance.lags)
        return ResidentRows(self.sample, self.model, estimate, keys)


def setting_of(sample: Sample, keys: VarianceKeys) -> Setting:
    return Setting(
        sample.table.rows,
        keys.variance.kind,
        sample.weights.label if sample.weights else "",
        sample.table.library,
        keys.names,
        [key.name for key in sample.effects],
        sample.singletons,
        sample.time.step_if_used,
    )


def check_rows(rows: ResidentRows) -> None:
    """Say why a fit found no rows, or which were infinite."""
    if not rows.estimate.rows:
        raise Error(rows.sample.why_no_rows())
    if rows.estimate.saw_infinity:
        warn_of_infinity(rows.sample.count_infinite())


def fit_sample(sample: Sample, models: Sequence[Model]) -> list[ResidentRows]:
    """Runs the kernel. Each fit has yet to be concluded."""
    variance = sample.variance.variance
    specs = [model.variables for model in models]
    estimates = _core.fit(sample.design(variance=sample.variance), specs, variance.number, variance.lags)
    fits = [ResidentRows(sample, model, estimate) for model, estimate in zip(models, estimates)]
    check_rows(fits[0])
    return fits
