"""Surface reconstruction from drawings by predicted depth and normal maps."""
