"""This package models Apache YuniKorn's queue, required-node and quota-change preemption.

docs/yunikorn.md states the rules that the code calls L0 to L5, S, and Q0 to Q2. An ask is YuniKorn's word
for a pending pod, and an allocation is a running one.
"""
