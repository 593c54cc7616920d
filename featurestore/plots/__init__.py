"""Pictures of features, in one style."""
