from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

def disable_nested_threads() -> None: ...
def in_ranges(work: Callable[[int, int], None], count: int, grain: int, /) -> None: ...
def thread_count() -> int: ...
def shared_seconds() -> float: ...
def set_thread_count(count: int, /) -> None: ...
def set_default_limit(limit: int, /) -> None: ...

# Descriptive statistics
def summarize(
    columns: list[NDArray[Any]], codes: NDArray[np.int32] | None, levels: int, shares: list[float], /
) -> NDArray[np.float64]: ...
def gram(columns: list[NDArray[Any]], /) -> tuple[NDArray[np.float64], bool]:
    """Cross-products of 1 and the columns, shifted and scaled, on the finite rows; and whether any was infinite."""

def tilted_gram(
    design: Design, basis: Basis, coef: NDArray[np.float64], /
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """With w = exp(coef'z) for the basis's columns z: the sum of w z z', and each row's w."""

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
def encode_whole(values: NDArray[Any], /) -> tuple[NDArray[np.int32], NDArray[np.int64], bool, Key] | None: ...
def encode_pairs(left: Key, right: Key, /) -> tuple[NDArray[np.int32], NDArray[np.int64], bool]: ...
def encode_numbers(values: NDArray[Any], dates: bool, /) -> tuple[NDArray[np.int32], NDArray[np.int64], bool]:
    """Each level is given as a row that has it."""

def encode_objects(values: NDArray[Any], /) -> tuple[NDArray[np.int32], NDArray[np.object_], bool] | None: ...
def numbers_with_nulls(chunks: list[tuple[Any, ...]], dtype: np.dtype[Any], /) -> NDArray[Any]: ...
def encode_text(
    chunks: list[tuple[Any, ...]], index_bytes: int, /
) -> tuple[NDArray[np.int32], NDArray[np.object_], bool]:
    """Each chunk is an Arrow array's length, its offset, its validity, its index, and a list of its other buffers."""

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
    # Read-only.
    first: NDArray[Any] | None
    second: NDArray[Any] | None
    codes: NDArray[np.int32] | None
    dummies: NDArray[np.int32] | None
    width: int
    roundoff: float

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
        slopes: list[tuple[list[tuple[NDArray[Any], float]], bool]] = ...,
        sparse_beside_effects: bool = False,
        yielding: list[int] = ...,
        left_out: NDArray[np.bool_] | None = None,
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

def stored_roundoff(values: NDArray[Any], /) -> float: ...
def present_levels(key: Key, used: NDArray[np.bool_] | None, /) -> NDArray[np.bool_]: ...
def usable_levels(design: Design, key: Key, /) -> NDArray[np.bool_]: ...
def find_usable(design: Design, /) -> NDArray[np.bool_]: ...
def count_reasons(left_out: NDArray[np.bool_], columns: list[NDArray[Any]], has_weights: bool, /) -> list[int]: ...
def drop_singletons(design: Design, /) -> tuple[NDArray[np.bool_], int]: ...
def combine_rows(design: Design, basis: Basis, coef: NDArray[np.float64], /) -> NDArray[np.float64]: ...
def quadratic_rows(
    design: Design, basis: Basis, columns: Sequence[int], form: NDArray[np.float64], /
) -> NDArray[np.float64]: ...
def group_means(
    design: Design, basis: Basis, /
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]: ...

# Solutions. The classes' attributes are read-only.
MAX_COLUMNS: int
LEVERAGE_SLACK: float

class Status(IntEnum):
    OK = 0
    NO_ROWS = 1
    TOO_FEW_ROWS = 2
    ONE_CLUSTER = 3
    NOT_CONVERGED = 4
    UNRESOLVED = 5
    NO_TIME = 6

class Model:
    def __init__(self, regressors: list[int], outcome: int) -> None: ...

class Job:
    cluster_key: int | None
    def sweep(self, design: Design, basis: Basis, /) -> NDArray[np.float64]: ...
    def merge(self, total: NDArray[np.float64], part: NDArray[np.float64]) -> None: ...

class Source:
    def __init__(
        self,
        design: Design,
        stream: Callable[[Basis, Job, int], NDArray[np.float64]] | None = None,
        keys: Design | None = None,
        one_row_each: list[bool] = ...,
    ) -> None: ...

class Solution:
    status: Status
    saw_infinity: bool
    n: float
    rows: int
    k: int
    has_intercept: bool
    # The rest need a status of OK.
    rank: int
    has_constant: bool
    coef: NDArray[np.float64]
    resid_norm: float
    total_norm: float
    within_norm: float
    outcome_scale: float
    outcome_size: float
    checksum: float
    level: float
    weight_unit: float
    scale: NDArray[np.float64]
    basis: Basis
    basis_to_x: NDArray[np.float64]
    bread: NDArray[np.float64]
    basis_coef: NDArray[np.float64]
    constant_coef: NDArray[np.float64]
    residual: NDArray[np.float64]
    score_columns: NDArray[np.float64]
    def relation(self) -> tuple[NDArray[np.float64], float, float]:
        """Where columns are omitted: a sum of the regressors that is zero, its constant, and its slack."""

    def checksum_of(self, design: Design, /) -> float: ...
    def residuals(self, design: Design, unit: float, /) -> tuple[NDArray[np.float64], float]:
        """The residuals over `unit`, and the design's checksum."""

    def leverage(self, design: Design, /) -> NDArray[np.float64]: ...

def solve(source: Source, models: list[Model], /) -> list[Solution]: ...
def absorbed_products(design: Design, /) -> NDArray[np.float64] | None:
    """Of the terms net of the effects, with weights that add up to 1; None if the effects do not converge."""

class TwoStage:
    def __init__(self, source: Source, model: Model, endogenous: int, excluded: list[int], /) -> None: ...
    ordinary: Solution
    first_stages: list[Solution]
    structural: Solution | None
    def reduced_form(self, weights: Sequence[float], is_null_imposed: bool, /) -> Solution: ...

def held_out_errors(design: Design, model: Model, folds: Key, /) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Each row's error, and each fold's rank."""

# Variances
class Variance: ...

def classical() -> Variance: ...
def white(small_sample: bool, leverage_power: int) -> Variance: ...
def clustered(
    repair: Callable[[NDArray[np.float64], NDArray[np.float64]], NDArray[np.float64] | None], /
) -> Variance: ...
def jackknife() -> Variance: ...
def are_nested(design: Design, /) -> list[bool]:
    """Whether each effect is, in the first cluster key."""

def weighted_sums(
    rows: NDArray[np.float64], values: Sequence[float], seed: int, enumerates: bool, first: int, count: int, /
) -> NDArray[np.float64]:
    """For each of some draws, the sum of the rows, each times one of the values."""

def newey_west(lags: int | None, /) -> Variance: ...
def driscoll_kraay(lags: int | None, /) -> Variance: ...

class AbsorbedEffect:
    is_present: NDArray[np.bool_]
    levels: int
    counted: int
    is_nested: bool
    slopes: list[int]

class Regression:
    solution: Solution
    status: Status
    floor: float
    factor: float
    undetermined: list[int]
    cancelled: int
    coef: NDArray[np.float64]
    se: NDArray[np.float64]
    basis_vcov: NDArray[np.float64]
    df: float
    df_resid: float
    groups: list[int]
    lags: int
    leverage_one: int
    repaired: bool
    absorbed: int
    effects: list[AbsorbedEffect]
    def is_uneventful(self, rows: int, /) -> bool: ...
    def effect_values(self, effect: int, /) -> NDArray[np.float64]:
        """A row for each level in use: its level, and then its orthogonal slopes."""

    def effect_relation(self, effect: int, /) -> NDArray[np.float64]: ...
    def slope_records(self, effect: int, /) -> NDArray[np.float64]: ...

def with_variance(source: Source, solutions: Sequence[Solution], variance: Variance, /) -> list[Regression]: ...
def scores_by_cluster(
    source: Source, solution: Solution, key: int, residuals: NDArray[np.float64], /
) -> tuple[NDArray[np.float64], float]:
    """For each level of a cluster key and each residual e, the sum of w e z in the basis; and the rows' checksum."""

def grams_by_cluster(source: Source, solution: Solution, key: int, /) -> NDArray[np.float64]:
    """For each level of a cluster key, the sum of w z z' over its rows, in the basis."""

def fit_arrays(
    x: NDArray[Any], y: NDArray[Any], intercept: bool, variance: Variance, left_out: NDArray[np.bool_], /
) -> Regression | None:
    """None unless they are a matrix and a vector of float64, and the variance needs no keys."""

class Accumulator:
    record: Any  # which `update` and `merge` replace as they succeed
    most_clusters: int
    def __init__(self, variables: int, variance: Variance, /) -> None: ...
    def update(self, design: Design, places: NDArray[np.int64], record: Any, /) -> bool:
        """Whether a row held infinity."""

    def merge(self, other: Accumulator, places: NDArray[np.int64], record: Any, /) -> None: ...
    def fit(self, intercept: bool, variance: Variance, /) -> Regression: ...
    def copy(self) -> Accumulator: ...
    def dump(self) -> dict[str, NDArray[np.float64]]: ...
    @staticmethod
    def load(variables: int, variance: Variance, **arrays: NDArray[np.float64]) -> Accumulator: ...
    @staticmethod
    def most_columns(variance: Variance, /) -> int: ...

# Many regressions. The design's last term is the outcome.
class Request:
    def __init__(
        self,
        intercept: bool,
        variance: Variance,
        least_rows: int,
        residuals: bool,
        aliases: bool,
        advance: Callable[[int], None] | None,
        /,
    ) -> None: ...

class Stack:
    coef: NDArray[np.float64]
    se: NDArray[np.float64]
    resid_norm: NDArray[np.float64]
    total_norm: NDArray[np.float64]
    resid: NDArray[np.float64]
    aliases: NDArray[np.float64]
    n: NDArray[np.int32]
    df_resid: NDArray[np.int32]
    df: NDArray[np.int32]
    status: NDArray[np.uint8]
    has_constant: NDArray[np.uint8]
    omitted: int
    leverage_one: int
    repaired: int
    cancelled: int
    saw_infinity: bool

class Windows:
    def __init__(self, line: Design, length: int, gap: int, entity: Key | None, pooled: Key | None, /) -> None: ...
    def bounds(self) -> NDArray[np.int64]: ...

def checksum(design: Design, /) -> float: ...
def predict_rows(
    design: Design,
    key: Key,
    fit_of_level: Key,
    coef: NDArray[np.float64],
    intercept: bool,
    aliases: NDArray[np.float64],
    /,
) -> tuple[NDArray[np.float64], int, int, bool]: ...
def fit_groups(design: Design, by: Key, request: Request, /) -> Stack: ...
def fit_blocks(design: Design, count: int, request: Request, /) -> Stack: ...
def fit_windows(design: Design, windows: Windows, request: Request, /) -> Stack: ...
def fit_outcomes(design: Design, outcomes: NDArray[Any], request: Request, /) -> Stack: ...

class MeanCoefficients:
    coef: NDArray[np.float64]
    se: NDArray[np.float64]
    spread: NDArray[np.float64]
    vcov: NDArray[np.float64]  # in units of the spreads

def mean_coefficients(coef: NDArray[np.float64], times: NDArray[np.int64], lags: int, /) -> MeanCoefficients: ...
