"""What is known at each node, which nodes are open, and the replay that hands them to the rules."""
