/** Panning and zooming the graph, by mouse, touch and keyboard. */

import { byId } from "./elements.js";

const MARGIN = 14;
const ZOOM_STEP = 1.3;
const KEY_STEP = 60;
/** Text at these scales is about as large as the page's own, and at most twice that. */
const LARGEST_FIT = 1.25;
const LARGEST_SCALE = 2.5;
/** A pointer that moves less than this is clicking. */
const LEAST_DRAG = 5;

export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  /** The drawing's size, or null while the nodes are a list.
   * @type {{width: number, height: number} | null} */
  size = null;
  isFitted = true;
  viewport = byId("viewport");

  constructor() {
    byId("zoom-in").onclick = () => this.zoom(ZOOM_STEP);
    byId("zoom-out").onclick = () => this.zoom(1 / ZOOM_STEP);
    byId("fit").onclick = () => this.fit();
    new ResizeObserver(() => this.isFitted && this.fit()).observe(this.viewport);
    this.viewport.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    this.viewport.addEventListener("keydown", (event) => this.#onKey(event));
    this.#followPointers();
  }

  /** @param {{width: number, height: number}} size */
  scaleToFit({ width, height }) {
    const { clientWidth, clientHeight } = this.viewport;
    const scale = Math.min((clientWidth - 2 * MARGIN) / width, (clientHeight - MARGIN) / height);
    return Math.max(0.01, Math.min(LARGEST_FIT, scale));
  }

  fit() {
    if (!this.size) return;
    this.centre(this.size.width / 2, this.size.height / 2, this.scaleToFit(this.size));
    this.#markFitted(true);
  }

  /** @param {number} x @param {number} y @param {number} scale */
  centre(x, y, scale) {
    const { clientWidth, clientHeight } = this.viewport;
    this.#move(clientWidth / 2 - x * scale, clientHeight / 2 - y * scale, scale);
  }

  /** Pan just far enough for an element to be in sight. @param {Element} target */
  reveal(target) {
    const [dx, dy] = this.#shortfall(target);
    if (dx || dy) this.pan(dx + Math.sign(dx) * MARGIN, dy + Math.sign(dy) * MARGIN);
  }

  /** @param {Element} target */
  shows(target) {
    return !this.#shortfall(target).some(Boolean);
  }

  /** Give the function that brings the camera back to where it is. */
  bookmark() {
    const { x, y, scale, isFitted } = this;
    return () => (isFitted ? this.fit() : this.#move(x, y, scale));
  }

  /** @param {Element} target */
  #shortfall(target) {
    const [box, frame] = [target, this.viewport].map((each) => each.getBoundingClientRect());
    const dx = Math.max(frame.left - box.left, 0) || Math.min(frame.right - box.right, 0);
    const dy = Math.max(frame.top - box.top, 0) || Math.min(frame.bottom - box.bottom, 0);
    return [dx, dy];
  }

  /** @param {number} dx @param {number} dy */
  pan(dx, dy) {
    this.#move(this.x + dx, this.y + dy, this.scale);
  }

  /** @param {number} factor @param {{clientX: number, clientY: number}} [around] */
  zoom(factor, around) {
    if (!this.size) return;
    const frame = this.viewport.getBoundingClientRect();
    const x = around ? around.clientX - frame.left : frame.width / 2;
    const y = around ? around.clientY - frame.top : frame.height / 2;
    const smallest = this.scaleToFit(this.size) / 2;
    const scale = Math.min(LARGEST_SCALE, Math.max(smallest, this.scale * factor));
    const growth = scale / this.scale;
    this.#move(x + (this.x - x) * growth, y + (this.y - y) * growth, scale);
  }

  /** @param {number} x @param {number} y @param {number} scale */
  #move(x, y, scale) {
    if (!this.size) return;
    Object.assign(this, { x, y, scale });
    byId("stage").style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    this.#markFitted(false);
  }

  /** While all is in sight, a finger scrolls the page instead. @param {boolean} isFitted */
  #markFitted(isFitted) {
    this.isFitted = isFitted;
    this.viewport.classList.toggle("zoomed", !isFitted);
  }

  /** @param {WheelEvent} event */
  #onWheel(event) {
    const rows = /** @type {Element} */ (event.target).closest(".rows");
    if (!this.size || (rows && rows.scrollHeight > rows.clientHeight)) return;
    event.preventDefault();
    const pixels = event.deltaMode ? 30 * event.deltaY : event.deltaY;
    this.zoom(Math.exp(-pixels / (event.ctrlKey ? 100 : 400)), event); // A pinch sets ctrlKey.
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowLeft: () => this.pan(KEY_STEP, 0),
      ArrowRight: () => this.pan(-KEY_STEP, 0),
      ArrowUp: () => this.pan(0, KEY_STEP),
      ArrowDown: () => this.pan(0, -KEY_STEP),
      "+": () => this.zoom(ZOOM_STEP),
      "=": () => this.zoom(ZOOM_STEP),
      "-": () => this.zoom(1 / ZOOM_STEP),
      0: () => this.fit(),
    };
    const action = actions[event.key];
    const isForBrowser = event.ctrlKey || event.metaKey || event.altKey;
    if (!action || !this.size || isForBrowser || event.defaultPrevented) return;
    event.preventDefault();
    action();
  }

  #followPointers() {
    /** Where each pointer that is down was last seen. @type {Map<number, PointerEvent>} */
    const pointers = new Map();
    /** @param {PointerEvent} a @param {PointerEvent} b */
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    this.viewport.onpointerdown = (event) => {
      if (this.size && event.button === 0) pointers.set(event.pointerId, event);
    };
    this.viewport.onpointermove = (event) => {
      const last = pointers.get(event.pointerId);
      const isDragging = this.viewport.hasPointerCapture(event.pointerId);
      if (!last || (!isDragging && apart(event, last) < LEAST_DRAG)) return;
      this.viewport.setPointerCapture(event.pointerId); // The drag's end is then no click on a bar.
      pointers.set(event.pointerId, event);
      const other = [...pointers.values()].find((pointer) => pointer !== event);
      if (other) this.zoom(apart(event, other) / apart(last, other) || 1, other);
      else this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
    };
    for (const end of /** @type {const} */ (["pointerup", "pointercancel"])) {
      addEventListener(end, (event) => pointers.delete(event.pointerId));
    }
  }
}
