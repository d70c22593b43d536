/** From what was typed to a state or a number, by the rules that Python has for a file's cells. */

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/;
const DATE = /^(\d{4}-\d\d-\d\d)(?:[t ](\d\d:\d\d[\d:.]*)(z|[+-]\d\d:\d\d)?)?$/;
const CLOCK = /^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?$/;
/** Digits that no program would print for a number, and so are a code: 007, 1.10, 2E5. */
const CODE_IN_DIGITS = /^(0\d.*|\d*\.\d+0|\d+e\d+)$/;
const TRUTH_VALUES = new Map(Object.entries({ true: 1, yes: 1, false: 0, no: 0 }));

/** A comma before three digits may also separate thousands, so 1,500 is not read. */
const DECIMAL_COMMA = /^[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))$/;
const THOUSANDS = /^[+-]?[1-9]\d{0,2}((,\d{3}){2,}|(,\d{3})+\.\d+)$/;

/** Give a finite number as people type one, or NaN. @param {string} typed */
export function numberIn(typed) {
  let text = plain(typed).replace("−", "-");
  if (DECIMAL_COMMA.test(text)) text = text.replace(",", ".");
  if (THOUSANDS.test(text)) text = text.replaceAll(",", "");
  return NUMBER.test(text) && Number.isFinite(Number(text)) ? Number(text) : NaN;
}

/** Give what a zone's clocks show, in seconds. @param {Variable["zone"]} zone
 * @param {number} seconds */
export const onTheClock = (zone, seconds) =>
  seconds + (zone?.[1][zone[0].filter((change) => change <= seconds).length] ?? 0);

/** Give a date's seconds since 1970, or NaN. Without an offset, it is in the zone of its column.
 * @param {string} text @param {Variable["zone"]} zone */
function dateIn(text, zone = null) {
  const [, day, time = "00:00", offset] = DATE.exec(text) ?? [];
  // Date.parse would take 30 February for a day in March.
  if (!day || !new Date(day).toJSON()?.startsWith(day)) return NaN;
  const typed = Date.parse(`${day}T${time}${(offset ?? "z").toUpperCase()}`) / 1000;
  /** @param {number} guess */
  const corrected = (guess) => guess + typed - onTheClock(zone, guess);
  return offset ? typed : corrected(corrected(typed));
}

/** Give a part of a date. @param {Variable} date @param {string | undefined} text
 * @param {"hour" | "weekday" | "month"} part */
export function datePart(date, text, part) {
  const local = new Date(1000 * onTheClock(date.zone, quantity(date, text ?? "")));
  if (part === "hour") return (+local - new Date(local).setUTCHours(0, 0, 0, 0)) / 3600e3;
  return part === "weekday" ? ((local.getUTCDay() + 6) % 7) + 1 : local.getUTCMonth() + 1;
}

/** Give the number by which two spellings of a state are matched. @param {string} text */
const keyOf = (text) => TRUTH_VALUES.get(text) ?? (NUMBER.test(text) ? Number(text) : dateIn(text));

/** Give a measurement, which may be followed by its own unit but by no other, or NaN.
 * @param {Variable} variable @param {string} text */
export function quantity({ isDate, isClock, isFlag, isFraction, unit, zone }, text) {
  const typed = plain(text);
  const [, hours, minutes, seconds = 0] = CLOCK.exec(typed) ?? [];
  if (isDate) return dateIn(typed, zone);
  if (isClock && hours) return (3600 * +hours + 60 * +minutes + +seconds) / 3600;
  if (isFlag !== false && TRUTH_VALUES.has(typed)) return keyOf(typed);
  if (isFraction && typed.endsWith("%")) return numberIn(typed.slice(0, -1)) / 100;
  const sign = plain(unit);
  if (sign && typed.endsWith(sign)) return numberIn(typed.slice(0, -sign.length));
  return numberIn(typed.startsWith(sign) ? typed.slice(sign.length) : typed);
}

/** @param {string} text */
const plain = (text) =>
  text
    .normalize("NFKC")
    .replace(/\p{Cf}/gu, "")
    .trim()
    .toLowerCase();

/**
 * Give a state's code, or a continuous variable's number. It is NaN if there is no such value.
 * @param {Variable} variable @param {string | undefined} text
 */
export function read(variable, text) {
  if (text === undefined) return NaN;
  for (const names of [variable.states, variable.stateLabels]) {
    if (names.includes(text)) return names.indexOf(text);
  }
  const typed = plain(text);
  const number = variable.kind === "states" ? keyOf(typed) : quantity(variable, text);
  if (variable.kind === "number") return number;
  if ((variable.kind === "bins" || variable.edges.length) && !Number.isNaN(number)) {
    return variable.edges.filter((edge) => edge < number).length;
  }
  const isLoose = !CODE_IN_DIGITS.test(typed) && Math.abs(number) <= Number.MAX_SAFE_INTEGER;
  const matches = variable.states.flatMap((state, at) =>
    plain(state) === typed || (isLoose && keyOf(plain(state)) === number) ? [at] : [],
  );
  return matches.length === 1 ? matches[0] : (variable.other ?? NaN); // Never guess between two states.
}

/** Write a number so that `read` gives it back. @param {Variable} variable @param {number} number */
export const written = ({ isDate }, number) =>
  isDate ? new Date(1000 * number).toJSON() : String(number);

/** @param {Findings} findings @param {string} name @param {string | undefined} value
 * @returns {Findings} */
export function withFinding(findings, name, value) {
  const changed = new Map(findings);
  if (value === undefined) changed.delete(name);
  else changed.set(name, value);
  return changed;
}
