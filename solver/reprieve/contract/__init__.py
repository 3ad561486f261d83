"""This package defines what the engine and a scheduler ask of each other."""
