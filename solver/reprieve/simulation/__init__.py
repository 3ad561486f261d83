"""A replay of jobs through the policies."""
