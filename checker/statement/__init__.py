"""What is to be proved: one graph and one formula, from the property and its networks."""
