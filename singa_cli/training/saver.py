"""Writes snapshots while training goes on."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import numpy as np

from singa.engine.errors import RunError
from singa.engine.files import replacing
from singa.engine.formats.snapshot import Snapshot
from singa.engine.trainer.trainer import DivergedError
from singa_cli.store.folder import RunFolder
from singa_cli.store.log import MetricsLog


class Saver:
    """At most one snapshot is on its way at a time. Leaving the `with` block waits for it."""

    def __init__(self, folder: RunFolder, log: MetricsLog) -> None:
        self._folder, self._log = folder, log
        self._thread = ThreadPoolExecutor(1, "saver")
        self._pending: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._thread.shutdown()
        if error_type is None:
            self.wait()

    def save(self, snapshot: Snapshot, is_best: bool) -> None:
        self.wait()
        self._pending = self._thread.submit(self._write, snapshot, is_best)

    def check(self) -> None:
        """Raises the error of a write that has failed by now."""
        if self._pending is not None and self._pending.done():
            self.wait()

    def wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending is not None:
            pending.result()

    def _write(self, snapshot: Snapshot, is_best: bool) -> None:
        for name, array in snapshot.tensors.items():
            if not np.isfinite(array).all():
                raise DivergedError(f"'{name}' is not finite", snapshot.facts["step"])
        content = snapshot.to_bytes()
        try:
            self._log.sync()
            # The best comes first: a run resumed from `last` never has to make it up.
            if is_best:
                with replacing(self._folder.best, like=self._folder.last) as file:
                    self._folder.require_held()
                    file.write(content)
            with replacing(self._folder.last, keep_as=self._folder.previous) as file:
                self._folder.require_held()
                file.write(content)
        except (RunError, OSError) as error:
            self._folder.require_held()
            raise RunError(
                f"{error}\nThe earlier snapshots are whole. Once that is mended, the same command continues the run."
            ) from error
