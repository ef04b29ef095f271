"""The detectors that consist of one regex each."""

from typing import Protocol

from vyre.ops.automata.patterns import Regexes
from vyre.ops.automata.rows import SPAN
from vyre.ops.automata.text import parse_text
from vyre.ops.detect.family import family
from vyre.ops.detect.patterns import FORMATS, MARKERS, RUNS, USUAL_RUN
from vyre.ops.kit.arguments import Batch, Data, Result, Where, parse_int

REGEXES = {name: template % USUAL_RUN for name, template in RUNS.items()} | FORMATS | MARKERS
_MAX_MIN_RUN_LENGTH = 1000


class Detector(Protocol):
    def __call__(self, data: Data | Batch, *, backend: Where = None) -> Result: ...


def _find_spans(data: Data | Batch, regex: str, backend: Where) -> Result:
    text = parse_text(data, backend)
    return text.concatenate_results(Regexes(regex).find_rows(text, SPAN))


def _find_runs(name: str, data: Data | Batch, min_length: int, backend: Where) -> Result:
    return _find_spans(
        data, RUNS[name] % parse_int("least", min_length, 1, _MAX_MIN_RUN_LENGTH), backend
    )


@family.op()
def base64_run(data: Data | Batch, least: int = 32, *, backend: Where = None) -> Result:
    """Find runs of base64 symbols in `data`, with minimum length `least`, including any padding."""
    return _find_runs("base64_run", data, least, backend)


@family.op()
def hex_run(data: Data | Batch, least: int = 32, *, backend: Where = None) -> Result:
    """Find runs of hex digits in `data`, with minimum length `least`."""
    return _find_runs("hex_run", data, least, backend)


def _register_detector(name: str, summary: str) -> Detector:
    """Register and return the op `name`, which searches for `REGEXES[name]`.

    `summary` becomes its docstring.
    """

    def find_spans(data: Data | Batch, *, backend: Where = None) -> Result:
        return _find_spans(data, REGEXES[name], backend)

    find_spans.__name__ = name
    find_spans.__qualname__ = name
    find_spans.__doc__ = summary
    return family.op()(find_spans)


email = _register_detector("email", "Find ASCII email addresses.")
url = _register_detector(
    "url", "Find HTTP, FTP and WebSocket URLs, excluding trailing punctuation."
)
uuid = _register_detector("uuid", "Find hyphenated UUIDs of any version.")
ipv4 = _register_detector("ipv4", "Find dotted-decimal IPv4 addresses.")
ipv6 = _register_detector(
    "ipv6", "Find IPv6 addresses: full, compressed with `::`, or with an IPv4 suffix."
)
jwt = _register_detector("jwt", "Find JSON Web Tokens.")
pem_block = _register_detector(
    "pem_block", "Find PEM keys and certificates, from `BEGIN` to `END`."
)
sql_injection = _register_detector(
    "sql_injection", "Find SQL injection, such as `UNION SELECT` and `' OR 1=1`."
)
command_injection = _register_detector(
    "command_injection", "Find shell command injection, such as `; cat` and `$(whoami`."
)
xss = _register_detector("xss", "Find cross-site scripting, such as `<script` and `onerror=`.")
xxe = _register_detector("xxe", "Find XML external entities and XInclude elements.")
path_traversal = _register_detector(
    "path_traversal", "Find two or more `../`, plain or percent-encoded."
)
lfi = _register_detector(
    "lfi", "Find local file inclusion, such as `/etc/passwd` and `php://filter`."
)
rfi = _register_detector("rfi", "Find remote file inclusion: remote scripts in URL parameters.")
ssrf = _register_detector(
    "ssrf", "Find metadata services, and private addresses in URL parameters."
)
obfuscated_js = _register_detector(
    "obfuscated_js", "Find obfuscated JavaScript, such as `eval(atob` and `_0x3fa2`."
)
packed_binary = _register_detector(
    "packed_binary", "Find the section names of UPX and of other packers."
)
