"""A fit that sees each row once."""

import threading
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.api.fit import Fit
from betahat.data.columns import kind_of
from betahat.data.keys import Key, as_index
from betahat.errors import Error, check_option, counted, listed
from betahat.estimators.kernel import read_result
from betahat.estimators.messages import Faults
from betahat.estimators.result import Recipe, SampleInfo
from betahat.sample.arrays import array_formula, array_sample, check_names, numbered_names
from betahat.sample.spec import Options
from betahat.stored.forms import reading
from betahat.variance.base import Variance
from betahat.variance.cluster import Clustered
from betahat.variance.white import BY_NAME

FORMAT = 2  # which differs from format 1 only in that it has the `zone` of the cluster ids
_TWO_SWEEPS = "Write the rows to Parquet files and call bh.ols(formula, path), which reads them twice."


@dataclass(frozen=True)
class _Seen:
    """What the rows so far had in common, and their counts."""

    columns: list[str]
    outcome: str
    library: str
    weighting: str
    cluster: str
    cluster_kind: str  # empty until a cluster has been seen
    rows: int
    infinite: dict[str, int] = field(default_factory=dict)
    zone: str = ""  # of cluster ids that are times, where that is known

    @property
    def is_named(self) -> bool:
        return self.columns != numbered_names(len(self.columns))

    def joined(self, other: _Seen) -> _Seen:
        if len(other.columns) != len(self.columns):
            raise Error(f"X has {counted(len(other.columns), 'column')}, but had {len(self.columns):,} before.")
        differ = self.columns != other.columns
        if differ and self.is_named and other.is_named:
            raise Error(
                f"X has the columns {listed(other.columns)}, but had {listed(self.columns)} before. "
                "Pass the same columns in the same order."
            )
        if bool(self.weighting) != bool(other.weighting):
            raise Error("Some rows came with weights and some without. Pass weights= every time, or never.")
        if self.cluster_kind and other.cluster_kind not in ("", self.cluster_kind):
            raise Error(
                f"The cluster ids are of the kind '{other.cluster_kind}', but were '{self.cluster_kind}' before, "
                "so they cannot be matched. Store them alike."
            )
        if self.zone and other.zone not in ("", self.zone):
            raise Error(f"The cluster ids are times in {other.zone}, but were in {self.zone} before. Use one zone.")
        return _Seen(
            other.columns if differ and other.is_named else self.columns,
            self.outcome,
            self.library,
            self.weighting,
            self.cluster,
            self.cluster_kind or other.cluster_kind,
            self.rows + other.rows,
            dict(Counter(self.infinite) + Counter(other.infinite)) if other.infinite else self.infinite,
            self.zone or other.zone,
        )


