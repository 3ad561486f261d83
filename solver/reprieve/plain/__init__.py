"""This package is the front end for plain queues and jobs. It stores their twins among Kueue's objects."""
