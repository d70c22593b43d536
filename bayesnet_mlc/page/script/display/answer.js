/** The question, its decision and its probabilities. The advice follows when it is ready. */

import { contrast } from "../inference/analysis.js";
import { ranked, sum } from "../inference/arrays.js";
import { actionRisks, bestBetween, decide } from "../inference/decision.js";
import { nextPart, whyPart } from "./advice.js";
import { Costs, costsAreEqual, isYesOrNo } from "./costs.js";
import {
  byId,
  chanceBar,
  element,
  filled,
  hint,
  inSlices,
  onChoice,
  selectById,
  setOptions,
  shortList,
} from "./elements.js";
import { choicesOf, posed } from "./question.js";
import { eventName, percent, rounded } from "./wording.js";
/** @import { Model } from "../inference/model.js" */

const LIST_LENGTH = 7;

export class AnswerPanel {
  /** @type {Findings} */
  findings = new Map();
  /** @type {Posterior | null} */
  posterior = null;
  /** @type {Entries["settings"] | null} */
  settings = null;
  /** @type {PosedQuestion | null} */
  question = null;
  /** The target whose reasons are shown. @type {number | undefined} */
  explained = undefined;
  stopAdvice = () => {};

  /** @param {Model} model
   * @param {{set: Enter, reset: (keys: string[]) => void, ask: (targets: number[]) => void,
   *   goTo: (name: string) => void}} actions */
  constructor(model, actions) {
    this.model = model;
    this.actions = actions;
    this.costs = new Costs(model, actions.set, actions.reset);
    const { targets, rules, variables } = model.description;
    const choices = choicesOf(model);
    const titles = choices.map((own) =>
      own.length === 1 ? variables[own[0]].label : `All ${own.length} labels`,
    );
    const aims = rules.map((rule) => ("title" in rule ? rule.title : ""));
    onChoice(setOptions(selectById("question"), titles), (at, passing) =>
      actions.set("question", at ? variables[choices[at][0]].name : undefined, passing),
    );
    onChoice(setOptions(selectById("aim"), aims), (at, passing) =>
      actions.set("aim", at ? String(at) : undefined, passing),
    );
    const labels = ["The likeliest label", ...targets.map((at) => variables[at].label)];
    onChoice(setOptions(selectById("explained"), labels), () => this.#refresh());
    document.querySelector("main")?.classList.toggle("labels", targets.length > 1);
    document.body.classList.toggle("undecided", !targets.length);
  }

  /** @param {Findings} findings @param {Posterior | null} posterior
   * @param {Entries["settings"]} settings @param {string[]} cautions */
  show(findings, posterior, settings, cautions) {
    if (settings !== this.settings && this.model.description.targets.length) this.#pose(settings);
    Object.assign(this, { findings, posterior, settings });
    const all = [...cautions, ...(this.question?.ignored ?? [])];
    byId("ignored").replaceChildren(...all.map((caution) => element("p", "", caution)));
    byId("ignored").hidden = !all.length;
    byId("summary").classList.toggle("doubted", all.length > 0);
    this.#refresh();
  }

  /** @param {Entries["settings"]} settings */
  #pose(settings) {
    const { targets, choice, aim } = (this.question = posed(this.model, settings));
    selectById("question").selectedIndex = choice;
    selectById("aim").selectedIndex = aim;
    byId("aim-field").hidden = targets.length === 1 || this.model.description.rules.length === 1;
    byId("explained").hidden = targets.length === 1;
    this.costs.show(this.question, settings);
    this.actions.ask(targets);
  }

