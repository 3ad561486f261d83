"""This package replays one scenario under one policy: the event loop, the jobs and the scheduling cycles."""
