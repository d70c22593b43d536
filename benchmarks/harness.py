"""Timing and reporting for the benchmarks. Every figure is a ratio to a peer in the same run."""

import time
import tracemalloc
from collections.abc import Callable


def best_seconds(work: Callable[[], object], repeats: int = 5, enough: float = 5.0) -> float:
    """Give the best wall time after a warm-up call, stopping once ``enough`` seconds are spent.

    Work that takes longer than that by itself is timed once: warming up no longer matters.
    """
    times = []
    while len(times) <= repeats and sum(times) < enough:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def report_speed(work: str, ours: float, peer_name: str, peer: float, at_least: float) -> None:
    """Print a table row: how many times faster we are, beside the target."""
    report(
        f"{work}: {ours * 1e3:,.2f} ms, {peer_name} {peer * 1e3:,.2f} ms",
        f"{peer / ours:.3g}×" if peer < 1e3 * ours else f"{peer / ours:,.0f}×",
        f"≥ {at_least:.3g}×",
        peer / ours >= at_least,
    )


def report(what: str, measured: str, target: str, met: bool) -> None:
    """Print a row of a Markdown table."""
    print(f"| {what} | {measured} | {target} | {'met' if met else 'MISSED'} |", flush=True)


def peak_bytes(work: Callable[[], object]) -> int:
    """Give the most memory that Python and NumPy held for the work at any one time."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
