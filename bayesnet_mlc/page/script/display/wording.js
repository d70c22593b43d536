/** Numbers, names and values, as the page writes them. */

import { onTheClock, read } from "../inference/values.js";
/** @import { Model } from "../inference/model.js" */

const RIGHT_TO_LEFT = /[\u0590-\u08ff\u200f\u202b\u202e\u2067\ufb1d-\ufdff\ufe70-\ufefc]/;

/** Round a probability, but never to 0% or 100% unless it is that. @param {number} chance */
export function percent(chance) {
  if (chance === 0 || chance === 1) return `${100 * chance}%`;
  if (chance < 0.001) return "<0.1%";
  return chance > 0.999 ? ">99.9%" : `${(100 * chance).toFixed(1)}%`;
}

/** @param {number} value */
export function rounded(value, digits = 3) {
  const size = Math.abs(value);
  if (size === Infinity) return value > 0 ? "∞" : "−∞";
  const isPlain = !size || (size >= 1e-4 && size < 1e9);
  const near = size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits));
  return (isPlain ? String(near) : value.toExponential(1)).replace(/^-/, "−");
}

/** @param {number} weight */
export function signed(weight) {
  const size = Math.abs(weight);
  const digits = size < 100 ? size.toFixed(2) : rounded(size);
  return digits === "0.00" ? digits : `${weight > 0 ? "+" : "−"}${digits}`;
}

/** Write a change of probability in percentage points. @param {number} change */
export function points(change) {
  const digits = (100 * Math.abs(change)).toFixed(1);
  return digits === "0.0" ? digits : `${change > 0 ? "+" : "−"}${digits}`;
}

/** Name the probability of one state. @param {Variable} variable @param {number} state */
export function eventName({ label, stateLabels, positive, isPositiveNamed }, state) {
  const own = stateLabels[state];
  if (stateLabels.length === 2 && /^(1|yes|true|present)$/i.test(own))
    return `Probability of ${label}`;
  if (state === positive && isPositiveNamed) return `Probability of ${own}`;
  return `Probability that ${label} is ${own}`;
}

/** Write a number, or the day or time that it stands for. @param {Variable} variable @param {number} value */
export function measured({ isDate, isClock, zone }, value) {
  if (isClock) return new Date(3600e3 * value).toJSON()?.slice(11, 16);
  return isDate ? new Date(1000 * onTheClock(zone, value)).toJSON()?.slice(0, 10) : rounded(value);
}

/** @param {Variable} variable */
export const usualRange = (variable) =>
  variable.usual?.map((end) => measured(variable, end)).join(" to ") ?? "";

/** Say whether each word of a search is in one of the names.
 * @param {string} search @param {(string | undefined)[]} names */
export function matches(search, ...names) {
  const [words, text] = [search, names.join("\n")].map((each) =>
    each.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase(),
  );
  return words.split(/[\s_]+/).every((word) => text.includes(word));
}

/** @param {Model} model @param {string} name */
export const labelOf = (model, name) => model.fields.get(name)?.label ?? name;

/** Give a finding's value: a number as it was typed, and a state by its label.
 * @param {Model} model @param {string} name @param {string} value */
export function valueLabel(model, name, value) {
  const variable = model.fields.get(name);
  if (variable?.kind === "states" || variable?.states.includes(value)) {
    return variable.stateLabels[read(variable, value)];
  }
  return variable?.origin && variable.isClock
    ? measured(variable, read({ ...variable, kind: "number" }, value))
    : shortened(value);
}

/** Cut what was typed, and fence it in if it could reorder the numbers beside it.
 * @param {string} text */
export function shortened(text) {
  const short = text.length > 60 ? `${text.slice(0, 59)}…` : text;
  return RIGHT_TO_LEFT.test(short) ? `\u2068${short}\u2069` : short;
}

/** Say, for a message, what a field takes. @param {Variable} variable */
export function expectation({ kind, isDate, isClock, isFlag, unit, states }) {
  if (kind === "states") return `one of ${shortened(states.join(", "))}`;
  if (isClock) return "a time such as 15:30";
  if (isDate || isFlag) return isDate ? "a date such as 2024-01-31" : "yes or no";
  return unit ? `a number in ${unit}` : "a number alone, such as 12.5 or 1500";
}
