/** The network: its nodes and arcs in one of the layouts that Python made, or as a list. */

import { sum } from "../inference/arrays.js";
import { Camera } from "./camera.js";
import { NodeCard } from "./card.js";
import { button, byId, element, shape } from "./elements.js";
import { Search } from "./search.js";
import { rounded } from "./wording.js";
/** @import { Model } from "../inference/model.js" */
/** @import { CardActions } from "./card.js" */

/** On a phone, a drawing that must shrink further than this starts as a list. */
const LEAST_LEGIBLE_SCALE = 0.5;
/** Moving more bars than these smoothly would slow a click down. */
const MOST_ANIMATED_BARS = 50;
/** The room on a sheet of A4 or Letter, in CSS pixels. */
const SHEET = { width: 690, height: 840 };

/** Say what an arc's strength and support are. @param {Arc} arc */
export function arcFacts({ strength, measure, support }) {
  const unit = measure.includes("information") ? " nats" : "";
  const size =
    strength === null ? "strength not measured" : `${measure} ${rounded(strength)}${unit}`;
  return support === null ? size : `${size}, in ${Math.round(100 * support)}% of resamples`;
}

/** @param {Pick<Arc, "tone" | "share" | "bothWays" | "support">} arc @param {string} path */
function arcLine({ tone, share, bothWays, support }, path) {
  const isSigned = tone === "raises" || tone === "lowers";
  return shape("path", {
    d: path,
    class: `arc ${tone} ${support !== null && support < 0.5 ? "unstable" : ""}`,
    "stroke-width": 1 + (tone === "muted" ? 0.8 : 2.4) * share,
    opacity: isSigned ? Math.min(1, 0.25 + 1.5 * share) : 1,
    "marker-end": bothWays ? "none" : tone === "lowers" ? "url(#hollow)" : "url(#head)",
  });
}

export class Graph {
  camera = new Camera();
  /** @type {View | null} */
  view = null;
  /** The view of the question that is being asked, if the graph is large. @type {View | null} */
  blanket = null;
  /** What is drawn for each arc of the view. @type {[Arc, SVGElement][]} */
  drawn = [];

  /** @param {Model} model @param {CardActions} actions */
  constructor(model, actions) {
    this.description = model.description;
    this.cards = this.description.cards.map((_, at) => new NodeCard(model, at, actions));
    for (const [at, { box }] of this.cards.entries()) {
      byId("stage").append(box);
      box.onpointerenter = ({ pointerType }) => pointerType === "mouse" && this.#trace(at);
      box.onpointerleave = () => this.#trace(null);
      box.addEventListener("focusout", () => this.#trace(null));
      box.addEventListener("focusin", () => {
        if (!box.querySelector(":focus-visible")) return;
        this.#trace(at);
        this.camera.reveal(box);
      });
    }
    const { whole } = this.description;
    this.switches = [() => this.blanket, () => whole, () => null].map((view, at) => ({
      view,
      control: button(["", whole.title, "List"][at], () => this.#display(view())),
    }));
    byId("views").append(...this.switches.map(({ control }) => control));
    new Search(this);
    this.#holdStill();
    byId("widen").onclick = () => {
      const isWide = document.querySelector("main")?.classList.toggle("wide");
      byId("widen").ariaPressed = String(isWide);
    };
    this.#offerBlanket(this.description.targets);
    const first = this.blanket ?? whole;
    const isPhone = matchMedia("(max-width: 759px)").matches;
    this.#display(isPhone && this.camera.scaleToFit(first) < LEAST_LEGIBLE_SCALE ? null : first);
  }

  /** @param {Findings} findings @param {Posterior | null} posterior */
  show(findings, posterior) {
    for (const card of this.cards) card.show(findings, posterior);
  }

  /** Mark the targets, and turn to their Markov blanket if one is in view.
   * @param {number[]} targets */
  ask(targets) {
    for (const { box, place } of this.cards)
      box.classList.toggle("target", targets.includes(place));
    const earlier = this.blanket;
    this.#offerBlanket(targets);
    if (earlier && earlier === this.view && earlier !== this.blanket) {
      this.#display(this.blanket ?? this.description.whole);
    }
  }

  /** Give the function that brings back what is now in sight. */
  bookmark() {
    const [view, restoreCamera] = [this.view, this.camera.bookmark()];
    return () => {
      if (view !== this.view) this.#display(view);
      restoreCamera();
    };
  }

  /** Bring a node into sight, moving as little as possible. @param {NodeCard} card */
  reveal({ box }) {
    if (box.hidden) {
      this.#display(this.description.whole);
      if (box.hidden) this.#display(null);
      const { offsetLeft, offsetTop, offsetWidth, offsetHeight } = box;
      this.camera.centre(offsetLeft + offsetWidth / 2, offsetTop + offsetHeight / 2, 1);
    }
    if (this.view) this.camera.reveal(box);
    else box.scrollIntoView({ block: "nearest" });
  }

  /** @param {number[]} targets */
  #offerBlanket(targets) {
    this.blanket = this.description.blankets[String(targets)] ?? null;
    const [{ control }] = this.switches;
    Object.assign(control, { hidden: !this.blanket, textContent: this.blanket?.title });
  }

  /** On a phone the answer stands above the graph, and must not move a bar from under a finger. */
  #holdStill() {
    const network = byId("network");
    let top = network.offsetTop;
    const observer = new ResizeObserver(() => {
      if (network.contains(document.activeElement)) scrollBy(0, network.offsetTop - top);
      top = network.offsetTop;
    });
    for (const above of ["case", "answer"]) observer.observe(byId(above));
  }

