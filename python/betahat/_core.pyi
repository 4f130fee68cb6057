from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

def stay_alone() -> None: ...
def thread_count() -> int: ...
def set_thread_count(count: int, /) -> None: ...

# Descriptive statistics
def summarize(
    columns: list[NDArray[Any]], codes: NDArray[np.int32] | None, levels: int, shares: list[float], /
) -> NDArray[np.float64]: ...
def gram(columns: list[NDArray[Any]], /) -> tuple[NDArray[np.float64], bool]:
    """Cross-products of 1 and the columns, shifted and scaled, on the finite rows; and whether any was infinite."""

def winsorize(
    columns: list[NDArray[Any]],
    codes: NDArray[np.int32] | None,
    levels: int,
    lower: float,
    upper: float,
    trim: bool,
    /,
) -> tuple[list[NDArray[np.float64]], list[int]]: ...

# Keys
def encode_whole(values: NDArray[Any], /) -> tuple[NDArray[np.int32], NDArray[np.int64], bool] | None: ...
def encode_pairs(left: Key, right: Key, /) -> tuple[NDArray[np.int32], NDArray[np.int64], bool]: ...
def encode_numbers(values: NDArray[Any], dates: bool, /) -> tuple[NDArray[np.int32], NDArray[np.int64], bool]:
    """Each level is given as a row that has it."""

def encode_objects(values: NDArray[Any], /) -> tuple[NDArray[np.int32], NDArray[np.object_], bool] | None: ...
def numbers_with_nulls(chunks: list[tuple[Any, ...]], dtype: np.dtype[Any], /) -> NDArray[Any]: ...
def encode_text(chunks: list[tuple[Any, ...]], large: bool, /) -> tuple[NDArray[np.int32], NDArray[np.object_], bool]:
    """Each chunk is an Arrow array's length, its offset, and its buffers."""

def count_levels(codes: NDArray[np.int32], levels: int, mask: NDArray[np.bool_] | None, /) -> NDArray[np.int64]: ...
def group_rows(codes: NDArray[np.int32], levels: int, /) -> tuple[NDArray[np.int64], NDArray[np.uint32] | None]: ...

# Rows in time. A line is a design that has `times`.
def place_in_time(
    entity: Key | None, periods: Key, steps: NDArray[np.int64], stride: int, /
) -> tuple[NDArray[np.int64], int]:
    """Each row's time, and their `least_step` in the rows' own order."""

def least_step(line: Design, /) -> int: ...
def earlier_rows(line: Design, steps: int, /) -> NDArray[np.int32]: ...
def take_rows(values: NDArray[Any], sources: NDArray[np.int32], absent: float, /) -> NDArray[np.float64]: ...

# Instruction sets
def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def use_instruction_set(name: str, /) -> None: ...

# Designs: views of one chunk of rows. Variable 0 is the constant; the terms' columns follow.
class Key:
    def __init__(self, codes: NDArray[np.int32], levels: int, /) -> None: ...

class Term:
    def __init__(
        self,
        first: NDArray[Any] | None = None,
        second: NDArray[Any] | None = None,
        centres: tuple[float, float] = ...,
        factor: Key | None = None,
        dummies: NDArray[np.int32] | None = None,
        width: int = 1,
        roundoff: float = ...,
    ) -> None: ...
    @property
    def width(self) -> int: ...

class Design:
    def __init__(
        self,
        rows: int,
        terms: Sequence[Term | NDArray[Any]],
        weights: NDArray[Any] | None = None,
        frequency: bool = False,
        mask: NDArray[np.bool_] | None = None,
        effects: list[Key] = ...,
        clusters: list[Key] = ...,
        period_times: NDArray[np.int64] | None = None,
        times: NDArray[np.int64] | None = None,
        time_order: NDArray[np.uint32] | None = None,
    ) -> None: ...
    @property
    def variables(self) -> int: ...

class Basis:
    def __init__(
        self,
        scale: NDArray[np.float64],
        offset: NDArray[np.float64],
        derived: list[tuple[int, NDArray[np.float64]]],
        /,
    ) -> None: ...

def term_parts(term: Term, /) -> tuple[Any, Any, Any, Any, float]: ...
def stored_roundoff(values: NDArray[Any], /) -> float: ...
def present_levels(key: Key, used: NDArray[np.bool_] | None, /) -> NDArray[np.bool_]: ...
def usable_levels(design: Design, key: Key, /) -> NDArray[np.bool_]: ...
def find_usable(design: Design, /) -> NDArray[np.bool_]: ...
def drop_singletons(design: Design, /) -> tuple[NDArray[np.bool_], int]: ...
def combine_rows(design: Design, basis: Basis, coef: NDArray[np.float64], /) -> NDArray[np.float64]: ...
def quadratic_rows(
    design: Design, basis: Basis, columns: Sequence[int], form: NDArray[np.float64], /
) -> NDArray[np.float64]: ...
def group_means(
    design: Design, basis: Basis, /
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]: ...

