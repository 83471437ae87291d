"""The page of `kgxai serve`, in Chromium, against a real server."""

import re
import shutil
from urllib.parse import urlencode

import pandas as pd
import pytest
from playwright.sync_api import expect

import kgxai
from kgxai.workflows.repair.pair import Repairer

USER = "u001"
NAMES = ".recommendation h3"


@pytest.fixture(scope="module")
def workspace(trained, tmp_path_factory):
    return shutil.copytree(trained, tmp_path_factory.mktemp("page") / "workspace")


@pytest.fixture(scope="module")
def running(browser, serving, workspace):
    expect.set_options(timeout=30_000)  # a busy machine may take seconds over a repair
    with serving(workspace) as url:
        yield url


@pytest.fixture
def url(running, workspace):
    """The shop's server, with no dislike left from another test."""
    for _ in kgxai.list_feedback(workspace=workspace):
        kgxai.undo_feedback(workspace=workspace)
    return running


@pytest.fixture(scope="module")
def original(trained):
    return kgxai.recommend(USER, top=10, workspace=trained, device="cpu")


@pytest.fixture(scope="module")
def repair(models, original):
    """What the library does with the best of the user's items that a mask can take out."""
    repairs = (Repairer(models).repair(USER, row.item) for row in original)
    return next(repair for repair in repairs if repair.outcome == "repaired")


def names(rows):
    return [row.name for row in rows[:10]]


def stored(workspace):
    return [(d.user, d.item, d.scope, d.top) for d in kgxai.list_feedback(workspace=workspace)]


def visit(page, url, user=USER):
    page.goto(f"{url}/#{urlencode({'user': user})}")
    expect(page.locator(NAMES).first).to_be_visible()


def press(within, name):
    within.get_by_role("button", name=name).click()


def row_at(page, rank):
    return page.locator(".recommendation").nth(rank - 1)


def preview(page, rank):
    press(row_at(page, rank), "Not for me")
    expect(page.locator("#confirm")).to_be_enabled()
    return page.get_by_role("dialog")


def tab_to(page, target):
    for _ in range(30):
        page.keyboard.press("Tab")
        if target.evaluate("element => element.matches(':focus-visible')"):
            return
    pytest.fail(f"Tab does not reach {target}")


def too_wide(page):
    """Return the classes of those parts of the page that overflow sideways."""
    parts = page.locator("html, dialog[open], dialog[open] .body, .why, .chain")
    return parts.evaluate_all(
        "parts => parts.filter(p => p.scrollWidth > p.clientWidth).map(p => p.className)"
    )


def test_a_dislike_is_previewed_stored_and_undone_by_mouse(page, url, workspace, original, repair):
    page.goto(url)
    page.get_by_role("combobox").fill(USER)
    page.get_by_role("option", name=USER).click()
    expect(page.locator(NAMES)).to_have_text(names(original))

    row = row_at(page, repair.rank_before)
    press(row, "Why?")
    (why,) = kgxai.explain(USER, repair.item, verify=True, workspace=workspace, device="cpu")
    assert why.reasons[0].effect
    expect(row.locator(".reasons > li")).to_have_count(len(why.reasons))
    for reason in why.reasons:
        path = ".*".join(node.name for node in reason.nodes)
        shown = row.locator(".reasons > li", has=page.locator(".chain", has_text=re.compile(path)))
        expected = f"Measured{reason.effect.text}" if reason.effect else "Estimate"
        expect(shown.locator(".effect")).to_contain_text(expected)

    dialog = preview(page, repair.rank_before)
    expect(dialog.locator(".text")).to_have_text([reason.text for reason in repair.masked])
    masked = dialog.locator(".masked > span").all_inner_texts()
    assert set(masked) == {node.name for node in repair.masked_nodes}
    expect(dialog.locator(".leaves .name")).to_have_text([repair.name])
    expect(dialog.locator(".enters .name")).to_have_text([repair.before[10].name])
    expect(dialog.locator(".moves .name")).to_have_text(names(original)[repair.rank_before :])
    assert stored(workspace) == []

    dialog.get_by_role("button", name="Confirm").dblclick()
    expect(page.locator(NAMES)).to_have_text(names(repair.after))
    assert stored(workspace) == [(USER, repair.item, "item", 20)]
    assert names(kgxai.recommend(USER, workspace=workspace, device="cpu")) == names(repair.after)
    expect(page.locator(".dislikes b")).to_have_text([repair.name])

    press(page.locator(".notice"), "Undo")
    expect(page.locator(NAMES)).to_have_text(names(original))
    assert stored(workspace) == []
    assert sum(asked.endswith("api/feedback") for asked in page.asked) == 1
    assert page.problems == []
    assert [asked for asked in page.asked if not asked.startswith(f"{url}/")] == []


