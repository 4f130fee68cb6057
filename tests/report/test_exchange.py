"""Other packages' models in our tables, and ours in theirs."""

import sys

import lxml.html
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import betahat as bh
from helpers.reports import cells, row_of

maketables = pytest.importorskip("maketables")


@pytest.fixture(scope="module")
def data():
    return bh.datasets.audit_fees(600, seed=2).dropna()


def test_a_logit_shares_rows_with_our_fit_and_keeps_its_own_numbers(data):
    logit = smf.logit("big4 ~ np.log(assets) * loss + C(busy)", data).fit(disp=0)
    ours = bh.ols("big4 ~ loss * log(assets) + C(busy)", data)
    report = bh.table({"LPM": ours, "Logit": logit}, labels={"log(assets)": "Size"}, stars=False)
    theirs = report.tidy().query("model == 'Logit'").set_index("term").loc[logit.params.index]
    assert_allclose(theirs[["coef", "se", "t", "p"]].T, [logit.params, logit.bse, logit.tvalues, logit.pvalues])
    assert row_of(report, "loss × Size")[1] == f"{logit.params['np.log(assets):loss']:.3f}"
    assert row_of(report, "Estimator") == ["OLS", "Logit"]
    assert row_of(report, "Pseudo R²") == [f"{logit.prsquared:.3f}"]


def test_a_fit_on_arrays_has_its_names_and_the_intervals_of_t(data):
    peer = sm.OLS(data.roa.to_numpy()[:6], sm.add_constant(data.leverage.to_numpy()[:6])).fit()
    lines = cells(bh.table(peer, below="ci", digits=4))
    assert [lines[2][0], lines[4][0]] == ["x1", "Intercept"]
    assert lines[3] == ["[{:.4f}, {:.4f}]".format(*peer.conf_int()[1])]
    with pytest.raises(bh.Error, match="level=0.95"):
        bh.table(peer, below="ci", level=0.9)


def test_pyfixest_gives_its_effects_and_no_wrong_count_of_clusters(data):
    pf = pytest.importorskip("pyfixest")
    fits = [bh.ols("sales ~ roa | big4:year", data, vcov=bh.cluster("firm"))]
    fits += [pf.feols("sales ~ roa | year:big4", data, vcov={"CRV1": keys}) for keys in ("firm", "firm + year")]
    report = bh.table(fits)
    assert row_of(report, "big4 × year effects") == ["Yes"] * 3
    assert row_of(report, "Clustered by") == ["firm", "firm", "firm, year"]
    assert row_of(report, "Clusters") == [str(fits[0].clusters["firm"])] * 2


def test_linearmodels_gives_its_effects_and_errors(data):
    linearmodels = pytest.importorskip("linearmodels")
    model = linearmodels.PanelOLS.from_formula("roa ~ 1 + loss + EntityEffects", data.set_index(["firm", "year"]))
    peer = model.fit(cov_type="clustered", cluster_entity=True)
    report = bh.table([peer, bh.ols("roa ~ loss", data)])
    assert report.tidy().se[0] == peer.std_errors["loss"]
    assert row_of(report, "firm effects") == ["Yes", "No"]
    assert row_of(report, "Standard errors") == ["clustered", "classical"]


def test_another_packages_names_stay_text(data):
    names = ["<b>", "=1+1", "\\input{x}"]
    columns = data[["roa", "loss", "busy"]].set_axis(names, axis=1)
    report = bh.table(sm.OLS(data.sales.rename("<i>"), columns).fit(), below=None)
    page = lxml.html.fromstring(report.html())
    assert [cell.text_content() for cell in page.xpath("//tbody[1]/tr/td[1]")] == names
    assert not page.xpath("//b | //i") and "\\input" not in report.latex()


def test_what_cannot_be_read_is_refused(data, monkeypatch):
    model = smf.mnlogit("np.minimum(segments, 3) ~ roa", data)
    for unreadable in (model, model.fit(disp=0)):
        with pytest.raises(bh.Error, match="one equation"):
            bh.table(unreadable)
    monkeypatch.setitem(sys.modules, "maketables", None)
    with pytest.raises(bh.Error, match=r"pip install.*tables"):
        bh.table(smf.ols("roa ~ loss", data).fit())


def test_maketables_shows_our_fit_as_it_shows_statsmodels(data):
    fits = [bh.ols("roa ~ loss + busy", data), smf.ols("roa ~ loss + busy", data).fit()]
    shown = maketables.ETable(fits, coef_fmt="b:.5f* (se:.5f) [ci95l:.5f]", model_stats=["N", "r2", "adj_r2", "ll"]).df
    assert len(shown) == 7 and np.array_equal(shown.iloc[:, 0], shown.iloc[:, 1])
    absorbed = bh.ols("roa ~ loss | industry + year", data, vcov=bh.cluster("firm"))
    text = maketables.ETable([absorbed], model_stats=["se_type"]).df.to_string()
    assert all(word in text for word in ("industry", "year", "by: firm"))
