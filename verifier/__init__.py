"""The search for counterexamples and certificates. Nothing in it is trusted."""
