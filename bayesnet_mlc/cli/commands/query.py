"""Give the posterior of any variables, given any others."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.errors import BayesNetError, listing


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("source", metavar="SOURCE", help=shared.SOURCE)
    parser.add_argument(
        "variables",
        nargs="*",
        metavar="VARIABLE",
        help="what to ask about (default: the targets, else every unobserved variable)",
    )
    parser.add_argument("--data", metavar="FILE", help="a table of evidence, with a case a row")
    answer = shared.add_answers(parser, "(default: give marginals instead)")
    answer.add_argument("--joint", action="store_true", help="give the joint distribution")
    shared.add_inference(parser)
    shared.add_reading(parser)


def run(arguments: Namespace) -> None:
    """Answer for one case, or for each row of a file."""
    if not cli.losses.states_a_loss(arguments):
        cli.answer_tables.refuse_decision_options(arguments, "Name its loss with --loss.")
    if arguments.keep and arguments.data is None:
        raise BayesNetError("--keep copies a column of a file. Name the file with --data.")
    cli.output.check_table_output(arguments)
    source, answers = cli.inputs.model_or_network(arguments), cli.answer_tables.AnswerTables()
    cli.output.write_tables(_tables(source, answers, arguments), arguments)
    answers.report()


def _tables(
    source: Any, answers: "cli.answer_tables.AnswerTables", arguments: Namespace
) -> Iterator[Any]:
    network, seed = getattr(source, "network_", source), getattr(source, "random_state", None)
    options = cli.inputs.inference_options(arguments, source)
    options["random_state"] = seed if isinstance(seed, int) else 0
    options["on_impossible"] = arguments.on_impossible
    for cases, kept in _cases(source, network, arguments):
        do = cli.inputs.interventions_of(arguments, None if kept is None else cases)
        if do and kept is not None:  # What is set replaces the file's own column.
            cases = cases.drop(columns=list(do.keys() - dict(arguments.evidence)), errors="ignore")
        asked = arguments.variables or _unobserved(network, {**cases, **(do or {})})
        constraints = cli.inputs.constraints_of(arguments, asked)
        read = source.schema_.as_evidence if hasattr(source, "schema_") else lambda rows: rows
        given = {"evidence": read(cases), "do": do and read(do), "constraints": constraints}
        posterior = bm.query(network, asked, **given, **options)
        if cli.losses.states_a_loss(arguments):
            rows = None if kept is None else kept.assign(**cases)
            loss = cli.losses.loss_of(arguments, None, [*map(network.variable, asked)], rows)
            table = answers.decisions(posterior, loss, arguments.risk)
        elif arguments.top_k:
            table = answers.top_k(posterior, arguments.top_k)
        else:
            table = answers.joint(posterior) if arguments.joint else answers.marginals(posterior)
        yield table if kept is None else cli.answer_tables.numbered(table, kept)


def _cases(source: Any, network: Any, arguments: Namespace) -> Iterator[tuple[Any, Any]]:
    """Yield the evidence, a chunk of the file at a time, each with its kept columns."""
    from bayesnet_mlc.encoding.frame import Frame

    evidence = cli.inputs.evidence_of(arguments.evidence, source)
    if arguments.data is None:
        yield evidence, None
        return
    known = [*network.positions, *(name for node in network.inputs for name in node.features)]
    asked = arguments.variables or [name for name in network.targets if name not in evidence]
    usable = set(known) - set(asked) | {name for name, _ in arguments.do}
    for chunk, kept in cli.inputs.new_rows(arguments, source, shared.CHUNK_ROWS):
        names = dict(zip(chunk, Frame(chunk).respelt(known).names, strict=True))
        cases = chunk.rename(columns=names).filter([n for n in names.values() if n in usable])
        if cases.columns.empty:
            raise BayesNetError(
                f"No column of {arguments.data} is evidence: it has {listing(chunk)}, and the "
                f"network has {listing(known)}."
            )
        unused = [name for name in chunk if names[name] not in usable and name not in kept]
        if unused and 0 in chunk.index:
            tell(f"warning: Columns not used as evidence: {listing(unused)}.")
        yield cases.assign(**{name: [cell] * len(cases) for name, cell in evidence.items()}), kept


def _unobserved(network: Any, cases: Any) -> list[str]:
    """Give the targets that are not observed or, failing any, all such variables."""
    observed = {name for name in cases if cases[name] is not None}
    for names in (network.targets, network.positions):
        if left := [name for name in names if name not in observed]:
            return left
    raise BayesNetError("Every variable is given as evidence. Name the ones to ask about.")
