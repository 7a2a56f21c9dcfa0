"""The command line: one module a command, each a thin front on the Python API."""
