"""What the neural methods share. Only `training` imports JAX."""
