"""A loss as the page's script takes it: a cost matrix, or a measure on labels."""

from typing import Any

import numpy as np

from bayesnet_mlc.decisions.loss import LabelSpace, Loss
from bayesnet_mlc.decisions.mistakes import HammingLoss, SubsetLoss
from bayesnet_mlc.decisions.overlap import FBetaLoss, JaccardLoss
from bayesnet_mlc.decisions.rank import PrecisionAtK, RankLoss
from bayesnet_mlc.decisions.thresholds import AveragedF1Loss
from bayesnet_mlc.decisions.wrappers import Abstain, LabelCount
from bayesnet_mlc.errors import BayesNetError, TooLargeError, option
from bayesnet_mlc.page.computation import MOST_JOINT_LABELS, Json
from bayesnet_mlc.page.wording import isolated

MOST_JACCARD_LABELS = 8
"""The best set is found by comparing all pairs of sets, again for each thing to find out next."""
MOST_CLASSES = 1000
"""Their cost matrix has a million cells."""


def rules(loss: Loss, space: LabelSpace, labels: list[str], has_joint: bool) -> list[Json]:
    """Give the losses that the page offers, with this one first.

    ``labels`` is what to call the states of a lone target.
    """
    loss.check(space)
    if len(space) == 1:
        return [_matrix_rule(loss, space, labels)]
    own = _label_rule(loss, space)
    is_by_label = own["measure"] in ("hamming", "thresholds", "rank")
    if not has_joint and (not is_by_label or own["least"] or own["most"] < len(space)):
        raise TooLargeError(
            f"The {loss.name} loss needs every set of the {len(space)} labels, and a page lists "
            f"those of up to {MOST_JOINT_LABELS}. Pass {option('loss', 'hamming')} to decide each "
            "label by itself, or fit fewer labels: commonest_labels and --commonest pick them."
        )
    usual: list[Loss] = [HammingLoss(), *[SubsetLoss()] * has_joint]
    if has_joint and (space.sizes == 2).all():
        usual.append(FBetaLoss())
    others = [_label_rule(other, space) for other in usual]
    return [own, *(rule for rule in others if rule["title"] != own["title"])]


def _matrix_rule(loss: Loss, space: LabelSpace, labels: list[str]) -> Json:
    if len(labels) > MOST_CLASSES:
        raise TooLargeError(
            f"{space.names[0]!r} has {len(labels):,} states, and a page decides among "
            f"{MOST_CLASSES:,}. Group the rare ones."
        )
    if loss.gives_scores:
        raise _not_covered(loss)
    if not loss.by_row:  # An averaged F1 on one column chooses the likeliest class.
        loss = SubsetLoss()
    if (cut := loss.threshold(space)) is not None:  # An F-measure of the positive class.
        loss = HammingLoss(false_positive=cut, false_negative=1 - cut)
    actions = labels if loss.actions is None else list(map(isolated, loss.actions))
    codes = [*range(len(actions)), *[-1] * loss.may_abstain]
    truths, chosen = np.meshgrid(range(len(labels)), codes, indexing="ij")
    costs = loss.of_codes(
        space, *(each.reshape(-1, 1).astype(np.int16) for each in (truths, chosen))
    )
    return {
        "measure": "matrix",
        "actions": [*actions, *["No answer"] * loss.may_abstain],
        "costs": costs.reshape(truths.shape).tolist(),
    }


def _label_rule(loss: Loss, space: LabelSpace) -> Json:
    def rule(measure: str, title: str, **own: Any) -> Json:
        plain = {"costs": [], "thresholds": [], "beta": 1, "least": 0, "most": len(space)}
        return (
            {"measure": measure, "title": title, "abstain": None, "perLabel": False} | plain | own
        )

    match loss:
        case Abstain():
            inner = _label_rule(loss.loss, space)
            title = f"{inner['title']}, or no answer"
            return inner | {"title": title, "abstain": loss.cost, "perLabel": loss.per_label}
        case LabelCount() if not isinstance(loss.loss, PrecisionAtK | LabelCount):
            inner, least = _label_rule(loss.loss, space), loss.at_least
            most = min(loss.at_most or len(space), len(space))
            title = f"{inner['title']}, {least} to {most} labels"
            return inner | {"title": title, "least": least, "most": most}
        case HammingLoss():
            costs = np.transpose(loss.label_costs(space)).tolist()
            return rule("hamming", "Each label right (Hamming)", costs=costs)
        case SubsetLoss():
            return rule("subset", "The whole set right")
        case FBetaLoss():
            return rule("f", f"Best {loss.name.upper()}", beta=loss.beta)
        case JaccardLoss() if len(space) <= MOST_JACCARD_LABELS:
            return rule("jaccard", "Best Jaccard index")
        case PrecisionAtK():
            return rule("precision", f"The best {loss.k}", most=loss.k)
        case RankLoss(normalize=False):
            return rule("rank", "A ranking")
        case AveragedF1Loss() if space.thresholds is not None:
            cuts = space.thresholds.loc[list(space.names), loss.name].tolist()
            return rule("thresholds", f"Best {loss.average}-F1", thresholds=cuts)
    raise _not_covered(loss)


def _not_covered(loss: Loss) -> BayesNetError:
    return BayesNetError(
        f"A page cannot find the exact decision under the {loss.name} loss for these targets. "
        f"Pass another, such as {option('loss', 'subset')} or {option('loss', 'hamming')}."
    )
