/** How the answer would move with one variable, the other findings being as they are. */

import { contrast, Outlook } from "../inference/analysis.js";
import { range } from "../inference/arrays.js";
import { read, withFinding, written } from "../inference/values.js";
import { chanceBar, element, hint, shape, shortList } from "./elements.js";
import { eventName, measured, percent, valueLabel } from "./wording.js";
/** @import { Model } from "../inference/model.js" */

/** Up to this many bins are easier to read as bars. */
const MOST_BARS = 8;
const INPUT_POINTS = 25;
const N_TICKS = 5;
const AXIS_ENDS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8];
const PLOT = { width: 340, height: 150, left: 46, right: 18, top: 8, bottom: 20 };

/** @param {Model} model @param {Findings} findings @param {number} target @param {number} place
 * @returns {Work<HTMLElement[]>} */
export function* effectPart(model, findings, target, place) {
  const [own, asked] = [model.variables[place], model.variables[target]];
  const others = withFinding(withFinding(findings, own.name, undefined), asked.name, undefined);
  const posterior = model.posterior(others);
  if (!posterior || own.name === asked.name || own.role === "hidden") return [];
  const outlook = new Outlook(model, others, posterior, [target]);
  const [state] = contrast(asked, outlook.now.marginals[0]);
  const outcomes = yield* own.role === "input"
    ? inputOutcomes(outlook, place)
    : outlook.outcomes(place);
  const points = outcomes.map(({ value, beliefs }) => ({ value, p: beliefs.marginals[0][state] }));
  if (points.length < 2) return [];
  const isCurve = own.kind !== "states" && points.length > MOST_BARS;
  const isInCurve = (/** @type {string} */ value) =>
    isCurve && (own.kind === "number" || read(own, value) <= own.edges.length);
  const bars = points
    .filter(({ value }) => !isInCurve(value))
    .map(({ value, p }) => chanceBar(valueLabel(model, own.name, value), p));
  return [
    element("h3", "", `${eventName(asked, state)}, by ${own.label}`),
    ...(isCurve
      ? [
          curve(
            own,
            points.filter(({ value }) => isInCurve(value)),
          ),
        ]
      : []),
    shortList(bars, MOST_BARS, "chances"),
    hint(others.size ? "The other findings stay as they are." : "Nothing else is known."),
  ];
}

/** A chain does not model its features, so a number's usual range gives the values to try.
 * @param {Outlook} outlook @param {number} place @returns {Work<Outcome[]>} */
function* inputOutcomes(outlook, place) {
  const { model, targets } = outlook;
  const own = model.variables[place];
  const [low, high] = own.usual ?? [0, 0];
  const numbers = range(high > low ? INPUT_POINTS : 0).map(
    (at) => low + ((high - low) * at) / (INPUT_POINTS - 1),
  );
  const steps = own.isFlag ? ["no", "yes"] : numbers.map((number) => written(own, number));
  const found = [];
  for (const value of own.states.length ? own.states : steps) {
    const then = outlook.given(place, value);
    if (then) found.push({ value, chance: 1, beliefs: model.beliefs(then, targets) });
    yield;
  }
  return found;
}

/** Draw the points evenly spaced, so that narrow bins stay visible. Ticks are in their own units.
 * @param {Variable} variable @param {{value: string, p: number}[]} points */
function curve(variable, points) {
  const { width, height, left, right, top, bottom } = PLOT;
  const isBins = variable.states.includes(points[0].value);
  const highest = AXIS_ENDS.find((end) => points.every(({ p }) => p <= end)) ?? 1;
  /** @param {number} at */
  const x = (at) => left + ((width - left - right) * at) / (points.length - +!isBins);
  /** @param {number} p */
  const y = (p) => height - bottom - ((height - top - bottom) * p) / highest;
  const line = points.map(({ p }, at) => `${x(at)} ${y(p)}${isBins ? `H${x(at + 1)}` : ""}`);
  const ticks = range(N_TICKS - 2 * +variable.isDate).map((tick, _, { length }) => {
    const at = +isBins + Math.round(((points.length - 1 - +isBins) * tick) / (length - 1));
    const { value } = points[at];
    const number = isBins
      ? variable.edges[read(variable, value) - 1]
      : read({ ...variable, kind: "number" }, value);
    return shape("text", { x: x(at), y: height - 5 }, measured(variable, number));
  });
  const levels = [0, highest / 2, highest].flatMap((p) => [
    shape("path", { class: "level", d: `M${left} ${y(p)}H${width - right}` }),
    shape("text", { class: "level", x: left - 5, y: y(p) + 3 }, percent(p)),
  ]);
  const label = `From ${percent(points[0].p)} to ${percent(points[points.length - 1].p)}`;
  const attributes = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label };
  const path = shape("path", { class: "line", d: `M${line.join("L")}` });
  return element("div", "effect", shape("svg", attributes, ...levels, path, ...ticks));
}
