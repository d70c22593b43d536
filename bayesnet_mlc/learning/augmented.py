"""The learner of augmented naive Bayes: encode the rows, choose the arcs, estimate the nodes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Number
from typing import Any, cast

import numpy as np
from scipy.special import expit

from bayesnet_mlc._options import NONE, NOT_NEGATIVE, checked, one_of, satisfying, whole_number
from bayesnet_mlc._parallel import one_blas_thread
from bayesnet_mlc.decisions.thresholds import fit_thresholds
from bayesnet_mlc.encoding.features import Encoding
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.learning.arcs import ARCS, ArcLimits, ArcReader, as_pairs
from bayesnet_mlc.learning.boosting.learner import MONOTONE, BoostingOptions, learn_boosted
from bayesnet_mlc.learning.em import EM
from bayesnet_mlc.learning.gaussian.components import component_bins
from bayesnet_mlc.learning.gaussian.learner import FINE_TOLERANCE, Learner
from bayesnet_mlc.learning.gaussian.mixed_structures import MixedClimb, MixedStructures
from bayesnet_mlc.learning.gaussian.nodes import component_name
from bayesnet_mlc.learning.gaussian.rows import MixedRows
from bayesnet_mlc.learning.partitions import Batch, Partitions
from bayesnet_mlc.learning.tables import bases, discriminative
from bayesnet_mlc.learning.tables.arc_search import ArcScorer, Climb, candidate_arcs, run_search
from bayesnet_mlc.learning.tables.auto_mixture import auto_mixture
from bayesnet_mlc.learning.tables.batches import PartitionedSample, announced
from bayesnet_mlc.learning.tables.em import family_scopes, fit_tables
from bayesnet_mlc.learning.tables.held_out import LOG_LOSS, HeldOut, Scoring, scoring_of
from bayesnet_mlc.learning.tables.options import (
    SEARCHES,
    TableFit,
    encoding_of,
    has_structure,
    seed_of,
)
from bayesnet_mlc.learning.tables.sample import Sample, labelled
from bayesnet_mlc.learning.tables.structures import Structures
from bayesnet_mlc.learning.tables.tally import Blueprint, Family, Smoothing, Tally
from bayesnet_mlc.network.network import Network

STRUCTURES = ("naive", "tan", "forest", "hcs", "superparent", "aode", "kdb", "auto")
# The structures that are chosen by conditional mutual information, and so report it.
_FROM_INFORMATION = ("tan", "forest", "kdb", "auto", *SEARCHES)
_THRESHOLD_ROWS = 2000  # Enough to place a cut in their probabilities.
_MOST_GAPS = 0.1  # With more cells missing, those probabilities take a query.
_MOST_COMPONENTS = 256  # Each has its own copy of every table, in every class.


def _are_two_shares(value: Any) -> bool:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return is_pair and all(NOT_NEGATIVE.accepts(share) and share <= 1 for share in value)


_STRUCTURE = one_of(*STRUCTURES, "full", "boosted") | ARCS | satisfying("a function", callable)
_COSTS = satisfying("a cost matrix", lambda value: not isinstance(value, str | Number | None))
_FEATURE = satisfying("a feature", lambda value: isinstance(value, str | Integral))
_SHRINKAGE = one_of("auto") | satisfying("two shares from 0 to 1", _are_two_shares)


@dataclass(eq=False, repr=False)
class AugmentedOptions(BoostingOptions):
    """The options of `AugmentedNaiveBayes` that its learner reads."""

    structure: Any = checked("tan", _STRUCTURE)
    _: KW_ONLY
    scoring: Any = checked("accuracy", one_of("accuracy", "log_loss", "loss") | _COSTS)
    monotone: Mapping[str, int] | None = checked(None, MONOTONE)
    parameters: str = checked("counts", one_of("counts", "discriminative"))
    root: str | int | None = checked(None, _FEATURE | NONE)
    k: int = checked(2, whole_number(0))
    max_members: int = checked(100, whole_number(1))
    numeric: str = checked("bins", one_of("bins", "gaussian"))
    n_components: int | str = checked(1, whole_number(1, _MOST_COMPONENTS) | one_of("auto"))
    shrinkage: str | tuple[float, float] = checked("auto", _SHRINKAGE)


def learn_augmented(training: TrainingSet, options: AugmentedOptions) -> TableFit:
    """Learn a network in which the class is a parent of every feature."""
    if has_structure(options, "boosted"):
        return learn_boosted(training, options)
    known, is_plain = labelled(training), options.numeric == "bins" and options.n_components == 1
    mixed = None if is_plain else _learn_mixed(known, options)
    if mixed and (mixed.network.continuous or mixed.network.hidden):
        return mixed
    fit = learn_tables(_encoded(known, options), training, options)
    if mixed and mixed.selection is not None:  # It shows why there are no components.
        fit = replace(fit, selection=mixed.selection)
    return fit if is_plain else replace(fit, n_components=1)


def learn_first_batch(training: TrainingSet, options: AugmentedOptions) -> TableFit:
    """Learn counted tables, with bins and states that leave room for the rows to come."""
    sample = _encoded(known := labelled(training), options)
    fit = learn_tables(bases.with_lasting_bins(sample, known, options.bins), training, options)
    tally = Tally.from_plain(cast(dict[str, Any], fit.tally))
    target, *features = tally.variables
    variables = [target, *(announced(own, known.features, options.missing) for own in features)]
    tally = Tally.of(tally.blueprints, Sample.like(variables, known, options, "raise"))
    return replace(fit, tally=tally.plain())


def learn_partitions(
    drawn: TrainingSet, batches: Partitions[Batch], options: AugmentedOptions
) -> TableFit:
    """Count all the rows, in the bins and states of a ``drawn`` sample."""
    sample = PartitionedSample.of(batches, drawn, _encoded(drawn, options))
    return learn_tables(sample, drawn, options)


def _encoded(known: TrainingSet, options: AugmentedOptions) -> Sample:
    sample = Sample.of(known, encoding_of(options), options.n_jobs)
    is_counted = options.missing == "auto" and options.parameters == "counts"
    # Few arcs, or none, cannot say that columns are blank together.
    is_sparse = has_structure(options, "naive", "forest", *SEARCHES)
    return bases.without_repeated_blanks(sample) if is_counted and is_sparse else sample


def learn_tables(sample: Any, training: TrainingSet, options: AugmentedOptions) -> TableFit:
    """Learn tables from a `Sample` or `PartitionedSample` of the rows whose class is known."""
    smoothing, seed, for_arcs = Smoothing.of(options), seed_of(options), sample
    if is_discriminative := options.parameters == "discriminative":
        for_arcs = bases.with_graph_bins(sample, known := labelled(training), options.bins)
    reader, limits = _read_limits(sample, training, options)
    structures, record = Structures(for_arcs, limits), dict[str, Any]()
    if has_structure(options, *_FROM_INFORMATION):
        record["cmi"] = structures.cmi_frame()

    def log_loss(families: list[Family]) -> float:
        held = HeldOut.of_class(for_arcs)
        return held.mean_loss(held.log_joint(families, smoothing), Scoring(LOG_LOSS))

    if has_structure(options, "auto") and is_discriminative:
        fine = bases.with_fine_bins(sample, known, options.bins, limits.most_parents)
        offered = {name: Blueprint(own, smoothing) for name, own in structures.candidates().items()}
        return replace(discriminative.select(fine, offered, seed), **record)
    if has_structure(options, "auto"):
        blueprints, record["selection"] = auto_mixture(structures, smoothing, seed)
    elif has_structure(options, *SEARCHES):
        held, allowed = HeldOut.of_class(for_arcs), candidate_arcs(for_arcs, limits)
        climb = Climb(held, structures.naive(), smoothing, scoring_of(options, held), allowed)
        record |= run_search(climb, options, limits.required)
        blueprints = [Blueprint(climb.families, smoothing)]
    else:
        members = _members(structures, options, reader, limits, log_loss)
        blueprints = [Blueprint(families, smoothing) for families in members]
    if is_discriminative:
        n_parents = max(len(family.parents) for b in blueprints for family in b.families)
        sample = bases.with_fine_bins(sample, known, options.bins, n_parents)
    elif options.missing == "em":  # The rows of unknown class count too.
        sample = Sample.like(sample.variables, training, options, "ignore")
    return replace(estimate_tables(blueprints, sample, options), **record)


def estimate_tables(
    blueprints: Sequence[Blueprint], sample: Any, options: AugmentedOptions
) -> TableFit:
    """Estimate the tables of given arcs: for P(class | features), by EM or from counts."""
    if options.parameters == "discriminative":
        fit = discriminative.fit(sample, blueprints, seed_of(options))
    elif options.missing == "em":
        return fit_tables(blueprints, sample, options)
    else:
        tally = Tally.of(blueprints, sample)
        fit = TableFit(tally.network(), tally=tally.plain())
    is_plain = isinstance(sample, Sample) and isinstance(fit.network, Network)
    if is_plain and sample.sizes[0] == 2 and (sample.codes < 0).mean() <= _MOST_GAPS:
        return replace(fit, thresholds=_thresholds(fit.network, sample))
    return fit


def _thresholds(network: Any, sample: Sample) -> Any:
    """Look up some rows' probabilities, as a query would take longer than the counting."""
    rows = np.random.default_rng(0).permutation(len(sample))[:_THRESHOLD_ROWS]
    codes, log_odds = sample.codes.take(rows, axis=1).astype(np.intp), np.zeros(len(rows))
    gaps = {at: codes[at] < 0 for at in np.flatnonzero(codes.min(axis=1) < 0).tolist()}
    with np.errstate(divide="ignore", invalid="ignore"):  # Unsmoothed tables hold zeros.
        for cpd, (_, *features) in zip(network.cpds, family_scopes(network), strict=True):
            own = np.log(cpd.table[1] / cpd.table[0])[tuple(codes[at] for at in features)]
            for at in gaps.keys() & features:  # A family with a gap is left out.
                own[gaps[at]] = 0.0
            log_odds += own
    marginals, truth = expit(np.column_stack([-log_odds, log_odds])), sample.codes[:1, rows]
    return fit_thresholds(sample.variables[:1], [marginals], truth, sample.weights[rows])


