"""Explanations, fixes and the queue tree for Kueue."""
