"""The warnings of a result: what was assumed, and what the input uses that is not modelled."""
