/** Making elements. Text only ever goes in as text, never as markup. */

import { percent } from "./wording.js";

/** @typedef {Node | string} Child */

/** Long work pauses this often, so that a click never waits for it. */
const SLICE_MILLISECONDS = 10;

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const selectById = (id) => /** @type {HTMLSelectElement} */ (byId(id));

/** @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} classes @param {Child[]} children */
export function element(tag, classes = "", ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  made.append(...children);
  return made;
}

/** @param {string} tag @param {Record<string, string | number>} attributes
 * @param {Child[]} children */
export function shape(tag, attributes, ...children) {
  const made = /** @type {SVGElement} */ (document.createElementNS(byId("arcs").namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** @param {Child} label @param {() => void} action */
export function button(label, action, classes = "") {
  return Object.assign(element("button", classes, label), { type: "button", onclick: action });
}

/** @param {string} text */
export const hint = (text) => element("p", "hint", text);

/** Let a long name wrap after its underscores. @param {string} name @returns {Child[]} */
export const breakable = (name) => name.split(/(?<=_)/).flatMap((part) => [part, element("wbr")]);

/** Let the style draw an element as long or as dark as a share from 0 to 1.
 * @template {HTMLElement} Kind @param {Kind} target @param {number} share */
export function filled(target, share) {
  target.style.setProperty("--p", share.toFixed(4));
  return target;
}

/** @param {string} label @param {number} chance */
export const chanceBar = (label, chance) =>
  filled(
    element("li", "bar", element("span", "", label), element("span", "", percent(chance))),
    chance,
  );

/** Report each choice, and whether it was made by keys, which pass through other options.
 * @param {HTMLSelectElement} select @param {(at: number, passing: boolean) => void} choose */
export function onChoice(select, choose) {
  let byKeys = false;
  select.onkeydown = ({ key }) => void (byKeys = key !== "Enter");
  select.onpointerdown = select.onblur = () => void (byKeys = false);
  select.oninput = () => choose(select.selectedIndex, byKeys);
}

/** Run long work in the background, and give the function that stops it.
 * @param {Work<void>} work */
export function inSlices(work) {
  const advance = () => {
    const end = performance.now() + SLICE_MILLISECONDS;
    while (!work.next().done) {
      if (performance.now() > end) return void (timer = setTimeout(advance));
    }
  };
  let timer = setTimeout(advance);
  return () => clearTimeout(timer);
}

/** Give each option its place as its value. @param {HTMLSelectElement} select
 * @param {string[]} labels */
export function setOptions(select, labels) {
  select.replaceChildren(...labels.map((label, at) => new Option(label, String(at))));
  return select;
}

/**
 * Make a table that scrolls if it must.
 * @param {string[]} sides The headings of the columns that name a row.
 * @param {string[]} columns @param {[string[], HTMLElement[]][]} rows Names, then cells.
 */
export function table(sides, columns, rows) {
  /** @param {string} scope @param {string} classes @returns {(text: string) => HTMLElement} */
  const heading = (scope, classes) => (text) =>
    Object.assign(element("th", classes, text), { scope });
  const head = element(
    "tr",
    "",
    ...sides.map(heading("col", "side")),
    ...columns.map(heading("col", "")),
  );
  const body = rows.map(([names, cells]) => {
    const all = [...names.map(heading("row", "")), ...cells];
    // A phone stacks a wide table's cells, and each then needs its own heading.
    all.forEach((cell, at) => (cell.dataset.heading = sides[at] ?? columns[at - sides.length]));
    return element("tr", "", ...all);
  });
  const made = element("table", "", element("thead", "", head), element("tbody", "", ...body));
  return Object.assign(element("div", "scroller", made), { tabIndex: 0 });
}

/** Show the first items, and the rest on request.
 * @param {HTMLElement[]} items @param {number} most */
export function shortList(items, most, classes = "") {
  if (items.length <= most + 1) return element("ul", classes, ...items);
  const list = element("ul", classes, ...items.slice(0, most));
  const expand = () => {
    list.replaceChildren(...items);
    Object.assign(list, { tabIndex: -1 }).focus({ preventScroll: true });
  };
  list.append(element("li", "", button(`${items.length - most} more`, expand, "link")));
  return list;
}
