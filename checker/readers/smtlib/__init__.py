"""The terms and connectives of VNN-LIB, which it takes from SMT-LIB."""
