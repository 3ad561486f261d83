"""This package reads a live Kueue cluster once, or records its changes over time."""
