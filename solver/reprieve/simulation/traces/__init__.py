"""This package reads the jobs to replay, from tables, public traces and a cluster's history."""
