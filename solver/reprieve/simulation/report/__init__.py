"""This package turns finished replays into figures, comparisons, sentences, tables and a page."""
