"""Write api.md from the public names' docstrings. Run `make reference` after changing one."""

import inspect
import re
from functools import cached_property
from pathlib import Path

from docstring_parser import numpydoc

import bayesnet_mlc as bm
from bayesnet_mlc import evaluation
from bayesnet_mlc.models.base import NetworkClassifier

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

These are all the public names, as `bm.NAME` after `import bayesnet_mlc as bm`, or in
`bayesnet_mlc.evaluation`. `help(bm.NAME)` adds an example.
`make reference` builds this page from the docstrings."""
# A name belongs to the section of the package that defines it.
SECTIONS = {
    "models": "Estimators",
    "network": "Networks",
    "encoding": "Columns and evidence",
    "inference": "Queries",
    "decisions": "Losses and decisions",
    "analysis": "Analysis",
    "datasets": "Data",
    "exchange": "Saving and exchange",
    "page": "The page",
    "plots": "Plots",
    "evaluation": "Evaluation",
    "errors": "Errors",
}
# Members that the package's own layers call on one another. They may change.
INTERNAL = re.compile(
    "(number_)?answers|ranked_table|unchecked|"
    "assemble|attached|bind|chunk_memory|describe_states|design_columns|ends|flat_tables|"
    "form_for_queries|function_logits|has_general_nodes|is_attached|is_linear|groupings|memo|"
    "names_at|"
    "parent_logits|parent_weights|position|require_shared|rows_per_chunk|samples_per_row|shares|"
    "tabulate|through|with_variable|.*_starts|_.*|set_.*"
)


def plain(text):
    """Put a docstring's paragraph on one line, with Markdown's quotes for code."""
    return " ".join((text or "").replace("``", "`").split())


def call(name, thing):
    """Write a signature without its annotations."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return name
    signature = inspect.signature(thing)
    own = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return name + re.sub(r"<[^>]*>", "...", str(inspect.Signature(own)))


def described(thing):
    """Give a docstring's paragraphs, and its lists of parameters, attributes and results."""
    doc = numpydoc.parse(inspect.getdoc(thing) or "")
    blank = "\n\n" if doc.blank_after_short_description else "\n"
    text = f"{doc.short_description or ''}{blank}{doc.long_description or ''}"
    parts = [plain(paragraph) for paragraph in text.split("\n\n") if paragraph.strip()]
    lists = {"Parameters": [], "Attributes": [], "Returns": []}
    for item in doc.params:
        lists["Attributes" if item.args[0] == "attribute" else "Parameters"].append(
            entry(item.arg_name, item.type_name, item.description)
        )
    lists["Returns"] = [entry(r.return_name, r.type_name, r.description) for r in doc.many_returns]
    return parts + [f"{title}:\n\n" + "\n".join(lines) for title, lines in lists.items() if lines]


def entry(name, kind, description):
    head = f"`{name}`" + f" ({plain(kind)})" * bool(kind) if name else plain(kind)
    return f"- {head}" + f": {plain(description)}" * bool(description)


def members(cls, shown_elsewhere):
    """List the methods and properties that this package gives a class, each in a sentence."""
    lines = []
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        member = vars(owner)[name]
        is_ours = owner.__module__.startswith("bayesnet_mlc") and not INTERNAL.fullmatch(name)
        is_attribute = isinstance(member, property | cached_property)
        if not is_ours or (owner is not cls and owner in shown_elsewhere):
            continue
        if (is_attribute or inspect.isroutine(member)) and inspect.getdoc(getattr(cls, name)):
            summary = plain(inspect.getdoc(getattr(cls, name)).split("\n\n")[0])
            lines.append(
                f"- `{name if is_attribute else call(name, getattr(cls, name))}`: {summary}"
            )
    return ["Members:\n\n" + "\n".join(lines)] if lines else []


def reference():
    """Give the text of the page."""
    things = {name: getattr(home, name) for home in (bm, evaluation) for name in home.__all__}
    classes = {*NetworkClassifier.__mro__, *filter(inspect.isclass, things.values())}
    sections = {package: [] for package in SECTIONS}
    shared = [*described(NetworkClassifier)[1:], *members(NetworkClassifier, ())]
    sections["models"] += ["### Every estimator", *shared]
    for name, thing in things.items():
        if not callable(thing):
            sections["evaluation"] += [f"### `{name}`", ", ".join(f"`{each}`" for each in thing)]
            continue
        parts = [f"### `{name}`", f"`{call(name, thing)}`", *described(thing)]
        parts += members(thing, classes) if inspect.isclass(thing) else []
        sections[thing.__module__.split(".")[1]] += parts
    body = [[f"## {SECTIONS[package]}", *parts] for package, parts in sections.items() if parts]
    contents = " · ".join(f"[{p[0][3:]}](#{p[0][3:].lower().replace(' ', '-')})" for p in body)
    return "\n\n".join([INTRODUCTION, contents, *(part for parts in body for part in parts)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
