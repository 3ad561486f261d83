"""This package searches for the provably best victims, and knows nothing of any scheduler."""
