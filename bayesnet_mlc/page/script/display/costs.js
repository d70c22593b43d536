/** The table in which a loss's costs can be edited, and its twin for paper. */

import { button, byId, element, hint, table } from "./elements.js";
/** @import { Model } from "../inference/model.js" */

/** A larger table would not fit on a sheet, so only its edited cells are printed. */
const MOST_PRINTED_COLUMNS = 12;
const COST_HELP = "Type each marked cost as a number, such as 1.5 or 1500.";

/** Whether the rule chooses between the two states of its variable.
 * @param {Variable} variable @param {Rule} rule */
export const isYesOrNo = ({ stateLabels }, rule) =>
  rule.measure === "matrix" &&
  stateLabels.length === 2 &&
  stateLabels.every((label, at) => label === rule.actions[at]);

/** @param {Rule} rule */
export const costsAreEqual = ({ measure, costs }) =>
  measure === "matrix" &&
  costs.every((row, truth) => row.every((cost, at) => cost === +(at !== truth)));

export class Costs {
  part = /** @type {HTMLDetailsElement} */ (byId("costs-part"));
  /** Each box that is shown, with the model's own cost, by its setting.
   * @type {Map<string, {input: HTMLInputElement, original: number}>} */
  boxes = new Map();
  /** The question for which the boxes were made. @type {string | null} */
  scope = null;
  problem = element("p", "problem");

  /** @param {Model} model @param {Enter} set @param {(keys: string[]) => void} reset */
  constructor(model, set, reset) {
    this.model = model;
    this.set = set;
    this.reset = reset;
  }

  /** @param {PosedQuestion} question @param {Entries["settings"]} settings */
  show(question, settings) {
    const { rule, scope, edited } = question;
    const isReadable = [...edited.values()].every(Boolean);
    this.part.hidden = !rule.costs.length && !("abstain" in rule && rule.abstain !== null);
    this.part.open ||= !isReadable;
    this.part.ontoggle = () => this.show(question, settings);
    this.#print(question, settings);
    if (!this.part.open) return; // A table of many states takes a moment to make.
    if (scope !== this.scope) this.#makeBoxes(question);
    for (const [key, { input, original }] of this.boxes) {
      const text = settings.get(key) ?? String(original);
      if (input.value !== text) input.value = text;
      input.ariaInvalid = String(edited.get(key) === false);
    }
    this.problem.textContent = isReadable ? "" : COST_HELP;
  }

  /** @param {PosedQuestion} question */
  #makeBoxes(question) {
    this.scope = question.scope;
    this.boxes.clear();
    const parts = this.#laidOut(question, (key, ariaLabel, original) => {
      // A browser's own box for numbers drops a decimal comma, and changes under the mouse wheel.
      const input = Object.assign(element("input"), { inputMode: "decimal", ariaLabel });
      input.oninput = () => this.set(key, input.value, true);
      this.boxes.set(key, { input, original });
      return input;
    });
    const reset = button("Reset costs", () => this.reset([...this.boxes.keys()]));
    byId("costs").replaceChildren(...parts, this.problem, reset);
  }

  /** @param {PosedQuestion} question @param {Entries["settings"]} settings */
  #print(question, settings) {
    const { original, edited } = question;
    /** @type {HTMLElement[]} */
    let parts = [];
    /** @type {string[]} */
    const changes = [];
    const fits = (original.costs[0]?.length ?? 0) <= MOST_PRINTED_COLUMNS;
    if (fits || edited.size) {
      parts = this.#laidOut(question, (key, name, cost) => {
        if (edited.has(key)) changes.push(`${name}: ${settings.get(key)}.`);
        return element("span", "", settings.get(key) ?? String(cost));
      });
    }
    if (!fits) parts = [...changes, "Costs that are not listed are the model’s own."].map(hint);
    byId("printed-costs").replaceChildren(...parts);
  }

  /** @param {PosedQuestion} question
   * @param {(key: string, name: string, original: number) => HTMLElement} cell */
  #laidOut({ original: rule, targets, scope }, cell) {
    const variables = targets.map((at) => this.model.variables[at]);
    const isMatrix = rule.measure === "matrix";
    const names = isMatrix ? variables[0].stateLabels : variables.map(({ label }) => label);
    const columns = isMatrix ? rule.actions : ["false alarm", "missed case"];
    /** @param {number} truth @param {number} action */
    const mistake = (truth, action) =>
      isYesOrNo(variables[0], rule) && action === 1 - truth
        ? [truth === variables[0].positive ? "Missed case" : "False alarm"]
        : [];
    /** @type {[string[], HTMLElement[]][]} */
    const rows = rule.costs.map((costs, row) => [
      [names[row]],
      costs.map((cost, at) => {
        const what = isMatrix
          ? `Cost of deciding ${columns[at]} when it is ${names[row]}`
          : `Cost of a ${columns[at]} of ${names[row]}`;
        const name = [...mistake(row, at), what].join(". ");
        const box = cell(`cost-${row}-${at}${scope}`, name, cost);
        return element("td", "", ...mistake(row, at).map(hint), box);
      }),
    ]);
    const headings = isMatrix ? columns.map((action) => `Decide ${action}`) : columns;
    /** @type {HTMLElement[]} */
    const parts = rows.length ? [table([isMatrix ? "If it is" : "Label"], headings, rows)] : [];
    if (!isMatrix && rule.abstain !== null) {
      const box = cell(`cost-none${scope}`, "Cost of no answer", rule.abstain);
      parts.push(element("p", "", "No answer costs ", box));
    }
    return parts;
  }
}
