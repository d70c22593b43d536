/** What is wrong or suspect about an entry. Its field says so, and so does the answer. */

import { quantity } from "../inference/values.js";
import { expectation, shortened, usualRange } from "./wording.js";
/** @import { Model } from "../inference/model.js" */

/** Half the usual range's width beyond it, a slip of the finger is likelier than a real value.
 * @param {number} value @param {[number, number]} usual */
function isFarOut(value, [low, high]) {
  const margin = (high - low) / 2;
  const least = Math.max(low - margin, low >= 0 ? low / 2 : -Infinity);
  return margin > 0 && (value < least || value > high + margin);
}

/** @param {Model} model @param {Variable} variable @param {string | undefined} text
 * @returns {{inField: string, inAnswer: string} | null} */
export function doubtAbout(model, variable, text) {
  if (text === undefined) return null;
  const { name, label, kind, usual } = variable;
  if (!model.accepts(name, text)) {
    return {
      inField: `Not used. Type ${expectation(variable)}.`,
      inAnswer: `${label} was left out: “${shortened(text)}” is not ${expectation(variable)}.`,
    };
  }
  if (kind === "text" && !model.designs.some((design) => design.knowsWord(text))) {
    return {
      inField: "The model knows no word of this text.",
      inAnswer: `The model knows no word of ${label}, so do not rely on it for this answer.`,
    };
  }
  if (usual && isFarOut(quantity(variable, text), usual)) {
    const far = `far outside the usual ${usualRange(variable)}`;
    return {
      inField: `Is this right? It is ${far}.`,
      inAnswer: `Check ${label}: ${shortened(text)} is ${far}, and the model has seen few such cases.`,
    };
  }
  return null;
}