def test_the_keyboard_alone_does_it_all_at_phone_width(page, url, workspace, original, repair):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(url)
    keys, row = page.keyboard, row_at(page, repair.rank_before)
    tab_to(page, page.get_by_role("combobox"))
    keys.type(USER)
    expect(page.get_by_role("option")).to_have_count(1)
    keys.press("ArrowDown")
    expect(page.get_by_role("option", selected=True)).to_contain_text(USER)
    keys.press("Enter")
    expect(page.get_by_role("heading", name=f"User {USER}")).to_be_focused()

    tab_to(page, row.get_by_role("button", name="Why?"))
    keys.press("Space")
    expect(row.locator(".chain").first).to_be_visible()
    tab_to(page, dislike := row.get_by_role("button", name="Not for me"))
    keys.press("Enter")
    expect(page.get_by_role("radio", name="Only this item")).to_be_focused()
    keys.press("Escape")
    expect(dislike).to_be_focused()

    keys.press("Enter")
    keys.press("ArrowDown")
    expect(page.get_by_role("radio", name="Everything for this reason")).to_be_checked()
    expect(page.locator("#confirm")).to_be_enabled()
    assert too_wide(page) == []
    tab_to(page, page.locator("#confirm"))
    keys.press("Enter")
    expect(page.locator(".notice")).to_be_focused()
    keys.press("Enter")  # one too many must not undo it
    after = kgxai.recommend(USER, workspace=workspace, device="cpu")
    expect(page.locator(NAMES)).to_have_text(names(after))
    assert stored(workspace) == [(USER, repair.item, "user", 20)]
    assert too_wide(page) == []

    keys.press("Tab")
    keys.press("Enter")
    expect(page.locator(NAMES)).to_have_text(names(original))
    expect(row).to_be_focused()
    expect(page.locator("#live")).to_contain_text(f"Undone. {repair.name}")
    assert stored(workspace) == []
    assert page.problems == []


def test_a_dislike_from_elsewhere_changes_what_is_stored_and_can_be_undone(
    page, url, workspace, original, repair
):
    visit(page, url)
    dialog = preview(page, repair.rank_before)
    other = repair.before[10]  # which the preview shows entering
    kgxai.scrutinize_pair(USER, other.id, apply=True, hide=True, workspace=workspace, device="cpu")
    press(dialog, "Confirm")
    expect(dialog).to_contain_text("Stored, but not as previewed.")
    expect(dialog.locator(".enters .name")).to_have_text([repair.before[11].name])
    press(dialog, "Close")

    expect(page.locator(".dislikes b")).to_have_text([repair.name, other.name])
    press(page.locator(".dislikes li").last, "Undo")
    expect(page.locator(NAMES)).to_have_text(names(repair.after))
    assert stored(workspace) == [(USER, repair.item, "item", 20)]


def test_the_address_names_the_user_and_a_late_answer_is_dropped(page, url, original):
    held = []
    page.route("**/api/explain?user=u002*", lambda route: held.append(route))
    visit(page, url)
    page.get_by_role("combobox").fill("u002")
    with page.expect_request("**/api/explain?user=u002*"):
        page.keyboard.press("Enter")
    page.go_back()
    expect(page.locator(NAMES)).to_have_text(names(original))
    with page.expect_request_finished(lambda request: "explain?user=u002" in request.url):
        held[0].continue_()
    press(row_at(page, 1), "Why?")
    expect(page.locator(".effect").first).to_contain_text("Measured")
    expect(page.locator("h1")).to_have_text(f"User {USER}")

    page.goto(f"{url}/#user=nobody")
    expect(page.get_by_role("alert")).to_contain_text("nobody")


def test_a_lost_connection_is_named_and_can_be_tried_again(page, url, workspace, repair):
    visit(page, url)
    dialog = preview(page, repair.rank_before)
    page.route("**/api/**", lambda route: route.abort(), times=1)
    press(dialog, "Confirm")
    expect(dialog.get_by_role("alert")).to_contain_text("The server does not answer.")
    assert stored(workspace) == []

    page.route("**/api/explain*", lambda route: route.abort(), times=1)
    press(dialog, "Confirm")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("The dislike is stored")
    press(page, "Try again")
    expect(page.locator(NAMES)).to_have_text(names(repair.after))


