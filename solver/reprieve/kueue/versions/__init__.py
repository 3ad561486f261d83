"""This package finds which Kueue a cluster runs, and what that changes."""
