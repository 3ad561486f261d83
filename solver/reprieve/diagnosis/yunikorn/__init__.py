"""Explanations for YuniKorn."""
