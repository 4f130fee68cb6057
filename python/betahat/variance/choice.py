"""What users pass as `vcov`."""

from dataclasses import dataclass, field
from typing import Any

from betahat.data.time import MAX_LAG
from betahat.errors import Error, check_whole, listed

MAX_CLUSTER_KEYS = 6  # each of the 2^m - 1 crossings is a sweep
KINDS = (
    "iid",
    "hc0",
    "hc1",
    "hc2",
    "hc3",
    "cluster",
    "newey_west",
    "driscoll_kraay",
)  # in the kernel's order
NAMED = {name: KINDS.index(name) for name in KINDS[:5]} | {"robust": KINDS.index("hc1")}


@dataclass(eq=False)
class Variance:
    kind: str
    keys: tuple[Any, ...] = ()
    lags: int = -1  # the default
    robust: bool = False  # asked for by that word, which in a panel model means clustered by entity
    number: int = field(init=False)  # of the kind, for the kernel

    def __post_init__(self) -> None:
        self.number = KINDS.index(self.kind)


BY_NAME = {name: Variance(KINDS[number], robust=name == "robust") for name, number in NAMED.items()}
IID = BY_NAME["iid"]


def as_variance(vcov: Any) -> Variance:
    if type(vcov) is str and vcov in BY_NAME:
        return BY_NAME[vcov]
    if isinstance(vcov, Variance):
        return vcov
    if isinstance(vcov, str) and vcov.lower() in NAMED:
        return BY_NAME[vcov.lower()]
    raise Error(
        f"vcov={vcov!r} is not known. Use one of {listed(NAMED)}, or bh.cluster('firm'), bh.newey_west() or "
        "bh.driscoll_kraay()."
    )


def cluster(*keys: Any) -> Variance:
    """Errors that allow any correlation within each group: Stata's `vce(cluster firm)`.

    Parameters
    ----------
    *keys : str or array
        Column names, or arrays with one value for each row. Several give multi-way clustering.

    Notes
    -----
    The factor is G/(G-1) (n-1)/(n-k), and t has G-1 degrees of freedom, with G the smallest count of clusters.
    """
    is_short_list = len(keys) == 1 and isinstance(keys[0], (list, tuple)) and 0 < len(keys[0]) <= 3
    if is_short_list and all(isinstance(key, str) for key in keys[0]):
        raise Error(f"Pass cluster keys one by one, as in bh.cluster({listed(keys[0])}); or ids as an array.")
    if not 1 <= len(keys) <= MAX_CLUSTER_KEYS:
        raise Error(f"bh.cluster takes 1 to {MAX_CLUSTER_KEYS} keys, as in bh.cluster('firm'), not {len(keys)}.")
    return Variance("cluster", keys)


def newey_west(lags: int | None = None) -> Variance:
    """Errors that allow for heteroskedasticity and autocorrelation: Stata's `newey`.

    Parameters
    ----------
    lags : int, optional
        Rows up to this many steps apart, by `time` within `entity`, get the weight 1 - j/(lags+1).
        The default is floor(4 (T/100)^(2/9)), with T the distinct times.
    """
    return Variance("newey_west", lags=-1 if lags is None else check_whole("lags", lags, 0, MAX_LAG))


def driscoll_kraay(lags: int | None = None) -> Variance:
    """Errors that allow for correlation across entities and over time: Stata's `xtscc`. It needs `time`.

    Parameters
    ----------
    lags : int, optional
        As for `newey_west`, which this applies to the scores summed by period.
    """
    return Variance("driscoll_kraay", lags=newey_west(lags).lags)
