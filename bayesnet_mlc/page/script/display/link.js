/** The entries as the fragment of the page's address: #age=62&sex=male&_cost-1-0=10. */

import { expectation, shortened } from "./wording.js";
/** @import { Model } from "../inference/model.js" */

const SETTING = /^(question|aim|cost-.+)$/s;

/** Give the underscores that tell a setting from every variable. @param {Model} model */
function settingsMark({ variables }) {
  let mark = "_";
  /** @param {Variable} variable */
  const clashes = ({ name }) => name.startsWith(mark) && SETTING.test(name.slice(mark.length));
  while (variables.some(clashes)) mark += "_";
  return mark;
}

/** @param {Entries} entries @param {Model} model */
export function fragmentOf({ fields, settings }, model) {
  const mark = settingsMark(model);
  const marked = [...settings].map(([key, value]) => [mark + key, value]);
  return String(new URLSearchParams([...fields, ...marked])).replaceAll("+", "%20");
}

/** Read the entries, and say why any part was left out.
 * @param {string} fragment @param {Model} model */
export function entriesIn(fragment, model) {
  const mark = settingsMark(model);
  // A plus may be part of a state, such as 12+, or a form's way to write a space.
  const literal = [...new URLSearchParams(fragment.replaceAll("+", "%2B"))];
  const spaced = [...new URLSearchParams(fragment)];
  const [fields, settings] = [new Map(), new Map()];
  const ignored = [];
  for (const [at, [name, value]] of literal.entries()) {
    const field = model.fields.get(name) ?? model.fields.get(spaced[at][0]);
    if (name.startsWith(mark) && SETTING.test(name.slice(mark.length))) {
      settings.set(name.slice(mark.length), value);
    } else if (!field) {
      ignored.push(`There is no variable “${shortened(name)}”, so it was left out.`);
    } else if (value || field.states.includes("")) {
      const readings = field.kind === "text" ? [spaced[at][1]] : [value, spaced[at][1]];
      const known = readings.find((reading) => model.accepts(field.name, reading));
      // A menu could not show what is wrong, as a box for typing does.
      if (known !== undefined || field.kind !== "states") fields.set(field.name, known ?? value);
      else {
        const { label } = field;
        ignored.push(`${label} was left out: “${shortened(value)}” is not ${expectation(field)}.`);
      }
    }
  }
  return { entries: /** @type {Entries} */ ({ fields, settings }), ignored };
}
