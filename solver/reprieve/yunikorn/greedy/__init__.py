"""YuniKorn's own choices, quirks included."""

from reprieve.yunikorn.greedy.asks import nominate
from reprieve.yunikorn.greedy.quota import quota_victims
from reprieve.yunikorn.greedy.ties import Ties

__all__ = ["Ties", "nominate", "quota_victims"]
