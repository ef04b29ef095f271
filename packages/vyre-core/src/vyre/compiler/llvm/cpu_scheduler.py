"""Emits the native thread pool that runs the tasks of a CPU kernel.

`run_launch` starts on the calling thread, with the GIL held. Once the launch proves long, it
*shares* it: it releases the GIL, and publishes the job in the pool. Each thread then claims chunks
of tasks from one counter. The caller never waits for a worker to wake, only for those that joined.

Threads and locks come from CPython's stable ABI, so the same code serves every operating system.
"""

from enum import IntEnum

from vyre.compiler.llvm.assembly import (
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    FunctionBuilder,
    LlvmType,
    Module,
    Register,
    make_constant,
)
from vyre.compiler.llvm.cpu_abi import (
    CACHE_LINE_BYTES,
    POLL_INTERVAL,
    PYTHON_FUNCTIONS,
    SHARING_COST,
    ArgumentWord,
    LaunchFailure,
    PoolWord,
    ThreadWord,
    WorkerWord,
)
from vyre.compiler.llvm.target import LlvmTarget

_SPIN_COUNT = 1 << 12
"""A thread polls this often, for about 100 µs, before it sleeps."""
_SLEEP_MICROSECONDS = 50
_SLEEPS_PER_SIGNAL_CHECK = 128
_WAKE_FAN_OUT = 4
_DEFAULT_MXCSR = 0x1F80


class _JobWord(IntEnum):
    """The words of a job, which lives on the caller's stack."""

    ARGUMENTS = 0
    SCALARS = 1
    STATUS = 2
    POOL = 3
    PYTHON_THREAD = 4
    """The caller's thread state once it has released the GIL, and zero until then."""
    IS_PUBLISHED = 5
    FAILURE = 6
    NEXT_TASK = 16
    """It has a cache line to itself."""
    COUNT = 24


_THREAD_JOB = len(ThreadWord)
_THREAD_IS_CALLER = _THREAD_JOB + 1


class _WorkerState(IntEnum):
    UNSTARTED = 0
    AWAKE = 1
    ASLEEP = 2


class _SchedulerFunction(FunctionBuilder):
    """Adds accesses to arrays of 64-bit words, and calls of CPython."""

    def load_word(self, words: Register, index: int, type_: LlvmType = I64) -> Register:
        """Load word `index` of `words` as `type_`. Like every access here, it is atomic."""
        address = self.offset(words, index, 8)
        return self.emit(type_, f"load atomic {type_}, {address} seq_cst, align 8")

    def store_word(self, words: Register, index: int, value: Register | int) -> None:
        value = make_constant(I64, value) if isinstance(value, int) else value
        self.emit(VOID, f"store atomic {value}, {self.offset(words, index, 8)} release, align 8")

    def update_word(
        self, operation: str, words: Register, index: int, value: Register | int
    ) -> Register:
        """Apply the atomic `operation` with `value` to `words[index]`, and return the old value."""
        value = make_constant(I64, value) if isinstance(value, int) else value
        address = self.offset(words, index, 8)
        return self.emit(value.type, f"atomicrmw {operation} {address}, {value} seq_cst")

    def test_equal(self, value: Register, expected: Register | int) -> Register:
        return self.compare("icmp eq", value, expected)

    def test_unequal(self, value: Register, expected: Register | int) -> Register:
        return self.compare("icmp ne", value, expected)


def build_scheduler(target: LlvmTarget) -> str:
    """Return the assembly of the scheduler for `target`."""
    module = Module()
    for name, (result_type, parameter_types) in PYTHON_FUNCTIONS.items():
        module.definitions[name] = f"declare {result_type} @{name}({parameter_types})"
    _define_float_mode_functions(module, target)
    _define_wake_children(_SchedulerFunction(module))
    _define_run_worker(_SchedulerFunction(module), target)
    _define_share_job(_SchedulerFunction(module))
    _define_check_signals(_SchedulerFunction(module))
    _define_poll(_SchedulerFunction(module))
    _define_run_tasks(_SchedulerFunction(module))
    _define_run_launch(_SchedulerFunction(module), target)
    return str(module)


