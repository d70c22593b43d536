/** The dialog in which a node shows its effect on the answer, its table or weights, and its arcs. */

import { cellsOf, range, statesOf } from "../inference/arrays.js";
import { effectPart } from "./effect.js";
import { byId, element, filled, hint, inSlices, setOptions, table } from "./elements.js";
import { arcFacts } from "./graph.js";
import { percent, rounded } from "./wording.js";
/** @import { Model } from "../inference/model.js" */

/** Nobody reads more rows than these, and they take a moment to draw. */
const MOST_ROWS = 2000;

/** @param {Model} model @param {number} card @param {Findings} findings
 * @param {number | undefined} target */
export function showDetails(model, card, findings, target) {
  const { cards, arcs, pool } = model.description;
  const { label, variable } = cards[card];
  const name = variable === null ? null : model.variables[variable].name;
  const owners = pool.flatMap(({ weight, networks }) =>
    networks.flatMap((network) => {
      const node = network.nodes.find((own) => model.variables[own.variable].name === name);
      return node ? [{ network, node, share: weight * network.weight }] : [];
    }),
  );
  const sheet = element("div", "", hint("The features are always given, and have no table."));
  const members = setOptions(
    element("select"),
    owners.map(({ share }, at) => `Member ${at + 1} of ${owners.length}, weight ${percent(share)}`),
  );
  const fill = () => {
    const { node, network } = owners[members.selectedIndex];
    sheet.replaceChildren(
      ...(node.form === "additive" ? weightsOf(model, node, network) : tableOf(model, node)),
    );
  };
  Object.assign(members, { hidden: owners.length < 2, onchange: fill, ariaLabel: "Member" });
  if (owners.length) fill();
  const links = arcs
    .filter(({ parent, child }) => parent === card || child === card)
    .map((arc) => {
      const way = arc.bothWays ? "Linked with" : arc.child === card ? "From" : "To";
      const other = cards[arc.child === card ? arc.parent : arc.child].label;
      return element(
        "li",
        "",
        `${way} `,
        element("b", "", other),
        element("span", "hint", ` ${arcFacts(arc)}`),
      );
    });
  const dialog = /** @type {HTMLDialogElement} */ (byId("details"));
  byId("details-title").textContent = label;
  const inputs = model.description.fields.filter(
    (at) => model.variables[at].role === "input" && model.variables[at].kind !== "text",
  );
  const places = variable === null ? inputs : [variable];
  const effects =
    target === undefined || !places.length
      ? []
      : effectsOf(model, places, findings, target, dialog);
  byId("details-body").replaceChildren(...effects, members, sheet);
  if (links.length)
    byId("details-body").append(element("h3", "", "Arcs"), element("ul", "", ...links));
  byId("close").onclick = () => dialog.close();
  dialog.showModal();
}

/** Show the effect of a variable, or of whichever of several the reader picks.
 * @param {Model} model @param {number[]} places @param {Findings} findings @param {number} target
 * @param {HTMLDialogElement} dialog */
function effectsOf(model, places, findings, target, dialog) {
  const labels = places.map((at) => model.variables[at].label);
  const [menu, box] = [setOptions(element("select"), labels), element("div")];
  function* fill() {
    box.replaceChildren(
      ...(yield* effectPart(model, findings, target, places[menu.selectedIndex])),
    );
    box.ariaBusy = "false";
  }
  let stop = () => {};
  const start = () => {
    stop();
    box.ariaBusy = "true";
    stop = inSlices(fill());
  };
  Object.assign(menu, { hidden: places.length < 2, onchange: start, ariaLabel: "Feature" });
  dialog.onclose = () => {
    if (dialog.open) return; // This event comes late, when another node may be shown.
    stop();
    box.ariaBusy = "false";
  };
  start();
  return [menu, box];
}

/** @param {number} nRows */
const cutShort = (nRows) =>
  nRows > MOST_ROWS ? [hint(`The first ${MOST_ROWS} of ${nRows} rows.`)] : [];

/** @param {Model} model @param {TableNode | GaussianNode} node */
function tableOf({ variables, sizes }, node) {
  const own = variables[node.variable];
  /** @param {Variable} variable */
  const scaled = ({ label, asinh }) =>
    asinh ? `asinh((${label} − ${rounded(asinh[0])}) / ${rounded(asinh[1])})` : label;
  const isTable = node.form === "table";
  const columns = isTable
    ? own.stateLabels
    : ["intercept", ...node.numeric.map((at) => `× ${scaled(variables[at])}`), "sd"];
  const nRows = cellsOf(node.parents, sizes);
  /** @type {[string[], HTMLElement[]][]} */
  const rows = range(Math.min(nRows, MOST_ROWS)).map((row) => [
    statesOf(row, node.parents, sizes).map(
      (code, at) => variables[node.parents[at]].stateLabels[code],
    ),
    Array.from(node.table.subarray(row * columns.length, (row + 1) * columns.length), (value) =>
      filled(element("td", "", rounded(value, 4)), isTable ? value : 0),
    ),
  ]);
  const given = node.parents.length ? ", given its parents" : "";
  const caption = isTable
    ? `Probability of each state${given}`
    : `Mean and spread of ${scaled(own)}${given}`;
  const sides = node.parents.map((at) => variables[at].label);
  return [element("h3", "", caption), table(sides, columns, rows), ...cutShort(nRows)];
}

/** @param {Model} model @param {AdditiveNode} node @param {Network} network */
function weightsOf({ variables, description }, node, network) {
  const input =
    network.input === null || !node.weights.length ? null : description.inputs[network.input];
  /** @param {number} at */
  const indicators = (at) => variables[at].stateLabels.map((s) => `${variables[at].label} = ${s}`);
  const isOpaque = Boolean(input?.kernel || input?.trees);
  const features =
    input && !isOpaque
      ? [...input.numeric.map((at) => variables[at].label), ...input.categories.flatMap(indicators)]
      : [];
  /** @type {[string[], Floats][]} */
  const parts = [
    [["intercept"], node.intercept],
    [node.parents.flatMap((at) => indicators(at).slice(1)), node.parentWeights],
    [features, node.weights],
  ];
  const [first, ...others] = variables[node.variable].stateLabels;
  const terms = parts.flatMap(([names, weights]) =>
    names.map((name, row) => ({
      name,
      weights: weights.subarray(row * others.length, (row + 1) * others.length),
    })),
  );
  /** @type {[string[], HTMLElement[]][]} */
  const rows = terms
    .slice(0, MOST_ROWS)
    .map(({ name, weights }) => [
      [name],
      Array.from(weights, (weight) => element("td", "", rounded(weight))),
    ]);
  return [
    element("h3", "", `Weights in the log odds against ${first}`),
    table(["term"], others, rows),
    ...cutShort(terms.length),
    ...(isOpaque
      ? [hint("The features act through a kernel or trees, and have no weights of their own.")]
      : []),
    ...(input?.blocks.length
      ? [hint("The page lists no words. Type a text to see what its own count for.")]
      : []),
  ];
}
