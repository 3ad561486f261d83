"""Who may preempt whom: the policies, and the preemptor and its candidates under them."""
