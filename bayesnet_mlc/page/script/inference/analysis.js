/** Questions about a case that take many queries: why, what to observe next, and what conflicts. */

import { ranked, sum } from "./arrays.js";
import { decide } from "./decision.js";
import { density, grid, toOwnScale } from "./gaussian.js";
import { withFinding, written } from "./values.js";
/** @import { Model } from "./model.js" */

/** Past this many vectors of the targets, their entropies are summed one target at a time. */
const MOST_JOINT_CELLS = 4096;
/** Enough values of a number to rank it among the other candidates. */
const GRID_POINTS = 25;

/** Give findings that are impossible together, of which none can be spared.
 * @param {Model} model @param {Findings} findings */
export function conflict(model, findings) {
  for (const name of [...findings.keys()]) {
    const fewer = withFinding(findings, name, undefined);
    if (!model.isPossible(fewer)) findings = fewer;
  }
  return findings;
}

/** Give the state to explain, and its rival. @param {Variable} variable @param {Floats} chances */
export const contrast = ({ positive }, chances) =>
  chances.length === 2 ? [positive, 1 - positive] : ranked(chances).slice(0, 2);

/**
 * Split the states' log probabilities into a baseline and each finding's shift.
 *
 * A finding's shift is the change when it is revealed, parents first. In one linear chain, a
 * feature's is its coefficient times its distance from the mean. Both are as in `explain`.
 *
 * @param {Model} model @param {Findings} findings @param {number} target @param {number[]} codes
 * @returns {Work<{baseline: number[], reasons: Reason[], total: number[]}>}
 */
export function* explain(model, findings, target, codes) {
  const { variables, description } = model;
  const inputs = model.designs.flatMap((design) => design.names);
  const nodes = description.pool.flatMap(({ networks }) => networks[0].nodes);
  const order = new Set([...inputs, ...nodes.map((node) => variables[node.variable].name)]);
  order.delete(variables[target].name);
  const linear = linearReasons(model, findings, target);
  /** @type {Findings} */
  let known = new Map(linear ? [...findings].filter(([name]) => inputs.includes(name)) : []);
  const baseline = model.logChances(new Map(), target, codes);
  const reasons = linear ?? [];
  let total = model.logChances(known, target, codes);
  const rest = reasons.reduce((left, { shift }) => less(left, shift), less(total, baseline));
  if (rest.some((own) => Math.abs(own - rest[0]) > 1e-9)) {
    reasons.push({ kind: "rest", name: "", value: "", shift: rest });
  }
  for (const name of order) {
    const value = findings.get(name);
    if (value === undefined || known.has(name)) continue;
    known = withFinding(known, name, value);
    const before = total;
    total = model.logChances(known, target, codes);
    // Once a state is ruled out, later findings change nothing.
    const isSettled = codes.length === total.length && before.includes(-Infinity);
    reasons.push({ kind: "finding", name, value, shift: less(total, isSettled ? total : before) });
    yield;
  }
  /** @param {Reason} reason */
  const size = ({ shift }) => Math.abs(logOdds(shift, codes));
  return { baseline, reasons: reasons.sort((a, b) => size(b) - size(a)), total };
}

/** @param {number[]} logs @param {number[]} others */
const less = (logs, others) => logs.map((log, at) => log - others[at] || 0);

/** @param {number[]} logs @param {number[]} codes A state and its rival. */
export const logOdds = (logs, [state, rival]) => logs[state] - logs[rival];

/** Split a label's own a(x) by feature and by word, if the model is one linear chain.
 * @param {Model} model @param {Findings} findings @param {number} target */
function linearReasons(model, findings, target) {
  const [network, ...others] = model.description.pool.flatMap(({ networks }) => networks);
  const node = network.nodes.find(({ variable }) => variable === target);
  if (others.length || network.input === null || node?.form !== "additive") return null;
  const design = model.designs[network.input];
  if (!node.weights.length || !design.isLinear) return null;
  const { means } = design.input;
  const nLogits = node.intercept.length;
  /** @type {Map<string, Reason>} */
  const reasons = new Map();
  for (const { column, value, variable = 0, word } of design.row(findings)) {
    const { name } = model.variables[variable];
    const typed = findings.get(name);
    if (typed === undefined) continue;
    const key = `${variable} ${word ?? ""}`;
    const kind = word ? "word" : "finding";
    const shift = reasons.get(key)?.shift ?? new Array(nLogits + 1).fill(0);
    for (let at = 0; at < nLogits; at++) {
      shift[at + 1] += (value - (means[column] ?? 0)) * node.weights[column * nLogits + at];
    }
    reasons.set(key, { kind, name, value: word ?? typed, shift });
  }
  return [...reasons.values()];
}

