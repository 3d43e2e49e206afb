"""What a deployment is doing, and what it waits for."""