def test_generated_sentences_and_estimates_are_marked(page, url, repair):
    def amend(path, change):
        def answer(route):
            route.fulfill(json=change(route.fetch().json()))

        page.route(f"**/api/{path}*", answer)

    amend("health", lambda health: health | {"maskable": False, "estimate": True})
    amend("explain", lambda rows: [row | {"generated": row["rank"] == 2} for row in rows])
    amend("scrutinize", lambda result: result | {"estimate": True})
    visit(page, url)
    expect(page.locator(".about .tag")).to_have_text(["Generated"])
    press(row := row_at(page, 2), "Why?")
    expect(row.get_by_text("Generated", exact=True)).to_be_visible()
    expect(row).to_contain_text("cannot be checked")
    assert set(row.locator(".effect").all_text_contents()) == {"Estimate"}
    outcome = preview(page, repair.rank_before).locator(".callout")
    expect(outcome).to_contain_text("This is an estimate by kprn")
    expect(outcome).not_to_contain_text("Measured")


MARKUP = "<script>document.title='run'</script><img src=x>{{7*7}}\"'"
ODD_ID = "a&user=b #/?%41+<i>"
TOKEN = "open-sesame-0123456789"


@pytest.fixture(scope="module")
def odd(browser, tmp_path_factory):
    """Three users who each have all but one of three items, with awkward text everywhere."""
    workspace = tmp_path_factory.mktemp("odd") / "workspace"
    users, items = [ODD_ID, "bob", "cat"], ["<i>&item=0", "1", "2"]
    had = [(u, i) for n, u in enumerate(users) for m, i in enumerate(items) if n != m]
    interactions = pd.DataFrame(had, columns=["user", "item"]).assign(rating=5, split="train")
    said = {"aspect": "<i>zoom</i>", "sentiment": 1, "sentence": f"Review {MARKUP}"}
    called = [
        ("user", ODD_ID, f"Ann {MARKUP}"),
        ("item", items[0], f"{MARKUP}\u202e{'W' * 200}"),
        ("item", items[1], f"Past {MARKUP}"),
    ]
    tables = {
        "interactions": interactions,
        "aspects": interactions[["user", "item"]].assign(**said),
        "names": pd.DataFrame(called, columns=["type", "id", "name"]),
    }
    kgxai.build_graph(tables, workspace=workspace, settings={"valid": 0})
    kgxai.distill("efm", workspace=workspace, settings={"epochs": 1}, device="cpu")
    return workspace


def test_names_and_reviews_stay_text(page, serving, odd):
    page.set_viewport_size({"width": 360, "height": 700})
    with serving(odd) as url:
        page.goto(url)
        page.get_by_role("combobox").fill("<script>")
        page.get_by_role("option", name=f"Ann {MARKUP}").click()
        name = f"{MARKUP}\\u202e{'W' * 200}"
        expect(page.locator(NAMES)).to_have_text([name])
        expect(page.locator(".history")).to_contain_text(f"Past {MARKUP}")
        press(page, "Why?")
        expect(page.locator(".topic b")).to_have_text("<i>zoom</i>")
        expect(page.locator("blockquote")).to_have_text(f"“Review {MARKUP}”")

        # It is the only item left, so no mask can take it out of the list.
        dialog = preview(page, 1)
        expect(dialog.locator(".callout")).to_contain_text("Hiding masks no reason")
        expect(dialog.locator(".reasons .node")).to_contain_text("<i>zoom</i>")
        assert too_wide(page) == []
        press(dialog, "Confirm")
        expect(page.locator(".notice")).to_contain_text(f"{name} is hidden.")
        assert stored(odd) == [(ODD_ID, "<i>&item=0", "item", 20)]
        assert too_wide(page) == []
        expect(page.locator("main, dialog, .search").locator("script, img, i")).to_have_count(0)
        press(page.locator(".dislikes"), "Undo")
        expect(page.locator(NAMES)).to_have_text([name])
    assert page.title() == f"Ann {MARKUP} · kgxai"
    assert page.problems == []


def test_the_token_is_asked_for_until_it_is_right_and_then_kept(page, serving, odd):
    with serving(odd, token=TOKEN) as url:
        page.goto(f"{url}/#user=bob")
        field = page.get_by_role("dialog").get_by_label("Token", exact=True)
        field.fill("a guess")
        field.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("The server did not accept that token.")
        field.fill(TOKEN)
        field.press("Enter")
        expect(page.locator(NAMES)).to_have_text([f"Past {MARKUP}"])
        page.reload()
        expect(page.locator(NAMES)).to_have_text([f"Past {MARKUP}"])
    assert not any(TOKEN in asked for asked in page.asked)
