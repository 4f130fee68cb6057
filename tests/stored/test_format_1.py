"""Samples that release 0.1.1 pickled still open, and give what it gave. See write_format_1.py."""

import json
import pickle
import re
from pathlib import Path

import pytest

from helpers.stored import answer, questions

HERE = Path(__file__).parent
PICKLES = pickle.loads((HERE / "format-1.pickle").read_bytes())
RECORDS = [json.loads(line) for line in (HERE / "format-1.jsonl").read_text(encoding="utf-8").splitlines()]
FIGURE = re.compile(r"-?[\d,]+\.\d+\S*")
EVERY_SAMPLE = pytest.mark.parametrize("record", RECORDS, ids=lambda record: record["name"])


def assert_equal(actual, expected, place):
    """Plain values, with floats equal but for rounding: another CPU or SciPy may differ in the last digits."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected), place
        for key in expected:
            assert_equal(actual[key], expected[key], f"{place}: {key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{place}: {actual}"
        for at, each in enumerate(expected):
            assert_equal(actual[at], each, f"{place}[{at}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-9, abs=1e-13, nan_ok=True), place
    else:
        assert actual == expected, place


def assert_answers(stored, record):
    asked = questions(stored, record["context"])
    assert record["answers"]
    for label, expected in record["answers"].items():
        actual = answer(asked[label])
        if label == "table":  # it may gain rows and change its words, but keeps each figure
            actual, expected = (FIGURE.findall(str(each)) for each in (actual, expected))
        assert_equal(actual, expected, label)


def test_every_sample_has_its_record():
    assert [record["name"] for record in RECORDS] == list(PICKLES)


@EVERY_SAMPLE
def test_a_sample_gives_what_its_release_gave(record):
    assert_answers(PICKLES[record["name"]], record)


@EVERY_SAMPLE
def test_a_sample_stored_again_in_the_present_format_loses_nothing(record):
    assert_answers(pickle.dumps(pickle.loads(PICKLES[record["name"]])), record)
