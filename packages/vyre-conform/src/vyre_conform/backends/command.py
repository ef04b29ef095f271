"""A backend in any language: a command that exchanges JSON lines over stdin and stdout."""

import json
import os
import shlex
from collections.abc import Mapping
from typing import IO, Any

from vyre_conform import contents
from vyre_conform.backends.isolated import IsolatedBackend
from vyre_conform.processes import WorkerProcess
from vyre_conform.trial import Trial
from vyre_spec import Access, BackendError, LimitError, TrapError, ValidationError, documents
from vyre_spec.arguments import bind, grid
from vyre_spec.limits import MAX_JSON_BYTES
from vyre_spec.protocol import Capabilities, Reply


class CommandBackend(IsolatedBackend):
    def start_process(self) -> WorkerProcess:
        try:
            # On Windows a program splits its own command line, quotes and all.
            argv = self.specifier if os.name == "nt" else shlex.split(self.specifier)
            return WorkerProcess(argv or [""], "the backend")
        except (OSError, ValueError) as error:
            cause = f"cannot start {self.specifier!r}: {getattr(error, 'strerror', error)}"
            raise BackendError(cause, "correct the command after exec:") from None

    def read_capabilities(self, timeout: float | None) -> None:
        self.capabilities = self._request_message(b"", Capabilities, timeout)
        self.supported_features = self.capabilities.required_features

    def run_trial(self, trial: Trial) -> Mapping[str, Any]:
        request = trial.to_request() | {"workgroups": grid(trial.program, trial.workgroups)}
        line = json.dumps(request, separators=(",", ":")).encode() + b"\n"
        reply = self.call_with_retry(lambda: self._request_message(line, Reply, self.timeout))
        if reply.trap:
            raise TrapError(reply.trap.message, reply.trap.value)
        if reply.limit is not None:
            raise LimitError(reply.limit, "increase the backend's limit")
        if reply.error is not None:
            raise BackendError(reply.error, "make the backend support this program")
        arguments = bind(trial.program.buffers, trial.inputs, trial.sizes)
        shapes = {name: argument.shape for name, argument in arguments.items()}
        outputs = contents.from_json(trial.program, reply.outputs, shapes)
        for buffer in trial.program.buffers:
            if buffer.access is Access.READ_WRITE and buffer.name not in outputs:
                cause = f"output buffer {buffer.name!r} is missing"
                raise BackendError(cause, "reply with every read_write buffer")
        return outputs

    def _request_message[M: (Capabilities, Reply)](
        self, line: bytes, model: type[M], timeout: float | None
    ) -> M:
        response = self.process.send_request(line, _read_line, timeout)
        try:
            document = documents.parse_document(response)
            if model is Capabilities:
                documents.check_version(document)
            message = documents.build_model(model, document)
            if isinstance(message, Capabilities):
                return documents.check_features(message, document)
            if len(document) == 1:
                return message
            reason = f"it has {len(document)} fields, expected 1"
        except ValidationError as error:
            reason = f"{error.cause}; {error.fix}"
        self.close()  # its next line may be the rest of this response
        cause = (
            f"invalid {model.__name__.lower()} message {response[:60]!r} from the backend: {reason}"
        )
        raise BackendError(cause, "follow protocol.schema.json, and write other output to stderr")


def _read_line(stream: IO[bytes]) -> bytes:
    if line := stream.readline(MAX_JSON_BYTES + 1):
        return line
    raise EOFError
