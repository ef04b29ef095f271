import signal
import subprocess
import sys

import pytest

from vyre_conform import cli
from vyre_conform.campaign.selection import select_jobs
from vyre_conform.suites import SUITES, Settings

BACKENDS = '''
import itertools, os, pathlib, signal, time
import vyre_spec
from vyre_conform import reference

class Rewriting:
    """Runs the reference on the program, with `old` replaced by `new` in its JSON."""
    name = "rewriting"
    def __init__(self, old, new):
        self.old = old
        self.new = new
    def run(self, program, inputs, *, sizes, workgroups):
        text = vyre_spec.dumps(program).replace(self.old, self.new)
        return reference.run(vyre_spec.loads(text), inputs, sizes=sizes, workgroups=workgroups)

class Misbehaving:
    name = "misbehaving"
    def __init__(self, action, trigger="", **attributes):
        self.action = action
        self.trigger = trigger
        vars(self).update(attributes)
    def run(self, program, inputs, **options):
        out = reference.run(program, inputs, **options)
        return self.action(inputs, out) if self.trigger in vyre_spec.dumps(program) else out

def raise_limit_error(*_):
    raise vyre_spec.LimitError("limit exceeded", "use a smaller program")

def raise_markup_error(*_):
    raise ValueError("<script>alert(1)</script> ]]> \\x00\\x1b \\ud800 &amp;")

class Unfinished:
    """Raises NotImplementedError, or IndexError for a program without statements."""
    name = "unfinished"
    def run(self, program, inputs, **options):
        raise NotImplementedError(program.entry[0].kind)

def kill_once(get_pid):
    """Return an action that kills process `get_pid()` after 10 runs, once across all backends."""
    runs = itertools.count()
    def kill_process(_, out):
        if next(runs) == 10 and not os.path.exists("killed"):
            pathlib.Path("killed").touch()
            os.kill(get_pid(), signal.SIGKILL)
        return out
    return kill_process

class Blocking(Rewriting):
    """Counts its runs in the file `runs`, and blocks on `reverse_bits` while `gate` exists."""
    def run(self, program, *arguments, **options):
        with open("runs", "a") as file:
            file.write(".")
        while os.path.exists("gate") and '"reverse_bits"' in vyre_spec.dumps(program):
            pathlib.Path("waiting").touch()
            time.sleep(0.05)
        return super().run(program, *arguments, **options)

shl_as_shr = Rewriting('"op":"shl"', '"op":"shr"')
breaks_on_continue = Rewriting('"kind":"continue"', '"kind":"break"')
crashes = Misbehaving(lambda *_: os.abort())
crashes_on_clz = Misbehaving(lambda *_: os.abort(), '"clz"')
hangs = Misbehaving(lambda *_: time.sleep(60))
hangs_on_clz = Misbehaving(lambda *_: time.sleep(60), '"clz"')
raises = Misbehaving(lambda *_: 1 / 0)
exits = Misbehaving(lambda *_: exit(0))
omits_outputs = Misbehaving(lambda *_: {})
garbage = Misbehaving(lambda *_: 7)
widens = Misbehaving(lambda _, out: {"out": out["out"].astype("u8")})
modifies_input = Misbehaving(lambda inputs, out: inputs["a"].fill(0) or out)
prints = Misbehaving(lambda _, out: print("hello") or out)
skips_everything = Misbehaving(raise_limit_error, types=(), features=())
only_core = Misbehaving(lambda _, out: out, types=(), features=())
marked_up = Misbehaving(
    raise_markup_error, name="<b>&\\x07", describe=lambda: {"driver": "</td><script>"}
)
kills_its_worker = Misbehaving(kill_once(os.getppid))
is_killed = Misbehaving(kill_once(os.getpid))
correct = Misbehaving(lambda _, out: out)
blocks_on_file = Blocking('"op":"shl"', '"op":"shr"')
'''


@pytest.fixture
def conform(tmp_path, monkeypatch, capfd):
    """Return a function that runs `vyre-conform` in `tmp_path`, which has the `wrong` backends.

    It calls `cli.main`, whose workers and backends are subprocesses as usual. Its attributes
    `start` and `run_subprocess` run the command itself in a subprocess too.
    """

    def start_command(*arguments, **options):
        argv = [sys.executable, "-m", "vyre_conform", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(argv, text=True, errors="replace", **pipes, **options)

    def run_subprocess(*arguments):
        with start_command(*arguments) as process:
            output = process.stdout.read()
        assert "Traceback" not in output
        return process.returncode, output

    def run_command(*arguments):
        try:
            status = cli.main(list(map(str, arguments)))
        except SystemExit as system_exit:
            status = system_exit.code
        stdout, stderr = capfd.readouterr()
        assert "Traceback" not in stderr + stdout
        return status, stderr + stdout

    (tmp_path / "wrong.py").write_text(BACKENDS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    run_command.start = start_command
    run_command.run_subprocess = run_subprocess
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    yield run_command
    signal.signal(signal.SIGTERM, sigterm_handler)


@pytest.fixture
def sample_jobs():
    """Return a function that gives the `-k` options for every `stride`th job of each suite."""

    def list_options(stride):
        jobs_by_suite = (list(select_jobs([suite], Settings())) for suite in SUITES)
        return [f"-k{job.id}" for jobs in jobs_by_suite for job in jobs[::stride]]

    return list_options
