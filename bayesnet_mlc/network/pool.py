"""A weighted average of networks' posteriors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesnet_mlc.errors import BayesNetError, counted, listing
from bayesnet_mlc.network.mixture import Ensemble, Mixture, member_weights
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable


class Pool(Ensemble):
    """Answers every query with Σ weight × the member's posterior: a linear opinion pool.

    Unlike in a `Mixture`, evidence does not move the weights. So the members need to agree only
    on the variables that are asked about. Each reads the evidence in its own way, with its own
    bins, as Gaussian nodes or as a chain's input, and passes over what it does not model. A feature
    that one member may leave unobserved counts as a missing cell in a chain. A member that finds
    the evidence impossible has no posterior, and the others share its weight.

    Parameters
    ----------
    members : iterable of Network, Mixture, Pool or fitted model
        They must have the same targets. A member that is itself a pool is spread out.
    weights : array, optional
        Positive, and scaled to sum to 1. Equal by default.

    Attributes
    ----------
    members : tuple of Network or Mixture
    weights : array
    variables : tuple
        Those of all members. Where they encode a column differently, this has the most states.
    differing : tuple of str
        The variables that some member lacks or encodes differently. They cannot be targets.

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> rain = bm.TableCPD("rain", ["no", "yes"], [], [0.5, 0.5])
    >>> wet = bm.TableCPD("wet", ["no", "yes"], ["rain"], [[0.75, 0.25], [0.0, 1.0]])
    >>> pool = Pool([Network([rain, wet]), Network([rain])])
    >>> bm.query(pool, "rain", {"wet": "yes"}).marginals()["rain"]  # (0.8 + 0.5) / 2
    state    no   yes
    0      0.35  0.65
    """

    def __init__(self, members: Iterable[Any], weights: ArrayLike | None = None) -> None:
        given = [getattr(member, "network_", member) for member in members]
        if not given or not all(isinstance(member, AnyNetwork) for member in given):
            raise BayesNetError("A pool takes a list of one or more networks or fitted models.")
        spread = [
            (member, share * weight)
            for each, share in zip(given, member_weights("pool", weights, len(given)), strict=True)
            for member, weight in pooled_members(each)
        ]
        self.members = tuple(member for member, _ in spread)
        self.weights = np.array([weight for _, weight in spread])
        encodings: dict[str, list[Variable]] = {}
        for member in self.members:
            for variable in member.variables:
                encodings.setdefault(variable.name, []).append(variable)
        self.variables = tuple(max(found, key=_detail) for found in encodings.values())
        self.positions = {name: at for at, name in enumerate(encodings)}
        self.differing = tuple(
            name for name, found in encodings.items() if found.count(found[0]) < len(self.members)
        )
        self.targets, self.layout = self.members[0].targets, self.members[0].layout
        self.features = tuple({name: None for m in self.members for name in m.features})
        self.hidden = tuple({name: None for m in self.members for name in m.hidden})
        self.continuous = tuple(v.name for v in self.variables if v.is_continuous)
        self.inputs = tuple({id(node): node for m in self.members for node in m.inputs}.values())
        self._check_targets()

    def member_for(self, name: str) -> Network | Mixture:
        """Give the heaviest member that models a variable as ``variables`` has it."""
        variable = self.variable(name)
        having = [each for each in pooled_members(self) if variable in each[0].variables]
        return max(having, key=lambda each: each[1])[0]

    def require_shared(self, names: Iterable[str], purpose: str) -> None:
        """Refuse variables on whose states the members do not agree."""
        if odd := [name for name in names if name in self.differing]:
            having = self.members.index(self.member_for(odd[0]))
            raise BayesNetError(
                f"The pool's members do not all model {listing(odd)} in the same way, so it has "
                f"no {purpose}. Ask a member, such as .members[{having}]."
            )

    def __repr__(self) -> str:
        members = counted(len(self.members), "member")
        return f"<Pool of {members} over {counted(len(self.variables), 'variable')}>"

    def _check_targets(self) -> None:
        for at, member in enumerate(self.members):
            if set(member.targets) != set(self.targets):
                raise BayesNetError(
                    f"A pool's members must have the same targets, but the first has "
                    f"[{listing(self.targets)}] and member {at} has [{listing(member.targets)}]."
                )
        if odd := [name for name in self.targets if name in self.differing]:
            raise BayesNetError(
                f"A pool's members must give a target the same states in the same order, and they "
                f"differ in {listing(odd)}. Fit them all on rows that hold every class."
            )


AnyNetwork = Network | Mixture | Pool
"""Whatever can be queried. Only the first two have a joint distribution."""


def pooled_members(network: AnyNetwork) -> list[tuple[Network | Mixture, float]]:
    """See any network or mixture as a pool."""
    if isinstance(network, Pool):
        return list(zip(network.members, network.weights.tolist(), strict=True))
    return [(network, 1.0)]


def _detail(variable: Variable) -> tuple[int, bool]:
    return variable.size, variable.is_continuous
