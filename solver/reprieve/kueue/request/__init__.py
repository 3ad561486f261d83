"""This package works out what a Workload asks for, of its queue's quota and of the nodes."""

from reprieve.kueue.request.needs import Counts, Need, Scan, Slot
from reprieve.kueue.request.request import Request
from reprieve.kueue.request.reservation import awaits_second_pass

__all__ = ["Counts", "Need", "Request", "Scan", "Slot", "awaits_second_pass"]
