"""The file in a browser."""

import shutil
from pathlib import Path

import pytest

import kgxai
from tests.report.conftest import SCRIPT, TEMPLATE

OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


def opened(page, report):
    page.goto(address := Path(report.path).as_uri())
    for width in (1200, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(OVERFLOW) == 0
    assert (page.problems, page.asked) == ([], [address])
    assert page.locator("script, img, iframe, [onerror]").count() == 0
    return page.inner_text("body")


def test_the_report_opens_offline_with_the_verdict_first(page, report):
    text = opened(page, report)
    assert page.locator("h2").first.inner_text() == report.verdict.headline
    assert "holds users' IDs" in text
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).is_visible()
    assert page.locator("#probes svg").count() == 2
    assert page.locator(".example").first.locator("svg:visible").count() == 1


@pytest.mark.parametrize("by", ["anchored", "raw"])
def test_hostile_names_and_reviews_stay_text(by, page, hostile, tmp_path):
    workspace = shutil.copytree(hostile, tmp_path / "workspace")
    teacher = "efm" if by == "anchored" else "popularity"  # for which raw gives paths
    report = kgxai.write_report(tmp_path / "a.html", teacher=teacher, by=by, workspace=workspace)
    text = opened(page, report)
    assert all(name in text for name in (SCRIPT, TEMPLATE, "<u", "<b>data"))
    assert not any(part in page.content() for part in ("\u202e", "withheld", "secret-project"))
    if by == "anchored":
        assert f"“harmless {TEMPLATE} {SCRIPT} sturdy”" in text
    marks = {m.inner_text(): m.get_attribute("style") for m in page.locator("mark").all()}
    assert marks == {"harmless": "--level:0.25", "sturdy": "--level:1.0"}
