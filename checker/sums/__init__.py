"""The Farkas sum, on either arithmetic. Every bound that a rule uses comes from here."""
