"""Runs the WGSL and manifests of generated programs under Dawn, the WebGPU of Chrome.

Needs Node.js, the npm package `webgpu` in DIRECTORY, and a Vulkan driver that Dawn accepts,
which Mesa 22 is not: `npm install --prefix DIRECTORY webgpu`, then
`python ci/dawn.py DIRECTORY 1000`. Further arguments go to `vyre-conform run`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from vyre.array import to_array
from vyre.compiler.wgsl.shader import compile_shader
from vyre_conform.cli import main
from vyre_spec import BackendError, TrapError
from vyre_spec.arguments import bind, grid

HOST = (Path(__file__).parent.parent / "examples/webgpu_host.mjs").resolve().as_uri()
SERVER = """
import { createInterface } from "node:readline";
import { create, globals } from "webgpu";
const { run } = await import(process.argv[1]);
Object.assign(globalThis, globals);
globalThis.gpu = create([]);  // Dawn crashes if this is collected
const device = await (await gpu.requestAdapter()).requestDevice();
for await (const line of createInterface({ input: process.stdin })) {
  const { wgsl, manifest, workgroups, buffers } = JSON.parse(line);
  for (const array of Object.values(buffers)) array.data = Buffer.from(array.data, "hex");
  const toHex = ([name, data]) => [name, Buffer.from(data).toString("hex")];
  const reply = await run(device, wgsl, manifest, workgroups, buffers).then(
    (results) => ({ results: Object.fromEntries(Object.entries(results).map(toHex)) }),
    ({ message, value }) => ({ message, value }),
  );
  console.log("\\nreply " + JSON.stringify(reply));
}
process.exit();
"""


def get_storage_dtype(dtype):
    return np.dtype(np.uint32) if dtype.kind == "b" else dtype


class DawnBackend:
    name = "dawn"

    def __init__(self):
        argv = ["node", "--input-type=module", "--eval", SERVER, HOST]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.node = subprocess.Popen(argv, cwd=os.environ["DAWN_DIRECTORY"], text=True, **pipes)

    def run(self, program, inputs, *, sizes, workgroups):
        shader = compile_shader(program)
        arrays = {
            name: to_array(argument)
            for name, argument in bind(program.buffers, inputs, sizes).items()
        }
        request = {
            "wgsl": shader.wgsl,
            "manifest": shader.build_manifest(),
            "workgroups": grid(program, workgroups),
            "buffers": {
                name: {
                    "shape": a.shape,
                    "data": a.astype(get_storage_dtype(a.dtype)).tobytes().hex(),
                }
                for name, a in arrays.items()
            },
        }
        print(json.dumps(request), file=self.node.stdin, flush=True)
        # Dawn also prints its diagnostics to stdout.
        line = next(line for line in self.node.stdout if line.startswith("reply "))
        reply = json.loads(line.removeprefix("reply "))
        if "value" in reply:
            raise TrapError(reply["message"], reply["value"])
        if "message" in reply:
            raise BackendError(reply["message"], "fix the WGSL lowering")
        return {
            name: np.frombuffer(bytes.fromhex(data), get_storage_dtype(arrays[name].dtype))
            .astype(arrays[name].dtype)
            .reshape(arrays[name].shape)
            for name, data in reply["results"].items()
        }


if __name__ == "__main__":
    _, directory, program_count, *options = sys.argv
    os.environ |= {"DAWN_DIRECTORY": directory, "PYTHONPATH": str(Path(__file__).resolve().parent)}
    command = (
        "run",
        "--backend",
        "dawn:DawnBackend",
        "--suites",
        "constructs",
        "cases",
        "programs",
        "--programs",
        program_count,
    )
    sys.exit(main([*command, *options]))
