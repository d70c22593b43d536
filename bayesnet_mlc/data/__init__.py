"""Reading tables, learning encodings and bins, and generating samples."""
