"""The process's one thread pool, and the instruction set that newly made kernel calls use."""

from cpython.pycapsule cimport PyCapsule_New

from caffelite.errors import LimitError, UsageError


cdef extern from "runtime/isa.h":
    enum: THREAD_LIMIT "MAX_THREADS"
    enum Isa "isa":
        ISA_BASELINE
    struct Runtime "runtime":
        void *parallel_for
        void *thread_count
        Isa isa
        void *shared_scratch
    bint isa_is_supported(Isa isa)
    unsigned cpu_features()
    bint cpu_is_amd()
    unsigned features_within(Isa isa)

cdef extern from "runtime/thread_state.h":
    void *reserve_shared_scratch(size_t bytes)

cdef extern from "runtime/pool.h":
    bint pool_init()
    void pool_resize(int threads)
    int pool_size()
    int pool_run()

cdef tuple ISA_NAMES = ("baseline", "avx2", "avx512", "neon")  # In the order of `enum isa`.
cdef unsigned features = cpu_features()  # Asking a virtual machine is slow.
MAX_THREADS = THREAD_LIMIT

if not pool_init():
    raise LimitError("there is no memory left to set up the thread pool")

cdef Runtime shared = Runtime(
    <void *>pool_run, <void *>pool_size, ISA_BASELINE, <void *>reserve_shared_scratch
)
_capsule = PyCapsule_New(&shared, b"caffelite._kernels.runtime._capsule", NULL)


def set_num_threads(count):
    """Let `count` threads, the caller among them, work on each kernel call."""
    if not 1 <= count <= MAX_THREADS:
        raise UsageError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count}")
    pool_resize(count)


def num_threads():
    return pool_size()


def supported_isas():
    """The instruction sets that were built and that this CPU runs, slowest first."""
    return [name for number, name in enumerate(ISA_NAMES) if isa_is_supported(<Isa>number)]


def set_isa(name):
    """Choose the instruction set of calls made from now on. Existing calls keep theirs."""
    if name not in supported_isas():
        raise UsageError(
            f'instruction set "{name}" is not available here; '
            f"choose one of: {', '.join(supported_isas())}"
        )
    shared.isa = <Isa><int>ISA_NAMES.index(name)


def isa():
    return ISA_NAMES[<int>shared.isa]


def feature_bits():
    """Those of `enum feature` that this CPU has and the chosen instruction set allows."""
    return features & features_within(shared.isa)


def is_amd():
    return cpu_is_amd()
