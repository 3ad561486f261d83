"""How we start a Workload that Kueue finds no way to start. Nothing here writes to a cluster.

`judging.judge_rescue` decides one rescue, for the controller, shadow mode and the simulator alike. `turns`
says whose turn it is, and `room` whether an admission that we write has its room.
"""
