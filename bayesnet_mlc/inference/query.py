"""The one way to ask a network anything."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesnet_mlc.decisions.constraints import Constraint
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.inference.engine import Budget, Settings
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.limits import MEMORY_LIMIT
from bayesnet_mlc.network.pool import AnyNetwork


def query(
    network: AnyNetwork,
    targets: str | Sequence[str],
    evidence: Any = None,
    *,
    likelihoods: Mapping[str, Any] | None = None,
    constraints: Sequence[Constraint] = (),
    method: str = "auto",
    budget: Budget | None = None,
    memory_limit: float = MEMORY_LIMIT,
    on_impossible: str = "raise",
    random_state: int | None = 0,
    n_jobs: int | None = None,
    do: Any = None,
) -> Posterior:
    """Give P(targets | evidence) for one case or many.

    Parameters
    ----------
    network : Network, Mixture or Pool
    targets : str or sequence of str
    evidence : dict or DataFrame, optional
        One case, or a case a row with NaN unobserved, in the user's own values and units. A
        cell may also be a `Between` or a set of states. A chain's features go here too, under
        their own names.
    likelihoods : dict, optional
        Soft evidence: for a variable, P(what was seen | state). Give a list in the order of its
        states or a dict by state, or an array or DataFrame with a row a case.
    constraints : sequence of Constraint
        Rules on binary targets, asked for or the network's own, which condition the posterior
        and bind its decisions.
    method : {"auto", "exact", "beam", "sample", "greedy"}
        "auto" is exact wherever the plan fits ``memory_limit``, and otherwise searches or
        samples. "exact" refuses instead.
    budget : Budget, optional
        What searching and sampling may spend on a row.
    memory_limit : int
        Bytes of working memory. Rows are run in chunks that fit.
    on_impossible : {"raise", "mark"}
        Under "mark", rows with impossible evidence get missing values, and
        `Posterior.impossible` says which they are.
    random_state : int
        Every row uses the same random numbers, so no answer depends on the other rows.
        None counts as 0.
    n_jobs : int, optional
        Workers that share the chunks, through joblib.
    do : dict or DataFrame, optional
        Interventions: for a variable, the value that it is set to, or one for each case, with NaN
        where it is left alone. The arcs into it are cut, and the evidence is seen afterwards.

    Returns
    -------
    Posterior
    """
    if not isinstance(network, AnyNetwork):
        raise BayesNetError(
            f"query takes a Network, Mixture or Pool, not a {type(network).__name__}. "
            "Pass a fitted model's network_, or convert with from_pgmpy."
        )
    settings = Settings(
        method=method,
        budget=Budget() if budget is None else budget,
        memory_limit=memory_limit,
        on_impossible=on_impossible,
        seed=0 if random_state is None else random_state,
        n_jobs=n_jobs,
    )
    names: list[Any] = (
        list(targets) if np.iterable(targets) and not isinstance(targets, str) else [targets]
    )
    cases = Evidence.gather(network, evidence, likelihoods, do=do)
    return Posterior(network, names, cases, settings, constraints)