/** Give a number inside each bin, for the members of a pool that have other bins or none.
 * @param {number[]} edges */
function binMiddles(edges) {
  const [first, last] = [edges[0], edges[edges.length - 1]];
  const width = (last - first) / (edges.length - 1) || Math.abs(first) / 5 || 1;
  const ends = [first - width, ...edges, last + width];
  return edges.length ? ends.slice(1).map((end, at) => (ends[at] + end) / 2) : [];
}

/** @param {Beliefs} beliefs */
function entropy({ marginals, joint }) {
  const tables = joint && joint.length <= MOST_JOINT_CELLS ? [joint] : marginals;
  return -sum(tables.map((table) => sum(table.map((p) => p && p * Math.log(p)))));
}

/** What would be believed of some targets, if one more variable were observed. */
export class Outlook {
  /** For one target, a query for each of its states gives all outcomes, by Bayes' rule.
   * @type {(Posterior | null)[]} */
  byState = [];

  /** @param {Model} model @param {Findings} findings @param {Posterior} posterior
   * @param {number[]} targets */
  constructor(model, findings, posterior, targets) {
    this.model = model;
    this.findings = findings;
    this.posterior = posterior;
    this.targets = targets;
    this.now = model.beliefs(posterior, targets);
  }

  /** @param {number} variable @param {string} value */
  given(variable, value) {
    const { model, findings } = this;
    return model.posterior(withFinding(findings, model.variables[variable].name, value));
  }

  /** Give the values to try, and say whether they only stand in for a number's.
   * @param {number} variable */
  values(variable) {
    const own = this.model.variables[variable];
    const components = this.posterior.numbers.get(variable);
    const points = components && grid(components, GRID_POINTS);
    const standIns =
      points?.map((point) => toOwnScale(own, point)) ??
      (own.kind === "bins" && !own.isShared ? binMiddles(own.edges) : null);
    const values = standIns?.map((number) => written(own, number)) ?? own.states;
    return { values, points, exact: !standIns };
  }

  /** Give each possible outcome of a node. @param {number} variable @returns {Work<Outcome[]>} */
  *outcomes(variable) {
    const { model, targets, now, byState } = this;
    if (targets.length === 1 && model.members.length === 1 && !byState.length) {
      for (const [code, state] of model.variables[targets[0]].states.entries()) {
        byState.push(now.marginals[0][code] ? this.given(targets[0], state) : null);
        yield;
      }
    }
    const { values, points } = this.values(variable);
    /** @param {Posterior | null} known @param {number} at */
    const chanceOf = (known, at) =>
      points
        ? density(known?.numbers.get(variable) ?? [], points[at])
        : (known?.marginals.get(variable)?.[at] ?? 0);
    const found = [];
    for (const [at, value] of values.entries()) {
      const chance = chanceOf(this.posterior, at);
      if (!chance) continue;
      if (byState.length) {
        const joint = now.marginals[0].map((p, code) => (p * chanceOf(byState[code], at)) / chance);
        found.push({ value, chance, beliefs: { marginals: [joint], joint } });
      } else {
        const then = this.given(variable, value);
        if (then) found.push({ value, chance, beliefs: model.beliefs(then, targets) });
        yield;
      }
    }
    return found;
  }
}

/**
 * Rank the unobserved variables by how far each would lower the expected loss, and then by
 * information, as `value_of_information` does.
 *
 * @param {Model} model @param {Findings} findings @param {Posterior} posterior
 * @param {Question} question @returns {Work<{risk: number, found: Prospect[]}>}
 */
export function* prospects(model, findings, posterior, question) {
  const { targets } = question;
  const outlook = new Outlook(model, findings, posterior, targets);
  const { risk } = decide(model, question, outlook.now);
  /** @type {Prospect[]} */
  const found = [];
  for (const { variable } of model.description.cards) {
    if (variable === null) continue;
    const own = model.variables[variable];
    const isDecided = targets.includes(variable) && (targets.length === 1 || !model.designs.length);
    if (findings.has(own.name) || own.role === "hidden" || isDecided) continue;
    let [total, riskThen, entropyThen] = [0, 0, 0];
    for (const { chance, beliefs } of yield* outlook.outcomes(variable)) {
      total += chance;
      riskThen += chance * decide(model, question, beliefs).risk;
      entropyThen += chance * entropy(beliefs);
      yield;
    }
    // Rounding keeps noise in the last digits from ranking ties.
    const falls = [risk - riskThen / total, entropy(outlook.now) - entropyThen / total];
    const [gain, information] = falls.map((fall) => Number(Math.max(fall || 0, 0).toFixed(12)));
    if (total) found.push({ variable, gain, information, exact: outlook.values(variable).exact });
  }
  return { risk, found: found.sort((a, b) => b.gain - a.gain || b.information - a.information) };
}
