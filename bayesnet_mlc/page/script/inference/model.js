/** Exact answers from a pool of mixtures of networks. A plain network is the simplest such pool. */

import { addTo, cellsOf, logSum, range, statesOf, sum } from "./arrays.js";
import { additiveTable, Design } from "./design.js";
import { Elimination } from "./elimination.js";
import { conditioned, grid, toModelScale, toOwnScale } from "./gaussian.js";
import { datePart, read, withFinding } from "./values.js";

/** One network, which turns findings into the factors of its plan. */
class Member {
  /** @param {Network} network @param {Model} model */
  constructor(network, model) {
    this.network = network;
    this.model = model;
    this.elimination = new Elimination(network, model.sizes);
    /** What each term was last made from. @type {unknown[]} */
    this.sources = network.terms.map(() => null);
    /** For each block, what is known of its numbers. @type {Map<number,
     * {nodes: GaussianNode[], settings: ReturnType<typeof conditioned>}>} */
    this.blocks = new Map();
  }

  /** Give log P(this member, kept variables, findings). @param {Findings} findings */
  logJoint(findings) {
    const { terms, nodes, input, weight } = this.network;
    const { variables, sizes, designs, allowed } = this.model;
    const row = input === null ? null : designs[input].row(findings);
    /** @param {number} variable */
    const typed = (variable) => findings.get(variables[variable].name);
    /** @param {number} term @param {unknown} source @param {() => Floats} make */
    const refresh = (term, source, make) => {
      if (this.sources[term] !== source) this.elimination.set(term, make());
      this.sources[term] = source;
    };
    for (const [at, { scope, nodes: own }] of terms.entries()) {
      const node = own.length ? nodes[own[0]] : null;
      if (!node) {
        refresh(at, typed(scope[0]), () => {
          const code = read(variables[scope[0]], typed(scope[0]));
          const logs = new Float64Array(sizes[scope[0]]);
          return Number.isNaN(code) ? logs : logs.fill(-Infinity).fill(0, code, code + 1);
        });
      } else if (node.form === "table") {
        refresh(at, node, () => node.table.map(Math.log));
      } else if (node.form === "additive") {
        refresh(at, row ?? node, () => this.#gated(node, additiveTable(node, row ?? [], sizes)));
      } else {
        const block = /** @type {GaussianNode[]} */ (own.map((member) => nodes[member]));
        refresh(at, JSON.stringify(block.map(({ variable }) => typed(variable))), () => {
          const values = block.map(({ variable }) => {
            const value = read(variables[variable], typed(variable));
            const [low, high] = variables[variable].limits ?? [-Infinity, Infinity];
            return value < low || value > high ? NaN : toModelScale(variables[variable], value);
          });
          const settings = conditioned(block, values, scope, sizes);
          this.blocks.set(at, { nodes: block, settings });
          return Float64Array.from(settings, (setting) => setting.logDensity);
        });
      }
    }
    const logWeight = Math.log(weight);
    const logs = this.elimination.forward();
    return logs.map((log, cell) => (allowed[cell] ? log + logWeight : -Infinity));
  }

  /** Rule out a gated node where its gate is shut. @param {AdditiveNode} node @param {Floats} logs */
  #gated({ isGated, variable, parents }, logs) {
    const { model } = this;
    for (let cell = 0; isGated && cell < logs.length; cell++) {
      if (model.isPositive(parents[parents.length - 1], (cell >> 1) % 2)) continue;
      logs[cell] = model.isPositive(variable, cell % 2) ? -Infinity : 0;
    }
    return logs;
  }

  /** After `logJoint`, add this member's part. `joint` sums to the member's share of the whole.
   * @param {Posterior} posterior @param {Floats} joint */
  addTo({ marginals, numbers }, joint) {
    const beliefs = this.elimination.backward(joint);
    for (const [at, { scope, nodes }] of this.network.terms.entries()) {
      if (nodes.length) continue;
      const total = marginals.get(scope[0]) ?? new Float64Array(beliefs[at].length);
      marginals.set(scope[0], addTo(total, beliefs[at], 1));
    }
    for (const [term, { nodes, settings }] of this.blocks) {
      for (const [at, { variable }] of nodes.entries()) {
        const components = settings
          .map(({ means, sds }, s) => ({ weight: beliefs[term][s], mean: means[at], sd: sds[at] }))
          .filter(({ weight }) => weight > 0);
        numbers.set(variable, [...(numbers.get(variable) ?? []), ...components]);
      }
    }
  }
}

