"""LP and MILP solvers, and the techniques that ask them what is worth proving."""
