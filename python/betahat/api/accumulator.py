"""A fit that sees each row once."""

import threading
import zlib
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, get_type_hints

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.api.fit import Fit
from betahat.api.state import check_version, is_of
from betahat.data.columns import kind_of
from betahat.data.keys import Key
from betahat.errors import Error, check_option, counted, listed
from betahat.estimators.arrays import ArrayDesign, array_model, check_names, numbered_names
from betahat.estimators.outcome import Setting, read_estimate, warn_of_omitted
from betahat.estimators.result import Recipe
from betahat.estimators.sample import Options, warn_of_infinity
from betahat.variance.choice import BY_NAME, KINDS, Variance

VERSION = 1
_NOTHING = np.empty(0, np.int64)
_TWO_SWEEPS = "Write the rows to Parquet files and call bh.ols(formula, path), which reads them twice."


@dataclass(slots=True)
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

    @property
    def is_named(self) -> bool:
        return self.columns != numbered_names(len(self.columns))

    def joined(self, other: "_Seen") -> "_Seen":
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
        return _Seen(
            other.columns if differ and other.is_named else self.columns,
            self.outcome,
            self.library,
            self.weighting,
            self.cluster,
            self.cluster_kind or other.cluster_kind,
            self.rows + other.rows,
            dict(Counter(self.infinite) + Counter(other.infinite)) if other.infinite else self.infinite,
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
        self._seen: _Seen | None = None
        self._sums: _core.Accumulator | None = None
        self._places: dict[Any, int] = {}  # of each cluster's id, among the sums
        self._lock = threading.Lock()
        if self._names is not None:
            self._new_sums(len(self._names))

    def update(self, X: Any, y: Any, weights: Any = None, cluster: Any = None) -> "Accumulator":
        """Add rows, given as for `ols_xy`. If this fails, the accumulator is as it was.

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
        variance = BY_NAME[self._kind] if cluster is None else Variance("cluster", (cluster,))
        given = ArrayDesign(X, y, self._intercept, Options(variance, weights))
        name, kind, ids = ("", "", []) if cluster is None else _ids(given.sample.variance.keys[0])
        weighting = given.sample.weights.label if weights is not None and given.sample.weights else ""
        seen = _Seen(
            given.names[self._intercept :], given.outcome, given.library, weighting, name, kind, given.rows, {}
        )
        with self._lock:
            seen, sums, places = self._admit(seen, ids)
            infinite = sums.update(given.design, places)
            self._seen, self._sums = seen, sums
            if infinite:
                self._seen = seen.joined(replace(seen, rows=0, infinite=given.sample.count_infinite()))
        return self

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add the rows that another accumulator has seen. That one does not change."""
        if not isinstance(other, Accumulator):
            raise Error(f"An Accumulator merges with another Accumulator, not with {type(other).__name__}.")
        for option, ours, theirs in (
            ("vcov", self._kind, other._kind),
            ("intercept", self._intercept, other._intercept),
            ("names", self._names or other._names, other._names or self._names),
        ):
            if ours != theirs:
                raise Error(f"Cannot merge {option}={theirs!r} into {option}={ours!r}. Make both accumulators alike.")
        with other._lock:
            if other._seen is None or other._sums is None:
                return self
            seen, added, ids = other._seen, other._sums.copy(), list(other._places)
        with self._lock:
            seen, sums, places = self._admit(seen, ids)
            sums.merge(added, places)
            self._seen, self._sums, self._names = seen, sums, self._names or other._names
        return self

    def fit(self) -> Fit:
        """The regression on the rows so far. More can be added afterwards."""
        with self._lock:
            seen = self._seen
            if seen is None or self._sums is None or not seen.rows:
                raise Error("The accumulator has no rows yet. Call update(X, y) first.")
            estimate = self._sums.fit(self._intercept, KINDS.index(self._kind))
        if estimate.saw_infinity:
            warn_of_infinity(seen.infinite)
        model = array_model(self._names or seen.columns, seen.outcome, _NOTHING, self._intercept)
        setting = Setting(seen.rows, self._kind, seen.weighting, seen.library, [seen.cluster] * bool(seen.cluster))
        if headline := estimate.headline():
            return Fit._deferred(headline, partial(read_estimate, estimate, model, setting), None, Recipe())
        result = read_estimate(estimate, model, setting)
        warn_of_omitted(result)
        return Fit(result)

    def _new_sums(self, columns: int) -> _core.Accumulator:
        kind = KINDS.index(self._kind)
        if columns > (most := _core.Accumulator.most_columns(kind)):
            raise Error(
                f"With vcov='{self._kind}', an Accumulator takes up to {most} columns, not {columns:,}. {_TWO_SWEEPS}"
            )
        if self._names is not None:
            array_model(check_names(self._names, columns), "y", np.empty(0), self._intercept)
        return _core.Accumulator(columns + 2, kind)

    def _admit(self, seen: _Seen, ids: list[Any]) -> tuple[_Seen, _core.Accumulator, NDArray[np.int64]]:
        """Refuse rows that do not go with the earlier ones, or else find their clusters' places."""
        seen = seen if self._seen is None else self._seen.joined(seen)
        sums = self._sums or self._new_sums(len(seen.columns))
        if not ids:
            return seen, sums, _NOTHING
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
        with self._lock:
            values = {
                "options": {"vcov": self._kind, "intercept": self._intercept, "names": self._names},
                "seen": self._seen and asdict(self._seen),
                "clusters": list(self._places),
            }
            sums = self._sums.dump() if self._sums else {}
        return {"version": VERSION, "values": values, "sums": sums, "checksum": _checksum(values, sums)}

    def __setstate__(self, state: Any) -> None:
        check_version(state, "accumulator", VERSION)
        try:
            values, sums = state["values"], state["sums"]
            if state["checksum"] != _checksum(values, sums):
                raise ValueError("its checksum does not match")
            Accumulator.__init__(self, **values["options"])
            self._places = {each: place for place, each in enumerate(values["clusters"])}
            if len(self._places) != (len(values["clusters"]) if self._kind == "cluster" else 0):
                raise ValueError("its cluster ids repeat, or have no use")
            if values["seen"] is not None:
                self._load(_Seen(**values["seen"]), sums)
        except (AttributeError, KeyError, TypeError, ValueError, IndexError) as error:
            cause = error if type(error) is ValueError else "a field is missing or of the wrong type"
            raise Error(f"The stored accumulator is damaged: {cause}. Store it again.") from error

    def _load(self, seen: _Seen, sums: dict[str, Any]) -> None:
        if not all(is_of(getattr(seen, name), hint) for name, hint in get_type_hints(_Seen).items()):
            raise TypeError
        self._new_sums(len(seen.columns))  # checks the names
        self._seen = seen
        self._sums = _core.Accumulator.load(len(seen.columns) + 2, KINDS.index(self._kind), **sums)
        if sums["tallies"][0] > seen.rows or (self._kind == "cluster" and sums["moments"][len(self._places) :].any()):
            raise ValueError("its counts do not agree")


def _ids(key: Key) -> tuple[str, str, list[Any]]:
    """A cluster key's name, its kind, and its levels as plain values that are equal whatever their storage."""
    levels = key.levels
    kind = kind_of(levels) if len(levels) else ""
    if kind == "date":
        import pandas as pd

        return key.name, kind, [each.isoformat() for each in pd.to_datetime(levels)]
    if kind == "number" and levels.dtype.kind == "O":
        return key.name, kind, [int(each) if each % 1 == 0 else float(each) for each in levels]
    return key.name, kind, list(map(str, levels)) if kind == "other" else levels.tolist()


def _checksum(values: dict[str, Any], sums: dict[str, Any]) -> int:
    checksum = zlib.crc32(ascii([values, [(name, each.shape) for name, each in sums.items()]]).encode())
    for each in sums.values():
        checksum = zlib.crc32(np.ascontiguousarray(each, "<f8").ravel().data, checksum)
    return checksum
