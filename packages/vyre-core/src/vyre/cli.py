"""The `vyre` command."""

import argparse
import io
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre import __version__, api
from vyre.array import DTYPES
from vyre.backends.registry import find_devices, get_context
from vyre.backends.wgpu.adapters import find_adapters
from vyre.cache_command import ACTIONS, run_cache_command
from vyre.library import iter_installed_ops
from vyre.search.command import EXIT_ERROR, add_scan_options, run_scan
from vyre_spec import Access, ArgumentError, Backend, Buffer, Plan, Program, Tensor, VyreError
from vyre_spec.backend import open_backend
from vyre_spec.documents import read_file
from vyre_spec.types import get_host_shape, get_stored_type
from vyre_support.output_files import check_outputs, write_file
from vyre_support.terminal import (
    add_validate_options,
    escape_control_characters,
    load_program_or_plan,
    run_command,
    validate_files,
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `vyre` command with the arguments `argv`, and return its exit status."""
    options = build_parser().parse_args(argv)
    return run_command(lambda: options.command(options) or 0, options.error_status)


def build_parser() -> argparse.ArgumentParser:
    root_parser = argparse.ArgumentParser(prog="vyre")
    root_parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = root_parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(
        name: str,
        handler: Callable[[argparse.Namespace], int | None],
        summary: str,
        *,
        file_kind: str | None = None,
        error_status: int = 1,
    ) -> Callable[..., argparse.Action]:
        """Add the subcommand `name`, which runs `handler`, and return its `add_argument` method.

        `summary` is its help text, and `error_status` its exit status on an error. With
        `file_kind`, it takes a FILE argument that the help describes as that kind.
        """
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(command=handler, error_status=error_status, parser=subparser)
        if file_kind:
            subparser.add_argument(
                "file", metavar="FILE", help=f"a {file_kind}, as JSON or wire format"
            )
        return subparser.add_argument

    validate = partial(validate_files, ops=iter_installed_ops)
    add_validate_options(add_command("validate", validate, "check programs or plans"))
    summary = "print the listing of a program or plan"
    add_argument = add_command("show", _print_listing, summary, file_kind="program or plan")
    add_argument("--optimized", action="store_true", help="print programs after optimization")
    summary = "print a program's WGSL, for any WebGPU implementation"
    add_argument = add_command("lower", _lower_program, summary, file_kind="program")
    add_argument("-o", "--output", type=Path, metavar="FILE", help="write the WGSL here instead")
    add_argument(
        "--manifest", type=Path, metavar="FILE", help="also write what a host must bind, as JSON"
    )
    summary = "run a program or plan on .npy or raw files"
    add_argument = add_command("run", _run_file, summary, file_kind="program or plan")
    add_argument(
        "-w",
        "--workgroups",
        type=_parse_counts,
        metavar="X[,Y[,Z]]",
        help="the grid, which a program requires",
    )
    add_repeatable = partial(
        add_argument, action="append", default=[], type=_parse_name_value, metavar="NAME=FILE"
    )
    add_repeatable("-i", "--input", help="a buffer's contents: .npy, or else the raw elements")
    add_repeatable(
        "-s",
        "--size",
        type=_parse_buffer_size,
        metavar="NAME=N[,N...]",
        help="a buffer that starts as zeros",
    )
    add_repeatable("-o", "--output", help="where to write a result; the others are printed")
    add_argument("--backend", help="a name, module:attribute or exec:COMMAND")
    add_command("devices", _print_devices, "list the devices, default first")
    add_command("adapters", _print_adapters, "list the adapters, best first")
    add_command("ops", _print_ops, "list the library's ops")
    add_argument = add_command("cache", run_cache_command, "inspect or clear the disk cache")
    add_argument("action", choices=ACTIONS)
    summary = "search files with literals, regexes, detectors or rules"
    add_scan_options(add_command("scan", run_scan, summary, error_status=EXIT_ERROR))
    return root_parser


def _parse_counts(text: str) -> tuple[int, ...]:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise argparse.ArgumentTypeError(
            f"expected comma-separated non-negative integers, not {text!r}"
        )
    return tuple(map(int, text.split(",")))


def _parse_name_value(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def _parse_buffer_size(text: str) -> tuple[str, int | tuple[int, ...]]:
    name, value = _parse_name_value(text)
    counts = _parse_counts(value)
    return name, counts[0] if len(counts) == 1 else counts


def _load_file(options: argparse.Namespace) -> Program | Plan:
    return load_program_or_plan(read_file(options.file), iter_installed_ops())


def _print_listing(options: argparse.Namespace) -> None:
    document = _load_file(options)
    if options.optimized and isinstance(document, Plan):
        programs = tuple(map(api.optimize, document.programs))
        document = document.model_copy(update={"programs": programs})
    elif options.optimized and isinstance(document, Program):
        document = api.optimize(document)
    print(escape_control_characters(str(document)))


def _lower_program(options: argparse.Namespace) -> None:
    paths = {"--manifest": options.manifest, "-o": options.output}
    check_outputs(
        [(option, path) for option, path in paths.items() if path],
        protected_inputs=[("the program", options.file)],
        uses_stdout=not options.output,
    )
    program = _load_file(options)
    if isinstance(program, Plan):
        cause = f"{options.file!r} is a plan, and `vyre lower` takes a program"
        raise ArgumentError(cause, "save one of its `programs` as a file")
    shader = api.compile_portable_shader(program)
    if options.manifest:
        write_file(options.manifest, json.dumps(shader.build_manifest(), indent=1).encode())
    if options.output:
        write_file(options.output, shader.wgsl.encode())
    else:
        sys.stdout.write(shader.wgsl)


def _run_file(options: argparse.Namespace) -> None:
    document = _load_file(options)
    buffers = {buffer.name: buffer for buffer in document.buffers}
    run: Callable[..., dict[str, Any]]
    if isinstance(document, Plan):
        if options.workgroups:
            options.parser.error("a plan sets its own grids, so omit -w/--workgroups")
        kind = "plan"
        result_names = list(document.outputs)
        run = partial(api.run_plan, document)
    else:
        if not options.workgroups:
            options.parser.error("-w/--workgroups is required for a program")
        kind = "program"
        result_names = [name for name in buffers if buffers[name].access is Access.READ_WRITE]
        run = partial(api.run, document, workgroups=options.workgroups)
    for name, _ in options.output:
        if name not in result_names:
            cause = f"{name!r} is not an output of the {kind}"
            raise ArgumentError(cause, f"name one of {result_names}")
    printed_names = set(result_names) - {name for name, _ in options.output}
    check_outputs(
        [(f"the output for {name!r}", path) for name, path in options.output],
        protected_inputs=[(f"the {kind}", options.file)],
        uses_stdout=bool(printed_names),
    )
    inputs = {
        name: _read_input_file(Path(file), buffers[name]) if name in buffers else None
        for name, file in options.input
    }
    with _open_backend(options.backend) as backend:
        results = run(inputs, sizes=dict(options.size), backend=backend)
    for name, array in results.items():
        if name in printed_names:
            print(escape_control_characters(f"{name}: {array}"))
    for name, path in options.output:
        if path.lower().endswith(".npy"):
            np.save(saved := io.BytesIO(), results[name])
            write_file(path, saved.getvalue())
        else:
            write_file(path, results[name].tobytes())


def _open_backend(specifier: str | None) -> AbstractContextManager[Backend | None]:
    if not specifier:
        return nullcontext()
    sys.path.append(str(Path.cwd()))  # as `python -m` does, for `module:attribute`
    return open_backend(specifier)


def _read_input_file(path: Path, buffer: Buffer) -> NDArray[Any]:
    """Return the contents of `buffer` from `path`: a .npy file, or else raw host-order elements."""
    dtype = DTYPES[get_stored_type(buffer.element)]
    try:
        if path.suffix.lower() == ".npy":
            # Memory-map, so that a header cannot claim more data than the file holds. Then copy,
            # because Windows cannot replace a mapped file with an output.
            array = np.array(np.lib.format.open_memmap(path, "r"))
            # NumPy saves a dtype that is not built in, such as bfloat16, as void bytes.
            return array.view(dtype) if array.dtype == "V2" and dtype.name == "bfloat16" else array
        if isinstance(buffer.element, Tensor) and buffer.element.rank > 1:
            raise ValueError("a raw file cannot give the shape of a tensor with rank above 1")
        data = path.read_bytes()
        if data.startswith(np.lib.format.MAGIC_PREFIX) and dtype != np.uint8:
            raise ValueError("it is in NumPy's format, so name it .npy")
        return np.frombuffer(data, dtype).reshape(get_host_shape(buffer.element, -1))
    except (OSError, ValueError, OverflowError, EOFError, SyntaxError, TokenError) as error:
        reason = getattr(error, "strerror", None) or error
        cause = f"cannot read {str(path)!r} as {buffer.element}: {reason}"
        raise VyreError(
            cause, "pass a .npy file, or a raw file with a whole number of elements"
        ) from None


def _print_devices(_: argparse.Namespace) -> None:
    devices = find_devices()
    if not devices:
        get_context()  # raises the error that names the driver to install
    for device in devices:
        print(escape_control_characters(f"{device.name}  {device.description}"))


def _print_adapters(_: argparse.Namespace) -> None:
    for adapter in find_adapters(""):
        print(escape_control_characters(f"{adapter.index}: {adapter} ({adapter.kind})"))


def _print_ops(_: argparse.Namespace) -> None:
    from vyre.ops.kit.family import format_declaration  # no other command needs the library

    for op in iter_installed_ops():
        print(escape_control_characters(f"{format_declaration(op)}\n    {op.summary}"))
