"""`cached_property` as Python 3.12 has it. In 3.11 all instances wait for one lock, at each first use."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        def __init__(self, func):
            self.func, self.__doc__ = func, func.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self.func.__name__] = self.func(instance)
            return value


__all__ = ["cached_property"]
