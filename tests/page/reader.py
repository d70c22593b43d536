"""Reading a page as a user's script would."""

from urllib.parse import quote, urlencode

import pandas as pd

BARS = """() => [...document.querySelectorAll("[data-probability]")].map(({dataset}) =>
    [dataset.variable, dataset.state, dataset.probability])"""
FOLLOW = """fragment => new Promise(done => {
    if (location.hash.slice(1) === fragment) return done();
    addEventListener("hashchange", () => done(), {once: true});
    location.hash = fragment;
})"""
# Whatever lies outside its place or on top of a neighbour, and text that does not fit.
FLAWS = """() => {
    const shown = (selector) => [...document.querySelectorAll(selector)].filter(e => e.offsetWidth);
    const box = (e) => e.getBoundingClientRect(), flaws = [];
    const frame = box(document.querySelector("#viewport")), cards = shown(".card");
    const boxes = cards.map(box), isList = document.querySelector(".listed");
    for (const [at, card] of cards.entries()) {
        const a = box(card);
        if (a.left < frame.left || a.right > frame.right || a.top < frame.top
            || (!isList && a.bottom > frame.bottom)) flaws.push(`outside: ${card.ariaLabel}`);
        for (const b of boxes.slice(at + 1))
            if (a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)
                flaws.push(`overlaps: ${card.ariaLabel}`);
    }
    for (const path of isList ? [] : document.querySelectorAll("#routes path"))
        for (let at = 3, end = path.getTotalLength() - 3; at < end; at += 30) {
            const {x, y} = path.getPointAtLength(at).matrixTransform(path.getScreenCTM());
            if (boxes.some(b => b.left < x && x < b.right && b.top < y && y < b.bottom))
                flaws.push(`crosses a card: ${path.previousSibling.textContent}`);
        }
    const texts = ".title, .rows, .bar, .rows > .bar span, .caption, label, li";
    for (const e of shown(`html, section, .card, ${texts}`))
        if (e.scrollWidth > e.clientWidth + 1
            || (e.closest(".card") && e.scrollHeight > e.clientHeight + 1))
            flaws.push(`cut off: ${e.tagName} ${e.textContent.slice(0, 40)}`);
    const pen = document.createElement("canvas").getContext("2d");
    for (const e of shown(".field :is(input, select)")) {
        pen.font = getComputedStyle(e).font;
        const text = e.selectedOptions?.[0].text ?? e.placeholder;
        if (pen.measureText(text).width > e.clientWidth - (e.options ? 24 : 9))
            flaws.push(`cut off: ${text}`);
    }
    return flaws;
}"""


def fragment(case):
    known = {name: value for name, value in case.items() if pd.isna(value) is not True}
    return urlencode(known, quote_via=quote)


class Reader:
    def __init__(self, tab):
        self.tab = tab

    def follow(self, case):
        self.tab.evaluate(FOLLOW, fragment(case))

    def fragment(self):
        return self.tab.evaluate("location.hash")

    def bars(self):
        """Give each probability by (variable, state)."""
        found = self.tab.evaluate(BARS)
        bars = {(variable, state): float(probability) for variable, state, probability in found}
        assert len(bars) == len(found)
        return bars

    def bar(self, variable, state):
        return self.tab.locator(f'[data-variable="{variable}"][data-state="{state}"]')

    def field(self, label):
        return self.tab.locator("#fields").get_by_label(label, exact=True)

    def text(self, selector):
        return self.tab.inner_text(selector)

    def settled(self):
        """Wait for the parts that follow the bars."""
        self.tab.wait_for_function("!document.querySelector('[aria-busy=true]')", polling=10)
        return self

    def ranking(self, part, figure):
        """Give a data attribute of each row of the part "why" or "next", by the row's label."""
        self.settled()
        script = f"""() => {{
            document.querySelectorAll("#{part} li > button").forEach(more => more.click());
            return [...document.querySelectorAll("#{part} [data-{figure}]")].map(row =>
                [row.firstChild.textContent, Number(row.dataset.{figure})]);
        }}"""
        return dict(self.tab.evaluate(script))

    def decision(self):
        """Give the class or the labels, and the expected loss."""
        return self.tab.evaluate(
            """() => [
                [...document.querySelectorAll(".tag, .verdict > :first-child")]
                    .map(e => e.textContent),
                Number(document.querySelector("#decision").dataset.risk),
            ]"""
        )

    def flaws(self):
        return self.settled().tab.evaluate(FLAWS)