@one_blas_thread()
def _learn_mixed(training: TrainingSet, options: AugmentedOptions) -> TableFit | None:
    """Learn a network with Gaussian nodes or a hidden variable, unless it would have neither."""
    rows, smoothing = _mixed_rows(training, options), Smoothing.of(options)
    if options.n_components == 1 and not rows.slots:
        return None
    hidden = [] if options.n_components == 1 else [component_name(rows.sample.variables)]
    reader, limits = _read_limits(rows.sample, training, options, hidden)
    linked = bool(limits.required) or not has_structure(options, "naive")
    choices = options.shrinkage, options.n_components, EM.of(options, FINE_TOLERANCE)
    learner = Learner(rows, linked, smoothing, *choices, seed_of(options))
    structures = MixedStructures(rows, learner.moments, limits, cross_arcs=not hidden)
    record = {"cmi": structures.cmi_frame()} if has_structure(options, *_FROM_INFORMATION) else {}
    if has_structure(options, "auto"):
        return replace(learner.select(structures.candidates()), **record)
    if has_structure(options, *SEARCHES):
        scoring = scoring_of(options, HeldOut.of_class(rows.sample))
        shrinkage = learner.trial(structures.tree()).shrinkage
        climb = MixedClimb(structures, shrinkage, smoothing, scoring)
        record |= run_search(climb, options, limits.required)
        members = [climb.families]
    elif has_structure(options, "full"):
        members = [structures.full()]
    else:  # Gaussian nodes have no counts to subtract, so a user's search is cross-validated.
        constants = [scale.variable.name for scale in rows.scales if not scale.sd]
        members = _members(
            structures, options, reader, limits, lambda own: learner.trial(own).log_loss, constants
        )
    name = options.structure if isinstance(options.structure, str) else "given"
    return replace(learner.fit(name, members), **record)


