"""The Stata reader. The expected values are pandas' reading of the same file."""

import struct
from contextlib import suppress

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import betahat as bh
from betahat.files import stata, stream
from betahat.sample.streamed import StreamedSample
from betahat.sources import files
from helpers.sources import assert_same

ENDS = {"Int8": (-127, 100), "Int16": (-32767, 32740), "Int32": (-2147483647, 2147483620)}
KINDS = [*ENDS, "float32", "float64", "text", "long", "tc", "td", "tw", "tm", "tq", "th"]
VERSIONS = st.sampled_from([114, 117, 118, 119])


def random_column(rng, kind, rows):
    gaps = rng.random(rows) < rng.choice([0, 0.3])
    if kind in ENDS:
        return pd.Series(rng.choice([*ENDS[kind], 0, 1, -5], rows), dtype=kind).mask(gaps)
    if kind in ("text", "long"):
        return pd.Series(rng.choice(["", "a", " two words ", "Größe", "x" * 200], rows), dtype=object)
    if kind.startswith("t"):
        return pd.Series(pd.to_datetime(rng.integers(-(2 * 10**9), 2 * 10**9, rows), unit="s")).mask(gaps)
    return pd.Series(rng.normal(size=rows) * 10.0 ** rng.integers(-30, 30, rows), dtype=kind).mask(gaps)


def save_random(path, kinds, rows, version, order="<"):
    rng = np.random.default_rng(rows)
    named = {f"{kind}_{place}": kind for place, kind in enumerate(kinds)}
    frame = pd.DataFrame({name: random_column(rng, kind, rows) for name, kind in named.items()})
    dates = {name: kind for name, kind in named.items() if len(kind) == 2}
    long = [name for name, kind in named.items() if kind == "long"]
    options = {"convert_strl": long} if version > 114 else {}
    frame.to_stata(path, write_index=False, version=version, byteorder=order, convert_dates=dates, **options)


def assert_as_pandas(path, columns=None):
    read, expected = bh.read(path, columns), pd.read_stata(path, columns=columns)
    assert list(read) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(read[name].to_numpy(), expected[name].to_numpy(), name)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(KINDS), min_size=1, max_size=8), st.integers(1, 90), VERSIONS, st.sampled_from("<>"))
def test_random_tables_are_read_as_pandas_reads_them(tmp_path_factory, kinds, rows, version, order):
    path = tmp_path_factory.mktemp("stata") / ("d.dta.gz" if rows % 4 == 0 else "d.dta")
    save_random(path, kinds, rows, version, order)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stata, "BLOCK_BYTES", 7 * rows)
        assert_as_pandas(path)
        assert_as_pandas(path, [f"{kind}_{place}" for place, kind in enumerate(kinds)][::-2])


@pytest.mark.parametrize("version", [104, 105, 108, 110, 111, 113, 115])
def test_formats_that_pandas_reads_but_cannot_write(tmp_path, version):
    name, label = 33 if version > 108 else 9, 81 if version > 105 else 32
    form = 49 if version > 113 else 12 if version > 104 else 7
    parts = [struct.pack("<4BHI", version, 2, 1, 0, 3, 2), bytes(label + 18 * (version > 104))]
    parts += [bytes([251, 255, 4]) if version >= 111 else b"bd\x83"]
    parts += [*(each.ljust(name, b"\0") for each in (b"b", b"x", b"s")), bytes(8)]
    parts += [*(each.ljust(form, b"\0") for each in (b"%8.0g", b"%9.0g", b"%4s")), bytes(3 * name + 3 * label)]
    parts += [struct.pack("<BI2sBI" if version > 108 else "<BH2sBH", 1, 2, b"hi", 0, 0)] * (version > 104)
    parts += [struct.pack("<bd4s", 100, 1.5, b"a\0zz"), struct.pack("<bd4s", 127, 2.0**1023, b"full")]
    (tmp_path / "d.dta").write_bytes(b"".join(parts))
    assert bh.read(tmp_path / "d.dta").fillna(-1).to_numpy().tolist() == [[100, 1.5, "a"], [-1, -1, "full"]]
    assert_as_pandas(tmp_path / "d.dta")


