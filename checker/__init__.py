"""The exact checker: all that a user has to trust. It imports nothing from the verifier."""
