"""Learning a chain's `Input` from its training rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from bayesnet_mlc._typing import Codes, Flags, Floats, Matrix
from bayesnet_mlc.encoding.features import chain_categories, with_missing_state
from bayesnet_mlc.encoding.identifiers import blank_predicts
from bayesnet_mlc.encoding.rare import LEAST_ROWS, are_few
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError, option
from bayesnet_mlc.learning.chains.scaling import compact, extremes
from bayesnet_mlc.network.input import (
    Input,
    blanks,
    by_cell,
    cells_of,
    dense,
    with_cells,
    without_fillers,
)
from bayesnet_mlc.network.text import Census, TextFeatures, TransformedText, Vocabulary
from bayesnet_mlc.network.variable import MISSING_STATE, Variable

MOST_TERMS = 200_000
"""Terms that are rarer than these add time and no accuracy."""
_MOST_SHARED_STATES, _MOST_SHARED_BLANKS = 16, 10
"""A gap fills a cell for each state, so many blanks in a wide category are a state instead."""
_WILD_JUMP = 8.0
"""A wild number is this many times as far from the median as any ordinary one."""
_MOST_WILD, _MOST_FILLED, _FEWEST_VALUES = 0.02, 0.25, 10
"""A larger share of far numbers than the first is a real group. Up to the second, one value among
many different ones is a filler, such as -999."""
_TAMED_REACH = 1.5
"""Wild numbers are put this far out, relative to the ordinary ones, so that they still differ."""
_BOUND_STEP = 0.25
"""In standard deviations. A bound is rounded outward by such steps, and so is no row's value."""
_FEWEST_WORDS, _WORDS_REACH = 20, 4.0
"""So many sparse columns get bounds this much wider: a rare word's few counts say little."""


def learn_input(
    training: TrainingSet,
    categorical: Any = "auto",
    text_encoder: Any = None,
    most_terms: int = MOST_TERMS,
    *,
    census: Census | None = None,
    coded: bool = False,
    marks_gaps: bool = False,
) -> tuple[Input, Matrix]:
    """Give the input node and the rows' design matrix.

    The node is called "x", with underscores added while a target has that name. If the rows are a
    sample, ``census`` gives the terms of all of them. The last two options are those of `Input`.
    """
    frame, name = training.usable.without(training.prose), "x"
    while name in training.targets.names:
        name += "_"
    weights = np.ones(len(frame)) if training.weights is None else training.weights
    targets, copies, shares = training.targets.codes, training.copies, weights / weights.sum()
    found = chain_categories(frame, categorical, targets, copies).items()
    categories = dict(found if coded else (_with_few_gaps(*pair, copies) for pair in found))
    codes = np.array([*categories.values()], np.int16).reshape(len(categories), len(frame))
    others = {variable.name for variable in categories}
    numeric = tuple(name for name in frame.names if name not in others)
    numbers, texts = frame.numbers(numeric), training.features.texts(training.prose)
    text, encoded = _learn_text(training, texts, text_encoder, most_terms, census)

    means, bounds = _means_and_bounds(numbers, shares, copies)
    fillers = _fillers(numbers, bounds, copies)
    if has_fillers := not (coded or np.isnan(fillers).all()):
        numbers = without_fillers(numbers, fillers)
        means, bounds = _means_and_bounds(numbers, shares, copies)
    is_blank, flags = blanks(numbers, texts), {}
    for at in np.flatnonzero(is_blank.sum(axis=0) * (not coded)):
        own = dense(is_blank[:, [at]])[:, 0] > 0
        if np.isfinite(fillers[at : at + 1]).any() or blank_predicts(own, targets, copies):
            flags[(*numeric, *training.prose)[at]] = shares @ own
    counts = [
        np.bincount(own + np.intp(1), shares, v.size + 1)[1:] for v, own in categories.items()
    ]
    node = Input(
        numeric,
        list(categories),
        means=np.concatenate([means, *(own / own.sum() for own in counts), [*flags.values()]]),
        name=name,
        coded=coded,
        text=text,
        bounds=None if coded else bounds,
        flagged=list(flags),
        fillers=fillers if has_fillers else None,
        marks_gaps=marks_gaps,
    )
    return node, node.assemble(numbers, codes, texts, encoded)


def _learn_text(
    training: TrainingSet, texts: Any, encoder: Any, most_terms: int, census: Census | None
) -> tuple[TextFeatures | None, Matrix | None]:
    if not training.prose and encoder is not None:
        raise BayesNetError(
            f"There is a text_encoder, but no column reads as prose. Name one in {option('text')}."
        )
    if not training.prose:
        return None, None
    if encoder is not None:
        return TransformedText.learn(training.prose, texts, clone(encoder, safe=False))
    if census is None:
        return Vocabulary.learn(training.prose, texts, most_terms)
    return Vocabulary.from_census(training.prose, census, most_terms), None


def _with_few_gaps(variable: Variable, codes: Codes, copies: Floats) -> tuple[Variable, Codes]:
    is_wide = variable.size > _MOST_SHARED_STATES and MISSING_STATE not in variable.states
    if is_wide and copies @ (codes < 0) > _MOST_SHARED_BLANKS:
        return with_missing_state(variable), np.where(codes < 0, variable.size, codes)
    return variable, codes


