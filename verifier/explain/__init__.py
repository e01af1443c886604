"""A certificate as one HTML page. The page is for people: only the checker's outcome on it is a verdict."""
