"""One table's rows as a spec reads them."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from betahat import _core
from betahat.data.columns import Mask, Numbers
from betahat.data.keys import Key, cross
from betahat.data.table import Table
from betahat.errors import Error
from betahat.formula.conditions import subset_mask
from betahat.formula.evaluate import Columns, Evaluator
from betahat.formula.expressions import Expression
from betahat.formula.parse import Formula
from betahat.formula.spellings import our_spelling
from betahat.sample.spec import Spec
from betahat.sample.weights import read_weights
from betahat.variance.base import Arrangement, Variance

_UNARRANGED = Arrangement()


class Chunk:
    """A row is usable if it is in the subset and has all of `keys`, which `mask` tells, and the kernel finds its
    values and weight so."""

    is_sparse = False  # whether the spec's dummies stay sparse beside the effects

    def __init__(self, spec: Spec, evaluator: Evaluator) -> None:
        self.spec, self.evaluator, self.table, self.time = spec, evaluator, evaluator.table, evaluator.time
        for formula in spec.formulas:
            for name in formula.columns:
                if name not in self.table and (ours := our_spelling(name, self.table.names)):
                    raise Error(f"The data has no column '{name}'. For Stata's {name}, write {ours}.")
                self.table.place_of(name)
        self.values: dict[Expression, Numbers] = {}
        self.factors: dict[Expression, Key] = {}
        for formula in spec.formulas:
            self.values[formula.outcome] = evaluator.values(formula.outcome).numbers
            for each in formula.regressors:
                if evaluator.is_factor(each) if spec.levels is None else each in spec.levels:
                    self.factors[each] = evaluator.key(each)
                else:
                    self.values[each] = evaluator.values(each).numbers
        first = spec.formulas[0]
        self.values |= {each: evaluator.values(each).numbers for each in first.slope_variables}
        # No checksum covers the slopes' variables, so they are copied, as the keys' codes are.
        copies = {each: (self.values[each].copy(), evaluator.values(each).roundoff) for each in first.slope_variables}
        self.slopes = [([copies[each] for each in own.variables], own.has_level) for own in first.slopes]
        self.effects = self._own_effects = [cross(list(map(evaluator.key, effect))) for effect in first.effects]
        if spec.effects is not None:
            self.effects = [known.recode(key) for known, key in zip(spec.effects, self.effects)]
        self.subset = subset_mask(evaluator, spec.options.subset)
        self.weights = read_weights(evaluator, spec.options, self.subset)
        self.frequency = spec.options.freq is not None
        self.required = [self.table.key_of(each, "by") for each in spec.required]
        self._variance_keys = self._keys_of(spec.options.variance)
        self.keys = [*self.factors.values(), *self.required, *self.effects, *self._variance_keys]
        self.mask = self.subset
        for key in self.keys:
            if key.has_missing:
                self.mask = key.codes >= 0 if self.mask is None else self.mask & (key.codes >= 0)
        if self.effects:  # they need a mask that holds exactly the rows used
            self.mask = self.used
            self._check_effects(spec.options.variance, self._variance_keys)

    @staticmethod
    def read(spec: Spec, table: Table) -> Chunk:
        return Chunk(spec, spec.options.evaluator(table))

    def changed_to(self, **attributes: object) -> Chunk:
        """A copy with these attributes."""
        other = Chunk.__new__(Chunk)
        vars(other).update(vars(self), **attributes)
        return other

    def restricted(self, used: Mask) -> Chunk:
        """A copy that uses only these of the usable rows."""
        return self.changed_to(mask=used, used=used)

    @cached_property
    def used(self) -> Mask:
        return _core.find_usable(self._values_design())

    @property
    def effect_names(self) -> list[list[str]]:
        """For each effect: its name, which is empty if it has no level, and then those of its slopes."""
        names = [[key.name] for key in self.effects]
        for own, slopes in zip(names, self.spec.formulas[0].slopes):
            own[:] = [own[0] * slopes.has_level, *(f"{own[0]}[{each.label}]" for each in slopes.variables)]
        return names

    def levels_used(self, key: Key) -> Mask:
        """For each of a key's levels, whether a row that is used has it."""
        return _core.usable_levels(self._values_design(), key.view)

    def _values_design(self) -> _core.Design:
        return self.design(list(self.values.values()), effects=())

    @cached_property
    def terms(self) -> list[Columns]:
        """The design's columns, which need the spec to know its factors' levels."""
        return self.spec.terms(self.evaluator)

    def variable(self, number: int) -> Numbers:
        """One of the design's variables, such as an outcome. Rows that are left out may hold anything."""
        for model in self.spec.models:
            if model.outcome_variable == number:
                return self.values[model.formula.outcome]
        design = self.design(self.terms, effects=())
        plain = _core.Basis(np.ones(design.variables), np.zeros(design.variables), [])
        values: Numbers = _core.combine_rows(design, plain, np.eye(1, design.variables + 1, number))[0]
        return values

    def design(
        self,
        terms: Sequence[Columns] | None = None,
        arrangement: Arrangement = _UNARRANGED,
        effects: Sequence[Key] | None = None,
        left_out: Mask | None = None,
    ) -> _core.Design:
        """The rows as the kernel takes them, by default with the spec's own terms and effects.

        A fit's first sweep marks in `left_out`, which must be all False, the rows that it cannot use.
        """
        effects = self.effects if effects is None else effects
        return _core.Design(
            rows=self.table.rows,
            terms=list(self.terms if terms is None else terms),
            weights=self.weights.values if self.weights else None,
            frequency=self.frequency,
            mask=self.mask,
            effects=[key.view for key in effects],
            clusters=[key.view for key in arrangement.groups],
            period_times=arrangement.period_times,
            times=arrangement.times,
            time_order=arrangement.time_order,
            slopes=self.slopes if effects else [],
            sparse_beside_effects=self.is_sparse and terms is None,
            yielding=self.spec.yielding if terms is None else [],
            left_out=left_out,
        )

    def variance_keys(self, variance: Variance) -> list[Key]:
        """The keys that a variance needs. If it is not the spec's own, every row used must have them."""
        if variance is self.spec.options.variance:
            return self._variance_keys
        keys = self._keys_of(variance)
        for key in keys:
            if key.has_missing:  # `used` may cost a sweep
                key.check_complete(self.used, "Fit again with this vcov, which leaves those rows out.")
        self._check_effects(variance, keys)
        return keys

    def _check_effects(self, variance: Variance, keys: list[Key]) -> None:
        if self.effects and variance.refits and keys:
            columns = [sum(map(bool, names)) for names in self.effect_names]
            variance.check_effects(self.design([], Arrangement(keys)), self.effects, columns)

    def _keys_of(self, variance: Variance) -> list[Key]:
        variance.check_applies(self.time, self.frequency, len(self.effects))
        return variance.required_keys(self.time)

    def arrange(self, variance: Variance) -> Arrangement:
        return variance.arrange(self.time, self.variance_keys(variance))

    def count_infinite(self, in_values: bool) -> Counter[str]:
        """The rows in which each key is infinite; and each value, if the kernel has met any.

        A column that is so only outside the subset has a count of zero.
        """
        effects = [self.evaluator.key(each) for effect in self.spec.formulas[0].effects for each in effect]
        rows = slice(None) if self.subset is None else self.subset
        numbers = self._numbers() if in_values else {}
        marks = {label: np.isinf(values) for label, values in numbers.items()}
        counts = {label: int(each[rows].sum()) for label, each in marks.items() if each.any()}
        for key in (*self.keys, *effects, *self.time.keys_read):
            if key.infinite:
                counts[key.name] = min(key.infinite, int((key.codes[rows] < 0).sum()))
        return Counter(counts)

    def count_lost(self) -> Counter[str]:
        """The rows that each column alone would cost."""
        lost = {label: int((~np.isfinite(numbers)).sum()) for label, numbers in self._numbers().items()}
        lost |= {key.name: int((key.codes < 0).sum()) for key in self.keys}
        if self.weights:
            lost[self.weights.name] += int((self.weights.values == 0).sum())
        return Counter(lost | ({} if self.subset is None else {"subset": int((~self.subset).sum())}))

    def count_reasons(self, formula: Formula, left_out: Mask) -> Counter[str]:
        """The rows that are left out, each under its first reason. Singletons have none here."""
        counts = Counter({"subset": 0 if self.subset is None else len(left_out) - int(np.count_nonzero(self.subset))})
        keys = [*self._own_effects, *self._variance_keys, *self.required]
        reasons: list[tuple[str, Key | Numbers]] = [
            (formula.outcome.label, self.values[formula.outcome]),
            *((each.label, self.factors.get(each) or self.values[each]) for each in formula.regressors),
            *((each.label, self.values[each]) for each in formula.slope_variables),
            *((key.name, key) for key in keys),
        ]
        columns = [
            (label, each.codes if isinstance(each, Key) else each)
            for label, each in reasons
            if (each.has_missing if isinstance(each, Key) else each.dtype.kind == "f")
        ]
        columns += [("weights", self.weights.values)] if self.weights else []
        rows = left_out if self.subset is None else left_out & self.subset
        found = _core.count_reasons(rows, [each for _, each in columns], bool(self.weights))
        for (label, _), count in zip(columns, found):
            counts[label] += count
        return counts

    def _numbers(self) -> dict[str, Numbers]:
        labelled = {each.label: numbers for each, numbers in self.values.items()}
        return labelled | ({self.weights.name: self.weights.values} if self.weights else {})