@settings(max_examples=400, deadline=None, derandomize=True)
@given(VERSIONS, st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_garbled_file_gives_a_table_or_an_error(tmp_path_factory, version, changes):
    whole, path = (tmp_path_factory.getbasetemp() / name for name in (f"whole{version}.dta", "garbled.dta"))
    if not whole.exists():
        save_random(whole, ["Int8", "long", "tm"], 5, version)
    content = bytearray(whole.read_bytes())
    for place, byte in changes:
        content[place % (len(content) if place % 2 else 330)] = byte  # the counts, the map and the types come first
    path.write_bytes(content)
    with suppress(bh.Error):
        assert len(bh.read(path)) <= 5


@pytest.mark.parametrize("version", [114, 117, 118])
def test_a_file_cut_anywhere_is_refused(tmp_path, version):
    save_random(path := tmp_path / "d.dta", ["float64", "long"], 5, version)
    whole = path.read_bytes()
    for keep in [*range(40, len(whole), 23), len(whole) - 1]:
        path.write_bytes(whole[:keep])
        with pytest.raises(bh.Error, match="d.dta.*truncated"):
            bh.read(path, "float64_0")


def test_a_newer_format_is_not_called_damaged(tmp_path):
    save_random(path := tmp_path / "d.dta", ["float64"], 5, 118)
    path.write_bytes(path.read_bytes().replace(b">118<", b">121<"))
    with pytest.raises(bh.Error, match="saveold") as caught:
        bh.read(path)
    assert "damaged" not in str(caught.value)


def test_text_in_another_encoding_matters_only_where_it_is_used(tmp_path):
    path = tmp_path / "d.dta"
    pd.DataFrame({"x": [1.5], "city": ["zzzzzz"]}).to_stata(path, write_index=False, version=118)
    path.write_bytes(path.read_bytes().replace(b"zzzzzz", "Москва".encode("cp1251")))
    assert bh.read(path, "x").x[0] == 1.5
    with pytest.raises(bh.Error, match="encoding="):
        bh.read(path)
    assert bh.read(path, encoding="cp1251").city[0] == "Москва"


def test_a_file_with_no_rows_has_its_columns(tmp_path):
    pd.DataFrame({"x": np.ones(0), "k": np.ones(0, np.int8)}).to_stata(tmp_path / "d.dta", write_index=False)
    assert bh.read(tmp_path / "d.dta").to_dict("list") == {"x": [], "k": []}


def test_threads_share_a_long_file_without_a_seam(tmp_path, set_threads):
    save_random(tmp_path / "d.dta", ["Int16", "float32", "float64"], 40_001, 118)
    set_threads(3)
    assert_as_pandas(tmp_path / "d.dta")


WRITERS = {
    "d.dta": lambda data, path: data.to_stata(path, write_index=False, version=118, convert_strl=["name"]),
    "d.dta.gz": lambda data, path: data.to_stata(path, write_index=False),
    "d.sav": lambda data, path: pyreadstat.write_sav(data, str(path), row_compress=True),
    "d.xpt": lambda data, path: pyreadstat.write_xport(data, str(path)),
}


@pytest.mark.parametrize("rows", [603, 700])  # the first is a whole number of chunks
@pytest.mark.parametrize("name", WRITERS)
def test_stata_spss_and_sas_files_are_fitted_in_chunks(rng, tmp_path, monkeypatch, name, rows):
    monkeypatch.setattr(stream, "BATCH_VALUES", 150)
    monkeypatch.setattr(files, "CHUNK_VALUES", 100)
    monkeypatch.setattr(files, "MODEST_BYTES", 0)
    data = pd.DataFrame({"y": rng.normal(size=rows), "x": rng.normal(size=rows), "name": rng.choice([*"abcde"], rows)})
    WRITERS[name](data, tmp_path / name)
    assert len(list(stream.Stream(tmp_path / name).batches(None))) > 2
    fit = bh.ols("y ~ x", tmp_path / name, vcov=bh.cluster("name"))
    assert isinstance(fit._fitted.sample, StreamedSample)
    assert_same(fit, bh.ols("y ~ x", data, vcov=bh.cluster("name")))