# Fits
MAX_COLUMNS: int

class Job:
    @property
    def cluster_key(self) -> int | None: ...
    def sweep(self, design: Design, basis: Basis, /) -> NDArray[np.float64]: ...
    def merge(self, total: NDArray[np.float64], part: NDArray[np.float64]) -> None: ...

class Accumulator:
    def __init__(self, variables: int, kind: int, /) -> None: ...
    def update(self, design: Design, places: NDArray[np.int64], /) -> bool: ...
    def merge(self, other: Accumulator, places: NDArray[np.int64], /) -> None: ...
    def fit(self, intercept: bool, kind: int, /) -> Estimate: ...
    def copy(self) -> Accumulator: ...
    def dump(self) -> dict[str, NDArray[np.float64]]: ...
    @staticmethod
    def load(variables: int, kind: int, **arrays: NDArray[np.float64]) -> Accumulator: ...
    @staticmethod
    def most_columns(kind: int, /) -> int: ...
    @property
    def most_clusters(self) -> int: ...

class Estimate:
    # Read-only. Those from `rank` on need a solution.
    status: int
    saw_infinity: bool
    n: float
    rows: int
    k: int
    clusters: list[int]
    df: float
    se: NDArray[np.float64]
    rank: int
    coef: NDArray[np.float64]
    resid_length: float
    total_length: float
    within_length: float
    outcome_scale: float
    outcome_size: float
    basis: Basis
    residual: NDArray[np.float64]
    def headline(self) -> tuple[NDArray[np.float64], NDArray[np.float64], float] | None: ...
    def faults(self) -> tuple[int, int, bool]:
        """The status, the rows of leverage 1, and whether the variance was repaired."""

    def numbers(
        self,
    ) -> tuple[Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any]:
        """The fields of a `Result`, from `coef` to `absorbed`."""

    def effect_counts(self) -> list[tuple[int, int, bool]]: ...
    def effect_values(self, effect: int, levels: int, /) -> NDArray[np.float64]: ...
    def moved_to(self, design: Design, /) -> Estimate: ...
    def matches(self, design: Design, /) -> bool: ...
    def residuals(self, design: Design, unit: float, /) -> NDArray[np.float64] | None:
        """None if the design no longer matches."""

    def leverage(self, design: Design, /) -> NDArray[np.float64]: ...

def set_repair(function: Callable[[NDArray[np.float64], NDArray[np.float64]], NDArray[np.float64] | None], /) -> None:
    """Hand over the function that takes the negative eigenvalues out of a multi-way cluster variance."""

def fit(
    design: Design,
    models: Sequence[tuple[Sequence[int], int]],
    kind: int = 0,
    lags: int = -1,
    stream: Callable[[Basis, Job, int], NDArray[np.float64]] | None = None,
    keys: Design | None = None,
) -> list[Estimate]: ...
def with_variance(
    design: Design,
    estimate: Estimate,
    kind: int,
    lags: int = -1,
    stream: Callable[[Basis, Job, int], NDArray[np.float64]] | None = None,
    keys: Design | None = None,
) -> Estimate: ...
def held_out_errors(
    design: Design, regressors: list[int], outcome: int, folds: Key, /
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Each row's error, and each fold's rank."""

# Plain arrays. `x` is a matrix or a tuple of columns. None is the answer to anything else.
def fit_arrays(
    x: Any, y: Any, weights: Any, intercept: bool, kind: int, clusters: tuple[Key, ...], /
) -> Estimate | None: ...
def array_design(x: Any, y: Any, weights: Any, /) -> Design | None: ...
def predict_arrays(x: Any, coef: NDArray[np.float64], intercept: bool, /) -> NDArray[np.float64] | None: ...

# Inference
def inverse_form(values: NDArray[np.float64], vcov: NDArray[np.float64], /) -> float: ...
def map_variance(
    shares: NDArray[np.float64], scale: NDArray[np.float64], unit: float, vcov: NDArray[np.float64], /
) -> NDArray[np.float64]: ...

# Many regressions. The design's last term is the outcome, and each call returns the arrays of a stack.
class Request:
    def __init__(
        self,
        intercept: bool,
        kind: int,
        lags: int,
        least_rows: int,
        residuals: bool,
        advance: Callable[[int], None] | None,
        /,
    ) -> None: ...

def fit_groups(design: Design, by: Key, request: Request, /) -> dict[str, Any]: ...
def fit_blocks(design: Design, count: int, request: Request, /) -> dict[str, Any]: ...
def fit_windows(design: Design, line: Design, window: int, request: Request, /) -> dict[str, Any]: ...
def fit_outcomes(design: Design, outcomes: NDArray[Any], request: Request, /) -> dict[str, Any]: ...
def mean_coefficients(
    coef: NDArray[np.float64], times: NDArray[np.int64], lags: int, /
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """The means, their errors, each one's spread, and their variance in units of those."""
