"""This package is a small client for the Kubernetes API server."""
