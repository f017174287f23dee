"""Sends requests in such a way that another thread can end them at once.

Only the main thread hears an interrupt, and it must wait for the others, since they have scratch
files to delete. So none of them may be stuck on a silent server.
"""

from __future__ import annotations

import contextlib
import queue
import threading
import warnings
import weakref
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from abicheck_ops.fetching.configuration import Configuration

_CONNECTIONS = 8
_HEEDS_EVERY = 0.1  # seconds


class Transport(requests.adapters.HTTPAdapter):
    def __init__(self, configuration: Configuration) -> None:
        retries = urllib3.Retry(
            configuration.retries,
            backoff_factor=0.25,
            status_forcelist=(429, 500, 502, 503, 504),
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        super().__init__(max_retries=retries, pool_maxsize=_CONNECTIONS)
        self._trusted_hosts = set(configuration.trusted_hosts)
        self._is_stopped = False
        self._bodies: weakref.WeakSet[urllib3.HTTPResponse] = weakref.WeakSet()
        self._lock = threading.Lock()

    def stop(self) -> None:
        """Makes every request raise KeyboardInterrupt, and every reply end early."""
        with self._lock:
            self._is_stopped = True
            for body in self._bodies:
                with contextlib.suppress(ValueError, RuntimeError, OSError):  # It has ended.
                    body.shutdown()

    def raise_if_stopped(self) -> None:
        if self._is_stopped:
            raise KeyboardInterrupt

    def send(self, request: Any, *arguments: Any, **options: Any) -> requests.Response:
        """It is called again for each redirect, so one host's trust does not pass to the next."""
        address = urlsplit(request.url)
        if self._trusted_hosts & {address.netloc, address.hostname}:
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
            options["verify"] = False
        reply = self._send_and_wait(request, *arguments, **options)
        with self._lock:
            self.raise_if_stopped()
            self._bodies.add(reply.raw)
        if reply.is_redirect:
            reply.close()  # requests would read its body into memory, however long.
        return reply

    def _send_and_wait(self, *arguments: Any, **options: Any) -> requests.Response:
        """Nothing can interrupt a look-up or a connect, so a thread that may be left does them."""
        outcomes: queue.SimpleQueue[requests.Response | Exception] = queue.SimpleQueue()
        send = super().send

        def work() -> None:
            try:
                outcomes.put(send(*arguments, **options))
            except Exception as error:
                outcomes.put(error)

        self.raise_if_stopped()
        threading.Thread(target=work, daemon=True).start()
        while True:
            try:
                outcome = outcomes.get(timeout=_HEEDS_EVERY)
            except queue.Empty:
                self.raise_if_stopped()
                continue
            if isinstance(outcome, Exception):
                raise outcome
            return outcome