def _define_float_mode_functions(module: Module, target: LlvmTarget) -> None:
    """Define `reset_float_mode` and `restore_float_mode` in `module`, for the CPU of `target`.

    The first selects IEEE 754's defaults, and returns the old mode for the second.
    """
    b = FunctionBuilder(module)
    mode = b.add_parameter(I64)
    if target.is_x86:
        b.call(VOID, "@llvm.x86.sse.ldmxcsr", b.spill(b.convert("trunc", mode, "i32")))
    else:
        b.call(VOID, "@llvm.aarch64.set.fpcr", mode)
    b.define("restore_float_mode", None, "noinline", linkage="external")

    b = FunctionBuilder(module)
    if target.is_x86:
        slot = b.allocate(I32)
        b.call(VOID, "@llvm.x86.sse.stmxcsr", slot)
        mode = b.convert("zext", b.load(I32, slot), "i64")
    else:
        mode = b.call(I64, "@llvm.aarch64.get.fpcr")
    b.call(VOID, "@restore_float_mode", make_constant(I64, _DEFAULT_MXCSR if target.is_x86 else 0))
    b.define("reset_float_mode", mode, "noinline", linkage="external")


def _emit_pause(b: _SchedulerFunction, target: LlvmTarget) -> None:
    if target.is_x86:
        b.call(VOID, "@llvm.x86.sse2.pause")
    else:
        b.call(VOID, "@llvm.aarch64.isb", "i32 15")


def _define_wake_children(b: _SchedulerFunction) -> None:
    """Define `wake_children(pool, index, thread_count)`. The threads wake each other as a tree."""
    pool, index, thread_count = map(b.add_parameter, (PTR, I64, I64))
    first = b.apply("add", b.apply("mul", index, _WAKE_FAN_OUT), 1)
    end = b.minimum(b.apply("add", first, _WAKE_FAN_OUT), thread_count)
    with b.for_range(first, end) as child:
        worker = b.offset(b.offset(pool, PoolWord.WORKERS, 8), child, 8 * WorkerWord.COUNT)
        state = b.update_word("xchg", worker, WorkerWord.STATE, _WorkerState.AWAKE)
        with b.if_(b.test_equal(state, _WorkerState.ASLEEP)):
            b.call(VOID, "@PyThread_release_lock", b.load_word(worker, WorkerWord.LOCK, PTR))
        with b.if_(b.test_equal(state, _WorkerState.UNSTARTED)):
            # If the thread cannot be started, the others do its share.
            b.store_word(worker, WorkerWord.POOL, pool)
            b.store_word(worker, WorkerWord.INDEX, child)
            b.call(I32, "@PyThread_start_new_thread", "ptr @run_worker", worker)
    b.define("wake_children", None, "noinline")


def _emit_held_lock(b: _SchedulerFunction) -> Register:
    """Return a new lock that is already held, so that to acquire it is to sleep, or null."""
    lock = b.call(PTR, "@PyThread_allocate_lock")
    with b.if_(b.test_unequal(lock, NULL)):
        b.call(I32, "@PyThread_acquire_lock", lock, "i32 1")
    return lock


def _define_run_worker(b: _SchedulerFunction, target: LlvmTarget) -> None:
    """Define `run_worker(worker)` for `target`. It joins each job that is published, forever."""
    worker = b.add_parameter(PTR)
    pool = b.load_word(worker, WorkerWord.POOL, PTR)
    index = b.load_word(worker, WorkerWord.INDEX)
    lock = _emit_held_lock(b)
    b.return_if(b.test_equal(lock, NULL))
    b.store_word(worker, WorkerWord.LOCK, lock)
    seen_generation = b.allocate(I64)

    def has_new_job() -> Register:
        return b.test_unequal(b.load_word(pool, PoolWord.GENERATION), b.load(I64, seen_generation))

    with b.loop():
        b.store(b.load_word(pool, PoolWord.GENERATION), seen_generation)
        b.update_word("add", pool, PoolWord.JOINED_COUNT, 1)
        job = b.load_word(pool, PoolWord.JOB, PTR)
        with b.if_(b.test_unequal(job, NULL)):
            thread_count = b.load_word(
                b.load_word(job, _JobWord.ARGUMENTS, PTR), ArgumentWord.THREAD_COUNT
            )
            with b.if_(b.compare("icmp ult", index, thread_count)):
                b.call(VOID, "@wake_children", pool, index, thread_count)
                b.call(VOID, "@run_tasks", job, "i64 0")
        b.update_word("sub", pool, PoolWord.JOINED_COUNT, 1)

        resume = b.create_label()
        with b.for_range(make_constant(I64, 0), _SPIN_COUNT):
            b.jump_if(has_new_job(), resume)
            _emit_pause(b, target)
        b.update_word("xchg", worker, WorkerWord.STATE, _WorkerState.ASLEEP)
        with b.if_(has_new_job()):
            # Unless another thread has seen this one asleep, and so releases the lock, stay awake.
            state = b.update_word("xchg", worker, WorkerWord.STATE, _WorkerState.AWAKE)
            b.jump_if(b.test_equal(state, _WorkerState.ASLEEP), resume)
        b.call(I32, "@PyThread_acquire_lock", lock, "i32 1")
        b.start_block(resume)
    b.define("run_worker", None)