  #refresh() {
    const { posterior, question } = this;
    this.stopAdvice();
    if (!question) return;
    this.explained = question.targets[0];
    const hasCosts = [...question.edited.values()].every(Boolean);
    for (const id of ["why", "next"]) byId(id).ariaBusy = String(Boolean(posterior) && hasCosts);
    if (!posterior || !hasCosts) {
      const why = posterior ? "a cost cannot be read" : "the findings contradict each other";
      byId("decision").replaceChildren(
        element("p", "verdict", "No answer"),
        hint(`There is none, since ${why}.`),
      );
      delete byId("decision").dataset.risk;
      byId("summary").textContent = `No answer: ${why}`;
      if (!posterior) byId("lead").replaceChildren();
      for (const id of ["chances", "why", "next"]) byId(id).replaceChildren();
    }
    if (!posterior) return;
    const beliefs = this.model.beliefs(posterior, question.targets);
    const { rule, targets } = question;
    const lead = targets.length === 1 ? this.#lead(targets[0], beliefs.marginals[0]) : null;
    byId("lead").replaceChildren(
      ...(lead ? [element("span", "", lead[0]), " ", element("b", "", lead[1])] : []),
    );
    if (!hasCosts) return;
    const decision = decide(this.model, question, beliefs);
    byId("decision").dataset.risk = String(decision.risk);
    if (rule.measure === "matrix") {
      this.#showClass(this.model.variables[targets[0]], rule, beliefs.marginals[0], decision);
      byId("summary").textContent =
        `${lead?.join(": ")}. Decide ${rule.actions[decision.codes[0]]}`;
    } else this.#showLabels(question, rule, beliefs, decision);
    this.stopAdvice = inSlices(this.#analyse(question, posterior, beliefs));
  }

