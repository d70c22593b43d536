"""A number that is Gaussian, and linear in the numbers among its parents."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.cpd import CPD, product_index
from bayesnet_mlc.network.forms import GaussianForm
from bayesnet_mlc.network.variable import ContinuousVariable, Variable

Parameter = ArrayLike | Mapping[Any, float]


class GaussianCPD(CPD):
    """A continuous variable: ``intercept + Σ weight × numeric parent``, plus Gaussian noise.

    Each parameter is one number, or an array with an axis for each discrete parent in the order
    of ``parents``. With one discrete parent, it may also be a dict by state.

    Parameters
    ----------
    name : str
    parents : sequence of str
        Discrete and continuous variables. A continuous variable has only continuous children.
    intercept, sd : float, array or dict
        ``sd`` is the standard deviation of the noise.
    weights : dict, optional
        The weight of each continuous parent, by its name.
    asinh : (centre, scale), optional
        For a skewed or heavy-tailed number. What is Gaussian, and what its children are linear
        in, is then ``asinh((value - centre) / scale)``. Queries still use the value's own units.
    limits : (low, high), optional
        A value outside them is treated as an unknown state is. A fit sets them far beyond its
        training values, so that one wild value cannot decide a row.
    strengths : sequence of (float, str), optional
        Each parent's arc strength and the name of its measure, as seen in training data.

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> network = bm.Network([
    ...     bm.TableCPD("age", ["child", "adult"], [], [0.5, 0.5]),
    ...     GaussianCPD("height", ["age"], {"child": 130, "adult": 170}, sd=15),
    ...     GaussianCPD("weight", ["height"], -80, sd=5, weights={"height": 0.9}),
    ... ])
    >>> bm.query(network, "height").moments()["height"]
    moment   mean    sd
    0       150.0  25.0
    >>> bm.query(network, "age", {"weight": 55}).marginals()["age"].round(3)
    state  child  adult
    0        0.5    0.5
    """

    variable: ContinuousVariable

    def __init__(
        self,
        name: str,
        parents: Sequence[str],
        intercept: Parameter,
        sd: Parameter,
        weights: Mapping[str, Parameter] | None = None,
        *,
        asinh: tuple[float, float] | None = None,
        limits: tuple[float, float] | None = None,
        strengths: Sequence[tuple[float, str]] | None = None,
    ) -> None:
        super().__init__(name, ContinuousVariable(name, asinh=asinh, limits=limits), parents)
        if not isinstance(weights, Mapping | None) or not set(weights or ()) <= set(self.parents):
            raise BayesNetError(
                f"The weights of {name!r} must be a dict by the names of its continuous parents. "
                f"Its parents are [{listing(self.parents)}]."
            )
        given = weights or {}
        self.intercept, self.sd = self._checked("intercept", intercept), self._checked("sd", sd)
        self.weights = {p: self._checked("weights", given[p]) for p in self.parents if p in given}
        self.strengths = None if strengths is None else tuple(strengths)
        if self.strengths is not None and len(self.strengths) != len(self.parents):
            raise BayesNetError(f"{name!r} needs one strength for each of its parents.")

    @property
    def asinh(self) -> tuple[float, float] | None:
        """The centre and scale of the variable's transform, if it has one."""
        return self.variable.asinh

    @property
    def limits(self) -> tuple[float, float] | None:
        """The least and the greatest value that count as evidence, if there are any."""
        return self.variable.limits

    def attached(self, parent_variables: Sequence[Variable]) -> Self:
        twin = super().attached(parent_variables)
        numeric = [parent.name for parent in parent_variables if parent.is_continuous]
        if numeric != list(self.weights):
            raise BayesNetError(
                f"{self.name!r} needs a weight for each continuous parent, [{listing(numeric)}], "
                f"and has them for [{listing(self.weights)}]."
            )
        twin.intercept = twin._by_setting("intercept", self.intercept)
        twin.sd = twin._by_setting("sd", self.sd)
        twin.weights = {p: twin._by_setting("weights", own) for p, own in self.weights.items()}
        return twin

    def with_variable(self, variable: Variable) -> Self:
        if variable != self.variable:
            raise BayesNetError(
                f"The network has {self.name!r} on another scale, which its children rely on. "
                f"Pass asinh={getattr(variable, 'asinh', None)}, or build a new Network."
            )
        return self

    def form(self) -> GaussianForm:
        if not self.is_attached:
            raise BayesNetError(f"Put {self.name!r} in a Network, which knows its parents' states.")
        weights = np.empty((*np.shape(self.sd), len(self.weights)))
        for at, own in enumerate(self.weights.values()):
            weights[..., at] = own
        return GaussianForm(self, self.intercept, weights, self.sd)

    def to_frame(self) -> pd.DataFrame:
        """Give a row for each setting of the discrete parents: intercept, weights and sd."""
        form = self.form()
        numbers = *form.numeric, self.variable
        *terms, own = (f"asinh({v.name})" if v.asinh else v.name for v in numbers)
        columns = pd.Index(["(intercept)", *terms, "(sd)"], name=own)
        levels, names = [v.values for v in form.discrete], [v.name for v in form.discrete]
        cells = np.concatenate([form.intercept[..., None], form.weights, form.sd[..., None]], -1)
        index = product_index(levels, names) if levels else None
        return pd.DataFrame(cells.reshape(-1, len(columns)), index, columns)

    def arc_strengths(self) -> list[tuple[str, float, str]]:
        if self.strengths is not None:
            return [(name, *pair) for name, pair in zip(self.parents, self.strengths, strict=True)]
        form = self.form()
        found = {name: (float(np.mean(own)), "mean weight") for name, own in self.weights.items()}
        for axis, parent in enumerate(form.discrete):
            shift = np.ptp(form.intercept, axis=axis) / form.sd.mean(axis=axis)
            found[parent.name] = float(shift.mean()), "range of intercepts, in sd"
        return [(name, *found[name]) for name in self.parents]

    def __repr__(self) -> str:
        return super().__repr__().replace(", 1 states>", ", continuous>")

    def _checked(self, what: str, given: Any) -> Any:
        """Give a parameter as an array, or as a dict if it is labelled by state."""
        labelled = dict(given) if isinstance(given, Mapping | pd.Series) else None
        try:
            values = np.array(given if labelled is None else [*labelled.values()], dtype=np.float64)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if not np.isfinite(values).all() or (what == "sd" and not (values > 0).all()):
            kind = "positive" if what == "sd" else "finite"
            raise BayesNetError(f"The {what} of {self.name!r} must be {kind} numbers.")
        return values if labelled is None else dict(zip(labelled, values.tolist(), strict=True))

    def _by_setting(self, what: str, values: Any) -> Floats:
        """Give a parameter with an axis for each discrete parent."""
        discrete = [parent for parent in self.parent_variables if not parent.is_continuous]
        shape = tuple(parent.size for parent in discrete)
        if isinstance(values, dict):
            codes = [discrete[0].code(state) for state in values] if len(shape) == 1 else []
            if not codes or sorted(codes) != list(range(shape[0])):
                raise BayesNetError(
                    f"The {what} of {self.name!r} can be a dict only if it names each state of "
                    f"the one discrete parent. It names {listing(values)}."
                )
            values = np.array([*values.values()])[np.argsort(codes)]
        if values.shape not in ((), shape):
            raise BayesNetError(
                f"The {what} of {self.name!r} must be one number or have shape {shape}, for its "
                f"discrete parents [{listing([v.name for v in discrete])}], not {values.shape}."
            )
        return np.broadcast_to(values, shape)
