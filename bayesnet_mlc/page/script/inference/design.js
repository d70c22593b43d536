/** A chain's features as a row of its design matrix, as network/input.py and text.py make it. */

import { range, sum } from "./arrays.js";
import { clipped, similarities, treeScores } from "./nonlinear.js";
import { read } from "./values.js";

/** The 64-bit FNV-1a hash, by which the page knows a term without holding it.
 * @param {string} term */
function hashOf(term) {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(term)) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return hash;
}

/** The CRC-32, of which a vocabulary keeps only a remainder for a rare term.
 * @param {string} term */
function crcOf(term) {
  let crc = -1;
  for (const byte of new TextEncoder().encode(term)) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc >>> 0;
}

/** Fold case and drop what is invisible, as values/words.py does. @param {string} text */
function fold(text) {
  const visible = text.replace(/[\p{Default_Ignorable_Code_Point}\u0640]/gu, "").normalize("NFC");
  const small = visible.toLowerCase().toUpperCase().toLowerCase().replaceAll("i\u0307", "i");
  const [marked, plain] = ["ςάέήίόύώΐΰ", "σαεηιουωϊϋ"];
  return [...small.normalize("NFC")].map((own) => plain[marked.indexOf(own)] ?? own).join("");
}

export class Design {
  /** @param {Input} input @param {Variable[]} variables */
  constructor(input, variables) {
    this.input = input;
    this.variables = variables;
    this.isLinear = !input.kernel && !input.trees;
    this.texts = [...new Set(input.blocks.flatMap((block) => block.columns))];
    const features = [...input.numeric, ...input.categories, ...this.texts];
    this.names = features.map((at) => variables[at].name);
    /** @type {Map<bigint | number, number>[]} */
    this.places = input.blocks.map(
      ({ hashes, rareHashes }) => new Map([...hashes, ...rareHashes].map((hash, at) => [hash, at])),
    );
    this.last = { key: "", entries: /** @type {Row} */ ([]) };
  }

