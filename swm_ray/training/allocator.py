"""Memory that one update frees is kept for the next."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # glibc's numbers for these options


def keep_freed_memory() -> None:
    """For the rest of this process, which then stays at its largest size.

    glibc hands each large tensor back to the kernel, and the next one is faulted in and zeroed
    page by page. Other allocators have no such options, and are left as they are.
    """
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_MMAP_MAX, 0)
        set_option(_TRIM_THRESHOLD, -1)
