"""This package makes the choices that YuniKorn itself makes, quirks included."""

from reprieve.yunikorn.greedy.asks import nominate
from reprieve.yunikorn.greedy.quota import quota_victims
from reprieve.yunikorn.greedy.ties import Ties

__all__ = ["Ties", "nominate", "quota_victims"]
