"""The loss under which a model decides when the caller names none."""

from typing import Any

from bayesnet_mlc.decisions.decision import as_loss
from bayesnet_mlc.decisions.loss import Loss
from bayesnet_mlc.decisions.wrappers import LabelCount
from bayesnet_mlc.encoding.training import TrainingSet


def own_loss(source: Any) -> Loss:
    """Give a model's ``loss``, or under "auto" the one that its fit chose. A network has none."""
    loss = getattr(source, "loss", "auto")
    return as_loss(getattr(source, "loss_", loss) if loss == "auto" else loss)


def usual_loss(training: TrainingSet) -> Loss:
    """Choose the loss that "auto" stands for: micro-F1 for tags, and otherwise the subset loss.

    Tags are 0/1 labels that came as lists, a column of tags or a sparse table, or that belong to
    prose. Their likeliest whole set is often empty. If every training row has a tag, so does every
    answer.
    """
    targets = training.targets
    read_options = getattr(training.features.data, "attrs", {}).get("read_options", {})
    are_labels = len(targets.names) > 1 and all(v.states == (0, 1) for v in targets.variables)
    if not (are_labels and (targets.are_tags or training.prose or "tag_columns" in read_options)):
        return as_loss("subset")
    return LabelCount("micro_f1", at_least=1) if training.always_tagged else as_loss("micro_f1")
