/** Finding nodes by the words of their names. */

import { byId } from "./elements.js";
import { matches } from "./wording.js";
/** @import { NodeCard } from "./card.js" */
/** @import { Graph } from "./graph.js" */

export class Search {
  box = /** @type {HTMLInputElement} */ (byId("search"));
  /** @type {NodeCard[]} */
  found = [];
  current = 0;
  /** Goes back to what was in sight before the typing began. @type {(() => void) | null} */
  restore = null;

  /** @param {Graph} graph */
  constructor(graph) {
    this.graph = graph;
    this.box.oninput = () => this.#find();
    this.box.onblur = () => (this.restore = null);
    this.box.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      if (this.found.length === 1) this.found[0].box.querySelector("button")?.focus();
      else this.#step(event.shiftKey ? -1 : 1);
    };
    byId("previous-match").onclick = () => this.#step(-1);
    byId("next-match").onclick = () => this.#step(1);
  }

  #find() {
    const { graph } = this;
    const wanted = this.box.value.trim();
    // The first letters match other nodes than the whole text does, and must leave no trace.
    (this.restore ??= graph.bookmark())();
    /** @param {NodeCard} card */
    const rank = ({ label, box }) =>
      4 * +(label.toLowerCase() === wanted.toLowerCase()) +
      2 * +!box.hidden +
      +graph.camera.shows(box);
    this.found = graph.cards
      .filter(({ label, variable }) => wanted && matches(wanted, label, variable?.name))
      .sort((a, b) => rank(b) - rank(a));
    for (const card of graph.cards) card.box.classList.toggle("found", this.found.includes(card));
    byId("network").classList.toggle("searched", this.found.length > 0);
    byId("matches").hidden = !wanted;
    byId("match-steps").hidden = this.found.length < 2;
    this.box.ariaInvalid = String(Boolean(wanted) && !this.found.length);
    this.current = 0;
    this.#step(0);
  }

  /** @param {number} step */
  #step(step) {
    const { length } = this.found;
    this.current = (this.current + step + length) % length || 0;
    const card = this.found.at(this.current);
    for (const own of this.graph.cards) own.box.classList.toggle("current", own === card);
    byId("match-count").textContent = card ? `${this.current + 1} of ${length}` : "No node matches";
    if (card) this.graph.reveal(card);
  }
}
