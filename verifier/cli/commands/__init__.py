"""The subcommands of nnproof: each module here is one, and has its name.

A module has HELP (one line), DESCRIPTION, EPILOG, `add_arguments(parser)` and `run(args)`, which returns the exit code.
All are imported at every start, so they import the API only inside `run`.
"""
