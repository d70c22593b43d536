"""Each command's work: a function of its name, which takes the arguments and may give a table."""
