"""Keys, who may use them, and offline checks."""
