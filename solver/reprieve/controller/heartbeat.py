"""The Heartbeat is the one object that arms the veto, lists the preemptors left to Kueue, and names the
leader.

Each write replaces the version that we last saw, so of two replicas only one can succeed.
"""

import math
import os
import socket
import time
from datetime import datetime, timedelta
from secrets import token_hex
from threading import RLock
from typing import Any

from reprieve.client.apiserver import ApiError, ApiServer
from reprieve.controller.clock import Clock
from reprieve.history.changes import mapping
from reprieve.kueue.api.eviction import stamp
from reprieve_models import InputError

API, NAME = "reprieve.dev/v1", "reprieve"
COLLECTION = f"/apis/{API}/heartbeats"
PATH = f"{COLLECTION}/{NAME}"

OFF = "reprieve.dev/off"
"""The annotation by which an operator switches the veto and the controller off."""

BEAT_S, LIFETIME_S = 2.0, 10.0
"""The time between two beats, and the time for which each keeps the veto armed."""
_SURE_S = 4.0
"""For so long after a beat that was answered, no other replica can have taken over."""
_TERM_S = 5.0
"""With no answered beat for so long, our term is over, since the veto may soon have lapsed."""
_TAKE_OVER_S = 4.0
"""A standby takes over when a heartbeat has this long left, so that the veto does not lapse in between."""
_LOOK_S = 0.5
"""The time between two looks of a standby at the Heartbeat."""
_REQUEST_S = 2.0
"""The longest wait for the API server to answer a read or a beat."""
_LAPSED = "1970-01-01T00:00:00Z"
_REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


class DeposedError(Exception):
    """Raised before a write when this replica cannot be sure that it still leads."""


class Heartbeat:
    """One replica's side of the Heartbeat object. Within one term, the veto has never lapsed."""

    def __init__(self, server: ApiServer, clock: Clock) -> None:
        self._server, self._clock = server, clock
        self.holder = f"{socket.gethostname()}-{os.getpid()}-{token_hex(3)}"
        review = server.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", _REVIEW)
        self._user = review["status"]["userInfo"]["username"]
        self.news: dict[str, Any] = {}
        """The part of the spec that the leader decides. A change to it is written at once."""
        self.term = 0
        self.inherited: dict[str, Any] = {}
        """The spec that another replica left, if this term began by taking over from it."""
        self.is_last_leader = self.is_off = False
        self.beaten = self._looked = -math.inf
        """When our last answered beat was sent."""
        self._ours: dict[str, Any] | None = None
        self._sent: dict[str, Any] = {}
        self._is_answered = True
        self._closed, self._lock = False, RLock()
        self._require_installation()

    @property
    def leads(self) -> bool:
        return self._ours is not None and self._clock.ticks() - self.beaten < _TERM_S

    @property
    def has_news(self) -> bool:
        return self.leads and self.news != self._sent

    def drops(self, name: str) -> bool:
        """Whether the API server has pruned a field that we sent, as its definition is an older one."""
        return bool(self._ours and self._sent.get(name) and name not in self._ours["spec"])

    def keep(self) -> None:
        """Beat if that is due or there is news. As a standby, take over if the leader has gone quiet."""
        with self._lock:
            if self.leads:
                self._renew()
            elif self._clock.ticks() - self._looked >= _LOOK_S:
                self._ours, self._looked = None, self._clock.ticks()
                self._take_over()

    def confirm(self) -> None:
        """Call this before each write. The policy refuses a write that was delayed after it."""
        with self._lock:
            if self.leads:
                self._renew()
            if not self.leads or self._clock.ticks() - self.beaten > _SURE_S:
                raise DeposedError

    def resign(self) -> None:
        """Lift the veto now. If that fails, it lapses by itself."""
        with self._lock:
            ours, self._ours = self._ours, None
            if ours:
                self._write(ours, {**ours["spec"], **self.news, "until": _LAPSED, "pass": []})

    def close(self) -> None:
        """Resign for good, from any thread."""
        self._closed = True
        self.resign()

    def _renew(self) -> None:
        if self._ours and (self.has_news or self._clock.ticks() - self.beaten >= BEAT_S):
            self._beat(self._ours, self._ours["spec"]["since"])

    def _take_over(self) -> None:
        current, now = self._read(), self._clock.second()
        spec, metadata = (current["spec"], current["metadata"]) if current else ({}, {})
        self.is_last_leader = spec.get("holder") == self.holder
        self.is_off = mapping(metadata.get("annotations")).get(OFF, "false") != "false"
        left = (datetime.fromisoformat(spec.get("until", _LAPSED)) - self._clock.now()).total_seconds()
        # One that ends too far ahead was not set by this clock, and would veto for as long.
        if self.is_off or not (self.is_last_leader or not _TAKE_OVER_S < left < 2 * LIFETIME_S):
            return
        if not self._is_answered and self._clock.ticks() - self.beaten > _TERM_S:
            # A write may land although its reply is lost, and would then arm a veto that nobody answers for.
            self._write(current, {**self._name(stamp(now)), **spec, "since": stamp(now), "until": _LAPSED})
            return
        if not self.is_last_leader:
            self.inherited = spec
        kept = {name: spec[name] for name in ("logged", "loans") if name in spec}
        self.news = {**self.news, **kept, "pass": [], "unprotected": None}
        self.term += 1
        self._beat(current, stamp(now))

    def _name(self, since: str) -> dict[str, str]:
        return {"holder": self.holder, "user": self._user, "since": since}

    def _beat(self, current: dict[str, Any] | None, since: str) -> None:
        if self._closed:
            return
        sent, until = self._clock.ticks(), self._clock.second() + timedelta(seconds=LIFETIME_S)
        news = dict(self.news)
        self._ours = self._write(current, {**self._name(since), "until": stamp(until), **news})
        if self._ours:
            self.beaten, self._sent, self.is_last_leader = sent, news, True

    def _write(self, current: dict[str, Any] | None, spec: dict[str, Any]) -> dict[str, Any] | None:
        """Return None if someone else has written or deleted it since."""
        metadata = current["metadata"] if current else {"name": NAME}
        metadata = {name: value for name, value in metadata.items() if name != "managedFields"}
        spec = {name: value for name, value in spec.items() if value is not None}
        body = {"apiVersion": API, "kind": "Heartbeat", "metadata": metadata, "spec": spec}
        try:
            method, path = ("PUT", PATH) if current else ("POST", COLLECTION)
            written = self._server.send(method, path, body, seconds=_REQUEST_S)
        except ApiError as error:
            if error.code == 409 or (error.code == 404 and current):
                return None
            self._is_answered = False
            raise
        self._is_answered = True
        return written

    def _read(self) -> dict[str, Any] | None:
        try:
            return self._server.send("GET", PATH, None, seconds=_REQUEST_S)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def _require_installation(self) -> None:
        """What was applied a moment ago takes the API server a little while to serve."""
        deadline = time.monotonic() + 5
        while True:
            try:
                self._server.send("GET", f"/apis/{API}", None)
                self._read()
                return
            except ApiError as error:
                if error.code not in (403, 404):
                    raise
                if time.monotonic() > deadline:
                    remedy = "reprieve control --print-manifests | kubectl apply -f -"
                    raise InputError(f"{error}\nActing is not installed for {self._user}: {remedy}") from None
                time.sleep(0.2)