  /** @param {View | null} view Null is the list, which has every node. */
  #display(view) {
    this.view = this.camera.size = view;
    byId("network").classList.toggle("listed", !view);
    for (const own of this.switches) own.control.ariaPressed = String(own.view() === view);
    for (const { box } of this.cards) box.hidden = Boolean(view);
    byId("viewport").scrollTo(0, 0);
    if (view) this.#draw(view);
    this.#markHiddenNeighbours();
    const nBars = sum(this.cards.map(({ box, bars }) => (box.hidden ? 0 : bars.length)));
    byId("network").classList.toggle("animated", nBars <= MOST_ANIMATED_BARS);
    this.#showLegend();
  }

  /** @param {View} view */
  #draw({ boxes, routes, width, height }) {
    for (const [card, ...lengths] of boxes) {
      const [left, top, width, height] = lengths.map((length) => `${length}px`);
      this.cards[card].box.hidden = false;
      Object.assign(this.cards[card].box.style, { left, top, width, height });
    }
    this.drawn = routes.map(([at, path, x, y]) => {
      const arc = this.description.arcs[at];
      const ends = [arc.parent, arc.child].map((card) => this.cards[card].label).join(" → ");
      const group = shape(
        "g",
        {},
        shape("title", {}, `${ends}: ${arcFacts(arc)}`),
        arcLine(arc, path),
      );
      if (arc.support !== null && arc.tone !== "muted") {
        group.append(shape("text", { x, y: y - 8 }, `${Math.round(100 * arc.support)}%`));
      }
      return [arc, group];
    });
    this.drawn.sort(
      ([a], [b]) => +(b.tone === "muted") - +(a.tone === "muted") || a.share - b.share,
    );
    byId("routes").replaceChildren(...this.drawn.map(([, group]) => group));
    const printed = Math.min(1, SHEET.width / width, SHEET.height / height);
    byId("viewport").style.setProperty("--printed-scale", String(printed));
    byId("viewport").style.setProperty("--printed-width", `${printed * width + 8}px`);
    byId("viewport").style.setProperty("--printed-height", `${printed * height + 8}px`);
    this.camera.fit();
  }

  #markHiddenNeighbours() {
    const counts = this.cards.map(() => 0);
    for (const { parent, child } of this.description.arcs) {
      counts[parent] += +this.cards[child].box.hidden;
      counts[child] += +this.cards[parent].box.hidden;
    }
    for (const [at, { beyond, box }] of this.cards.entries()) {
      beyond.textContent = counts[at] && !box.hidden ? `+${counts[at]}` : "";
      beyond.title = `Neighbours that this view leaves out: ${counts[at]}`;
    }
  }

  #showLegend() {
    const arcs = this.drawn.map(([arc]) => arc);
    /** @param {string} text @param {Partial<Arc>} look */
    const key = (text, look) => {
      const line = arcLine(
        { tone: "plain", share: 0.5, bothWays: false, support: null, ...look },
        "M0 6H24",
      );
      return element("span", "arc-key", shape("svg", { "aria-hidden": "true" }, line), text);
    };
    /** @type {[unknown, Node | string][]} */
    const entries = [
      [this.view?.note, this.view?.note ?? ""],
      [
        this.description.pool.length > 1,
        "This is one member of a pool. A bar averages the members that have it.",
      ],
      [arcs.some((arc) => arc.tone !== "muted"), key("thicker is stronger", { share: 0.7 })],
      [arcs.some((arc) => arc.tone === "raises"), key("raises", { tone: "raises" })],
      [arcs.some((arc) => arc.tone === "lowers"), key("lowers", { tone: "lowers" })],
      [arcs.some((arc) => arc.bothWays), key("runs both ways", { bothWays: true })],
      [
        arcs.some((arc) => arc.support !== null),
        key("support under 50% of resamples", { support: 0 }),
      ],
      [this.cards.some(({ beyond }) => beyond.textContent), "+ counts a node’s hidden neighbours."],
      [this.cards.some((card) => card.number), "Numbers show mean ± sd."],
      [
        true,
        "A name opens its effect and its table. A thin line shows where a bar was before any finding.",
      ],
    ];
    const shown = entries.filter(([applies]) => applies);
    byId("legend").replaceChildren(
      ...shown.map(([, e]) => (typeof e === "string" ? element("span", "", e) : e)),
    );
  }

  /** Bring out one node's arcs. @param {number | null} card */
  #trace(card) {
    byId("routes").classList.toggle("tracing", card !== null);
    for (const [{ parent, child }, group] of this.drawn) {
      group.classList.toggle("traced", parent === card || child === card);
    }
  }
}
