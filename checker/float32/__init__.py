"""What float32 execution adds to a model: a slack for each row. See docs/float32.md."""
