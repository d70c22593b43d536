/** What Python writes into the page, and what the scripts pass to each other. */

type Floats = Float64Array;

/** What is known of one case: each variable's value by name, as it was typed. */
type Findings = ReadonlyMap<string, string>;

/** All that a reader has entered, and so all that a link holds. */
interface Entries {
  /** Each field's text by its variable's name, also where it cannot be read. */
  fields: ReadonlyMap<string, string>;
  /** The question, the aim and the edited costs. */
  settings: ReadonlyMap<string, string>;
}

/** Change one entry. Changes that are `passing`, as keystrokes are, join into one step back. */
type Enter = (name: string, value: string | undefined, passing?: boolean) => void;

/** A column or a node. Everything else refers to it by its place in `Description.variables`. */
interface Variable {
  name: string;
  label: string;
  role: "target" | "feature" | "hidden" | "input";
  kind: "states" | "bins" | "number" | "text";
  /** As Python prints them. A number or a text has none. */
  states: string[];
  stateLabels: string[];
  /** Whether all members of a pool model it, and in the same way. */
  isShared: boolean;
  positive: number;
  /** Whether the author has given the positive state a name that can stand alone. */
  isPositiveNamed: boolean;
  /** Bin i holds edges[i - 1] < value <= edges[i]. Ordered states have edges too. */
  edges: number[];
  /** The state that stands for all rare and unknown values, if there is one. */
  other: number | null;
  /** The centre and scale of the transform under which a number is Gaussian. */
  asinh: [number, number] | null;
  limits: [number, number] | null;
  unit: string;
  /** The range of nearly all of a number's training values, if the model kept it. */
  usual: [number, number] | null;
  isDate: boolean;
  /** Whether it counts hours since midnight. */
  isClock: boolean;
  /** Whether its training values were percentages. */
  isFraction: boolean;
  /** For dates in a time zone: when its clocks change, and the offsets around those times. */
  zone: [changes: Floats, offsets: Floats] | null;
  /** For a part of a date, which follows from the date. */
  origin: [date: string, part: "hour" | "weekday" | "month"] | null;
  /** Whether it is a truth value that a chain reads as 0 or 1. A bare network cannot say. */
  isFlag: boolean | null;
}

/** Arrays have an axis for each parent, and the last axis varies fastest. */
interface Family {
  variable: number;
  /** The discrete parents. */
  parents: number[];
}

interface TableNode extends Family {
  form: "table";
  table: Floats;
}

/** Each array has a column for each state but the first. */
interface AdditiveNode extends Family {
  form: "additive";
  intercept: Floats;
  weights: Floats;
  parentWeights: Floats;
  /** Whether it can be positive only if its last parent is, as in a label tree. */
  isGated?: boolean;
  gaps: GapModel | null;
}

/** The arrays of network/gaps.py, flattened. */
interface GapModel {
  rates: Floats;
  parts: Floats;
  wholes: Floats;
}

interface GaussianNode extends Family {
  form: "gaussian";
  numeric: number[];
  /** For each setting of the parents: the intercept, a weight for each number, and the sd. */
  table: Floats;
}

type NetworkNode = TableNode | AdditiveNode | GaussianNode;

/** A starting factor: one node, a block of Gaussian nodes, or without nodes, a finding. */
interface Term {
  scope: number[];
  nodes: number[];
}

/** Multiply factors and sum some variable out. Factors are numbered terms first, then steps. */
interface Step {
  operands: number[];
  removed: number[];
  scope: number[];
}

interface Network {
  weight: number;
  input: number | null;
  nodes: NetworkNode[];
  terms: Term[];
  /** The last step's scope is `Description.kept`. */
  steps: Step[];
}

/** Networks whose weights move with the evidence. Its own weight, in the pool, does not. */
interface Mixture {
  weight: number;
  networks: Network[];
}

/** One block of TF-IDF columns. */
interface Terms {
  kind: "words" | "phrases" | "pieces";
  columns: number[];
  length: number;
  hashes: BigUint64Array;
  /** Of the rare terms, which follow the others: CRC-32 modulo `nHashes`. */
  rareHashes: Floats;
  nHashes: number;
  weights: Floats;
}

/** A matrix in compressed sparse rows. */
interface SparseRows {
  starts: Int32Array;
  columns: Int32Array;
  values: Floats | Float32Array;
}

/** As network/kernel.py has it, with the landmarks already shifted and scaled. */
interface Kernel {
  points: SparseRows;
  shift: Floats;
  scales: Floats;
  gamma: number;
  unitLength: boolean;
}

/** As network/trees.py has them. */
interface Trees {
  nColumns: number;
  roots: Int32Array;
  columns: Int32Array;
  thresholds: Floats;
  children: Int32Array;
  leaves: SparseRows;
  offsets: Floats;
  isProbability: boolean[];
  isBinary: boolean[];
}