def _means_and_bounds(numbers: Matrix, shares: Floats, copies: Floats) -> tuple[Floats, Floats]:
    """Give each column's mean and the ends of its range, with wild numbers brought within it."""
    matrix = compact(numbers).copy()
    cells, known = cells_of(matrix), np.ones(matrix.shape[1])
    if not (is_finite := np.isfinite(cells)).all():
        gaps = with_cells(matrix, ~is_finite * 1.0)
        known -= shares @ gaps
        # The mean of one or two cells would give them away, so such a column counts as empty.
        is_shown = ~are_few(copies.sum() - copies @ gaps, copies.sum())
        cells[~(is_finite & by_cell(matrix, is_shown))] = 0
    cells /= 4  # Differences then stay finite.
    centres = np.zeros(matrix.shape[1])
    if not sparse.issparse(matrix):
        centres = _rough_medians(cells, is_finite)
        cells -= centres
        cells *= is_finite  # A gap now stands at the centre, where it adds nothing to a sum.
    _tame(matrix, shares)
    # Dividing by the peak keeps the squares of huge or tiny numbers in range.
    ends = extremes(matrix)
    peaks = np.maximum(abs(ends).max(axis=0), np.finfo(float).tiny)
    cells /= by_cell(matrix, peaks)
    means = shares @ matrix / (known := np.maximum(known, shares.min()))
    steps = _BOUND_STEP * np.sqrt(np.maximum(shares @ (matrix * matrix) / known - means**2, 0))
    reach = np.floor(abs(ends / peaks - means) / (steps + 1e-300) + 1.01) * steps * [[-1], [1]]
    if sparse.issparse(matrix) and len(peaks) >= _FEWEST_WORDS:
        reach *= _WORDS_REACH
    with np.errstate(over="ignore"):
        return 4 * (centres + means * peaks), np.nan_to_num(4 * (centres + (means + reach) * peaks))


def _fillers(numbers: Matrix, bounds: Floats, copies: Floats) -> Floats:
    """Give the wild value that several rows of a column share, or else NaN."""
    cells, fillers = cells_of(numbers), np.full(numbers.shape[1], np.nan)
    is_wild = (cells < by_cell(numbers, bounds[0])) | (cells > by_cell(numbers, bounds[1]))
    if is_wild.any():
        finite = np.where(is_wild & np.isfinite(cells), cells, 0)
        wild = sparse.coo_array(with_cells(numbers, finite))
        counts = pd.Series(copies[wild.row] * (wild.data != 0)).groupby([wild.col, wild.data]).sum()
        for column, value in counts[counts >= LEAST_ROWS].sort_values(kind="stable").index:
            fillers[column] = value
    return fillers


def _rough_medians(cells: Floats, is_known: Flags) -> Floats:
    """Give the medians of a few rows. A column that they lack takes its first known cell."""
    some, columns = slice(None, None, 1 + len(cells) // 64), np.arange(cells.shape[1])
    ordered = np.sort(np.where(is_known[some], cells[some], np.inf), axis=0)
    counts = is_known[some].sum(axis=0)
    return np.where(counts, ordered[counts // 2, columns], cells[is_known.argmax(axis=0), columns])


def _tame(deviations: Matrix, shares: Floats) -> None:
    """Clip the wild numbers of centred columns to the range of the others, in place."""
    sizes = abs(deviations)
    farthest, cells = extremes(sizes)[1], cells_of(sizes)
    # A column is worth sorting only if nearly all but its farthest numbers are much nearer.
    is_near = cells < by_cell(sizes, farthest / _WILD_JUMP)
    near = shares @ with_cells(sizes, is_near & (cells > 0))
    between = shares @ with_cells(sizes, ~is_near & (cells < by_cell(sizes, farthest)))
    suspects = np.flatnonzero(between < _MOST_WILD * near)
    if not len(suspects):
        return
    limits = np.array([[-np.inf], [np.inf]]).repeat(len(farthest), axis=1)
    columns = sparse.csc_array(deviations[:, suspects])
    for column, own in zip(suspects, map(slice, columns.indptr, columns.indptr[1:]), strict=True):
        reach = _ordinary_reach(columns.data[own], shares[columns.indices[own]])
        limits[:, column] = -_TAMED_REACH * reach, _TAMED_REACH * reach
    cells = cells_of(deviations)
    np.clip(cells, *(by_cell(deviations, own) for own in limits), out=cells)


def _ordinary_reach(deviations: Floats, shares: Floats) -> float:
    """Give the size of the largest deviation before a jump to wild ones, or else infinity."""
    sizes, places = np.unique(abs(deviations), return_inverse=True)
    beyond = np.bincount(places, shares / shares.sum())[::-1].cumsum()[::-1]
    is_wild = beyond <= _MOST_WILD
    is_wild[-1] |= len(sizes) > _FEWEST_VALUES and beyond[-1] <= _MOST_FILLED
    jumps = is_wild[1:] & (sizes[1:] / _WILD_JUMP > sizes[:-1])
    return sizes[:-1][jumps].min(initial=np.inf)
