"""A lock between machines: an object in the bucket that only conditional writes may change."""

import json
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from recsys_pipeline.errors import UserError

RENEW_SECONDS = 10
EXPIRY_SECONDS = 120  # a lease that nobody renews for this long is a dead writer's
POLL_SECONDS = 1
REFUSED = ("PreconditionFailed", "ConditionalRequestConflict")


class Lease:
    """Expiry is timed by whoever waits, so the machines' clocks need not agree.

    `holder` names the local cache. Its own lock is taken first, so a lease in that name was left by a dead process.
    """

    def __init__(self, bucket: Any, url: str, holder: str) -> None:
        self._bucket, self._url, self._holder = bucket, url, holder
        name, key, _ = bucket.split_path(url)
        self._object = {"Bucket": name, "Key": key}
        self._tag: str | None = None
        self._run, self._writes = uuid.uuid4().hex, 0
        self._renewed = 0.0
        self._writing = threading.Lock()
        self._released = threading.Event()
        self._renewing = threading.Thread(target=self._renew, daemon=True)

    def acquire(self, on_wait: Callable[[], None]) -> None:
        watched_tag, watched_since = None, time.monotonic()
        while True:
            tag, content = self._read()
            holder = content.get("holder")
            if tag != watched_tag:
                watched_tag, watched_since = tag, time.monotonic()
            is_free = holder in (None, self._holder) or time.monotonic() - watched_since > EXPIRY_SECONDS
            if is_free and self._write(self._holder, tag):
                self._renewing.start()
                return
            on_wait()
            time.sleep(POLL_SECONDS)

    def release(self) -> None:
        self._released.set()
        self._renewing.join()
        self._rewrite(None)

    def require(self) -> None:
        """Before each change. A writer that was cut off or suspended must not go on beside its successor."""
        if time.monotonic() - self._renewed > EXPIRY_SECONDS / 2 and not self._rewrite(self._holder):
            raise UserError(f"{self._url}: another run has taken over this store. Run again once it has ended.")

    def _renew(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with suppress(Exception):  # a service may fail for a moment, and `require` notices where that lasts
                self._rewrite(self._holder)

    def _rewrite(self, holder: str | None) -> bool:
        with self._writing:
            return self._write(holder, self._tag)

    def _read(self) -> tuple[str | None, dict[str, Any]]:
        """The object's tag and content. The tag comes first, so a write in between fails the condition."""
        try:
            tag = self._bucket.call_s3("head_object", **self._object)["ETag"]
        except FileNotFoundError:
            return None, {}
        return tag, json.loads(self._bucket.cat_file(self._url))

    def _write(self, holder: str | None, replaced_tag: str | None) -> bool:
        """A write whose reply was lost has changed the tag all the same, so a refusal need not be a successor's."""
        self._writes += 1  # so that each write gets another tag
        content, started = {"holder": holder, "run": self._run, "write": self._writes}, time.monotonic()
        while not (tag := self._put(content, replaced_tag)):
            tag, found = self._read()
            if found == content:  # the client has sent this write twice
                break
            if found.get("run") != self._run or tag == replaced_tag:
                return False
            replaced_tag = tag
        self._tag, self._renewed = tag, started
        return True

    def _put(self, content: dict[str, Any], replaced_tag: str | None) -> str | None:
        """The new tag, or None where the condition fails."""
        condition = {"IfMatch": replaced_tag} if replaced_tag else {"IfNoneMatch": "*"}
        try:
            body = json.dumps(content).encode()
            return self._bucket.call_s3("put_object", **self._object, Body=body, **condition)["ETag"]
        except OSError as error:
            if any(code in str(error.__cause__) for code in REFUSED):
                return None
            raise
