"""The built-in exponential families, one to a file."""
