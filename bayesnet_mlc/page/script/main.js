/** Keep the address, the form, the graph and the answer in step with what has been entered. */

import { AnswerPanel } from "./display/answer.js";
import { showDetails } from "./display/details.js";
import { doubtAbout } from "./display/doubts.js";
import { byId, button, element } from "./display/elements.js";
import { Form } from "./display/form.js";
import { Graph } from "./display/graph.js";
import { entriesIn, fragmentOf } from "./display/link.js";
import { labelOf, valueLabel } from "./display/wording.js";
import { conflict } from "./inference/analysis.js";
import { Model } from "./inference/model.js";
import { withFinding } from "./inference/values.js";

const ARRAYS = {
  float64: Float64Array,
  float32: Float32Array,
  int32: Int32Array,
  uint64: BigUint64Array,
};
/** Browsers limit the size of what a history entry may hold. */
const MOST_UNDONE = 50;

/** Python writes an array as the base 64 of its bytes.
 * @param {string} _key @param {any} value */
function unpacked(_key, value) {
  if (!value?.dtype) return value;
  const text = atob(value.bytes);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new ARRAYS[/** @type {keyof typeof ARRAYS} */ (value.dtype)](bytes.buffer);
}

class App {
  /** @type {Entries} */
  entries = { fields: new Map(), settings: new Map() };
  /** The fields that can be read. @type {Findings} */
  findings = new Map();
  /** The fragment before each deliberate step. Undo goes to the last. @type {string[]} */
  trail = [];
  /** The entry whose passing changes are being joined into one step. @type {string | null} */
  passingThrough = null;

  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    const enter = this.changer("fields");
    this.form = new Form(model, enter);
    this.graph = new Graph(model, {
      enter,
      open: (card) => showDetails(model, card, this.findings, this.answer.explained),
    });
    this.answer = new AnswerPanel(model, {
      set: this.changer("settings"),
      reset: (keys) => {
        const kept = [...this.entries.settings].filter(([key]) => !keys.includes(key));
        this.step({ ...this.entries, settings: new Map(kept) });
      },
      ask: (targets) => this.graph.ask(targets),
      goTo: (name) => this.form.focus(name),
    });
    byId("clear").onclick = () => this.step({ ...this.entries, fields: new Map() });
    for (const end of ["focusout", "pointerdown"]) {
      addEventListener(end, () => (this.passingThrough = null));
    }
    for (const skip of document.querySelectorAll("[data-skip]")) {
      const section = byId(skip.getAttribute("data-skip") ?? "");
      skip.addEventListener("click", () => {
        section.scrollIntoView();
        section.focus({ preventScroll: true });
      });
    }
    addEventListener("popstate", () => this.follow()); // It also follows a change of the fragment.
    this.follow();
  }

  /** Take the entries from the address. */
  follow() {
    const { entries, ignored } = entriesIn(location.hash.slice(1), this.model);
    this.trail = history.state ?? [];
    this.passingThrough = null;
    this.show(entries, ignored);
  }

  /** @param {keyof Entries} part @returns {Enter} */
  changer(part) {
    return (name, value, passing) => {
      if (value === this.entries[part].get(name)) return;
      const entries = { ...this.entries, [part]: withFinding(this.entries[part], name, value) };
      if (passing && this.passingThrough === part + name) this.go(entries, "replaceState");
      else this.step(entries);
      this.passingThrough = passing ? part + name : null;
    };
  }

  /** @param {Entries} entries */
  step(entries) {
    const [before, after] = [this.entries, entries].map((each) => fragmentOf(each, this.model));
    if (before !== after) this.trail = [...this.trail, before].slice(-MOST_UNDONE);
    this.go(entries, before === after ? "replaceState" : "pushState");
  }

  /** @param {Entries} entries @param {"pushState" | "replaceState"} record */
  go(entries, record) {
    this.passingThrough = null;
    this.show(entries, []);
    const address = `${location.href.split("#")[0]}#${fragmentOf(entries, this.model)}`;
    history[record](this.trail, "", address);
  }

  /** @param {Entries} entries @param {string[]} ignored */
  show(entries, ignored) {
    const { model } = this;
    const findings = model.findingsIn(entries.fields);
    const posterior = model.posterior(findings);
    const doubts = [...model.fields.values()].flatMap(
      (field) => doubtAbout(model, field, entries.fields.get(field.name))?.inAnswer ?? [],
    );
    Object.assign(this, { entries, findings });
    this.form.show(entries.fields, findings);
    this.graph.show(findings, posterior);
    this.answer.show(findings, posterior, entries.settings, [...ignored, ...doubts]);
    byId("impossible").hidden = Boolean(posterior);
    byId("impossible").replaceChildren(...(posterior ? [] : this.explainConflict()));
  }

  explainConflict() {
    const { model } = this;
    const culprits = [...conflict(model, this.findings)];
    const listed = culprits.map(
      ([n, value]) => `${labelOf(model, n)} = ${valueLabel(model, n, value)}`,
    );
    const together = culprits.length > 1 ? " together" : "";
    /** @param {string} name */
    const drop = (name) => this.changer("fields")(name, undefined);
    const undo = () => {
      const earlier = this.trail.at(-1);
      this.trail = this.trail.slice(0, -1);
      if (earlier === undefined) drop(culprits.at(-1)?.[0] ?? "");
      else this.go(entriesIn(earlier, model).entries, "pushState");
    };
    /** The banner is about to be replaced, and with it the button that has the focus.
     * @param {string} label @param {() => void} action */
    const way = (label, action) =>
      button(label, () => {
        action();
        (byId("impossible").querySelector("button") ?? byId("case")).focus({ preventScroll: true });
      });
    return [
      element("strong", "", "This case is impossible."),
      element("span", "", `The model gives no chance to ${listed.join(" and ")}${together}.`),
      way("Undo", undo),
      ...culprits.map(([name]) => way(`Drop ${labelOf(model, name)}`, () => drop(name))),
    ];
  }
}

new App(new Model(JSON.parse(byId("description").textContent ?? "", unpacked)));
