"""Variables, conditional distributions and networks. No learning and no queries."""
