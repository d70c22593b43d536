"""Fitting a chain with linear nodes to all the rows of a Dask DataFrame.

A sample settles the scales, C and the graph. The vocabulary and the weights come from every row.
"""

from dataclasses import replace

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.encoding.tags import tags_as_labels
from bayesnet_mlc.encoding.training import TrainingSet, target_frame
from bayesnet_mlc.learning import partitions
from bayesnet_mlc.learning.chains.chain_fit import ChainFit
from bayesnet_mlc.learning.chains.labels import Labels
from bayesnet_mlc.learning.chains.nodes import TrainingRows
from bayesnet_mlc.learning.chains.options import ChainOptions
from bayesnet_mlc.learning.chains.scaling import Basis
from bayesnet_mlc.learning.partitions import Batch, Partitions
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.text import Census
from bayesnet_mlc.network.variable import Variable


def partitioned_fit(
    sample: TrainingSet, keys: Floats, batches: Partitions[Batch], options: ChainOptions
) -> ChainFit:
    """Prepare a fit to all the ``batches``, from the result of `read_sample`."""
    if len(keys) < partitions.SAMPLE_ROWS:  # The sample is the whole table.
        return ChainFit(sample, options).in_canonical_rows()
    batches = batches.where(lambda batch: len(batch.keys))
    schema, has_terms = Schema.of(sample.features), sample.prose and options.text_encoder is None
    census = batches.reduce(_census, Census.merged, schema, sample.prose) if has_terms else None
    fit = ChainFit(sample, options, census)
    bare = replace(fit.basis, matrix=fit.basis.matrix[:0].copy())
    encoded = batches.map(_encoded, schema, fit.input, bare, fit.labels.variables)
    fit.sample_of = keys, encoded.kept()
    return fit


def _census(batch: Batch, schema: Schema, prose: tuple[str, ...]) -> Census:
    return Census.of(schema.read(batch.X).texts(prose))


def _encoded(
    batch: Batch, schema: Schema, input: Input, basis: Basis, variables: tuple[Variable, ...]
) -> TrainingRows:
    design = input.assemble(*input.read(schema.read(batch.X), "ignore"))
    names = [variable.name for variable in variables]
    targets, _ = target_frame(tags_as_labels(batch.y, names))
    labels = Labels(variables, targets.codes(variables), batch.weights)
    return TrainingRows(basis.applied(design), labels, batch.keys)
