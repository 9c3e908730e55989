import base64
import hashlib
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from rlaif_core import schemas
from rlaif_core.checks import Finding
from rlaif_core.report.page import render_report
from rlaif_core.report.plots import trend_plot, win_rate_plot
from rlaif_core.verdicts import Verdict
from tests.core.evaluated import JUNK, LOSS, SAME, WIN, evaluate
from tests.core.scripted import Judged

MARKUP = '</div></title><script>alert("x")</script><img src="cat.png"> ![cat](cat.png) {{ 7 * 7 }} &amp;'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.parts = [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.parts.append(data)


def report(evaluation, title="demo", judged=None, **options):
    judged = judged or Judged({"q": ["a", "b*"]})
    history = schemas.table(schemas.HISTORY, [{"step": 1, "loss": 0.69, "reward_margin": 0, "learning_rate": 1e-4}])
    tables = {"verdicts": judged.verdicts, "pairs": judged.pairs, "preferences": judged.preferences}
    return render_report(title, evaluation, history=history, **tables, **{"findings": {}, "provenance": {}} | options)


def test_the_verdict_comes_first_with_failed_checks_and_the_page_repeats_exactly():
    findings = {"one": Finding(True, "All is well."), "two": Finding(False, "Too long.")}
    html = report(evaluate([LOSS] * 10), findings=findings)
    header = Page(html.partition("<body>")[2].partition("<main>")[0]).text
    assert header.startswith("regressed demo The checkpoint is worse than the starting model")
    assert "Too long." in header
    assert "All is well." not in header
    assert html == report(evaluate([LOSS] * 10), findings=findings)


def test_markup_stays_text_wherever_it_comes_from_and_nothing_is_loaded():
    def page(text):
        evaluation = evaluate([(text, f"{text}*")], questions=[text])
        return Page(report(evaluation, text, findings={"check": Finding(False, text)}, provenance={"model": text}))

    marked = page(MARKUP)
    assert marked.text.count(MARKUP) == 8  # the title and the finding twice, the prompt, two replies, the provenance
    assert [tag for tag, _ in marked.tags] == [tag for tag, _ in page("plain").tags]
    assert {attrs[key][:5] for _, attrs in marked.tags for key in ("src", "href") if key in attrs} == {"data:"}


def test_the_policy_allows_no_source_and_only_the_pages_own_script():
    html = report(evaluate([WIN]))
    [policy] = [
        attrs["content"] for _, attrs in Page(html).tags if attrs.get("http-equiv") == "Content-Security-Policy"
    ]
    script = html.partition("<script>")[2].partition("</script>")[0]
    assert policy.startswith("default-src 'none';")
    assert f"script-src 'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}';" in policy


def test_the_biases_and_the_fate_of_the_pairs_count_training_prompts_alone():
    def decide(a, b):
        if "sway" in (a, b):
            return Verdict("A", len(a) / 10)
        return Verdict.leaning((len(a) - len(b)) / 16, "", "")

    train = {"1": ["a", "aaaaa"], "2": ["a", "aa"], "3": ["aaaaaa", "sway"], "4": ["a", "a"], "5": ["a", "b"]}
    judged = Judged(train, decide, heldout={"h": ["a", "sway"]})
    text = Page(report(evaluate([WIN, LOSS, ("long", "*"), SAME]), judged=judged)).text
    assert "In training Picked the reply shown first 4 of 6 Preferred the longer reply 3 of 3" in text
    assert "In the evaluation Picked the reply shown first 3 of 6 Preferred the longer reply 2 of 3" in text
    for fate in ("full weight", "small margin", "orders disagree", "Discarded: tie", "Discarded: identical"):
        assert f"{fate} 1 of 5" in text


def test_an_unevaluated_checkpoint_has_a_page_without_a_win_rate():
    evaluation = evaluate([JUNK] * 5)
    assert win_rate_plot(evaluation.figures) is None
    text = Page(report(evaluation, rounds=[evaluation.figures] * 2)).text
    assert "unevaluated demo Too many of the judge's verdicts are unreadable" in text
    assert "None" not in text


@pytest.mark.parametrize("count", [1, 3])
def test_several_rounds_show_their_trend(count):
    rounds = [evaluate(replies) for replies in ([WIN, LOSS], [JUNK], [WIN] * 10)][:count]
    figures = [evaluation.figures for evaluation in rounds]
    html = report(rounds[-1], rounds=figures)
    assert (trend_plot(figures) in html) == (count > 1)
    assert ("1 0.50 inconclusive n/a +0% n/a 2 n/a unevaluated" in Page(html).text) == (count > 1)


def test_matplotlib_is_imported_only_to_draw():
    code = "import sys, rlaif_core.report.page; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
