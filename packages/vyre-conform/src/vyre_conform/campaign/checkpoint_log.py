"""A JSON Lines log of completed shards, from which an interrupted campaign resumes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pydantic

from vyre_conform.campaign.shard import Shard
from vyre_spec import VyreError


class _LogRecord(pydantic.BaseModel):
    elapsed: float
    shard: Shard


class CheckpointLog:
    def __init__(self, path: Path, *, resume: bool) -> None:
        self.path = path
        self.shards: dict[str, Shard] = {}
        """The shards that earlier runs completed, by job id."""
        self._start_time = now = time.monotonic()
        with self._translate_os_errors():
            self._created_directory = not path.parent.exists()
            path.parent.mkdir(parents=True, exist_ok=True)
            for line in path.read_bytes().splitlines() if resume and path.exists() else ():
                with suppress(pydantic.ValidationError):  # a truncated record's shard is run again
                    record = _LogRecord.model_validate_json(line)
                    self.shards[record.shard.job_id] = record.shard
                    self._start_time = now - record.elapsed
            with path.open("ab" if resume else "wb") as file:
                file.write(b"\n")

    @property
    def elapsed_seconds(self) -> float:
        """The campaign's run time, including the runs that it resumes."""
        return time.monotonic() - self._start_time

    def append_shard(self, shard: Shard) -> None:
        with self._translate_os_errors(), self.path.open("ab") as file:
            file.write(
                _LogRecord(elapsed=self.elapsed_seconds, shard=shard).model_dump_json().encode()
                + b"\n"
            )

    def delete_file(self) -> None:
        self.path.unlink(missing_ok=True)
        if self._created_directory:
            with suppress(OSError):  # not empty: it holds counterexamples
                self.path.parent.rmdir()

    @contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"cannot write the checkpoint log {str(self.path)!r}: {error.strerror}"
            raise VyreError(cause, "pass a writable directory to --failures") from None