export class Model {
  /** @param {Description} description */
  constructor(description) {
    const { variables, inputs, kept, bounds, pool } = description;
    this.description = description;
    this.variables = variables;
    /** The variables that have a field, by name. */
    this.fields = new Map(description.fields.map((at) => [variables[at].name, variables[at]]));
    this.sizes = variables.map((variable) => variable.states.length);
    this.designs = inputs.map((input) => new Design(input, variables));
    /** The states of the kept variables in each cell of their joint. */
    this.vectors = range(cellsOf(kept, this.sizes)).map((cell) => statesOf(cell, kept, this.sizes));
    /** The places of the positive labels in each cell. */
    this.sets = this.vectors.map((codes) =>
      range(kept.length).filter((at) => this.isPositive(kept[at], codes[at])),
    );
    this.allowed = this.sets.map((set) =>
      bounds.every(({ coefficients, lower, upper }) => {
        const count = sum(set.map((at) => coefficients[at]));
        return lower <= count && count <= upper;
      }),
    );
    /** The allowed cells as ties prefer them: those with fewer labels first. */
    this.candidates = range(this.sets.length)
      .filter((cell) => this.allowed[cell])
      .sort((a, b) => this.sets[a].length - this.sets[b].length);
    /** @type {Member[][]} */
    this.members = pool.map(({ networks }) => networks.map((network) => new Member(network, this)));
    this.prior = this.posterior(new Map());
    // A network that was written by hand has no training rows, but says what it expects.
    for (const [at, components] of this.prior?.numbers ?? []) {
      const points = grid(components, 8).map((point) => toOwnScale(variables[at], point));
      variables[at].usual ??= [points[1], points[6]];
    }
  }

  /** @param {number} variable @param {number} code */
  isPositive(variable, code) {
    return code === this.variables[variable].positive;
  }

  /** Say whether every variable of this name can read the value.
   * @param {string} name @param {string} value */
  accepts(name, value) {
    const namesakes = this.variables.filter((variable) => variable.name === name);
    return namesakes.every((own) => own.kind === "text" || !Number.isNaN(read(own, value)));
  }

  /** Give the entries that can be read, and the parts of the dates among them.
   * @param {Entries["fields"]} entries @returns {Findings} */
  findingsIn(entries) {
    const findings = new Map([...entries].filter((entry) => this.accepts(...entry)));
    for (const { name, origin } of this.fields.values()) {
      const date = origin && this.fields.get(origin[0]);
      const part = date ? datePart(date, findings.get(date.name), origin[1]) : NaN;
      if (!findings.has(name) && !Number.isNaN(part)) findings.set(name, String(part));
    }
    return findings;
  }

  /** Give log P(findings), up to a constant, under each mixture. @param {Findings} findings */
  #logEvidence(findings) {
    return this.members.map((own) => logSum(own.map((one) => logSum(one.logJoint(findings)))));
  }

  /** @param {Findings} findings */
  isPossible(findings) {
    return this.#logEvidence(findings).some(Number.isFinite);
  }

  /** Give every variable's posterior, or null if the findings are impossible.
   * @param {Findings} findings @returns {Posterior | null} */
  posterior(findings) {
    const joint = new Float64Array(this.vectors.length);
    /** @type {Posterior} */
    const posterior = { joint, marginals: new Map(), numbers: new Map() };
    for (const [at, members] of this.members.entries()) {
      const logs = members.map((member) => member.logJoint(findings));
      const peak = logSum(logs.map(logSum));
      if (!Number.isFinite(peak)) continue; // The pool's other members share its weight.
      const parts = logs.map((own) => own.map((log) => Math.exp(log - peak)));
      const scale = this.description.pool[at].weight / sum(parts.map(sum));
      for (const [slot, member] of members.entries()) {
        const part = parts[slot].map((share) => share * scale);
        addTo(joint, part, 1);
        member.addTo(posterior, part);
      }
    }
    if (!sum(joint)) return null;
    // A variable that only some of a pool's members have is answered by those.
    for (const table of [joint, ...posterior.marginals.values()]) {
      const total = sum(table);
      for (let at = 0; at < table.length; at++) table[at] /= total;
    }
    for (const components of posterior.numbers.values()) {
      const total = sum(components.map(({ weight }) => weight));
      for (const component of components) component.weight /= total;
    }
    return posterior;
  }

  /** Give each state's log probability, up to a constant. Those of `codes` never underflow.
   * @param {Findings} findings @param {number} variable @param {number[]} codes */
  logChances(findings, variable, codes) {
    const { name, states } = this.variables[variable];
    const { pool } = this.description;
    const hasOthers = states.length > codes.length;
    const chances = hasOthers ? this.posterior(findings)?.marginals.get(variable) : null;
    const result = states.map((_, code) => Math.log(chances?.[code] || Number.MIN_VALUE));
    const totals = pool.length > 1 || hasOthers ? this.#logEvidence(findings) : [0];
    for (const code of codes) {
      const logs = this.#logEvidence(withFinding(findings, name, states[code]));
      const parts = logs.map((log, at) => Math.log(pool[at].weight) + log - totals[at]);
      result[code] = logSum(parts.filter((part) => !Number.isNaN(part)));
    }
    return result;
  }

  /** Pick out what a loss needs. @param {Posterior} posterior @param {number[]} targets
   * @returns {Beliefs} */
  beliefs({ marginals, joint }, targets) {
    const own = targets.map((target) => /** @type {Floats} */ (marginals.get(target)));
    const isKept = String(targets) === String(this.description.kept);
    return { marginals: own, joint: targets.length === 1 ? own[0] : isKept ? joint : null };
  }
}
