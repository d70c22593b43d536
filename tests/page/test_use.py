"""Clicking and typing on the page, as a user does."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import bayesnet_mlc as bm
from tests.page.reader import fragment
from tests.page.samples import chest_clinic, patients, wide_tan

X, y, Y = patients()
HOSTILE = "</script><img src=x onerror=alert(1)><!-- $data & \"q\" 'a' \u2028#%="


def lung(**case):
    return pytest.approx(bm.query(chest_clinic(), "lung", case).marginals().iloc[0, 1], abs=1e-12)


def test_clicks_make_a_link_and_the_back_button_undoes_them(open_page):
    page = open_page(chest_clinic())
    assert page.bars()["lung", "yes"] == pytest.approx(0.055)  # As in the paper.
    page.bar("xray", "yes").click()
    page.field("smoke").select_option("no")
    assert page.fragment() == "#xray=yes&smoke=no"
    assert page.bars()["lung", "yes"] == lung(xray="yes", smoke="no")
    page.tab.get_by_role("button", name="Clear all").click()
    assert page.bars()["lung", "yes"] == lung() and page.field("xray").input_value() == ""
    page.tab.go_back()
    page.tab.go_back()
    expect(page.field("smoke")).to_have_value("")
    assert page.bars()["lung", "yes"] == lung(xray="yes")
    page.tab.reload()
    assert page.field("xray").input_value() == "yes"
    page.bar("xray", "yes").click()
    assert page.bars()["lung", "yes"] == lung()


def test_a_typed_number_is_one_step_back_and_a_bad_one_is_not_used(open_page):
    rows = X.assign(seen=pd.Timestamp("2024-01-01") + pd.to_timedelta(X.weight.round(), "D"))
    model = bm.AugmentedNaiveBayes("tan").fit(rows, y)
    page = open_page(model, "#sex=MALE&smokes=yes&stage=2.0")
    case, before = {"sex": "male", "smokes": True, "stage": 2}, page.bars()
    page.field("age").press_sequentially("62.5")
    page.field("seen").fill("2024-03-20")
    typed = case | {"age": 62.5, "seen": pd.Timestamp("2024-03-20")}
    expected = bm.query(model.network_, "form", typed).marginals().iloc[0, 2]
    assert page.bars()["form", "severe"] == pytest.approx(expected, abs=1e-12)
    page.tab.go_back()
    page.tab.go_back()
    expect(page.field("age")).to_have_value("")
    assert page.bars() == before
    page.field("age").press_sequentially("6,500")
    assert page.bars() == before and "Not used. Type a number" in page.text("#fields")
    assert page.field("age").input_value() == "6,500"


def test_impossible_evidence_is_explained_and_can_be_undone(open_page):
    page = open_page(chest_clinic(), "#smoke=yes&tub=yes")
    page.bar("either", "no").click()
    alert = page.text("#impossible")
    assert "no chance to tub = yes and either = no together" in alert and "smoke" not in alert
    assert page.bars() == {} and page.decision()[0] == []
    page.tab.get_by_role("button", name="Undo").click()
    assert page.bars()["lung", "yes"] == lung(smoke="yes", tub="yes")
    page.tab.go_back()
    page.tab.get_by_role("button", name="Drop tub").click()
    assert page.fragment() == "#smoke=yes&either=no" and page.tab.is_hidden("#impossible")


def test_costs_and_the_question_can_be_changed(open_page):
    page = open_page(chest_clinic())
    page.tab.get_by_text("Costs", exact=True).click()
    page.tab.get_by_label("Cost of deciding no when it is yes").fill("20")
    assert page.decision() == [["yes"], pytest.approx(0.945)]
    page.tab.get_by_label("What to decide").select_option(label="bronc")
    assert page.decision() == [["no"], pytest.approx(0.45)]
    page.tab.get_by_label("What to decide").select_option(label="lung")
    assert page.decision()[0] == ["yes"]
    page.tab.get_by_role("button", name="Reset costs").click()
    assert page.decision() == [["no"], pytest.approx(0.055)]


def test_the_keyboard_reaches_bars_tables_and_the_camera(open_page):
    support = pd.DataFrame({"parent": ["dysp"], "child": ["bronc"], "support": [0.87]})
    page = open_page(chest_clinic(), support=support)
    keyboard = page.tab.keyboard
    page.tab.get_by_label("Find a node").press_sequentially("dys")
    for key in ("Enter", "ArrowDown", "ArrowDown", "Space"):
        keyboard.press(key)
    assert page.bars()["lung", "yes"] == lung(dysp="yes")
    assert (
        'button "yes 100%" [pressed]' in page.tab.get_by_role("group", name="dysp").aria_snapshot()
    )
    for key in ("ArrowDown", "Enter"):
        keyboard.press(key)
    dialog = page.tab.get_by_role("dialog", name="dysp")
    assert dialog.locator("tbody tr").nth(1).inner_text().split() == ["no", "yes", "0.2", "0.8"]
    assert "in 87% of resamples" in dialog.inner_text()
    assert "87%" in page.tab.locator("#routes text").all_text_contents()
    keyboard.press("Escape")
    before = page.bar("dysp", "yes").bounding_box()
    keyboard.press("+")
    assert page.bar("dysp", "yes").bounding_box()["width"] > 1.2 * before["width"]


def test_dragging_pans_and_is_no_click(open_page):
    page = open_page(chest_clinic())
    before, mouse = page.bar("tub", "yes").bounding_box(), page.tab.mouse
    mouse.move(before["x"] + 9, before["y"] + 9)
    mouse.down()
    mouse.move(before["x"] + 69, before["y"] + 9, steps=3)
    mouse.up()
    assert page.bar("tub", "yes").bounding_box()["x"] == pytest.approx(before["x"] + 60, abs=1)
    assert page.bars()["lung", "yes"] == lung() and page.bars()["tub", "yes"] < 1
    page.tab.get_by_role("button", name="Fit").click()
    assert page.bar("tub", "yes").bounding_box() == before


def test_a_large_network_starts_at_the_blanket_and_search_finds_the_rest(open_page):
    table = [[0.9, 0.1], [0.2, 0.8]]
    links = [bm.TableCPD(f"n{at}", [0, 1], [f"n{at - 1}"], table) for at in range(1, 50)]
    page = open_page(bm.Network([bm.TableCPD("n0", [0, 1], [], [0.5, 0.5]), *links]), target="n20")
    assert page.tab.locator(".card:visible .title").all_inner_texts() == ["n19", "n20", "n21"]
    assert len(page.bars()) == 100
    page.tab.get_by_label("Find a node").fill("n43")
    expect(page.bar("n43", "1")).to_be_in_viewport()


def test_names_states_notes_and_links_stay_text(open_page):
    nodes = [
        bm.TableCPD(HOSTILE, [HOSTILE, "12+", "a b"], [], [0.2, 0.3, 0.5]),
        bm.TableCPD("__proto__", ["constructor", ""], [HOSTILE], [[1, 0], [0.5, 0.5], [0, 1]]),
    ]
    texts = {"title": HOSTILE, "note": HOSTILE, "fitted_on": HOSTILE}
    link = f"#__proto__=constructor&{fragment({f'x{HOSTILE}': 1, HOSTILE: '<b>bold</b>'})}&%E0=%"
    page = open_page(bm.Network(nodes), link, **texts)
    assert page.bars()[HOSTILE, HOSTILE] == pytest.approx(0.2 / 0.35)
    assert page.tab.text_content("h1") == page.tab.text_content("#note") == HOSTILE
    assert "<b>bold</b>" in page.text("#ignored") and "x</script>" in page.text("#ignored")
    page.tab.locator(".bar[data-state]").first.click()
    page.tab.reload()
    assert page.bars()[HOSTILE, HOSTILE] == 1
    page.settled().tab.locator(".title").last.click()
    assert page.tab.locator("img, #ignored b").count() == 0
    for written, state in (("12+", "12+"), ("a+b", "a b")):
        page.tab.goto(f"{page.tab.url.partition('#')[0]}#{fragment({HOSTILE: ''})}{written}")
        page.tab.reload()
        assert page.bars()[HOSTILE, state] == 1


def test_the_page_works_inside_a_notebooks_frame(open_page, tab):
    open_page(chest_clinic())
    tab.goto("about:blank")
    tab.set_content(bm.write_page(chest_clinic())._repr_html_())
    frame = tab.frame_locator("iframe")
    frame.locator('[data-variable="xray"][data-state="yes"]').click()
    bar = frame.locator('[data-variable="lung"][data-state="yes"]')
    assert float(bar.get_attribute("data-probability")) == lung(xray="yes")


@pytest.mark.prints
@pytest.mark.parametrize(
    "make",
    [
        wide_tan,
        lambda: bm.AugmentedNaiveBayes(bins=12).fit(X, y),
        lambda: bm.ProbabilisticClassifierChain().fit(X, Y),
    ],
)
def test_nothing_overlaps_or_is_cut_off_on_a_desktop_a_phone_or_paper(make, open_page):
    model = make()
    page = open_page(model)
    page.tab.locator("button.bar").last.click()
    assert page.flaws() == []
    page.tab.set_viewport_size({"width": 700, "height": 1000})
    page.tab.emulate_media(media="print")
    assert page.flaws() == [] and page.tab.locator(".field:visible").count() == 1
    page.tab.emulate_media(media="screen")
    page.tab.set_viewport_size({"width": 360, "height": 740})
    page.tab.reload()
    assert page.flaws() == []
