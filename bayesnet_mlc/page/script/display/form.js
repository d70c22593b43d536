/** The form for one case: a field for each variable that can be observed. */

import { read } from "../inference/values.js";
import { doubtAbout } from "./doubts.js";
import { breakable, byId, element, onChoice, setOptions } from "./elements.js";
import { matches, usualRange } from "./wording.js";
/** @import { Model } from "../inference/model.js" */

/** With fewer fields than this, all are in sight. */
const FILTER_FROM = 15;
/** A name of more letters than this takes over two lines in the usual column. */
const LONG_NAME = 28;

/** A state of more letters than this needs the whole width of the form. */
const LONG_STATE = 13;

class Field {
  problem = element("span", "problem");

  /** @param {Model} model @param {number} place @param {Enter} enter */
  constructor(model, place, enter) {
    const variable = (this.variable = model.variables[place]);
    const { name, kind, role, states, stateLabels } = variable;
    const control = (this.control = Field.#control(variable));
    const label = element("label", "", ...breakable(variable.label));
    if (variable.unit) label.append(` (${variable.unit})`);
    label.htmlFor = control.id = `field-${place}`;
    Object.assign(control, { name, autocomplete: "off" });
    control.setAttribute("aria-describedby", (this.problem.id = `problem-${place}`));
    const usual = kind === "states" || variable.isFlag ? "" : usualRange(variable);
    const naming = element("div", "", label, element("p", "hint", usual && `usually ${usual}`));
    const isWide = kind === "text" || (kind === "states" && stateLabels.some(isLong));
    this.row = element("div", `field ${kind} ${role}`, naming, control, this.problem);
    this.row.classList.toggle("stacked", isWide);
    if (control instanceof HTMLSelectElement) {
      onChoice(control, (at, passing) => enter(name, states[at - 1], passing));
    } else {
      control.oninput = () => enter(name, control.value.trim() ? control.value : undefined, true);
    }
  }

  /** @param {Variable} variable */
  static #control({ kind, states, stateLabels, isDate, isClock, isFlag, isShared }) {
    if (kind === "states") {
      const select = setOptions(element("select"), ["unknown", ...stateLabels]);
      // A state may itself be called unknown.
      if (stateLabels.some((label) => /^unknown$/i.test(label)))
        select.options[0].text = "not given";
      ["", ...states].forEach((state, at) => (select.options[at].value = state));
      return select;
    }
    if (kind === "text") {
      const options = { rows: 5, dir: "auto", placeholder: "Type or paste a text" };
      return Object.assign(element("textarea"), options);
    }
    const wanted = isDate ? "yyyy-mm-dd" : isClock ? "hh:mm" : isFlag ? "yes or no" : "unknown";
    const placeholder = states.length === 1 && isShared && !isDate ? "no effect" : wanted;
    return Object.assign(element("input"), { placeholder });
  }

  /** @param {Model} model @param {string | undefined} text */
  show(model, text) {
    const { control, variable } = this;
    const doubt = doubtAbout(model, variable, text);
    this.row.classList.toggle("known", text !== undefined);
    this.problem.textContent = doubt?.inField ?? "";
    control.ariaInvalid = String(Boolean(doubt));
    if (control instanceof HTMLSelectElement) control.selectedIndex = read(variable, text) + 1 || 0;
    else if (control.value.trim() !== (text ?? "").trim()) control.value = text ?? "";
  }
}

/** @param {string} state */
const isLong = (state) => state.length > LONG_STATE;

export class Form {
  /** @param {Model} model @param {Enter} enter */
  constructor(model, enter) {
    this.model = model;
    this.fields = model.description.fields.map((place) => new Field(model, place, enter));
    const firstTarget = this.fields.findIndex(({ variable }) => variable.role === "target");
    for (const [at, { row }] of this.fields.entries()) {
      if (at && at === firstTarget) byId("fields").append(element("h3", "", "If already known"));
      byId("fields").append(row);
    }
    const hasLongNames = this.fields.some(({ variable }) => variable.label.length > LONG_NAME);
    document.querySelector("main")?.classList.toggle("long-names", hasLongNames);
    this.filter = /** @type {HTMLInputElement} */ (byId("filter"));
    this.filter.hidden = this.fields.length < FILTER_FROM;
    this.filter.oninput = () => this.#applyFilter();
  }

  /** @param {Entries["fields"]} texts @param {Findings} findings */
  show(texts, findings) {
    for (const field of this.fields) field.show(this.model, texts.get(field.variable.name));
    byId("count").textContent = findings.size ? String(findings.size) : "";
  }

  /** @param {string} name */
  focus(name) {
    this.filter.value = "";
    this.#applyFilter();
    this.fields.find(({ variable }) => variable.name === name)?.control.focus();
  }

  #applyFilter() {
    for (const { row, variable } of this.fields) {
      row.hidden = !matches(this.filter.value, variable.label, variable.name);
    }
    byId("no-field").hidden = this.fields.some(({ row }) => !row.hidden);
  }
}
