"""Tests each way to install the last commit, in an empty environment outside the checkout.

It builds the source archives, and the wheels from those. Unrecognized arguments go to
`vyre-conform run`, and replace the default options that keep that run short.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MODULES = {"vyre-spec": "vyre_spec", "vyre-core": "vyre", "vyre-conform": "vyre_conform"}
SPEC, CORE, CONFORM = ALL = tuple(MODULES)
SHORT_RUN_OPTIONS = ["--suites", "cases", "programs", "--programs", "10", "--jobs", "1"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
NO_DRIVER_ENVIRONMENT = {
    name: value for name, value in ENVIRONMENT.items() if not name.startswith("VYRE_")
} | dict.fromkeys(("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"), "none")
"""It hides Vulkan's and OpenGL's drivers. Metal and D3D12 cannot be hidden."""
LIST_CONTENTS_SCRIPT = """
import importlib.metadata, importlib.util, sys
for name in sys.argv[1:]:
    print(*importlib.metadata.files(name), sep="\\n")
names = "numpy", "wgpu", "llvmlite", "vyre", "vyre_conform"
print(*filter(importlib.util.find_spec, names), sep="\\n")
"""


def run_command(*argv, cwd, environment=ENVIRONMENT):
    process = subprocess.run(argv, cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    assert not process.returncode, f"{' '.join(map(str, argv))}\n{process.stdout}{process.stderr}"
    return process.stdout


def create_venv(directory):
    """Create a virtual environment in `directory`, and return the directory of its executables."""
    venv.create(directory, symlinks=os.name != "nt")
    return directory / ("Scripts" if os.name == "nt" else "bin")


def list_install_methods(clone, archives):
    """Return, by method name, the installer's arguments and the packages that it must install.

    `clone` is a checkout of the repository, and `archives` the directory of built distributions.
    """
    url = f"git+{clone.as_uri()}"
    spec, core, conform = (f"{url}#subdirectory=packages/{name}" for name in ALL)
    return {
        "wheels": (list(archives.glob("*.whl")), ALL),
        "source archives": (list(archives.glob("*.tar.gz")), ALL),
        "directory": (["."], ALL),
        "directory with an extra": ([".[sign]"], ALL),
        "git": ([url], ALL),
        "git with an extra": ([f"vyre-workspace[sign] @ {url}"], ALL),
        "spec alone": ([spec], (SPEC,)),
        "spec and core": ([spec, core], (SPEC, CORE)),
        "spec and conform": ([spec, conform], (SPEC, CONFORM)),
        "spec and conform directories with an extra": (
            [f"./packages/{SPEC}", f"./packages/{CONFORM}[sign]"],
            (SPEC, CONFORM),
        ),
    }


def check_contents(bin_path, packages, clone):
    installed = set(
        run_command(
            bin_path / "python", "-c", LIST_CONTENTS_SCRIPT, *packages, cwd=bin_path
        ).splitlines()
    )
    for name in packages:
        tracked = run_command("git", "ls-files", cwd=clone / "packages" / name / "src").splitlines()
        missing = {*tracked, f"{MODULES[name]}/py.typed"} - installed
        assert not missing, f"{name} was installed without the files {missing}"
    excluded = {MODULES[name] for name in ALL if name not in packages}
    excluded |= {"wgpu", "llvmlite"} if CORE not in packages else set()
    excluded |= {"numpy"} if packages == (SPEC,) else set()
    assert not excluded & installed, f"installing {packages} also installed {excluded & installed}"


def check_readme_without_driver(python, readme_path, directory):
    """Run the first example of `readme_path` with the interpreter `python` and no graphics driver.

    The script is written to `directory`. Its kernel also runs on the reference.
    """
    source = re.search("```python\n(.*?)```", readme_path.read_text("utf-8"), re.DOTALL)[1]
    (directory / "readme.py").write_text(source, "utf-8")
    run_command(python, "readme.py", cwd=directory, environment=NO_DRIVER_ENVIRONMENT)


def check_basic_usage(bin_path, packages, examples, conform_options):
    """Run the first commands that a user of `packages` would run, and return a summary line.

    `bin_path` is the virtual environment's script directory, and `examples` the directory of
    examples. `conform_options` go to `vyre-conform run`.
    """
    directory = bin_path.parent
    python = bin_path / "python"
    program = run_command(python, examples / "tiny_front_end.py", "x dup mul", cwd=directory)
    (directory / "square.json").write_text(program, "utf-8")
    run_command(python, "-m", "vyre_spec", "validate", "square.json", cwd=directory)
    if CORE in packages:
        assert "@compute" in run_command(bin_path / "vyre", "lower", "square.json", cwd=directory)
        assert "string.prefix_brace" in run_command(bin_path / "vyre", "ops", cwd=directory)
        output = run_command(
            python, examples / "saxpy.py", cwd=directory, environment=NO_DRIVER_ENVIRONMENT
        )
        assert "bit for bit" in output
    if packages == ALL:
        check_readme_without_driver(python, examples.parent / "README.md", directory)
    if CONFORM not in packages:
        return "ok"
    if CORE not in packages:
        backend = f'exec:node "{examples / "u32_backend.mjs"}"'
        conform_options = ["--backend", backend, *conform_options]
    conform = bin_path / "vyre-conform"
    report = run_command(conform, "run", "--report", "c.json", *conform_options, cwd=directory)
    run_command(conform, "verify", "c.json", cwd=directory)
    return report.splitlines()[-1]


def check_installs(temp_directory, pattern, conform_options):
    """Yield whether each install whose name matches `pattern` passed.

    The clone and the virtual environments are created in `temp_directory`. `conform_options` go to
    `vyre-conform run`.
    """
    clone = temp_directory / "a clone"
    archives = temp_directory / "dist"
    tools = create_venv(temp_directory / "tools")
    pip = sys.executable, "-m", "pip", "--python"
    run_command("git", "clone", ROOT, clone, cwd=temp_directory)
    run_command(*pip, tools / "python", "install", "build", "pip", "uv", cwd=temp_directory)
    for name in ALL:
        run_command(tools / "python", "-m", "build", "-o", archives, f"packages/{name}", cwd=clone)
    installers = {
        "pip": lambda python: (tools / "pip", "--python", python, "install", "--no-compile"),
        "uv": lambda python: (tools / "uv", "pip", "install", "--python", python),
    }
    for installer, install in installers.items():
        for method, (requirements, packages) in list_install_methods(clone, archives).items():
            if not re.search(pattern, name := f"{installer}, {method}"):
                continue
            with tempfile.TemporaryDirectory(dir=temp_directory) as directory:
                bin_path = create_venv(Path(directory))
                start = time.monotonic()
                passed = True
                try:
                    run_command(*install(bin_path / "python"), *requirements, cwd=clone)
                    check_contents(bin_path, packages, clone)
                    if "extra" in method:
                        run_command(bin_path / "python", "-c", "import cryptography", cwd=bin_path)
                    summary = check_basic_usage(
                        bin_path, packages, clone / "examples", conform_options
                    )
                except AssertionError as error:
                    summary = f"FAILED: {error}"
                    passed = False
            print(f"{name} ({time.monotonic() - start:.0f} s): {summary}", flush=True)
            yield passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="selects installs by name")
    options, conform_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        results = list(
            check_installs(Path(temp_directory), options.only, conform_options or SHORT_RUN_OPTIONS)
        )
    print(f"{len(results)} installs; {results.count(False)} failed")
    sys.exit(not results or not all(results))
