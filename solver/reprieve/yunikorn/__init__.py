"""Apache YuniKorn: queue, required-node and quota-change preemption. docs/yunikorn.md has the rules."""
