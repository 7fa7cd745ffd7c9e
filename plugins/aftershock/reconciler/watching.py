"""The base of duties that only watch."""

import logging
from abc import ABC, abstractmethod
from time import monotonic

from aftershock.reconciler.tick import Tick

log = logging.getLogger(__name__)

#: After a look, rest for this many times as long as it took, so that watching never costs the loop much.
_REST = 20
_LONGEST_REST = 60
_AFTER_FAULT = 10


class Watcher(ABC):
    """Looks every few seconds. A fault in it is logged, and neither slows the loop nor stops its heartbeat."""

    every: float

    def __init__(self) -> None:
        self._next = 0.0

    def tick(self, tick: Tick) -> None:
        try:
            if (began := monotonic()) >= self._next:
                self._next = began + _AFTER_FAULT
                self.look(tick)
                self._next = monotonic() + max(self.every, min((monotonic() - began) * _REST, _LONGEST_REST))
            self.attend(tick)
        except Exception:
            log.exception("Aftershock's %s failed, and will be tried again", type(self).__name__)

    @abstractmethod
    def look(self, tick: Tick) -> None: ...

    @abstractmethod
    def attend(self, tick: Tick) -> None:
        """The little that is done on every tick."""
