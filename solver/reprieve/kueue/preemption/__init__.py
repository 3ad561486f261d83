"""This package says who may preempt whom: the policies, and a preemptor's candidates under them."""
