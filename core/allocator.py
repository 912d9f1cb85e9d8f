"""Settings of glibc's allocator that suit training, which allocates and frees the same large arrays at each step."""

import ctypes
import os
import platform
import sys

# The first two turn off glibc's caches of small chunks. Cached chunks lie between freed tensors and stop their memory
# from being merged, which grows the heap by a seventh. The third turns on huge pages, which make a training step of a
# large model about 5% faster.
TUNABLES = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0:glibc.malloc.hugetlb=1"
# Parameters of mallopt, from malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


def keep_freed_memory() -> None:
    """Stop glibc from returning freed blocks to the system, which makes every step fault their pages in again."""
    if _has_glibc():
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
        libc.mallopt(M_MMAP_MAX, 0)


def restart_tuned() -> None:
    """Restart this process with `GLIBC_TUNABLES` set, because glibc reads that variable only at start-up.

    Nothing happens if the user has set it, or if prelingual is running inside another program.
    """
    arguments = sys.argv[1:]
    is_whole_process = sys.orig_argv[-len(arguments) :] == arguments  # false under %run in a notebook
    if is_whole_process and "GLIBC_TUNABLES" not in os.environ and _has_glibc():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"GLIBC_TUNABLES": TUNABLES})


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
