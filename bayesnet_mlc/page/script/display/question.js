/** What is being decided and at what costs, as the settings have it. */

import { errorRate } from "../inference/decision.js";
import { numberIn } from "../inference/values.js";
import { shortened } from "./wording.js";
/** @import { Model } from "../inference/model.js" */

/** The costs of more states than this would be a table of over a million cells. */
const MOST_STATES = 1000;
const COST = /^cost-(?:(\d+)-(\d+)|none)(.*)$/s;

/** Give what can be decided: the model's own targets, then each single variable.
 * @param {Model} model */
export function choicesOf({ description: { targets, cards }, variables, sizes }) {
  const others = cards
    .flatMap(({ variable }) => variable ?? [])
    .filter((at) => variables[at].isShared && String(at) !== String(targets))
    .filter((at) => sizes[at] > 1 && sizes[at] <= MOST_STATES);
  return [targets, ...others.map((at) => [at])];
}

/** @param {Model} model @param {Entries["settings"]} settings @returns {PosedQuestion} */
export function posed(model, settings) {
  const { variables, description } = model;
  const [name, aimText] = [settings.get("question"), settings.get("aim") ?? "0"];
  const choices = choicesOf(model);
  const found = choices.findIndex(
    ([at, other]) => other === undefined && variables[at].name === name,
  );
  const choice = Math.max(found, 0);
  const aim = description.rules.findIndex((_, at) => String(at) === aimText);
  const targets = choices[choice];
  const original = choice ? errorRate(variables[targets[0]]) : description.rules[Math.max(aim, 0)];
  const scope = choice ? `-of-${name}` : aim > 0 ? `-aim-${aim}` : "";
  const rule = structuredClone(original);
  const ignored = [];
  if (name !== undefined && found < 0) ignored.push(`“${shortened(name)}” cannot be decided here.`);
  if (aim < 0) ignored.push(`There is no aim “${shortened(aimText)}”, so the first is used.`);
  /** @type {Map<string, boolean>} */
  const edited = new Map();
  for (const [key, text] of settings) {
    const [, row, column, ownScope] = COST.exec(key) ?? [];
    if (ownScope !== scope) continue;
    const cost = numberIn(text);
    if (rule.costs[+row]?.[+column] !== undefined) rule.costs[+row][+column] = cost;
    else if (!row && "abstain" in rule && rule.abstain !== null) rule.abstain = cost;
    else {
      ignored.push(`There is no cost “${shortened(key)}”, so it was left out.`);
      continue;
    }
    edited.set(key, rule.measure === "matrix" ? Number.isFinite(cost) : cost >= 0);
  }
  return { targets, rule, original, choice, aim: Math.max(aim, 0), scope, edited, ignored };
}