def _define_share_job(b: _SchedulerFunction) -> None:
    """Define `share_job(job)`. The pool is taken only if a signal handler makes this launch."""
    job = b.add_parameter(PTR)
    pool = b.load_word(job, _JobWord.POOL, PTR)
    b.store_word(job, _JobWord.PYTHON_THREAD, b.call(PTR, "@PyEval_SaveThread"))
    thread_count = b.load_word(b.load_word(job, _JobWord.ARGUMENTS, PTR), ArgumentWord.THREAD_COUNT)
    b.return_if(b.test_equal(thread_count, 1))
    b.return_if(b.test_unequal(b.load_word(pool, PoolWord.JOB, PTR), NULL))
    b.store_word(job, _JobWord.IS_PUBLISHED, 1)
    b.store_word(pool, PoolWord.JOB, job)
    b.update_word("add", pool, PoolWord.GENERATION, 1)
    b.call(VOID, "@wake_children", pool, "i64 0", thread_count)
    b.define("share_job", None)


def _define_check_signals(b: _SchedulerFunction) -> None:
    """Define `check_signals(job)`, which runs Python's handlers. An exception cancels `job`."""
    job = b.add_parameter(PTR)
    main_thread = b.load_word(b.load_word(job, _JobWord.POOL, PTR), PoolWord.MAIN_THREAD)
    this_thread = b.call(I32, "@PyThread_get_thread_ident")  # its low half
    b.return_if(b.test_unequal(this_thread, b.convert("trunc", main_thread, "i32")))
    b.return_if(b.test_unequal(b.load_word(job, _JobWord.FAILURE), 0))
    b.call(VOID, "@PyEval_RestoreThread", b.load_word(job, _JobWord.PYTHON_THREAD, PTR))
    with b.if_(b.test_unequal(b.call(I32, "@PyErr_CheckSignals"), 0)):
        b.store_word(job, _JobWord.FAILURE, LaunchFailure.INTERRUPTED)
    b.call(PTR, "@PyEval_SaveThread")
    b.define("check_signals", None, "noinline")


def _define_poll(b: _SchedulerFunction) -> None:
    """Define `poll(thread)`, as `ThreadWord.POLL` describes it."""
    thread = b.add_parameter(PTR)
    job = b.load_word(thread, _THREAD_JOB, PTR)
    with b.if_(b.test_unequal(b.load_word(thread, _THREAD_IS_CALLER), 0)):
        b.if_else(
            b.test_equal(b.load_word(job, _JobWord.PYTHON_THREAD), 0),
            lambda: b.call(VOID, "@share_job", job),
            lambda: b.call(VOID, "@check_signals", job),
        )
    is_running = b.test_equal(b.load_word(job, _JobWord.FAILURE), 0)
    b.define("poll", b.select(is_running, make_constant(I64, POLL_INTERVAL), -1), "noinline")


