"""The C allocator's settings, for work that takes and frees the same large arrays again and again."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and every step then faults their pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, -1)
        libc.mallopt(mmap_max, 0)
