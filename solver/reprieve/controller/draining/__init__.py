"""`reprieve drain --execute`: carry out a drain's plan in a live Kueue. docs/drain.md has the behaviour."""