class Accumulator:
    """A regression over rows that come a chunk at a time. It keeps none of them, and equals `ols_xy` on them all.

    Parameters
    ----------
    vcov : {"iid", "hc0", "hc1", "robust", "cluster"}
    intercept : bool
    names : list of str, optional
        Of X's columns. The default is a table's own, or x1, x2, ...

    Notes
    -----
    X may have 500 columns, or 50 with a robust or clustered variance. Clustering keeps (p + 2)(p + 3)/2 sums for
    each cluster, up to 512 MB. For rows that can be read twice, `ols` on a path is faster and has no such limits.

    Examples
    --------
    >>> import betahat as bh
    >>> bh.Accumulator().update([1, 2], [3, 5]).update([3], [7]).fit().coef.round(2)
    array([1., 2.])
    """

    __module__ = "betahat"  # a pickle names the public class, which stays put

    def __init__(self, vcov: str = "iid", intercept: bool = True, names: Any = None) -> None:
        kind = vcov.lower().replace("robust", "hc1") if isinstance(vcov, str) else None
        if kind in ("hc2", "hc3"):
            raise Error(f"vcov={vcov!r} needs each row's leverage, which one pass cannot give. {_TWO_SWEEPS}")
        if isinstance(vcov, Variance):
            raise Error(
                "An Accumulator's vcov is a name. To cluster, pass vcov='cluster' here and cluster= to update(). "
                f"For other variances: {_TWO_SWEEPS}"
            )
        check_option("vcov", kind or vcov, ("iid", "hc0", "hc1", "robust", "cluster"))
        self._kind, self._intercept = str(kind), bool(intercept)
        self._names = None if names is None else [names] if isinstance(names, str) else list(map(str, names))
        self._variance = BY_NAME.get(self._kind) or Clustered()
        self._sums: _core.Accumulator | None = None
        self._places: dict[Any, int] = {}  # of each cluster's id, among the sums
        self._lock = threading.RLock()
        if self._names is not None:
            self._new_sums(len(self._names))

    @property
    def _seen(self) -> _Seen | None:
        """It is kept with the sums, which change it in the same step, so Ctrl-C cannot leave the two at odds."""
        seen: _Seen | None = self._sums.record if self._sums else None
        return seen

    def update(self, X: Any, y: Any, weights: Any = None, cluster: Any = None) -> Accumulator:
        """Add rows, given as for `ols_xy`, and return the accumulator. If this fails, it is as it was.

        Parameters
        ----------
        X : (n, p) or (n,) array, or table
        y : (n,) array
        weights : (n,) array, optional
            Analytic weights, on one scale for all chunks.
        cluster : (n,) array, optional
            Numbers, text or dates, with `vcov="cluster"`. A cluster may be spread over any chunks.
        """
        if cluster is None and self._kind == "cluster":
            raise Error("With vcov='cluster', pass each row's id to update() as cluster=.")
        if cluster is not None and self._kind != "cluster":
            raise Error(f"cluster= would be ignored with vcov='{self._kind}'. Use Accumulator(vcov='cluster').")
        variance = self._variance if cluster is None else Clustered((cluster,))
        sample = array_sample(X, y, self._intercept, None, Options(variance, weights))
        chunk, coding = sample.chunk, sample.spec.models[0].coding
        arrangement = chunk.arrange(variance)
        name, kind, zone, ids = _ids(arrangement.groups[0]) if arrangement.groups else ("", "", "", [])
        names, outcome = coding.names[self._intercept :], coding.formula.outcome.label
        weighting, infinite = chunk.weights.label if chunk.weights else "", dict(chunk.count_infinite(in_values=False))
        added = _Seen(names, outcome, chunk.table.library, weighting, name, kind, chunk.table.rows, infinite, zone)

        def add(added: _Seen) -> None:
            earlier = self._seen
            seen, sums, places = self._admit(added, ids)
            if sums.update(chunk.design(arrangement=arrangement), places, seen):
                added = replace(added, infinite=dict(chunk.count_infinite(in_values=True)))
                sums.record = earlier.joined(added) if earlier else added

        self._locked(add, added)
        return self

    def merge(self, other: Accumulator) -> Accumulator:
        """Add the rows that another accumulator has seen, and return this one. The other does not change."""
        if not isinstance(other, Accumulator):
            raise Error(f"An Accumulator merges with another Accumulator, not with {type(other).__name__}.")
        for option, ours, theirs in (
            ("vcov", self._kind, other._kind),
            ("intercept", self._intercept, other._intercept),
            ("names", self._names or other._names, other._names or self._names),
        ):
            if ours != theirs:
                raise Error(f"Cannot merge {option}={theirs!r} into {option}={ours!r}. Make both accumulators alike.")

        def copied() -> tuple[_Seen, _core.Accumulator, list[Any]] | None:
            return (other._seen, other._sums.copy(), list(other._places)) if other._seen and other._sums else None

        def add(seen: _Seen, added: _core.Accumulator, ids: list[Any]) -> None:
            seen, sums, places = self._admit(seen, ids)
            sums.merge(added, places, seen)
            self._names = self._names or other._names

        if theirs_so_far := other._locked(copied):
            self._locked(add, *theirs_so_far)
        return self

    def fit(self) -> Fit:
        """The `Fit` on the rows so far. More can be added afterwards."""

        def solved() -> tuple[_Seen, _core.Regression]:
            seen = self._seen
            if seen is None or self._sums is None or not seen.rows:
                raise Error("The accumulator has no rows yet. Call update(X, y) first.")
            return seen, self._sums.fit(self._intercept, self._variance.kernel)

        seen, regression = self._locked(solved)
        names = ["Intercept"] * self._intercept + (self._names or seen.columns)
        info = SampleInfo(seen.rows, seen.library, seen.weighting)
        result = read_result(regression, names, seen.outcome, self._variance, info, [seen.cluster])
        Faults.of_fit(regression, result, Counter(seen.infinite)).warn()
        return Fit._without_rows(result, Recipe())

    def _locked[T](self, work: Callable[..., T], *arguments: Any) -> T:
        """In Python 3.14, Ctrl-C just as a `with` block starts would leave its lock held for good."""
        try:
            self._lock.acquire()
            return work(*arguments)
        finally:
            try:  # noqa: SIM105 - Ctrl-C could land in a call of suppress()
                self._lock.release()
            except RuntimeError:  # it was interrupted while waiting for the lock
                pass

    def _new_sums(self, columns: int) -> _core.Accumulator:
        if columns > (most := _core.Accumulator.most_columns(self._variance.kernel)):
            raise Error(
                f"With vcov='{self._kind}', an Accumulator takes up to {most} columns, not {columns:,}. {_TWO_SWEEPS}"
            )
        if self._names is not None:
            array_formula(tuple(check_names(self._names, columns)), "y", self._intercept)
        return _core.Accumulator(columns + 2, self._variance.kernel)

    def _admit(self, seen: _Seen, ids: list[Any]) -> tuple[_Seen, _core.Accumulator, NDArray[np.int64]]:
        """Refuse rows that do not go with the earlier ones, or else find their clusters' places."""
        seen = seen if self._seen is None else self._seen.joined(seen)
        sums = self._sums = self._sums if self._sums and self._seen else self._new_sums(len(seen.columns))
        fresh = [each for each in ids if each not in self._places]
        count = len(self._places) + len(fresh)
        if count > sums.most_clusters:
            raise Error(
                f"'{seen.cluster}' has {count:,} clusters, and with {counted(len(seen.columns), 'column')} an "
                f"Accumulator holds up to {sums.most_clusters:,}. {_TWO_SWEEPS}"
            )
        self._places.update(zip(fresh, range(len(self._places), count)))  # a place with no rows counts for nothing
        return seen, sums, np.fromiter(map(self._places.__getitem__, ids), np.int64, len(ids))

    def __repr__(self) -> str:
        return f"<Accumulator of {counted(self._seen.rows if self._seen else 0, 'row')}, vcov='{self._kind}'>"

    def __getstate__(self) -> dict[str, Any]:
        def dumped() -> tuple[dict[str, Any], dict[str, Any]]:
            values = {
                "options": {"vcov": self._kind, "intercept": self._intercept, "names": self._names},
                "seen": self._seen and asdict(self._seen),
                "clusters": list(self._places),
            }
            return values, self._sums.dump() if self._sums and self._seen else {}

        values, sums = self._locked(dumped)
        return {"version": FORMAT, "values": values, "sums": sums, "checksum": _checksum(values, sums)}

    def __setstate__(self, state: Any) -> None:
        with reading(state, "accumulator", FORMAT):
            values, sums = state["values"], state["sums"]
            if state["checksum"] != _checksum(values, sums):
                raise ValueError("its checksum does not match")
            Accumulator.__init__(self, **values["options"])
            self._places = {each: place for place, each in enumerate(values["clusters"])}
            if len(self._places) != (len(values["clusters"]) if self._kind == "cluster" else 0):
                raise ValueError("its cluster ids repeat, or have no use")
            if values["seen"] is not None:
                self._load(_Seen(**values["seen"]), sums)

    def _load(self, seen: _Seen, sums: dict[str, Any]) -> None:
        self._new_sums(len(seen.columns))  # checks the names
        self._sums = _core.Accumulator.load(len(seen.columns) + 2, self._variance.kernel, **sums)
        self._sums.record = seen
        if sums["tallies"][0] > seen.rows or (self._kind == "cluster" and sums["moments"][len(self._places) :].any()):
            raise ValueError("its counts do not agree")


