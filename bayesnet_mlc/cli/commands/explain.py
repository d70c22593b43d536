"""For one case: why this answer, what would change it, and what to find out next."""

from argparse import ArgumentParser, Namespace
from typing import Any

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.errors import BayesNetError


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add("source", metavar="SOURCE", help=shared.SOURCE)
    add("target", nargs="?", metavar="VARIABLE", help="what is asked about (default: the target)")
    add("--data", metavar="FILE", help="a table that holds the case")
    add("--row", type=shared.whole_number, default=1, metavar="N", help="its row there (1)")
    add("--state", help="the state to explain (default: positive, else likeliest)")
    question = parser.add_mutually_exclusive_group()
    for flag, meaning in (
        ("--next", "rank what is not yet observed, by its value and its information"),
        ("--change", "the fewest changes of evidence that would change the decision"),
        ("--sensitivity", "the derivative of the answer by every table cell"),
    ):
        question.add_argument(flag, action="store_true", help=meaning)
    add("--loss", metavar="NAME", help=f"decide under {shared.LOSSES}")
    shared.add_repeated(
        parser, "--cost", "VARIABLE=COST", "of a test, for --next", shared.name_and_number
    )
    shared.add_repeated(parser, "--fixed", "VARIABLE", "keep it, for --change")
    add("--plot", metavar="FILE", help="also draw the waterfall or the tornado")
    shared.add_evidence(parser)
    shared.add_table_output(parser, "text")
    shared.add_trust(parser)
    shared.add_reading(parser)


def run(arguments: Namespace) -> None:
    """Answer one of the questions, as a table."""
    for option, needed in (("cost", "next"), ("fixed", "change")):
        if getattr(arguments, option) and not getattr(arguments, needed):
            raise BayesNetError(
                f"--{option} applies only to --{needed}. Add that, or leave it out."
            )
    if arguments.plot and (arguments.next or arguments.change):
        raise BayesNetError("--plot draws an explanation or --sensitivity. Leave it out here.")
    cli.output.check_table_output(arguments)
    source = cli.inputs.model_or_network(arguments)
    table, summary = _answer(source, _case(source, arguments), arguments)
    tell(summary + ("" if table.attrs.get("exact", True) else " (approximate)"))
    if arguments.plot:
        cli.output.write_plot(
            lambda: (bm.plot_sensitivity if arguments.sensitivity else bm.plot_explanation)(table),
            arguments.plot,
        )
    if arguments.sensitivity:
        table = table.assign(parents=[", ".join(map(str, states)) for states in table["parents"]])
        table = table.sort_values("derivative", key=abs, ascending=False, kind="stable")
    cli.output.write_tables([table.reset_index(drop=arguments.sensitivity)], arguments)


def _case(source: Any, arguments: Namespace) -> dict[str, Any]:
    """Give the chosen row of the file, if any, with the evidence laid over it."""
    from bayesnet_mlc.network.variable import UNOBSERVED

    case: dict[str, Any] = dict.fromkeys(getattr(source, "feature_names_", ()), UNOBSERVED)
    if arguments.data is not None:
        rows, _ = next(cli.inputs.new_rows(arguments, source, arguments.row))
        if len(rows) < arguments.row:
            raise BayesNetError(f"--row is {arguments.row}, and the file has {len(rows)} rows.")
        row = rows.astype(object).iloc[arguments.row - 1].to_dict()
        if not case:  # A network takes only its own variables, and not what is being asked about.
            asked = [arguments.target] if arguments.target else source.targets
            known = {*source.positions, *(n for node in source.inputs for n in node.features)}
            row = {name: row[name] for name in row if name in known and name not in asked}
        case = row
    evidence = cli.inputs.evidence_of(arguments.evidence, source)
    if hasattr(source, "network_") and (odd := [name for name in evidence if name not in case]):
        raise BayesNetError(f"{odd[0]!r} is not a feature of the model. See 'bayesnet-mlc show'.")
    return case | evidence


def _answer(source: Any, case: dict[str, Any], arguments: Namespace) -> tuple[Any, str]:
    """Give the table, and a line that says what it is about."""
    from bayesnet_mlc.decisions.usual import own_loss

    loss = arguments.loss or own_loss(source)
    if arguments.next:
        costs = dict(arguments.cost) or None
        table = bm.value_of_information(source, case, loss, targets=arguments.target, costs=costs)
        return table, f"the expected loss now is {table.attrs['risk']:.4g}"
    if arguments.change:
        table = bm.smallest_change(
            source, case, loss, targets=arguments.target, fixed=arguments.fixed
        )
        after = table.attrs["new_decision"]
        outcome = f"becomes {after}" if after else "stands under every change that was tried"
        return table, f"the decision {table.attrs['decision']} {outcome}"
    if arguments.sensitivity:
        table = bm.sensitivity(source, arguments.target, case, arguments.state, loss=loss)
    else:
        table = bm.explain(source, case, arguments.target, state=arguments.state)
        if bins := table.attrs["bins"]:
            table.insert(1, "bin", [bins.get(term) for term in table.index])
    return table, "P({target} = {state}) is {probability:.4g}".format(**table.attrs)
