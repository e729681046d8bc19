"""A lock in a bucket: an object that its holder keeps rewriting, and that lapses if it stops."""

import threading
import time
import uuid
from contextlib import suppress
from typing import Self

from tokenkiln.base.errors import TokenkilnError, TransientError
from tokenkiln.store.bucket import ABSENT, Bucket, Conflict

RENEW_SECONDS, LAPSE_SECONDS = 3.0, 30.0


class Lease:
    """Every write is conditional, so a holder that stalled finds out that it holds nothing."""

    def __init__(self, bucket: Bucket, name: str) -> None:
        self._bucket, self._name, self._tag = bucket, name, ABSENT
        self._holder = uuid.uuid4().bytes
        self._writing, self._done = threading.Lock(), threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def __enter__(self) -> Self:
        seen, since = ABSENT, time.monotonic()
        while True:
            if (tag := self._bucket.tag(self._name)) != seen:
                seen, since = tag, time.monotonic()
            if tag == ABSENT or time.monotonic() - since > LAPSE_SECONDS:
                with suppress(Conflict):
                    self._rewrite(tag)
                    break
            time.sleep(RENEW_SECONDS / 6)
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._renewer.join()
        with suppress(TokenkilnError):  # it lapses by itself, or is someone else's
            self.renew()
            self._bucket.delete(self._name)

    def renew(self) -> None:
        """Fails if the lock has passed to another run."""
        with self._writing:
            try:
                with suppress(Conflict):
                    return self._rewrite(self._tag)
                tag = self._bucket.tag(self._name)  # a write that seemed to fail may have landed
                if not self._bucket.read(self._name).startswith(self._holder):
                    raise Conflict
                return self._rewrite(tag)
            except Conflict:
                raise TransientError(
                    f"This run stood still, and another took over {self._bucket.url}. Run again."
                ) from None

    def _rewrite(self, tag: str) -> None:
        self._tag = self._bucket.write_if(self._name, self._holder + uuid.uuid4().bytes, tag)

    def _keep_renewing(self) -> None:
        while not self._done.wait(RENEW_SECONDS):
            with suppress(TokenkilnError):
                self.renew()
