"""Linear maps, apart from their weights. Each result is a plain sum of products, so every arithmetic can use them."""