def _define_run_tasks(b: _SchedulerFunction) -> None:
    """Define `run_tasks(job, is_caller)`, which runs chunks of tasks until none is left."""
    job, is_caller = map(b.add_parameter, (PTR, I64))
    arguments = b.load_word(job, _JobWord.ARGUMENTS, PTR)
    task_count = b.load_word(arguments, ArgumentWord.TASK_COUNT)
    chunk_length = b.load_word(arguments, ArgumentWord.CHUNK_LENGTH)
    chunk_cost = b.apply("mul", chunk_length, b.load_word(arguments, ArgumentWord.TASK_COST))
    scratch_bytes = b.load_word(arguments, ArgumentWord.SCRATCH_BYTES)
    allocation = b.call(PTR, "@PyMem_RawMalloc", b.apply("add", scratch_bytes, CACHE_LINE_BYTES))
    with b.if_(b.test_equal(allocation, NULL)):
        with b.if_(b.test_unequal(is_caller, 0)):
            b.store_word(job, _JobWord.FAILURE, LaunchFailure.OUT_OF_MEMORY)
        b.emit_return()
    scratch = b.call(
        PTR, "@llvm.ptrmask", b.offset(allocation, CACHE_LINE_BYTES), f"i64 {-CACHE_LINE_BYTES}"
    )
    thread = b.allocate(I64, _THREAD_IS_CALLER + 1)
    b.store_word(thread, ThreadWord.FUEL, SHARING_COST)
    b.store_word(thread, ThreadWord.POLL, Register(PTR, "@poll"))
    b.store_word(thread, ThreadWord.SCRATCH, scratch)
    b.store_word(thread, _THREAD_JOB, job)
    b.store_word(thread, _THREAD_IS_CALLER, is_caller)
    float_mode = b.call(I64, "@reset_float_mode")
    with b.loop() as end:
        b.jump_if(b.test_unequal(b.load_word(job, _JobWord.FAILURE), 0), end)
        # This is also the fence for the previous chunk's nontemporal stores.
        first_task = b.update_word("add", job, _JobWord.NEXT_TASK, chunk_length)
        b.jump_if(b.compare("icmp uge", first_task, task_count), end)
        fuel = b.apply("sub", b.load_word(thread, ThreadWord.FUEL), chunk_cost)
        b.store_word(thread, ThreadWord.FUEL, fuel)
        with b.if_(b.compare("icmp slt", fuel, 0)):
            b.store_word(thread, ThreadWord.FUEL, b.call(I64, "@poll", thread))
        end_task = b.minimum(b.apply("add", first_task, chunk_length), task_count)
        pointers = [b.load_word(job, word, PTR) for word in (_JobWord.SCALARS, _JobWord.STATUS)]
        kernel = b.load_word(arguments, ArgumentWord.KERNEL, PTR)
        b.call(VOID, kernel.name, arguments, *pointers, thread, first_task, end_task)
    b.call(VOID, "@restore_float_mode", float_mode)
    b.call(VOID, "@PyMem_RawFree", allocation)
    b.define("run_tasks", None, "noinline")


def _define_run_launch(b: _SchedulerFunction, target: LlvmTarget) -> None:
    """Define `run_launch(pool, arguments, scalars, status)` for the CPU of `target`.

    It returns whether the launch failed.
    """
    pool, arguments, scalars, status = map(b.add_parameter, [PTR] * 4)
    job = b.allocate(I64, _JobWord.COUNT)
    b.fill_zero(job, 8 * _JobWord.COUNT)
    b.store_word(job, _JobWord.ARGUMENTS, arguments)
    b.store_word(job, _JobWord.SCALARS, scalars)
    b.store_word(job, _JobWord.STATUS, status)
    b.store_word(job, _JobWord.POOL, pool)
    with b.if_(b.test_unequal(b.load_word(arguments, ArgumentWord.IS_LONG), 0)):
        b.call(VOID, "@share_job", job)
    b.call(VOID, "@run_tasks", job, "i64 1")
    with b.if_(b.test_unequal(b.load_word(job, _JobWord.IS_PUBLISHED), 0)):
        b.update_word("xchg", pool, PoolWord.JOB, NULL)
        _emit_wait_for_workers(b, pool, job, target)
    python_thread = b.load_word(job, _JobWord.PYTHON_THREAD, PTR)
    with b.if_(b.test_unequal(python_thread, NULL)):
        b.call(VOID, "@PyEval_RestoreThread", python_thread)

    b.store(b.convert("trunc", b.load_word(job, _JobWord.FAILURE), "i32"), status)
    word_count = b.load_word(arguments, ArgumentWord.STATUS_WORD_COUNT)
    with b.for_range(make_constant(I64, 0), word_count) as index:
        word = b.load(I32, b.offset(status, index, 4))
        b.return_if(b.test_unequal(word, 0), make_constant(I32, 1))
    b.define("run_launch", make_constant(I32, 0), linkage="external")


def _emit_wait_for_workers(
    b: _SchedulerFunction, pool: Register, job: Register, target: LlvmTarget
) -> None:
    """Emit a wait until no worker of `pool` is in `job`, which keeps checking for signals.

    It first spins with the pause instruction of `target`, and then sleeps.
    """
    done = b.create_label()

    def test_idle() -> Register:
        return b.test_equal(b.load_word(pool, PoolWord.JOINED_COUNT), 0)

    with b.for_range(make_constant(I64, 0), 4 * _SPIN_COUNT):
        b.jump_if(test_idle(), done)
        _emit_pause(b, target)
    lock = _emit_held_lock(b)
    with b.loop() as end:
        with b.for_range(make_constant(I64, 0), _SLEEPS_PER_SIGNAL_CHECK):
            b.jump_if(test_idle(), end)
            with b.if_(b.test_unequal(lock, NULL)):
                timeout = f"i64 {_SLEEP_MICROSECONDS}"
                b.call(I32, "@PyThread_acquire_lock_timed", lock, timeout, "i32 0")
        b.call(VOID, "@check_signals", job)
    b.call(VOID, "@PyThread_free_lock", lock)
    b.start_block(done)
