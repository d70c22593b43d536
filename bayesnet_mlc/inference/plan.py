"""How a query will be answered, and what that costs."""

from dataclasses import dataclass, field

from bayesnet_mlc.errors import TooLargeError

# Chunks of this size stay near the processor's cache, yet are long enough to hide Python's cost.
_CHUNK_BYTES = 2**24


@dataclass(frozen=True)
class Plan:
    """The method chosen for a query, read off shapes before anything is allocated.

    Attributes
    ----------
    method : str
        "elimination", "enumeration", "sampling", "beam" or "greedy".
    exact : bool
    cost : int
        Table cells, or prefixes, visited for each row.
    largest_factor : int
        Cells of the largest table that one row needs.
    memory : int
        Working bytes for one row. Rows are run in chunks that fit ``memory_limit``.
    order : tuple of str
        The variables as they are eliminated, or visited.
    """

    method: str
    exact: bool
    cost: int
    largest_factor: int
    memory: int
    order: tuple[str, ...] = field(default=(), repr=False)

    def rows_per_chunk(self, memory_limit: float) -> int:
        """Give the number of rows that run together."""
        if self.method == "enumeration":  # Its rows take turns in the same memory.
            return max(1, min(2**28 // self.cost, int(memory_limit // 2**12), 2**13))
        memory = max(self.memory, 1)
        least = 32 if self.method == "elimination" and self.largest_factor < 2**14 else 1
        wanted = max(least, min(_CHUNK_BYTES // memory, 2**26 // max(self.cost, 1)))
        return max(1, min(wanted, int(memory_limit / 2 // memory)))

    def chunk_memory(self, n_rows: int) -> int:
        """Give the working bytes for rows that run together."""
        return max(self.memory, 1) * (1 if self.method == "enumeration" else n_rows)

    def __str__(self) -> str:
        return (
            f"{self.method} ({'exact' if self.exact else 'approximate'}): {amount(self.cost)} "
            f"steps a row, largest factor {amount(self.largest_factor)} cells, "
            f"{byte_size(self.memory)} a row"
        )


def too_large(what: str, cells: int, memory: int, memory_limit: float) -> TooLargeError:
    """Word the refusal of an exact answer."""
    return TooLargeError(
        f"{what} needs a table of {amount(cells)} cells or more, or {byte_size(memory)} for one "
        f"row, and memory_limit is {byte_size(memory_limit)}. Ask for fewer targets, or for "
        "marginals(), mode() or top_k() with method='auto' or 'sample', or raise memory_limit."
    )


def amount(count: int) -> str:
    """Write a count that may be past the range of a float."""
    return f"{count:,}" if count < 10**15 else f"about 2^{count.bit_length() - 1}"


def byte_size(n_bytes: float) -> str:
    """Write bytes in a unit that suits them."""
    for power, unit in enumerate(("bytes", "KiB", "MiB", "GiB", "TiB")):
        if n_bytes < 1024 ** (power + 1):
            return f"{n_bytes / 1024**power:.4g} {unit}"
    return f"{amount(int(n_bytes))} bytes"