def _mixed_rows(training: TrainingSet, options: AugmentedOptions) -> MixedRows:
    def read(encoding: Encoding) -> MixedRows:
        return MixedRows.of(Sample.of(training, encoding, options.n_jobs), training.features)

    binned = encoding_of(options)
    if options.numeric == "bins" and not isinstance(options.bins, str | Mapping):
        return read(binned)
    rows = read(replace(binned, numeric="gaussian"))
    if options.numeric == "gaussian" or not rows.slots:
        return rows
    edges = component_bins(rows, options.n_components, seed_of(options))
    named = options.bins if isinstance(options.bins, Mapping) else {}
    return read(replace(binned, bins={**edges, **named}))


def _read_limits(
    sample: Any, training: TrainingSet, options: AugmentedOptions, hidden: Sequence[str] = ()
) -> tuple[ArcReader, ArcLimits]:
    """Read arcs between features. Those from the class and a component are implied."""
    frame, implied = training.features, [sample.variables[0].name, *hidden]
    reader = ArcReader.of(sample.variables, frame, "feature", n_targets=1, implied=implied)
    limits = reader.limits(options.required_arcs, options.forbidden_arcs)
    if has_structure(options, "tan", "forest", *SEARCHES):
        limits.check_parents(1, "feature", f"structure={options.structure!r}")
    return reader, limits


def _members(
    structures: Structures,
    options: AugmentedOptions,
    reader: ArcReader,
    limits: ArcLimits,
    log_loss: Callable[[list[Family]], float],
    constants: Collection[str] = (),
) -> list[list[Family]]:
    """Give the families of each network, for a structure that needs none of our searches."""
    if has_structure(options, "naive"):
        return [structures.naive(limits.required)]
    if has_structure(options, "aode"):
        return structures.stars(options.max_members)
    if has_structure(options, "kdb"):
        return [structures.k_dependence(options.k)]
    if isinstance(options.structure, str):
        root = None if options.root is None else reader.position("root", options.root)
        return [structures.tree(root, pruned=has_structure(options, "forest"))]
    if callable(arcs := options.structure):
        arcs = arcs(ArcScorer(structures, reader, log_loss))
    given, (target, *features) = reader.structure(arcs, limits), reader.names
    listed = {child for parent, child in as_pairs(arcs) if parent == target}
    if listed and (others := [name for name in features if name not in {*listed, *constants}]):
        raise BayesNetError(
            f"structure has arcs from {target!r} to some features, but not to {listing(others)}. "
            "Here the class is a parent of every feature, so leave its arcs out. To use a graph "
            "exactly as it is, pass it to BayesNetClassifier."
        )
    both = [(reader.names[p], reader.names[c]) for p, c in (*given, *limits.required)]
    return [structures.naive(reader.acyclic("structure and required_arcs", both))]
