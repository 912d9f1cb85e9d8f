"""The C allocator's settings, for work that takes and frees the same large arrays again and again."""

import ctypes
import os
import platform
import sys

# The small chunks that glibc caches lie between freed tensors and keep them from joining, so the heap grows by a
# seventh. Huge pages make a large model's step a twentieth faster.
TUNABLES = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0:glibc.malloc.hugetlb=1"


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and every step then faults their pages in again."""
    if _has_glibc():
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, -1)
        libc.mallopt(mmap_max, 0)


def restart_tuned() -> None:
    """Start this process over with the settings that glibc reads only at the start, unless the user has their own."""
    arguments = sys.argv[1:]
    is_whole_process = sys.orig_argv[-len(arguments) :] == arguments  # and not, say, %run in a notebook
    if is_whole_process and "GLIBC_TUNABLES" not in os.environ and _has_glibc():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"GLIBC_TUNABLES": TUNABLES})


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
