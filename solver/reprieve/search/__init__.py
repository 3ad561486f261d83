"""Exact search for the best victims, in no scheduler's terms."""