def _ids(key: Key) -> tuple[str, str, str, list[Any]]:
    """A cluster key's name, kind and zone, and its levels as plain values that are equal whatever their storage."""
    levels = key.levels
    kind = kind_of(levels) if len(levels) else ""
    if kind == "date":
        dates = as_index(levels)
        return key.name, kind, str(getattr(dates, "tz", None) or ""), _spelled_dates(dates)
    if kind == "number" and levels.dtype.kind == "O":
        return key.name, kind, "", [int(each) if each % 1 == 0 else float(each) for each in levels]
    return key.name, kind, "", list(map(str, levels)) if kind == "other" else levels.tolist()


def _spelled_dates(dates: Any) -> list[str]:
    """Each by the local clock, and a period by its start. The second of two equal local times keeps its offset."""
    if not getattr(dates, "tz", None):
        return [each.isoformat() for each in (dates.to_timestamp() if dates.dtype.kind == "O" else dates)]
    local = dates.tz_localize(None)
    first = local.tz_localize(dates.tz, ambiguous=np.ones(len(dates), bool))
    return [(clock if instant == early else instant).isoformat() for clock, instant, early in zip(local, dates, first)]


def _checksum(values: dict[str, Any], sums: dict[str, Any]) -> int:
    checksum = zlib.crc32(ascii([values, [(name, each.shape) for name, each in sums.items()]]).encode())
    for each in sums.values():
        checksum = zlib.crc32(np.ascontiguousarray(each, "<f8").ravel().data, checksum)
    return checksum
