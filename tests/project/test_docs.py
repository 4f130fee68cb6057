"""Every Python example in the README, the docs and the docstrings runs."""

import doctest
import inspect
import itertools
import re
from pathlib import Path

import pytest

import betahat as bh

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.filterwarnings("ignore::betahat.FitWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_the_text_block_that_follows_them(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {}
    for code, shown in BLOCK.findall(page.read_text(encoding="utf-8")):
        exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        if shown:
            assert doctest.OutputChecker().check_output(
                shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            ), f"The example printed:\n{printed}"


def public_names():
    """Each as the reference spells it, with its object."""
    for name in bh.__all__:
        yield f"bh.{name}", getattr(bh, name)
    for module in (bh.plot, bh.datasets):
        for name, value in vars(module).items():
            if inspect.isfunction(value) and name[0] != "_" and value.__module__.startswith(module.__name__):
                yield f"{module.__name__.replace('betahat', 'bh')}.{name}", value
    for kind in (bh.Fit, bh.Fits, bh.Test, bh.Accumulator, bh.Report):
        for name in {*dir(kind), *inspect.get_annotations(kind)}:
            if name[0] != "_":
                yield f"{kind.__name__.lower()}.{name}", getattr(kind, name, None)


def docstrings_with_examples():
    """Of every public name, and of the members of every public class, by name."""
    found = dict(public_names())
    for kind in filter(inspect.isclass, list(found.values())):
        members = inspect.getmembers_static(kind)
        found |= {f"{kind.__name__.lower()}.{name}": each for name, each in members if not name.startswith("_")}
        found |= {f"{kind.__name__.lower()}.{name}": each for name, each in members if inspect.isfunction(each)}
    return {name: value.__doc__ for name, value in found.items() if ">>>" in (value.__doc__ or "")}


EXAMPLES = docstrings_with_examples()


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_a_docstrings_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    example = doctest.DocTestParser().get_doctest(EXAMPLES[name], {"bh": bh}, name, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert outcome.attempted and not outcome.failed


def test_no_example_in_the_source_is_out_of_reach_of_that_test():
    sources = Path(bh.__file__).parent.rglob("*.py")
    written = {line.strip() for source in sources for line in source.read_text(encoding="utf-8").splitlines()}
    reached = {line.strip() for docstring in EXAMPLES.values() for line in docstring.splitlines()}
    assert "fit.predict" in EXAMPLES
    assert {line for line in written - reached if line.startswith(">>>")} == set()


def spelled(name, value):
    """A function with its arguments and their defaults, but no types."""
    if not inspect.isfunction(value) and value not in (bh.File, bh.Accumulator):
        return f"`{name}`"
    given = inspect.signature(value).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return f"`{name}{inspect.Signature(bare)}`".replace("'", '"')


def test_the_reference_has_every_public_name_with_its_signature():
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [each for each in itertools.starmap(spelled, public_names()) if each not in page] == []


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*.md")), ids=lambda page: page.name)
def test_links_to_headings_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w-]+\.md)?#([\w-]+)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(
            r"^#+ (.*)", (page.parent / (target or page.name)).read_text(encoding="utf-8"), re.MULTILINE
        )
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], target


def test_editors_can_show_every_signature():
    """Annotations are evaluated when they are asked for, and some name libraries that are not imported."""
    members = [getattr(module, name) for module in (bh, bh.plot, bh.datasets) for name in dir(module)]
    members += [each for kind in members if inspect.isclass(kind) for each in vars(kind).values()]
    ours = [each for each in members if inspect.isfunction(each) and each.__module__.startswith("betahat")]
    assert "path" in inspect.signature(bh.read).parameters
    assert len(list(map(inspect.signature, ours))) > 100
