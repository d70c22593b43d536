"""The loop of expectation maximisation (EM), and its stopping rule. Learners supply the steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesnet_mlc._options import NOT_NEGATIVE, whole_number
from bayesnet_mlc.errors import counted, option, warn
from bayesnet_mlc.limits import EM_TOLERANCE

EM_OPTIONS = {"em_steps": whole_number(1, most=10**7), "em_tol": NOT_NEGATIVE}

# Several starts race for this many steps, and only the best goes on.
_RACED_STEPS = 20


class Ascent(NamedTuple):
    """Where EM stands."""

    parameters: Any
    statistics: Any
    """What the E step expects under those parameters."""
    log_likelihoods: list[float]
    """At the start, then after each step."""
    converged: bool = False

    def report(self) -> dict[str, Any]:
        """Give the fields of a `TableFit` that describe the run, and warn if it was cut short."""
        logs = np.array(self.log_likelihoods)
        if not self.converged:
            warn(
                f"EM did not converge in {counted(len(logs) - 1, 'step')}: the last one changed "
                f"the log likelihood by {np.diff(logs[-2:]).sum():.3g}. Raise "
                f"{option('em_steps')} or {option('em_tol')}."
            )
        return {"log_likelihoods": logs, "converged": self.converged, "n_iter": len(logs) - 1}


@dataclass(frozen=True)
class EM:
    """EM that stops after ``steps``, or once the log likelihood changes by ``tolerance`` a row.

    >>> halves = EM(100, 0.1).run([8.0], lambda x: (-x, x), lambda x: x / 2, n_rows=10)
    >>> halves.log_likelihoods
    [-8.0, -4.0, -2.0, -1.0]
    """

    steps: int
    tolerance: float

    @classmethod
    def of(cls, options: Any, tolerance: float = EM_TOLERANCE) -> "EM":
        """Read a model's options. ``tolerance`` is the learner's own, in case they give none."""
        return cls(options.em_steps, tolerance if options.em_tol is None else options.em_tol)

    def run(
        self,
        starts: Sequence[Any],
        expect: Callable[[Any], tuple[float, Any]],
        maximise: Callable[[Any], Any],
        n_rows: float,
    ) -> Ascent:
        """Climb from the best of some parameters. A step that gives NaN is undone, and is the last.

        ``expect`` gives the log likelihood of parameters, and the statistics that ``maximise``
        turns into better ones.
        """

        def climb(now: Ascent, n_steps: int) -> Ascent:
            logs = now.log_likelihoods
            while len(logs) <= n_steps and not now.converged:
                parameters = maximise(now.statistics)
                log_likelihood, statistics = expect(parameters)
                if math.isnan(log_likelihood):
                    break
                converged = bool(abs(log_likelihood - logs[-1]) <= self.tolerance * n_rows)
                logs.append(log_likelihood)
                now = Ascent(parameters, statistics, logs, converged)
            return now

        def race(start: Any) -> Ascent:
            log_likelihood, statistics = expect(start)
            return climb(Ascent(start, statistics, [log_likelihood]), min(self.steps, _RACED_STEPS))

        return climb(max(map(race, starts), key=lambda run: run.log_likelihoods[-1]), self.steps)
