"""A weighted average of networks' joint distributions."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesnet_mlc._lazy import nx
from bayesnet_mlc._typing import Floats
from bayesnet_mlc.errors import BayesNetError, counted, listing
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.network import GraphView, Names, Network


class Ensemble(GraphView):
    """What a mixture and a pool share: weighted members, each with a graph of its own."""

    members: "tuple[Network | Mixture, ...]"
    weights: Floats

    @property
    def graph(self) -> "nx.DiGraph":
        """The union of the members' graphs. It may have cycles."""
        return nx.compose_all([member.graph for member in self.members])

    def arcs(self) -> pd.DataFrame:
        """Give the members' arcs, with the member's position in a ``member`` column.

        A pool's member that is a mixture may list an arc once for each of its networks.
        """
        frames = [member.arcs().assign(member=at) for at, member in enumerate(self.members)]
        return pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)

    def weighted_members(self) -> list[tuple[Network, float]]:
        """Give every network with its weight before any evidence is seen."""
        return _spread(self.members, self.weights)

    def cpd(self, name: str) -> CPD:
        """Refuse: each member has a CPD of its own."""
        raise self._ask_a_member(f"no single CPD for {name!r}", "cpd")

    def markov_blanket(self, name: str) -> list[str]:
        """Refuse: the hidden choice of member can link any two variables."""
        raise self._ask_a_member(
            "no Markov blankets, as the choice of member links all", "markov_blanket"
        )

    def d_separated(self, first: Names, second: Names, given: Names = ()) -> bool:
        """Refuse: the hidden choice of member can link any two variables."""
        raise self._ask_a_member(
            "no d-separation, as the choice of member links all", "d_separated"
        )

    def _ask_a_member(self, lack: str, method: str) -> BayesNetError:
        noun = type(self).__name__.lower()
        return BayesNetError(f"A {noun} has {lack}. Ask a member: .members[0].{method}(...).")


class Mixture(Ensemble):
    """Networks over the same variables, of which one is drawn at random.

    Evidence reweights the members. A member that is itself a mixture is spread out.

    Parameters
    ----------
    members : iterable of Network or Mixture
    weights : array, optional
        Positive, and scaled to sum to 1. Equal by default.

    Examples
    --------
    >>> from bayesnet_mlc import TableCPD
    >>> coins = [Network([TableCPD("coin", ["h", "t"], [], [p, 1 - p])]) for p in (0.5, 0.9)]
    >>> Mixture(coins, [3, 1]).weights.tolist()
    [0.75, 0.25]
    """

    members: tuple[Network, ...]

    def __init__(
        self, members: Iterable["Network | Mixture"], weights: ArrayLike | None = None
    ) -> None:
        given = list(members)
        if not given or not all(isinstance(member, GraphView) for member in given):
            raise BayesNetError("A mixture takes a list of one or more networks.")
        if not all(isinstance(member, Network | Mixture) for member in given):
            raise BayesNetError("A pool has no joint distribution to mix. Put it in another Pool.")
        spread = _spread(given, member_weights("mixture", weights, len(given)))
        self.members = tuple(network for network, _ in spread)
        self.weights = np.array([weight for _, weight in spread])
        first = self.members[0]
        self.variables, self.positions = first.variables, first.positions
        self.targets, self.features, self.hidden = first.targets, first.features, first.hidden
        self.layout, self.continuous = first.layout, first.continuous
        self.inputs = tuple({id(m.input): m.input for m in self.members if m.input}.values())
        for member in self.members[1:]:
            if differing := set(member.variables) ^ set(first.variables):
                raise BayesNetError(
                    "A mixture's members must have the same variables and states, but they "
                    f"differ in {listing(sorted({variable.name for variable in differing}))}."
                )

    def __repr__(self) -> str:
        networks = counted(len(self.members), "network")
        return f"<Mixture of {networks} over {counted(len(self.variables), 'variable')}>"


def member_weights(noun: str, weights: ArrayLike | None, n_members: int) -> Floats:
    """Give the members' weights, scaled to sum to 1. Those that already do stay as they are."""
    shares = np.ones(n_members) if weights is None else np.array(weights, dtype=np.float64)
    if shares.shape != (n_members,) or not (np.isfinite(shares) & (shares > 0)).all():
        raise BayesNetError(f"A {noun} needs {n_members} positive weights, not {weights!r}.")
    return shares if abs(shares.sum() - 1) <= 1e-12 else shares / shares.sum()


def _spread(members: Iterable[GraphView], shares: Floats) -> list[tuple[Network, float]]:
    return [
        (network, share * weight)
        for member, share in zip(members, shares.tolist(), strict=True)
        for network, weight in member.weighted_members()
    ]
