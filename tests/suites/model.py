"""Random changes to files on a mount, and a model of what those files may hold, also after a crash."""

import mmap
import os
from contextlib import contextmanager

import syscalls
from harness import KIB, MIB

BLOCK = 4 * KIB
UNSYNCED_MAX = 6
PUNCH_HOLE, ZERO_RANGE = 0x03, 0x11  # both with FALLOC_FL_KEEP_SIZE


@contextmanager
def opened(path, flags=os.O_RDWR):
    descriptor = os.open(path, flags, 0o644)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def first_stray_byte(actual, versions):
    """The offset of the first byte that none of the versions has there, or None. Each is padded with zeros."""
    for start in range(0, len(actual), BLOCK):
        block = actual[start : start + BLOCK]
        choices = [version[start : start + len(block)].ljust(len(block), b"\0") for version in versions]
        if block not in choices:
            for index, byte in enumerate(block):
                if all(choice[index] != byte for choice in choices):
                    return start + index
    return None


class File:
    """A name. `versions` are its contents at the last sync and after each change since; None means no such file.

    A change joins the list before it is made, since a crash may come at any moment.
    """

    def __init__(self, path):
        self.path, self.versions = path, [None]

    @property
    def data(self):
        return self.versions[-1]

    def mark_durable(self):
        del self.versions[:-1]

    def check(self, crashed=False):
        """After a crash each byte may be of any version, and what is found becomes the only version."""
        allowed = self.versions if crashed else [self.data]
        if self.path.name in os.listdir(self.path.parent):
            actual = self.path.read_bytes()
            present = [version for version in allowed if version is not None]
            sizes = [len(version) for version in present]
            assert sizes and min(sizes) <= len(actual) <= max(sizes), f"{self.path}: {len(actual)} bytes, not {sizes}"
            stray = None if actual in present else first_stray_byte(actual, present)
            assert stray is None, f"{self.path}: wrong data at {stray}: {actual[stray : stray + 16].hex()}"
        else:
            actual = None
            assert None in allowed, f"{self.path} is gone"
        if crashed:
            self.versions = [actual]


class Folder:
    """Files that one thread changes."""

    def __init__(self, path, dice, count, size_max):
        self.path, self.dice, self.size_max = path, dice, size_max
        self.files = [File(path / str(number)) for number in range(count)]
        path.mkdir()

    def step(self):
        """Makes one random call, and returns its name."""
        file = self.dice.choice(self.files)
        actions = [self.write, self.read] * 4 + [self.write_mapped, self.write_direct, self.sync, self.sync]
        actions += [self.truncate, self.zero, self.preallocate, self.read_whole, self.delete, self.rename]
        action = self.dice.choice(actions)
        if file.data is None:
            action = self.create
        elif len(file.versions) > UNSYNCED_MAX:
            action = self.sync
        action(file)
        return action.__name__

    def random_range(self, end):
        offset = self.dice.randrange(end + 1)
        return offset, self.dice.randint(1, min(self.size_max, self.dice.choice([100, 16 * KIB, 256 * KIB, MIB])))

    def plan_write(self, file, offset, length):
        new = self.dice.randbytes(length)
        file.versions.append(file.data[:offset].ljust(offset, b"\0") + new + file.data[offset + length :])
        return new

    def create(self, file, size=None):
        file.versions.append(b"")
        with opened(file.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
            new = self.plan_write(file, 0, size or self.dice.randint(1, self.size_max))
            assert os.write(descriptor, new) == len(new)

    def write(self, file):
        offset, length = self.random_range(self.size_max)
        if len(file.data) < self.size_max and self.dice.random() < 0.3:
            offset = len(file.data)
        with opened(file.path) as descriptor:
            assert os.pwrite(descriptor, self.plan_write(file, offset, length), offset) == length

    def write_direct(self, file):
        offset, length = (number // BLOCK * BLOCK for number in self.random_range(self.size_max))
        with opened(file.path, os.O_RDWR | os.O_DIRECT) as descriptor, mmap.mmap(-1, length + BLOCK) as aligned:
            aligned.write(self.plan_write(file, offset, len(aligned)))
            assert os.pwrite(descriptor, aligned, offset) == len(aligned)

    def write_mapped(self, file):
        """The kernel does the stores, so that a dead daemon gives an error and not SIGBUS."""
        if not file.data:
            return
        offset, length = self.random_range(len(file.data) - 1)
        length = min(length, len(file.data) - offset)
        with opened(file.path) as descriptor, open(os.memfd_create("source"), "r+b", buffering=0) as source:
            source.write(self.plan_write(file, offset, length))
            with mmap.mmap(descriptor, 0) as mapping, memoryview(mapping)[offset : offset + length] as target:
                assert os.preadv(source.fileno(), [target], 0) == length

    def truncate(self, file):
        size = self.dice.randrange(self.size_max)
        file.versions.append(file.data[:size].ljust(size, b"\0"))
        os.truncate(file.path, size)

    def zero(self, file):
        offset, length = self.random_range(len(file.data))
        zeros = bytes(min(length, len(file.data) - offset))
        file.versions.append(file.data[:offset] + zeros + file.data[offset + length :])
        with opened(file.path) as descriptor:
            syscalls.fallocate(descriptor, self.dice.choice([PUNCH_HOLE, ZERO_RANGE]), offset, length)

    def preallocate(self, file):
        offset, length = self.random_range(self.size_max)
        file.versions.append(file.data.ljust(offset + length, b"\0"))
        with opened(file.path) as descriptor:
            syscalls.fallocate(descriptor, 0, offset, length)

    def read(self, file):
        offset, length = self.random_range(len(file.data))
        with opened(file.path, os.O_RDONLY) as descriptor:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            actual = os.pread(descriptor, length, offset)
        if actual != file.data[offset : offset + length]:
            raise AssertionError(f"{file.path}: wrong data in {length} bytes at {offset}")

    def read_whole(self, file):
        file.check()

    def sync(self, file):
        """Any fsync also makes every earlier change to a name durable."""
        with opened(file.path) as descriptor:
            self.dice.choice([os.fsync, os.fdatasync])(descriptor)
        for durable in [file, *(other for other in self.files if other.data is None)]:
            durable.mark_durable()

    def delete(self, file):
        file.versions.append(None)
        file.path.unlink()

    def rename(self, file):
        """A file that replaces another has its contents before it has the name."""
        target = self.dice.choice([other for other in self.files if other is not file])
        target.versions += file.versions if target.data is None or None in target.versions else [file.data]
        file.versions.append(None)
        file.path.rename(target.path)
        self.sync(target)
