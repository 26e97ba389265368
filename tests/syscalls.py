"""System calls for the mount tests that Python lacks, or wraps in a way that hides what they are after."""

import ctypes
import ctypes.util
import mmap
import os
import struct
from contextlib import contextmanager

LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.mmap.restype = ctypes.c_ssize_t
LIBAIO = ctypes.CDLL(ctypes.util.find_library("aio"))  # fio depends on it
IOCB_CMD_PWRITE = 1
MS_SYNC = 4


def checked(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@contextmanager
def opened(path, flags=os.O_RDWR | os.O_CREAT):
    file = os.open(path, flags, 0o644)
    try:
        yield file
    finally:
        os.close(file)


def fallocate(file, mode, offset, length):
    checked(LIBC.fallocate64(file, mode, ctypes.c_int64(offset), ctypes.c_int64(length)))


class Mapping:
    """A shared mapping of a whole file. Python's own keeps a descriptor, whose closing writes the dirty pages back."""

    def __init__(self, file):
        self.size = ctypes.c_size_t(os.fstat(file).st_size)
        access = mmap.PROT_READ | mmap.PROT_WRITE
        self.address = checked(LIBC.mmap(None, self.size, access, mmap.MAP_SHARED, file, ctypes.c_long(0)))

    def store(self, offset, data):
        ctypes.memmove(self.address + offset, data, len(data))

    def sync(self):
        checked(LIBC.msync(ctypes.c_void_p(self.address), self.size, MS_SYNC))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        checked(LIBC.munmap(ctypes.c_void_p(self.address), self.size))


def mapped(path, size=None):
    """A Mapping whose descriptor is closed already. With `size` the file is first made, or truncated to that."""
    with opened(path) as file:
        if size is not None:
            os.ftruncate(file, size)
        return Mapping(file)


def aligned(data):
    buffer = mmap.mmap(-1, len(data))
    buffer.write(data)
    return buffer


class AsyncWriter:
    """Writes through libaio."""

    def __init__(self, depth=64):
        self.context = ctypes.c_void_p()
        assert LIBAIO.io_setup(depth, ctypes.byref(self.context)) == 0

    def write(self, file, pieces, flags=0):
        """Submits all of {offset: data} at once, with these RWF_ flags. Returns {offset: bytes written or -errno}."""
        buffers = {offset: aligned(data) for offset, data in pieces.items()}
        blocks = []
        for offset, buffer in buffers.items():
            address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
            fields = (offset, 0, flags, IOCB_CMD_PWRITE, 0, file, address, len(buffer), offset)
            blocks.append(ctypes.create_string_buffer(struct.pack("<QIIHhIQQq16x", *fields)))
        count = ctypes.c_long(len(blocks))
        pointers = (ctypes.c_void_p * len(blocks))(*map(ctypes.addressof, blocks))
        assert LIBAIO.io_submit(self.context, count, pointers) == len(blocks)
        events = ctypes.create_string_buffer(32 * len(blocks))
        assert LIBAIO.io_getevents(self.context, count, count, events, None) == len(blocks)
        return dict(struct.iter_unpack("<Q8xq8x", events.raw))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        LIBAIO.io_destroy(self.context)
