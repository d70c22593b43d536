"""Sizes past which input is refused. Each is set well above real use."""

MEMORY_LIMIT = 2**30
"""Default bytes of working memory for a query or a structure search."""

EM_STEPS, EM_TOLERANCE = 1000, 1e-7
"""Where EM stops by default. At this gain a row, a step adds 0.001 nats to 10,000 rows."""

MAX_STATES = 32_767
"""States of one variable. A state's code is a 16-bit integer."""

MAX_TABLE_CELLS = 2**26
"""Cells of one probability table."""

MAX_CHAIN_LABELS, MAX_CHAIN_CELLS, MAX_CHAIN_WEIGHTS = 4096, 2**28, 2**27
"""A chain's labels; its rows × labels on one machine; and its terms × labels, which take 1 GiB."""

MAX_FILE_BYTES = 2**31
"""Bytes of a file once decompressed."""

MAX_CELL_CHARACTERS = 2**20
"""Characters in one cell of a table file: some 500 pages of prose."""

MAX_XML_DEPTH = 100
"""Nesting of XML elements. Entity declarations are refused outright."""
