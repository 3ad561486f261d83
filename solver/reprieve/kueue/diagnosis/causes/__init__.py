"""The causes that keep a Workload from running, each found in the data and put into words."""
