/** One node of the graph: its name, and a bar for each state or a curve for a number. */

import { ranked } from "../inference/arrays.js";
import { density, grid, moments } from "../inference/gaussian.js";
import { read } from "../inference/values.js";
import { breakable, button, element, shape } from "./elements.js";
import { measured, percent, rounded } from "./wording.js";
/** @import { Model } from "../inference/model.js" */

const CURVE_POINTS = 61;
const SECONDS_PER_DAY = 86400;

/** @typedef {{enter: Enter, open: (card: number) => void}} CardActions */

/** @param {number} share */
const length = (share) => `${(100 * share).toFixed(1)}%`;

export class NodeCard {
  /** Counts the neighbours that the view leaves out. */
  beyond = element("span", "beyond");
  /** How each bar was last drawn. @type {string[]} */
  looks = [];

  /** @param {Model} model @param {number} at @param {CardActions} actions */
  constructor(model, at, { enter, open }) {
    const { prior } = model;
    const { variable: place, label, isHistogram } = model.description.cards[at];
    this.place = place ?? -1;
    this.label = label;
    this.prior = prior?.marginals.get(this.place);
    const variable = (this.variable = place === null ? null : model.variables[place]);
    const title = button(element("span", "", ...breakable(label)), () => open(at), "title");
    Object.assign(title, {
      title: `${label}: show its effect and its table`,
      ariaHasPopup: "dialog",
    });
    this.bars = (variable?.states ?? []).map((state, code) => {
      const { name, role, stateLabels } = /** @type {Variable} */ (variable);
      const toggle = () => enter(name, bar.ariaPressed === "true" ? undefined : state);
      const canBeSet = role !== "hidden" && model.accepts(name, state);
      /** @type {HTMLElement} */
      const bar = canBeSet ? button("", toggle, "bar") : element("div", "bar");
      bar.replaceChildren(element("span", "", stateLabels[code]), element("span", "", "–"));
      bar.tabIndex = -1;
      Object.assign(bar.dataset, { variable: name, state });
      return bar;
    });
    this.number = variable?.kind === "number" ? element("div", "curve") : null;
    if (variable && this.number) this.number.dataset.number = variable.name;
    this.points = grid(prior?.numbers.get(this.place) ?? [], CURVE_POINTS);
    /** Names the histogram's likeliest bin. */
    this.caption = isHistogram ? element("div", "caption") : null;
    const bars = this.caption
      ? [element("div", "histogram", ...this.bars), this.caption]
      : this.bars;
    const rows = element("div", "rows", ...(variable ? bars : ["as input"]));
    if (this.number) rows.append(this.number);
    const kind = !variable ? "input" : variable.role === "hidden" ? "hidden" : "";
    this.box = element("div", `card ${kind}`, title, rows, this.beyond);
    Object.assign(this.box, { role: "group", ariaLabel: label });
    this.box.onkeydown = (event) => {
      const stops = [title, ...this.bars];
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      stops.at((stops.findIndex((stop) => stop === event.target) + step) % stops.length)?.focus();
    };
  }

  /** @param {Findings} findings @param {Posterior | null} posterior */
  show(findings, posterior) {
    if (!this.variable) return;
    const typed = findings.get(this.variable.name);
    const found = read(this.variable, typed);
    this.box.classList.toggle("known", typed !== undefined);
    const chances = posterior?.marginals.get(this.place);
    const likeliest = chances && this.caption ? ranked(chances)[0] : -1;
    const tallest = chances?.[likeliest] ?? 1;
    for (const [code, bar] of this.bars.entries()) {
      if (chances) bar.dataset.probability = String(chances[code]);
      else delete bar.dataset.probability;
      const figure = chances ? percent(chances[code]) : "–";
      const fill = length((chances?.[code] ?? 0) / tallest);
      const prior = length(this.prior?.[code] ?? 0);
      const line = typed === undefined && prior !== fill ? prior : "0";
      const sizes = this.caption ? `0 0, 100% ${fill}` : `${line} 1.5px, ${fill} 100%`;
      // Most findings move few bars visibly, and restyling the others would double a click's time.
      const look = `${figure} ${sizes} ${code === found}`;
      if (look === this.looks[code]) continue;
      this.looks[code] = look;
      bar.style.backgroundSize = sizes;
      /** @type {Text} */ (bar.children[1].firstChild).data = figure;
      bar.title = `${this.variable.stateLabels[code]}: ${figure}`;
      if (bar instanceof HTMLButtonElement) bar.ariaPressed = String(code === found);
    }
    if (this.caption) this.caption.textContent = this.bars[likeliest]?.title ?? "–";
    if (this.number) this.#showNumber(this.number, this.variable, typed, posterior);
  }

  /** @param {HTMLElement} box @param {Variable} variable @param {string | undefined} typed
   * @param {Posterior | null} posterior */
  #showNumber(box, variable, typed, posterior) {
    const components = posterior?.numbers.get(this.place);
    const isKnown = typed !== undefined;
    const { mean, sd } = isKnown
      ? { mean: read(variable, typed), sd: 0 }
      : components
        ? moments(variable, components)
        : { mean: NaN, sd: NaN };
    Object.assign(box.dataset, { mean, sd });
    if (isKnown || !components) return box.replaceChildren(typed ?? "–");
    const heights = this.points.map((point) => density(components, point));
    const peak = Math.max(...heights) || 1;
    const line = heights.map((height, at) => `${at} ${(1.05 - height / peak).toFixed(3)}`);
    const last = CURVE_POINTS - 1;
    const curve = shape(
      "svg",
      { viewBox: `0 0 ${last} 1.1`, preserveAspectRatio: "none", "aria-hidden": "true" },
      shape("path", { d: `M-9 2L${line.join(" ")}L${last + 9} 2` }),
    );
    const text = variable.isDate
      ? `${measured(variable, mean)} ± ${rounded(sd / SECONDS_PER_DAY, 2)} d`
      : `${rounded(mean)} ± ${rounded(sd, 2)}`;
    box.replaceChildren(curve, element("span", "", text));
  }
}
