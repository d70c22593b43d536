"""Someone who must act on the answer types, clicks, shares a link and prints."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import bayesnet_mlc as bm
from tests.page.samples import NO_YES, chest_clinic, letters, patients, wide_tan

X, y, Y = patients()
PHONE = {"width": 390, "height": 780}


def glucose_test():
    nodes = [
        bm.TableCPD("result", ["<50", ">50_1"], [], [0.7, 0.3]),
        bm.GaussianCPD("glucose", ["result"], [110, 145], [25, 30]),
    ]
    return bm.Network(nodes, targets=["result"])


def lung(**case):
    return bm.query(chest_clinic(), "lung", case).marginals().iloc[0, 1]


def edit_cost(page, name, text):
    if not page.tab.get_by_label(name).is_visible():
        page.tab.get_by_text("Costs", exact=True).click()
    page.tab.get_by_label(name).fill("")
    page.tab.get_by_label(name).press_sequentially(text)


def test_a_link_holds_the_costs_and_the_question(open_page):
    page = open_page(chest_clinic(), "#smoke=yes")
    page.tab.get_by_label("What to decide").select_option(label="tub")
    edit_cost(page, "Missed case", "200")
    decision, link = [["yes"], pytest.approx(1 - 0.0104)], page.tab.url
    assert page.decision() == decision
    page.tab.goto("about:blank")
    page.tab.goto(link)
    assert page.decision() == decision and "Probability of tub" in page.text("#lead")
    page.tab.get_by_role("button", name="Clear all").click()
    assert page.decision() == decision


def test_a_link_holds_the_aim_and_names_settings_that_do_not_apply(open_page):
    model = bm.ProbabilisticClassifierChain().fit(X.rename(columns={"age": "_aim"}), Y)
    page = open_page(model, "#_aim=70")
    page.tab.get_by_label("Aim", exact=False).last.select_option(label="Each label right (Hamming)")
    edit_cost(page, "missed case of rash", "900")
    page.tab.reload()
    assert "rash" in page.decision()[0] and page.field("_aim").input_value() == "70"
    page.follow({"__question": "gout", "__aim": 9})
    assert "“gout” cannot be decided" in page.text("#ignored") and "no aim" in page.text("#ignored")


@pytest.mark.parametrize(
    ("typed", "in_field", "in_answer"),
    [
        ("1480", "Is this right?", "Check glucose: 1480 is far outside the usual"),
        ("14.8", "Is this right?", "Check glucose"),
        ("1962-03-04", "Not used", "glucose was left out"),
        ("yes", "Not used", "glucose was left out"),
        ("10.5 mmol/l", "Type a number in mg/dl", "left out: “10.5 mmol/l”"),
    ],
)
def test_an_odd_entry_is_questioned_in_its_field_and_beside_the_answer(
    typed, in_field, in_answer, open_page
):
    page = open_page(glucose_test(), units={"glucose": "mg/dl"})
    before = page.bars()
    page.field("glucose (mg/dl)").press_sequentially(typed)
    for _ in range(2):  # The link holds the entry too.
        assert in_field in page.text("#fields") and in_answer in page.text("#decision-part")
        assert (page.bars() == before) == ("left out" in in_answer)
        page.tab.reload()


def test_a_number_is_read_with_its_own_unit_or_a_decimal_comma(open_page):
    page = open_page(glucose_test(), units={"glucose": "mg/dl"})
    expected = bm.query(glucose_test(), "result", {"glucose": 148.5}).marginals().iloc[0, 1]
    for typed in ("148.5 MG/DL", "148,5"):
        page.field("glucose (mg/dl)").fill(typed)
        assert page.bars()["result", ">50_1"] == pytest.approx(expected, abs=1e-12)
        assert page.tab.is_hidden("#ignored")


@pytest.mark.parametrize("model", [bm.AugmentedNaiveBayes(), bm.BinaryRelevance()], ids=str)
def test_a_fitted_models_fields_show_their_usual_range(model, open_page):
    page = open_page(model.fit(X, y))
    usual = page.tab.locator(".field", has_text="age").first.locator(".hint").inner_text()
    low, high = map(float, usual.removeprefix("usually ").split(" to "))
    assert X.age.between(low, high).mean() > 0.85 and X.age.min() <= low < high <= X.age.max()
    page.field("age").fill("1962")
    assert "Check age" in page.text("#ignored")
    page.field("age").fill(str(X.age.max()))
    assert page.tab.is_hidden("#ignored")


def test_a_cost_is_read_as_typed_or_marked(open_page):
    page = open_page(chest_clinic())
    edit_cost(page, "Missed case", "1,5")
    assert page.decision() == [["no"], pytest.approx(1.5 * 0.055)]
    page.tab.get_by_label("Missed case").hover()
    page.tab.mouse.wheel(0, -200)
    assert page.tab.get_by_label("Missed case").input_value() == "1,5"
    for typed in ("", "1,500", "ten"):
        edit_cost(page, "Missed case", typed)
        page.tab.reload()
        expect(page.tab.get_by_label("Missed case")).to_have_attribute("aria-invalid", "true")
        assert page.decision()[0] == [] and "a cost cannot be read" in page.text("#decision")


def test_costs_give_the_threshold_and_each_choices_cost(open_page):
    page = open_page(chest_clinic(), "#smoke=yes")
    edit_cost(page, "Missed case", "19")
    choices = [row.split("\n") for row in page.tab.locator(".choices li").all_inner_texts()]
    assert choices[1:] == [["yes", "above 5.0%", "0.9"], ["no", "below 5.0%", "1.9"]]
    assert "a missed case costs 19 and a false alarm 1" in page.text("#decision")
    costs = bm.CostMatrix([[0, 3, 1], [20, 0, 2]], actions=["discharge", "treat", "refer"])
    assert "refer\n5.3% to 50.0%" in open_page(chest_clinic(), loss=costs).text(".choices")


@pytest.mark.prints
def test_a_print_has_the_costs_and_the_finding_that_was_left_out(open_page):
    page = open_page(glucose_test())
    edit_cost(page, "Missed case", "12")
    page.tab.get_by_text("Costs", exact=True).click()
    page.field("glucose").fill("190 mg/dl")
    page.tab.emulate_media(media="print")
    assert "left out: “190 mg/dl”" in page.text("#answer")
    assert "Missed case 12" in " ".join(page.text("#answer").split())


def triage():
    nodes = [
        bm.TableCPD("walks", NO_YES, [], [0.3, 0.7]),
        bm.TableCPD("grade", list("abc"), ["walks"], [[0.2, 0.3, 0.5], [0.6, 0.4, 0]]),
        bm.TableCPD("pale", NO_YES, ["grade"], [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]]),
    ]
    return bm.Network(nodes, targets=["pale"])


@pytest.mark.parametrize("way", ["Undo", "Back"])
def test_one_deliberate_step_is_undone(way, open_page):
    def undo():
        page.tab.get_by_role("button", name="Undo").click() if way == "Undo" else page.tab.go_back()

    page = open_page(triage(), "#walks=yes")
    for _ in range(3):
        page.field("grade").press("ArrowDown")
    assert page.fragment() == "#walks=yes&grade=c" and page.tab.is_visible("#impossible")
    page.field("pale").select_option("yes")
    undo()
    expect(page.field("pale")).to_have_value("")
    assert page.fragment() == "#walks=yes&grade=c"
    undo()
    expect(page.field("grade")).to_have_value("")
    assert page.fragment() == "#walks=yes" and page.tab.is_hidden("#impossible")


@pytest.mark.parametrize("size", [{"width": 1200, "height": 700}, PHONE], ids=["desk", "phone"])
def test_a_second_click_on_the_same_spot_takes_an_impossible_state_back(size, open_page):
    page = open_page(triage(), "#walks=yes", size=size)
    page.settled().bar("grade", "c").click()
    box = page.bar("grade", "c").bounding_box()
    for fragment in ("#walks=yes", "#walks=yes&grade=c"):
        page.tab.mouse.click(box["x"] + 9, box["y"] + box["height"] / 2)
        page.settled().tab.evaluate("new Promise(requestAnimationFrame)")
        assert page.fragment() == fragment
        assert page.bar("grade", "c").bounding_box() == pytest.approx(box, abs=1.5)


def test_the_answer_leads_with_the_positive_state_in_the_authors_words(open_page):
    names = {"result": {"<50": "no disease", ">50_1": "disease"}}
    page = open_page(glucose_test(), state_names=names)
    assert page.text("#lead").split() == ["Probability", "of", "disease", "30.0%"]
    assert page.decision()[0] == ["no disease"] and "<50" not in page.text("main")
    assert ("result", "<50") in page.bars()


def test_reasons_are_steps_from_the_base_rate_with_log_odds_a_click_away(open_page):
    page = open_page(chest_clinic(), "#smoke=no&xray=yes")
    steps = page.ranking("why", "step")
    assert steps.pop("This case") == pytest.approx(lung(smoke="no", xray="yes"))
    assert sum(steps.values()) == pytest.approx(lung(smoke="no", xray="yes"))
    assert steps["Base rate"] == pytest.approx(0.055) and steps["smoke no"] < 0 < steps["xray yes"]
    assert not any(word in page.text("#answer") for word in ("log odds", "bits"))
    page.tab.get_by_label("Show technical figures").check()
    assert all(word in page.text("#answer") for word in ("log odds", "bits"))


@pytest.mark.parametrize("model", [bm.AugmentedNaiveBayes(), bm.BinaryRelevance()], ids=str)
def test_steps_add_up_among_many_classes(model, open_page):
    page = open_page(model.fit(X, y))
    page.follow(X.iloc[4].to_dict())
    steps, expected = page.ranking("why", "step"), model.predict_proba(X[4:5]).max()
    assert steps.pop("This case") == pytest.approx(expected) == sum(steps.values())


def long_chain():
    names = [f"n{at}" for at in range(50)]
    names[19], names[21], names[40], names[45] = "pain_upper", "pain_low", "chest pain", "upset"
    table = [[0.9, 0.1], [0.2, 0.8]]
    links = [bm.TableCPD(b, [0, 1], [a], table) for a, b in pairwise(names)]
    return bm.Network([bm.TableCPD("n0", [0, 1], [], [0.5, 0.5]), *links])


def test_a_search_counts_its_matches_and_keeps_the_view(open_page):
    page = open_page(long_chain(), target="n20")
    search, before = page.tab.get_by_label("Find a node"), page.bar("n20", "1").bounding_box()
    for typed, count in (("upper pain", "1 of 1"), ("upsets", "No node"), ("pain", "1 of 3")):
        search.fill("")
        search.press_sequentially(typed)
        assert count in page.text("#matches") and page.bar("n20", "1").bounding_box() == before
    search.press("Enter")
    page.tab.get_by_label("Next match").click()
    assert "3 of 3" in page.text("#matches")
    expect(page.bar("chest pain", "1")).to_be_in_viewport()


def test_a_search_narrows_a_phones_list(open_page):
    page = open_page(long_chain(), target="n20", size=PHONE)
    page.tab.get_by_role("button", name="List").click()
    page.tab.get_by_label("Find a node").press_sequentially("upset")
    assert page.tab.locator(".card:visible .title").all_inner_texts() == ["upset"]
    expect(page.bar("upset", "1")).to_be_in_viewport()


def test_the_blanket_follows_the_question_and_marks_hidden_neighbours(open_page):
    page = open_page(long_chain(), target="n20")
    page.tab.get_by_label("What to decide").select_option(label="n1")
    assert page.tab.locator(".card:visible .title").all_inner_texts() == ["n0", "n1", "n2"]
    assert page.tab.locator(".card:visible .beyond").all_text_contents() == ["", "", "+1"]


def test_a_node_shows_its_effect_given_the_other_findings(open_page):
    page = open_page(chest_clinic(), "#xray=yes&smoke=no")
    page.tab.get_by_role("button", name="smoke", exact=True).first.click()
    shown = page.settled().tab.locator("dialog .chances li").all_inner_texts()
    assert shown == [f"{own}\n{lung(xray='yes', smoke=own):.1%}" for own in NO_YES]
    page = open_page(glucose_test())
    page.tab.locator(".card .title", has_text="glucose").click()
    ends = page.settled().tab.locator(".effect svg").get_attribute("aria-label")
    low, high = (float(word.strip(">%")) for word in ends.split()[1::2])
    assert low < 5 and high > 99


def test_a_chains_features_show_their_effects(open_page):
    model = bm.BinaryRelevance().fit(X, Y[["pain"]])
    page = open_page(model)
    page.follow(X.iloc[0].to_dict())
    page.tab.locator(".card.input .title").click()
    expect(page.tab.locator(".effect svg")).to_be_visible()
    page.tab.get_by_label("Feature", exact=True).select_option(label="sex")
    rows = X.iloc[[0, 0]].assign(sex=["female", "male"])
    expected = [f"{p:.1%}" for p in model.predict_proba(rows)[:, 0]]
    assert page.settled().text("dialog .chances").split()[1::2] == expected


def test_numbers_keep_their_order_beside_right_to_left_text(open_page):
    node = bm.TableCPD("מצב", ["בריא", "חולה"], [], [0.7, 0.3])
    page = open_page(bm.Network([node], targets=["מצב"]), size=PHONE)
    places = page.tab.evaluate(
        """() => {
            const text = document.querySelector("#summary").firstChild, range = new Range();
            return ["מצב", "חולה", "30.0", "%", "בריא"].map((part) => {
                range.setStart(text, text.data.indexOf(part));
                range.setEnd(text, text.data.indexOf(part) + 1);
                const {x, y} = range.getBoundingClientRect();
                return x + 1000 * Math.round(y / 15);
            });
        }"""
    )
    assert places == sorted(places)


def test_a_text_with_no_known_word_is_said_to_be_so(open_page):
    page = open_page(bm.BinaryRelevance(text=["subject", "body"]).fit(*letters()))
    page.field("body").fill("مطر غزير qqq")
    assert "knows no word of body" in page.text("#decision-part")
    page.field("body").fill("qqq storm")
    assert page.tab.is_hidden("#ignored")


def test_a_phone_has_the_form_and_the_answer_first_and_probabilities_in_sight(open_page):
    long = pd.Series(np.where(X.smokes, "pain that spreads to the left arm", "none"), name="pain")
    page = open_page(bm.AugmentedNaiveBayes("kdb", bins=12).fit(X.join(long), y), size=PHONE)
    tops = [page.tab.locator(part).bounding_box()["y"] for part in ("#case", "#answer", "#network")]
    page.field("pain").select_option(index=2)
    assert tops == sorted(tops) and page.flaws() == []
    expect(page.tab.locator("#summary")).to_be_in_viewport()
    page = open_page(wide_tan(), size=PHONE)
    page.tab.locator(".card .title").last.click()
    boxes = [cell.bounding_box() for cell in page.settled().tab.locator("dialog td").all()[:6]]
    assert all(0 < box["x"] < box["x"] + box["width"] < PHONE["width"] for box in boxes)
