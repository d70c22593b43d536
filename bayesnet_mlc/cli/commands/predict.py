"""Give a saved model's decisions or probabilities for a data file."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.errors import BayesNetError

_NESTED = ("json", "jsonl", "parquet")  # The formats in which a cell can be a list.
_MOST_CHUNK_CELLS = 2**22  # Rows × targets. With thousands of labels, a chunk has fewer rows.


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("source", metavar="MODEL", help="a saved model")
    parser.add_argument(
        "data", metavar="DATA", help=f"{shared.DATA}; target columns in it are ignored"
    )
    answer = shared.add_answers(parser, "(default: the model's own)")
    answer.add_argument("--proba", action="store_true", help="give marginal probabilities")
    answer.add_argument(
        "--top-labels", type=shared.whole_number, metavar="K", help="the K likeliest, in order"
    )
    parser.add_argument("--tags", action="store_true", help="write the labels as one list of tags")
    parser.add_argument(
        "--tag-proba", action="store_true", help="the same, with a list of their probabilities"
    )
    parser.add_argument(
        "--chunk-rows",
        type=shared.whole_number,
        default=shared.CHUNK_ROWS,
        metavar="N",
        help="rows at a time (%(default)s)",
    )
    shared.add_inference(parser)
    shared.add_reading(parser)


def run(arguments: Namespace) -> None:
    """Answer for each row of a data file, a chunk at a time."""
    arguments.tags |= arguments.tag_proba
    if not _decides(arguments):
        if arguments.tags:
            raise BayesNetError("--tags lists a decision. For probabilities too, use --tag-proba.")
        cli.answer_tables.refuse_decision_options(
            arguments, "Leave out --proba, --top-k and --top-labels."
        )
    cli.output.check_table_output(arguments)
    model = cli.inputs.saved_model(arguments)
    model.set_params(**cli.inputs.inference_options(arguments, model))
    answers = cli.answer_tables.AnswerTables()
    cli.output.write_tables(_tables(model, answers, arguments), arguments)
    answers.report()


def _decides(arguments: Namespace) -> bool:
    return not (arguments.proba or arguments.top_k or arguments.top_labels)


def _tables(
    model: Any, answers: "cli.answer_tables.AnswerTables", arguments: Namespace
) -> Iterator[Any]:
    from bayesnet_mlc.decisions.usual import own_loss

    network, usual = model.network_, own_loss(model)
    targets = [network.variable(name) for name in network.targets]
    labels, has_lists = (
        cli.answer_tables.labels_of(model),
        cli.output.format_of(arguments) in _NESTED,
    )
    if arguments.tags and not labels:
        raise BayesNetError("--tags is for a model of binary labels. Leave it out.")
    is_usual = _decides(arguments) and not cli.losses.states_a_loss(arguments)
    if is_usual and not (loss := cli.losses.loss_of(arguments, usual, targets)).by_row:
        hint = " For one column of tags, pass --tags." * (not arguments.tags)
        tell(f"Deciding under the model's own loss, {loss.name}. --loss names another.{hint}")
    given = {
        "evidence": cli.inputs.evidence_of(arguments.evidence, model),
        "constraints": cli.inputs.constraints_of(arguments, network.targets),
        "on_impossible": arguments.on_impossible,
    }
    stated = {name for name, _ in (*arguments.evidence, *arguments.do)}
    chunk_rows = max(1, min(arguments.chunk_rows, _MOST_CHUNK_CELLS // len(targets)))
    for chunk, kept in cli.inputs.new_rows(arguments, model, chunk_rows):
        features = model._features(chunk.drop(columns=list(network.targets), errors="ignore"))
        features.require([name for name in network.features if name not in stated])
        do = cli.inputs.interventions_of(arguments, chunk)
        posterior = model.posterior(features, do=do, **given)
        if arguments.top_k:
            yield cli.answer_tables.numbered(answers.top_k(posterior, arguments.top_k), kept)
        elif arguments.top_labels:
            table = answers.top_labels(posterior, arguments.top_labels)
            yield cli.answer_tables.numbered(table, kept)
        elif arguments.proba:
            table = answers.probabilities(posterior, labels)
            yield cli.output.side_by_side(kept, table)
        else:
            loss = loss if is_usual else cli.losses.loss_of(arguments, usual, targets, chunk)
            table = answers.decisions(posterior, loss, arguments.risk, arguments.tags)
            if arguments.tag_proba:
                table = answers.with_probabilities(table, posterior, labels)
            if arguments.tags and not has_lists:
                table = cli.answer_tables.joined_lists(table, labels)
            yield cli.output.side_by_side(kept, table)
