"""This package plans maintenance: who runs on some nodes, which nodes cost least to empty, and who must go
for a quota or a gang.
"""

from reprieve.draining.run import drain

__all__ = ["drain"]