/** A cell of a design's row, or the part of one that is due to one word. */
interface Entry {
  column: number;
  value: number;
  /** The feature behind it, unless it comes from a kernel or trees. */
  variable?: number;
  word?: string;
}

/** A design's row, with the parts of the input that are missing. */
type Row = Entry[] & { gaps?: number[] };

/** The design has the numbers, then the categories' indicators, then the blocks of terms. */
interface Input {
  numeric: number[];
  categories: number[];
  /** For each category, the state that a blank is, or -1. */
  blankCodes: number[];
  means: Floats;
  /** The numbers' lowest values, then their highest. */
  bounds: Floats | null;
  /** The variables whose blank has a column of its own, after the categories'. */
  flagged: number[];
  /** For each number, a value that stands for a blank, or NaN. */
  fillers: Floats | null;
  folded: boolean;
  token: string;
  pieceLengths: number[];
  run: string;
  runLengths: number[];
  blocks: Terms[];
  kernel: Kernel | null;
  trees: Trees | null;
}

/** A constraint: the weighted count of positive labels is within two bounds. */
interface Bound {
  coefficients: number[];
  lower: number;
  upper: number;
}

/** A loss on one variable, as the cost of each action (columns) in each state (rows). */
interface MatrixRule {
  measure: "matrix";
  actions: string[];
  costs: number[][];
}

/** A loss on several labels. */
interface LabelRule {
  measure: "hamming" | "subset" | "f" | "jaccard" | "precision" | "thresholds" | "rank";
  title: string;
  /** Hamming: each label's costs of a false positive and of a false negative. */
  costs: number[][];
  thresholds: number[];
  beta: number;
  /** How many labels the decision may name. */
  least: number;
  most: number;
  abstain: number | null;
  perLabel: boolean;
}

type Rule = MatrixRule | LabelRule;

interface Card {
  /** Null for the one card that stands for all of a chain's features. */
  variable: number | null;
  label: string;
  /** Whether its bars stand side by side, as those of a finely binned number do. */
  isHistogram: boolean;
}

interface Arc {
  /** Places in `Description.cards`. */
  parent: number;
  child: number;
  strength: number | null;
  measure: string;
  /** The strength against the largest of its kind, from 0 to 1. */
  share: number;
  tone: "plain" | "muted" | "raises" | "lowers";
  bothWays: boolean;
  support: number | null;
}

interface View {
  title: string;
  note: string;
  width: number;
  height: number;
  boxes: [card: number, x: number, y: number, width: number, height: number][];
  routes: [arc: number, path: string, middleX: number, middleY: number][];
}

interface Description {
  variables: Variable[];
  /** The variables that have a field in the form. */
  fields: number[];
  /** The variables with states that the page opens with as its question. */
  targets: number[];
  /** The targets whose joint distribution the plans keep. None, if that would be too large. */
  kept: number[];
  bounds: Bound[];
  inputs: Input[];
  pool: Mixture[];
  /** The losses on offer for the targets, the model's own first. */
  rules: Rule[];
  cards: Card[];
  arcs: Arc[];
  whole: View;
  /** For a large graph, the view of each question, by its targets' places joined with commas. */
  blankets: Record<string, View | undefined>;
}

/** One Gaussian of a number's posterior, on the scale on which the number is modelled. */
interface Component {
  weight: number;
  mean: number;
  sd: number;
}

interface Posterior {
  /** Over `Description.kept`. */
  joint: Floats;
  marginals: Map<number, Floats>;
  numbers: Map<number, Component[]>;
}

/** What is being decided, and under which loss. */
interface Question {
  targets: number[];
  rule: Rule;
}

/** A question as the page's settings pose it. */
interface PosedQuestion extends Question {
  /** The rule before any cost was edited. */
  original: Rule;
  /** Its places in the two menus. */
  choice: number;
  aim: number;
  /** The ending of its costs' settings. */
  scope: string;
  /** Whether each edited cost can be read, by its setting. */
  edited: Map<string, boolean>;
  /** Why some settings were left out. */
  ignored: string[];
}

/** All that a loss needs to know of the targets. */
interface Beliefs {
  marginals: Floats[];
  joint: Floats | null;
}

interface Decision {
  /** An action, or a state for each label. -1 abstains. */
  codes: number[];
  /** The expected loss, or NaN for a loss that has none for one case. */
  risk: number;
}

/** One part of the answer. */
interface Reason {
  kind: "finding" | "word" | "rest";
  /** The variable's name, and its value or the word. */
  name: string;
  value: string;
  /** What it adds to the log probability of each state, up to a constant. */
  shift: number[];
}

/** What is believed if a variable turns out to have one value. */
interface Outcome {
  value: string;
  /** In proportion to its probability. */
  chance: number;
  beliefs: Beliefs;
}

/** What it would be worth to observe a variable. */
interface Prospect {
  variable: number;
  gain: number;
  /** In nats. */
  information: number;
  exact: boolean;
}

/** A long computation, which yields whenever it can be paused. */
type Work<Result> = Generator<void, Result, void>;
