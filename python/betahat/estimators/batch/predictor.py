"""What many regressions keep in order to be applied to other rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from betahat.data.columns import Floats
from betahat.data.keys import Key
from betahat.estimators.ols import Fitted, recipe_of
from betahat.estimators.result import Recipe, Result
from betahat.formula.evaluate import Evaluator
from betahat.sample.chunk import Chunk

ALIAS_FIELDS = 5  # of the kernel's table of alias terms, in which the first is the regression's number

type Record = tuple[Result, Recipe]
type Records = Callable[[Iterable[int]], Iterator[Record]]  # of the regressions with these rising numbers


@dataclass(frozen=True, eq=False)
class Predictor:
    """Absorbed effects have too many values to stack, so with those each regression predicts from its own record."""

    recipe: Recipe  # of the shared columns
    time_step: str
    coef: Floats  # as the kernel gave them, so also where a base level is lacking
    aliases: Floats  # what a row must satisfy for a regression with omitted columns to determine it
    records: Records | None = None  # only where there are effects

    @staticmethod
    def of(chunk: Chunk, coef: Floats, aliases: Floats, member: Callable[[int], Fitted]) -> Predictor:
        records = partial(records_of, member) if chunk.effects else None
        recipe = recipe_of(chunk, chunk.spec.models[0].coding)
        return Predictor(recipe, chunk.time.step_if_used, coef, aliases, records)

    @staticmethod
    def joined(parts: Sequence[Predictor]) -> Predictor:
        """The regressions of the parts, one after another."""
        starts = np.cumsum([0, *(len(part.coef) for part in parts)])
        aliases = [part.aliases + start * np.eye(1, ALIAS_FIELDS) for part, start in zip(parts, starts)]
        return replace(parts[0], coef=np.concatenate([part.coef for part in parts]), aliases=np.concatenate(aliases))


def records_of(member: Callable[[int], Fitted], numbers: Iterable[int]) -> Iterator[Record]:
    return ((fitted.result, fitted.recipe()) for fitted in map(member, numbers))


class HeldOut(NamedTuple):
    """The rows that follow their windows."""

    predictor: Predictor
    evaluator: Evaluator
    window: Key  # each row's regression, or missing where that was not fitted
