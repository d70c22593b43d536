"""What one cell means. Files, frames and single rows are all read by these functions."""
