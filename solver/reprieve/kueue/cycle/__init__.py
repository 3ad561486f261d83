"""A model of Kueue's scheduling cycle, for every part that must know which Workload goes when.

`holds` says who is out of line, `line` who is each queue's head, `entries` what becomes of the heads of one
cycle, and `heads` puts those together for a snapshot. `kueue/forecast.py` runs one cycle after another.
"""