  /** Say whether any whole word of a text is in the vocabulary. @param {string} text */
  knowsWord(text) {
    const words = [...this.#terms(text, "words")];
    return this.input.blocks.some(
      ({ kind }, at) =>
        kind !== "pieces" && words.some(([word]) => this.#placeOf(at, word) !== undefined),
    );
  }

  /** Give the row. It is the same object for as long as the features stay the same.
   * @param {Findings} findings */
  row(findings) {
    const key = JSON.stringify(this.names.map((name) => findings.get(name)));
    if (key !== this.last.key) {
      const { kernel, trees } = this.input;
      const raw = [...this.#plainEntries(findings), ...this.#words(findings)];
      const entries = kernel ? similarities(kernel, raw) : trees ? treeScores(trees, raw) : raw;
      this.last = { key, entries: Object.assign(entries, { gaps: this.#gaps(findings) }) };
    }
    return this.last.entries;
  }

  /** Give a number or a category's code, or NaN. @param {Findings} findings @param {number} at */
  #read(findings, at) {
    const typed = findings.get(this.variables[at].name);
    const blank = this.input.blankCodes[this.input.categories.indexOf(at)];
    const found = typed === undefined && blank >= 0 ? blank : read(this.variables[at], typed);
    return found === this.input.fillers?.[this.input.numeric.indexOf(at)] ? NaN : found;
  }

  /** @param {Findings} findings @param {number} at */
  #isBlank(findings, at) {
    if (this.texts.includes(at)) return !findings.get(this.variables[at].name)?.trim();
    return Number.isNaN(this.#read(findings, at));
  }

  /** List the missing parts: each number, each category, and all prose. @param {Findings} findings */
  #gaps(findings) {
    const { numeric, categories, flagged } = this.input;
    const parts = [...[...numeric, ...categories].map((at) => [at]), this.texts];
    /** @param {number} at */
    const isGap = (at) => !flagged.includes(at) && this.#isBlank(findings, at);
    return parts.flatMap((own, part) => (own.length && own.every(isGap) ? [part] : []));
  }

  /** What is unknown takes its training mean. @param {Findings} findings
   * @returns {Generator<Entry>} */
  *#plainEntries(findings) {
    const { numeric, categories, means, bounds, flagged } = this.input;
    let column = 0;
    for (const variable of [...numeric, ...categories]) {
      const own = this.variables[variable];
      const found = this.#read(findings, variable);
      const values = own.kind === "number" ? [found] : own.states.map((_, at) => +(at === found));
      for (let value of values) {
        if (Number.isNaN(found)) value = means[column];
        if (bounds && column < numeric.length) {
          value = clipped(value, bounds[column], bounds[numeric.length + column]);
        }
        yield { column: column++, variable, value };
      }
    }
    for (const variable of flagged) {
      yield { column: column++, variable, value: +this.#isBlank(findings, variable) };
    }
  }

  /** @param {number} block @param {string} term */
  #placeOf(block, term) {
    const places = this.places[block];
    if (term.includes("…")) return places.get(hashOf(term)); // No stretch of a run is a rare term.
    return places.get(hashOf(term)) ?? places.get(crcOf(term) % this.input.blocks[block].nHashes);
  }

  /** Share each term's TF-IDF equally among the places where it occurs.
   * @param {Findings} findings @returns {Generator<Entry>} */
  *#words(findings) {
    let start = this.input.means.length;
    for (const [at, block] of this.input.blocks.entries()) {
      /** @type {Map<number, {variable: number, word: string}[]>} */
      const occurrences = new Map();
      for (const variable of block.columns) {
        const text = findings.get(this.variables[variable].name) ?? "";
        for (const [term, word] of this.#terms(text, block.kind)) {
          const place = this.#placeOf(at, term);
          if (place === undefined) continue;
          if (!occurrences.has(place)) occurrences.set(place, []);
          occurrences.get(place)?.push({ variable, word });
        }
      }
      const found = [...occurrences];
      const values = found.map(([term, own]) => (1 + Math.log(own.length)) * block.weights[term]);
      const scale = block.length / Math.sqrt(sum(values.map((value) => value ** 2)));
      for (const [slot, [term, own]] of found.entries()) {
        const value = (values[slot] * scale) / own.length;
        for (const source of own) yield { column: start + term, value, ...source };
      }
      start += block.weights.length;
    }
  }

  /** Give each term of a text, with the word or pair of words that holds it.
   * @param {string} text @param {Terms["kind"]} kind @returns {Generator<[string, string]>} */
  *#terms(text, kind) {
    const plain = text.normalize("NFKC");
    const lowered = (this.input.folded ? fold(plain) : plain.toLowerCase()).replaceAll("’", "'");
    const words = lowered.match(new RegExp(this.input.token, "gu")) ?? [];
    for (const [at, word] of words.entries()) {
      if (kind !== "pieces") yield [word, word];
      if (kind === "phrases" && at) yield [`${words[at - 1]} ${word}`, `${words[at - 1]} ${word}`];
      if (kind !== "pieces") continue;
      for (const piece of stretches(` ${word} `, this.input.pieceLengths)) yield [piece, word];
    }
    if (kind !== "phrases") return;
    for (const run of words.join("").match(new RegExp(this.input.run, "gu")) ?? []) {
      for (const own of stretches(run, this.input.runLengths)) yield [`…${own}…`, `…${own}…`];
    }
  }
}

/** @param {string} text @param {number[]} lengths */
function* stretches(text, lengths) {
  const letters = [...text];
  for (const length of lengths) {
    for (let first = 0; first + length <= letters.length; first++) {
      yield letters.slice(first, first + length).join("");
    }
  }
}

/** Adjust a node's logits, of which the first is 0, for missing parts, as network/gaps.py does.
 * @param {GapModel} model @param {Float64Array} logits @param {number[]} gaps */
function adjusted({ rates, parts, wholes }, logits, gaps) {
  const isBinary = rates.length === 2;
  const centre = isBinary ? 0 : sum(logits.map((logit, state) => logit * rates[state]));
  const found = logits.slice(+isBinary).map((logit, at, { length }) => {
    const [offset, share, lost] = range(3).map((row) =>
      sum(gaps.map((part) => parts[(3 * part + row) * length + at])),
    );
    const [mean, variance, allNoise, pivot, shift] = range(5).map(
      (row) => wholes[row * length + at],
    );
    const known = Math.max(1 - share, 0);
    const floor = (1e-6 + 0.01 * share * share) * variance + 1e-30;
    const noise = Math.max(lost * (1 - lost / (allNoise + 1e-30)), 0) + floor;
    const spread = known * known * variance + noise;
    const doubt = noise / spread;
    const expected = mean + ((known * variance) / spread) * (logit - centre + offset - mean);
    const flattening = Math.sqrt(1 + (Math.PI / 8) * variance * doubt);
    return (expected + pivot + doubt * shift) / flattening - pivot;
  });
  return isBinary ? Float64Array.of(0, found[0]) : found.map((logit) => logit - found[0]);
}

/**
 * Give a logistic node's log probabilities, for every setting of its parents.
 * @param {AdditiveNode} node @param {Row} row @param {number[]} sizes
 */
export function additiveTable(node, row, sizes) {
  const size = sizes[node.variable];
  const nLogits = size - 1;
  let logits = Float64Array.of(0, ...node.intercept);
  for (const { column, value } of node.weights.length ? row : []) {
    for (let at = 0; at < nLogits; at++) {
      logits[at + 1] += value * node.weights[column * nLogits + at];
    }
  }
  if (node.gaps && row.gaps?.length) logits = adjusted(node.gaps, logits, row.gaps);
  let firstRow = 0;
  for (const parent of node.parents) {
    const grown = new Float64Array(logits.length * sizes[parent]);
    for (let start = 0, cell = 0; start < logits.length; start += size) {
      for (let state = 0; state < sizes[parent]; state++) {
        const weights = (firstRow + state - 1) * nLogits - 1;
        for (let at = 0; at < size; at++) {
          grown[cell++] = logits[start + at] + (state && at && node.parentWeights[weights + at]);
        }
      }
    }
    firstRow += sizes[parent] - 1;
    logits = grown;
  }
  for (let start = 0; start < logits.length; start += size) {
    let largest = 0;
    let total = 0;
    for (let at = start; at < start + size; at++) largest = Math.max(largest, logits[at]);
    for (let at = start; at < start + size; at++) total += Math.exp((logits[at] -= largest));
    for (let at = start, log = Math.log(total); at < start + size; at++) logits[at] -= log;
  }
  return logits;
}
