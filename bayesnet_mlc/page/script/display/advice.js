/** The parts of the answer that take many queries: why, and what to find out next. */

import { contrast, explain, logOdds, prospects } from "../inference/analysis.js";
import { logSum } from "../inference/arrays.js";
import { breakable, button, element, filled, hint, shortList } from "./elements.js";
import {
  eventName,
  labelOf,
  percent,
  points,
  rounded,
  shortened,
  signed,
  valueLabel,
} from "./wording.js";
/** @import { Model } from "../inference/model.js" */

const MOST_REASONS = 7;
/** A finding that would lower the expected loss by less than this share is listed by information. */
const LEAST_GAIN = 0.002;

/** @param {Node | string} label @param {number} from @param {number} to Shares of the gauge.
 * @param {string} figure @param {string} technical */
function gaugeRow(label, from, to, figure, technical) {
  const gauge = filled(element("span", to < from ? "gauge against" : "gauge"), Math.abs(to - from));
  gauge.style.setProperty("--from", Math.min(from, to).toFixed(4));
  const figures = element("span", "figure", figure, element("span", "technical hint", technical));
  return element("li", "", element("span", "", label), gauge, figures);
}

/** @param {Model} model @param {Findings} findings @param {number} target @param {Floats} chances
 * @returns {Work<HTMLElement[]>} */
export function* whyPart(model, findings, target, chances) {
  const variable = model.variables[target];
  if (findings.has(variable.name)) return [hint(`${variable.label} is given as a finding.`)];
  if (chances.length < 2) return [hint(`${variable.label} has only one state.`)];
  if (!findings.size) return [hint("Enter a finding to see how far it moves the answer.")];
  const codes = contrast(variable, chances);
  const { baseline, reasons, total } = yield* explain(model, findings, target, codes);
  /** @param {number[]} logs */
  const chanceIn = (logs) => Math.exp(logs[codes[0]] - logSum(logs));
  let logs = baseline;
  const path = [
    chanceIn(logs),
    ...reasons.map(({ shift }) => chanceIn((logs = logs.map((log, at) => log + shift[at])))),
  ];
  const highest = path.reduce((high, chance) => Math.max(high, chance), 1e-9);
  /** @param {Node | string} label @param {number} from @param {number} to @param {string} figure
   * @param {number[]} shift */
  const row = (label, from, to, figure, shift) => {
    const weight = logOdds(shift, codes);
    const made = gaugeRow(label, from / highest, to / highest, figure, signed(weight));
    Object.assign(made.dataset, { weight, step: to - from });
    return made;
  };
  const rows = reasons.map(({ kind, name, value, shift }, at) => {
    const head = kind === "word" ? `“${shortened(value)}”` : labelOf(model, name);
    const tail = kind === "word" ? `in ${labelOf(model, name)}` : valueLabel(model, name, value);
    const label =
      kind === "rest"
        ? "What is unknown, and other labels"
        : element("span", "", ...breakable(head), element("span", "hint", ` ${tail}`));
    return row(label, path[at], path[at + 1], points(path[at + 1] - path[at]), shift);
  });
  /** @param {string} label @param {number[]} own @param {number} chance */
  const level = (label, own, chance) =>
    element("ul", "ranking level", row(label, 0, chance, percent(chance), own));
  const [state, rival] = codes.map((code) => variable.stateLabels[code]);
  const technical = `Below each step is its weight of evidence: log odds of ${state} against ${rival}.`;
  return [
    hint(`${eventName(variable, codes[0])}, in steps of percentage points from the base rate.`),
    element("p", "technical hint", technical),
    level("Base rate", baseline, path[0]),
    shortList(rows, MOST_REASONS, "ranking"),
    level("This case", total, chances[codes[0]]),
  ];
}

/** @param {Model} model @param {Findings} findings @param {Posterior} posterior
 * @param {Question} question @param {(name: string) => void} goTo @returns {Work<HTMLElement[]>} */
export function* nextPart(model, findings, posterior, question, goTo) {
  const { risk, found } = yield* prospects(model, findings, posterior, question);
  const useful = found.filter(({ information }) => information > 1e-9);
  if (!useful.length) return [hint("Nothing that is still unknown would tell more.")];
  const changers = useful.filter(({ gain }) => gain > Math.max(1e-9, LEAST_GAIN * Math.abs(risk)));
  const others = useful.slice(changers.length).sort((a, b) => b.information - a.information);
  /** @param {string} heading @param {string} unit @param {Prospect[]} group @param {number} most
   * @param {(prospect: Prospect) => number} worth */
  const section = (heading, unit, group, most, worth) => {
    const rows = group.map((prospect) => {
      const { name, label } = model.variables[prospect.variable];
      const size = worth(prospect);
      const figure = size < 0.001 ? "<0.001" : size < 10 ? size.toFixed(3) : rounded(size);
      const link = button(element("span", "", ...breakable(label)), () => goTo(name), "link");
      const row = gaugeRow(link, 0, size / worth(group[0]), prospect.exact ? "" : "≈", figure);
      Object.assign(row.dataset, { gain: prospect.gain, information: prospect.information });
      return row;
    });
    const lead = element("p", "hint", heading, element("span", "technical", ` ${unit}:`));
    return rows.length ? [lead, shortList(rows, most, "ranking")] : [];
  };
  const lead = changers.length
    ? "These would only make it surer or less sure."
    : "These would tell the most.";
  const isExact = useful.every(({ exact }) => exact);
  return [
    ...section(
      "These could change the decision.",
      "Expected fall in cost",
      changers,
      4,
      (p) => p.gain,
    ),
    ...section(
      lead,
      "Expected bits",
      others,
      changers.length ? 2 : 4,
      (p) => p.information / Math.LN2,
    ),
    ...(isExact ? [] : [hint("≈ marks an estimate from a grid of a number’s values.")]),
  ];
}