  /** Give the name and the probability of the positive state, or of the likeliest of many.
   * @param {number} target @param {Floats} chances */
  #lead(target, chances) {
    const variable = this.model.variables[target];
    const [state] = contrast(variable, chances);
    // A probability that only rounds to 1 is no certainty.
    const rest = sum(chances.filter((_, at) => at !== state));
    return [eventName(variable, state), percent(Math.min(chances[state], rest ? 0.9999 : 1))];
  }

  /** @param {Variable} variable @param {MatrixRule} rule @param {Floats} chances
   * @param {Decision} decision */
  #showClass(variable, rule, chances, { codes: [action] }) {
    const { stateLabels, positive } = variable;
    const isBinary = chances.length === 2;
    const risks = actionRisks(rule, chances);
    const spans = rule.actions.map((_, at) => (isBinary ? bestBetween(rule, positive, at) : null));
    /** @param {number} at */
    const whenBest = (at) => {
      const span = spans[at];
      if (!span) return isBinary ? "never" : "";
      const [low, high] = [span.low, span.high].map(percent);
      if (span.low > 0) return span.high < 1 ? `${low} to ${high}` : `above ${low}`;
      return span.high < 1 ? `below ${high}` : "always";
    };
    const verdict = element("p", "verdict", element("span", "", rule.actions[action]));
    /** @type {HTMLElement[]} */
    const reasons = [hint("The likeliest state, as every mistake costs the same.")];
    if (!costsAreEqual(rule)) {
      const [missed, alarm] = [positive, 1 - positive].map((at) => rule.costs[at]?.[1 - at]);
      const named = isYesOrNo(variable, rule)
        ? `, if a missed case costs ${rounded(missed)} and a false alarm ${rounded(alarm)}`
        : "";
      const rows = ranked(risks)
        .reverse()
        .map((at) => {
          const cells = [rule.actions[at], whenBest(at), rounded(risks[at])];
          return element(
            "li",
            at === action ? "chosen" : "",
            ...cells.map((cell) => element("span", "", cell)),
          );
        });
      const headings = ["Choice", isBinary ? "Best when" : "", "Expected cost"];
      rows.unshift(element("li", "hint", ...headings.map((text) => element("span", "", text))));
      reasons.splice(0, 1, hint(`The least expected cost${named}.`), shortList(rows, 5, "choices"));
    }
    byId("decision").replaceChildren(verdict, ...reasons);
    const thresholds = spans.flatMap((span) => (span?.low ? [filled(element("i"), span.low)] : []));
    const bars = ranked(chances).map((at) => chanceBar(stateLabels[at], chances[at]));
    byId("chances").replaceChildren(
      isBinary
        ? filled(element("div", "meter", ...thresholds), chances[positive])
        : shortList(bars, 4),
    );
  }

  /** @param {Question} question @param {LabelRule} rule @param {Beliefs} beliefs
   * @param {Decision} decision */
  #showLabels({ targets }, { measure }, { marginals, joint }, { codes, risk }) {
    const { vectors } = this.model;
    const variables = targets.map((at) => this.model.variables[at]);
    /** A binary label goes by its name alone. @param {number} at @param {number} code */
    const named = (at, code) => {
      const { label, stateLabels } = variables[at];
      return stateLabels.length === 2 ? label : `${label} = ${stateLabels[code]}`;
    };
    /** @param {number} at @param {number} code */
    const isWorthNaming = (at, code) =>
      code >= 0 && (marginals[at].length !== 2 || code === variables[at].positive);
    /** @param {number[]} vector */
    const setOf = (vector) =>
      vector.flatMap((code, at) => (isWorthNaming(at, code) ? [named(at, code)] : []));
    const tags =
      measure === "rank"
        ? codes.map((at, place) => `${place + 1}. ${variables[at].label}`)
        : setOf(codes);
    const unsure = variables.filter((_, at) => codes[at] < 0).map(({ label }) => label);
    const isSilent = unsure.length === targets.length;
    const nothing = isSilent ? "No answer" : "No label";
    byId("decision").replaceChildren(
      tags.length
        ? element("ul", "tags", ...tags.map((tag) => element("li", "tag", tag)))
        : element("p", "verdict", nothing),
      ...(unsure.length && !isSilent ? [hint(`No answer for ${unsure.join(", ")}.`)] : []),
      ...(Number.isNaN(risk)
        ? []
        : [hint(`The least expected cost: ${rounded(Math.max(risk, 0))}.`)]),
    );
    byId("summary").textContent = tags.join(", ") || nothing;
    const singles = marginals.map((own, at) => {
      const code = own.length === 2 ? variables[at].positive : ranked(own)[0];
      return { label: named(at, code), chance: own[code] };
    });
    singles.sort((a, b) => b.chance - a.chance);
    const likeliest = joint && largest(joint, LIST_LENGTH - 1);
    const sets = likeliest?.map((cell) =>
      chanceBar(setOf(vectors[cell]).join(", ") || "no label", joint?.[cell] ?? 0),
    );
    byId("chances").replaceChildren(
      element(
        "div",
        "pair",
        element(
          "div",
          "",
          element("h3", "", "Each label"),
          shortList(
            singles.map(({ label, chance }) => chanceBar(label, chance)),
            LIST_LENGTH,
          ),
        ),
        element(
          "div",
          "",
          element("h3", "", "Likeliest sets"),
          sets ? element("ul", "", ...sets) : hint("There are too many sets to rank exactly."),
        ),
      ),
    );
  }

  /** @param {Question} question @param {Posterior} posterior @param {Beliefs} beliefs
   * @returns {Work<void>} */
  *#analyse(question, posterior, { marginals }) {
    const { model, findings } = this;
    const { targets } = question;
    const chances = targets.map((target, at) => {
      const { name, positive } = model.variables[target];
      return findings.has(name) ? -1 : marginals[at][positive];
    });
    const chosen = targets.length > 1 ? selectById("explained").selectedIndex : 0;
    const at = chosen ? chosen - 1 : ranked(chances)[0];
    this.explained = targets[at];
    byId("why").replaceChildren(...(yield* whyPart(model, findings, targets[at], marginals[at])));
    byId("why").ariaBusy = "false";
    const next = yield* nextPart(model, findings, posterior, question, this.actions.goTo);
    byId("next").replaceChildren(...next);
    byId("next").ariaBusy = "false";
  }
}

/** Give the places of the largest positive values, without sorting them all.
 * @param {Floats} values @param {number} count */
function largest(values, count) {
  /** @type {number[]} */
  let best = [];
  for (let at = 0; at < values.length; at++) {
    if (values[at] > (best.length < count ? 0 : values[best[count - 1]])) {
      best = [...best, at].sort((a, b) => values[b] - values[a]).slice(0, count);
    }
  }
  return best;
}
