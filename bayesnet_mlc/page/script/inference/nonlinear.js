/** A design's row passed through a kernel or trees, as network/kernel.py and trees.py do it. */

import { range, sum } from "./arrays.js";

const FARTHEST = 1e100;
const LEAST_PROBABILITY = 1e-9;

/** Add up the entries of the first columns. @param {Entry[]} entries @param {number} width */
function denseRow(entries, width) {
  const row = new Float64Array(width);
  for (const { column, value } of entries) if (column < width) row[column] += value;
  return row;
}

/** @param {number} value @param {number} low @param {number} high */
export const clipped = (value, low, high) => Math.min(high, Math.max(low, value));

/** @param {Kernel} kernel @param {Entry[]} entries @returns {Entry[]} */
export function similarities({ points, shift, scales, gamma, unitLength }, entries) {
  const scaled = denseRow(entries, scales.length).map((value, at) =>
    clipped((value - shift[at]) * scales[at], -FARTHEST, FARTHEST),
  );
  const length = Math.sqrt(sum(scaled.map((value) => value ** 2)));
  const divisor = (unitLength && length) || 1;
  return range(points.starts.length - 1).map((column) => {
    let distance = (length / divisor) ** 2;
    for (let at = points.starts[column]; at < points.starts[column + 1]; at++) {
      distance +=
        points.values[at] * (points.values[at] - (2 * scaled[points.columns[at]]) / divisor);
    }
    return { column, value: Math.exp(-gamma * Math.max(distance, 0)) };
  });
}

/** Put the trees' scores in place of the columns that they take.
 * @param {Trees} trees @param {Entry[]} entries @returns {Entry[]} */
export function treeScores(trees, entries) {
  const { nColumns, columns, thresholds, children, leaves } = trees;
  const row = denseRow(entries, nColumns);
  const sums = Array.from(trees.offsets);
  for (let node of trees.roots) {
    while (columns[node] >= 0) node = children[2 * node + +(row[columns[node]] > thresholds[node])];
    for (let at = leaves.starts[node]; at < leaves.starts[node + 1]; at++) {
      sums[leaves.columns[at]] += leaves.values[at];
    }
  }
  const scores = sums.map((total, column) => {
    const chance = clipped(total, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY);
    const odds = trees.isProbability[column] ? Math.log(chance / (1 - chance)) : total;
    const logChance = Math.min(odds, 0) - Math.log1p(Math.exp(-Math.abs(odds)));
    return { column, value: trees.isBinary[column] ? odds : logChance };
  });
  const rest = entries.filter(({ column }) => column >= nColumns);
  return [
    ...scores,
    ...rest.map(({ column, value }) => ({ column: column - nColumns + sums.length, value })),
  ];
}
