"""The proof rules. Each takes the theory, a step and the step's nodes, and returns what is left open."""
