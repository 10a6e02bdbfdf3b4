"""The report as HTML and as text."""

import html
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from applicants import (
    BOTH,
    ROWS,
    SCORE,
    SEX,
    Y,
    counted,
)

from fairorth import FairnessWarning, audit_predictions
from fairorth._audit.wording import without_advice
from fairorth.plotting import GroupMetricsDisplay


@pytest.fixture(scope="module")
def full():
    options = {"y": Y, "baseline": SCORE**2 * ROWS["weight"], "periods": ROWS["day"]}
    return audit_predictions(SCORE, sensitive_features=BOTH, selection_rate=0.4, **options)


def test_without_y_nothing_pretends_to_be_an_accuracy():
    report = audit_predictions(SCORE, sensitive_features=SEX, baseline=1 - SCORE)
    for text in (str(report), report.to_html(), json.dumps(report.to_dict(), allow_nan=False)):
        assert not any(word in text.lower() for word in ("accura", "auc", "positive", "odds"))


def test_the_page_leads_with_the_findings(full):
    text, page = str(full), full.to_html()
    order = ["Date:", "'f' is selected at", "Selection rates", "Price of fairness", "Error rates"]
    for rendering in (text, page.replace("&#39;", "'")):
        places = [
            rendering.index(part if part in rendering else part.upper()) for part in order[:4]
        ]
        assert places == sorted(places)
    assert [sentence.split(":")[0] for sentence in full.summary[:3]] == [
        "sex",
        "race",
        "sex & race",
    ]
    assert max(map(len, text.splitlines())) <= 100
    assert len(json.loads(json.dumps(full.to_dict(), allow_nan=False))["impact"]) == 11


def test_the_users_words_stay_text():
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    groups, periods = ("<b>" + SEX).rename("<i>"), np.where(Y, "<u>1", "<u>2")
    named = {"title": "</title><script>", "data_source": "<img>", "periods": periods}
    named |= {"purpose": "<a>", "conclusion": "<a>", "control_features": ("<u>" + SEX[::-1]).values}
    named["metrics"] = {"<i>": lambda y_true, y_pred: "<b>"}
    parser.feed(audit_predictions(SCORE, sensitive_features=groups, **named).to_html())
    assert "table" in tags
    assert not tags & {"a", "b", "i", "u", "script", "img"}


def test_a_report_to_sign():
    counts = {(1, 1): (300, 600), (1, 2): (300, 600), (2, 1): (300, 600), (2, 2): (2, 5)}
    names = {"race": {1: "White", 2: "Black"}, "sex": {1: "Men", 2: "Women"}}
    options = {"group_names": names, "reference_group": {"race": 1}, "purpose": "<b>Yearly</b>"}
    report = counted(counts, **options)
    assert report.impact.query("reference")["group"].iloc[0] == "White"
    shown, folded = report.to_html(conclusion="Keep it.").split("<details>")[:2]
    assert all(text in shown for text in ["&lt;b&gt;Yearly", "Keep it.", "<td>White &amp; Men"])
    assert "<td>Black &amp; Women" in folded
    assert "<td>Black &amp; Women" not in shown
    apart = counted(counts, intersections=False)
    assert set(apart.by_group["attribute"]) == {"race", "sex"}
    assert apart.gaps["value"].iloc[0] == pytest.approx(0.5 - 302 / 605)


def test_a_printed_table_breaks_no_label_that_has_room():
    rng = np.random.default_rng(0)
    race, scores = rng.choice(["AfricanAmerican", "Caucasian"], 2000), rng.random(2000)
    report = audit_predictions(scores, sensitive_features=race, y=rng.random(2000) < scores)
    lines = repr(report).splitlines()
    assert max(map(len, lines)) <= 100
    assert sum("AfricanA" in line for line in lines) == sum(
        "AfricanAmerican" in line for line in lines
    )


def test_braces_in_the_users_words_stay():
    controls = ROWS["race"].rename("{line}")
    report = audit_predictions(Y, sensitive_features=SEX, control_features=controls, title="{0}")
    assert "only within {line}" in " ".join(str(report).split())
    assert "<h1>{0}</h1>" in report.to_html()


@pytest.mark.filterwarnings("ignore::fairorth.InputWarning")
def test_advice_reaches_the_programmer_and_not_the_page():
    groups = BOTH.assign(race=BOTH["race"].replace("c", "U"), age=np.arange(3000) % 50)
    with pytest.warns(FairnessWarning):
        report = audit_predictions(1 - SCORE, sensitive_features=groups, y=Y, intersections=False)
    assert all(word in " ".join(report.warnings) for word in ("sensitive_bins=", "pos_label"))
    shown = html.unescape(
        re.sub("<[^>]*>", " ", report.to_html().split("</style>")[-1].split("<details>")[0])
    )
    assert "wrong people may count as selected" in shown
    assert "a gap within one goes unseen" in shown
    assert not re.search(r"[a-z]=|[a-z]_[a-z]|replace it", shown)


def test_the_users_words_are_never_taken_for_advice():
    text = "It fails. 'St. Name a=b' trails. The bank's own \"x. Use it\" too; see by_pair."
    assert without_advice(text) == text.replace("; see by_pair", "")


def test_the_errors_of_a_flag_are_named_by_what_happened():
    report = audit_predictions(
        SCORE, sensitive_features=SEX, y=Y, threshold=0.5, lower_is_better=True
    )
    flagged, page = SCORE > 0.5, report.to_html()
    row = page.split("<h2>Error rates")[1].split("<td>f</td>")[1].split("</tr>")[0]
    rates = [flagged[(SEX == "f") & (Y == 0)].mean(), 1 - flagged[(SEX == "f") & (Y == 1)].mean()]
    figures = [float(text) for text in re.findall(r"0\.\d{3}", row)]
    assert figures[0:4:3] == pytest.approx(rates, abs=5e-4)
    assert figures[1] < figures[0] < figures[2]
    assert "positive rate" not in page
    assert GroupMetricsDisplay.from_report(report).ax_[1].get_title() == "Wrongly flagged"
