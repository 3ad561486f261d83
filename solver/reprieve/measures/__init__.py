"""This package says what an eviction costs, under any scheduler."""
