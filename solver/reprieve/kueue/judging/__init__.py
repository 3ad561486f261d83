"""How the controller judges and answers one attempt of Kueue's to preempt.

The simulator asks the same code.
"""
