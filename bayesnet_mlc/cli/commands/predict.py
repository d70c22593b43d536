"""Give a saved model's decisions or probabilities for a data file."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.errors import BayesNetError

_NESTED = ("json", "jsonl", "parquet")  # The formats in which a cell can be a list.
_MOST_CHUNK_CELLS = 2**22  # Rows × targets. With thousands of labels, a chunk has fewer rows.


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add, count = parser.add_argument, shared.whole_number
    add("source", metavar="MODEL", help="a saved model")
    add("data", metavar="DATA", help=f"{shared.DATA}. Its target columns are ignored")
    answer = shared.add_answers(parser, "(default: the model's own)").add_argument
    answer("--proba", action="store_true", help="give marginal probabilities")
    answer("--top-labels", type=count, metavar="K", help="the K likeliest labels or classes")
    add("--reasons", type=count, metavar="K", help="add each row's K strongest reasons")
    add("--tags", action="store_true", help="write the labels as one list of tags")
    add("--tag-proba", action="store_true", help="the same, with a list of their probabilities")
    add("--chunk-rows", type=count, default=shared.CHUNK_ROWS, metavar="N", help="rows at a time")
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
    if arguments.reasons and (_ranks(arguments) or arguments.evidence or arguments.do):
        raise BayesNetError(
            "--reasons gives a line for each row as it is. Leave out --top-k, --top-labels, "
            "--evidence and --do."
        )
    cli.output.check_table_output(arguments)
    model = cli.inputs.saved_model(arguments)
    model.set_params(**cli.inputs.inference_options(arguments, model))
    answers = cli.answer_tables.AnswerTables()
    cli.output.write_tables(_tables(model, answers, arguments), arguments)
    answers.report()


def _decides(arguments: Namespace) -> bool:
    return not (arguments.proba or _ranks(arguments))


def _ranks(arguments: Namespace) -> bool:
    return bool(arguments.top_k or arguments.top_labels)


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
        features = model.schema_.read(chunk.drop(columns=list(network.targets), errors="ignore"))
        features.require([name for name in network.features if name not in stated])
        do = cli.inputs.interventions_of(arguments, chunk)
        posterior = model.posterior(features, do=do, **given)
        if _ranks(arguments):
            rank = answers.top_k if arguments.top_k else answers.top_labels
            table = rank(posterior, arguments.top_k or arguments.top_labels)
            yield cli.answer_tables.numbered(table, kept)
            continue
        if arguments.proba:
            table, decided = answers.probabilities(posterior, labels), None
        else:
            loss = loss if is_usual else cli.losses.loss_of(arguments, usual, targets, chunk)
            table = answers.decisions(posterior, loss, arguments.risk, arguments.tags)
            decided = table.iloc[:, 0] if model.single_target_ and not loss.gives_scores else None
        if arguments.tag_proba:
            table = answers.with_probabilities(table, posterior, labels)
        if arguments.tags and not has_lists:
            table = cli.answer_tables.joined_lists(table, labels)
        why = [bm.reasons(model, features, arguments.reasons, decided)] if arguments.reasons else []
        yield cli.output.side_by_side(kept, table, *why)
