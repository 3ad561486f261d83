"""Pods on nodes, in no scheduler's terms."""
