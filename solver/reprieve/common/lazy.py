"""Provides a `cached_property` with no lock. Python 3.11's makes all instances wait for a single one."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property
else:
    _set = object.__setattr__

    class cached_property:
        """A property that is computed on first use, and then stored on the instance."""

        def __init__(self, func):
            self.func, self.name, self.__doc__ = func, func.__name__, func.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            # Asking for `__dict__` would make one, and slow every other attribute of the instance.
            _set(instance, self.name, value := self.func(instance))
            return value


__all__ = ["cached_property"]
