/** The decision of least expected loss, as the package's decisions/ makes it. */

import { range, ranked, sum } from "./arrays.js";
/** @import { Model } from "./model.js" */

/** Expected losses closer than this are equal. */
const TIE = 1e-12;

/** Give the loss that counts every wrong answer as 1.
 * @param {Variable} variable @returns {MatrixRule} */
export const errorRate = ({ stateLabels }) => ({
  measure: "matrix",
  actions: stateLabels,
  costs: stateLabels.map((_, truth) => stateLabels.map((_, action) => +(truth !== action))),
});

/** @param {MatrixRule} rule @param {Floats} chances */
export const actionRisks = ({ actions, costs }, chances) =>
  actions.map((_, action) => sum(chances.map((chance, truth) => chance * costs[truth][action])));

/** For a variable of two states, give the range of one's probability in which an action is best.
 * @param {MatrixRule} rule @param {number} state @param {number} action */
export function bestBetween({ actions, costs }, state, action) {
  let [low, high] = [0, 1];
  for (const other of range(actions.length)) {
    // What the action costs beyond the other, without the state and with it.
    const [without, within] = [costs[1 - state], costs[state]].map((c) => c[action] - c[other]);
    const even = without / (without - within);
    if (within < without) low = Math.max(low, even);
    else if (within > without) high = Math.min(high, even);
    else if (without > 0 || (!without && other < action)) return null;
  }
  return low < high ? { low, high } : null;
}

/** Give the first place that ties with the least. @param {number[]} risks */
function firstMinimum(risks) {
  const least = risks.reduce((low, risk) => Math.min(low, risk));
  return risks.findIndex((risk) => risk <= least + TIE * Math.max(1, Math.abs(least)));
}

/** @param {Model} model @param {Question} question @param {Beliefs} beliefs
 * @returns {Decision} */
export function decide(model, { targets, rule }, beliefs) {
  if (rule.measure === "matrix") {
    const risks = actionRisks(rule, beliefs.marginals[0]);
    const best = firstMinimum(risks);
    return { codes: [best], risk: risks[best] };
  }
  /** @param {number} at @param {number} code */
  const isChosen = (at, code) => model.isPositive(targets[at], code);
  const positives = targets.map((v, at) => beliefs.marginals[at][model.variables[v].positive]);
  if (rule.measure === "rank") return { codes: ranked(positives), risk: NaN };

  const abstain = rule.abstain ?? Infinity;
  /** @param {number} at @param {number} code */
  const labelRisk = (at, code) =>
    (1 - beliefs.marginals[at][code]) * rule.costs[at][isChosen(at, code) ? 0 : 1];
  /** Each label's part of the risk, for the losses that have such parts.
   * @type {Partial<Record<LabelRule["measure"], (at: number, code: number) => number>>} */
  const parts = {
    hamming: (at, code) =>
      Math.min(labelRisk(at, code), rule.perLabel ? abstain : Infinity) / targets.length,
    precision: (at, code) => 1 / targets.length - (+isChosen(at, code) * positives[at]) / rule.most,
    thresholds: (at, code) =>
      +isChosen(at, code) * ((positives[at] > rule.thresholds[at] ? 0 : 2) - positives[at]),
  };
  const part = parts[rule.measure];
  const isFree = !model.description.bounds.length && !rule.least && rule.most >= targets.length;

  let codes, risk;
  if (part && isFree) {
    codes = beliefs.marginals.map((marginal, at) => {
      const states = range(marginal.length);
      if (states.length === 2 && isChosen(at, 0)) states.reverse(); // A tie is negative.
      return states[firstMinimum(states.map((code) => part(at, code)))];
    });
    risk = sum(codes.map((code, at) => part(at, code)));
  } else {
    const { sets, candidates } = model;
    /** @type {(cell: number) => number} */
    const riskOf = part
      ? (cell) => sum(model.vectors[cell].map((code, at) => part(at, code)))
      : jointRisk(rule, /** @type {Floats} */ (beliefs.joint), sets, targets.length);
    const cells = candidates.filter(
      (cell) => rule.least <= sets[cell].length && sets[cell].length <= rule.most,
    );
    const best = cells[firstMinimum(cells.map(riskOf))];
    [codes, risk] = [model.vectors[best], riskOf(best)];
  }
  if (rule.measure === "thresholds") return { codes, risk: NaN };
  if (rule.perLabel) {
    return { codes: codes.map((c, at) => (labelRisk(at, c) > abstain + TIE ? -1 : c)), risk };
  }
  return risk > abstain + TIE ? { codes: codes.map(() => -1), risk: abstain } : { codes, risk };
}

/**
 * Give the risk of predicting each cell of the joint, for a loss that needs more than marginals.
 * @param {LabelRule} rule @param {Floats} joint @param {number[][]} sets Each cell's labels.
 * @param {number} nLabels @returns {(cell: number) => number}
 */
function jointRisk({ measure, beta }, joint, sets, nLabels) {
  if (measure === "subset") return (cell) => 1 - joint[cell];
  if (measure === "jaccard") {
    const masks = sets.map((set) => sum(set.map((label) => 2 ** label)));
    const counts = new Uint8Array(2 ** nLabels);
    masks.forEach((mask, cell) => (counts[mask] = sets[cell].length));
    /** @param {number} a @param {number} b */
    const overlap = (a, b) => (a | b ? counts[a & b] / counts[a | b] : 1);
    return (cell) => 1 - sum(joint.map((p, truth) => p * overlap(masks[cell], masks[truth])));
  }
  // Given how many labels are predicted, the expected F-measure is a sum over those labels.
  const bySize = range(nLabels).map(() => new Float64Array(nLabels + 1));
  sets.forEach((set, cell) => set.forEach((label) => (bySize[label][set.length] += joint[cell])));
  const gains = range(nLabels + 1).map((count) =>
    bySize.map((own) =>
      sum(own.map((p, size) => p && (p * (1 + beta ** 2)) / (beta ** 2 * size + count))),
    ),
  );
  return (cell) => {
    const set = sets[cell];
    return 1 - (set.length ? sum(set.map((label) => gains[set.length][label])) : joint[cell]);
  };
}
