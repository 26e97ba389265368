"""scramble.py SEED SECONDS: random calls on a few names below the current folder, for running several at once.

It fails on an error that neither a rival nor a full volume explains, and on bytes that nobody wrote.
"""

import errno
import os
import random
import sys
import time
from contextlib import contextmanager

MIB = 1 << 20
EXPLAINED = {"ENOENT", "EEXIST", "ENOTDIR", "EISDIR", "ENOTEMPTY", "EINVAL", "EPERM", "ENODATA", "ENOSPC"}
dice = random.Random(sys.argv[1])


def path():
    return "/".join(dice.choices("abc", k=dice.randint(1, 3)))


def up_to(limit):
    return dice.randrange(1, dice.choice([5000, limit]))


@contextmanager
def some_file():
    file = os.open(path(), os.O_RDWR | os.O_CREAT | dice.choice([0, 0, os.O_TRUNC, os.O_APPEND, os.O_DIRECT]))
    try:
        yield file
    finally:
        os.close(file)


def write(file):
    os.pwrite(file, b"x" * up_to(3 * MIB), up_to(30 * MIB))


def read(file):
    assert not os.pread(file, up_to(3 * MIB), up_to(30 * MIB)).translate(None, b"x\0")


FILE_CALLS = [
    write,
    write,
    read,
    os.fsync,
    lambda file: os.ftruncate(file, up_to(30 * MIB)),
    lambda file: os.posix_fallocate(file, up_to(30 * MIB), up_to(12 * MIB)),
    lambda file: os.unlink(path()),
]


def use_file():
    with some_file() as file:
        for call in dice.choices(FILE_CALLS, k=4):
            call(file)


CALLS = [
    use_file,
    use_file,
    lambda: os.mkdir(path()),
    lambda: os.rmdir(path()),
    lambda: os.unlink(path()),
    lambda: os.rename(path(), path()),
    lambda: os.link(path(), path()),
    lambda: os.chmod(path(), 0o755),
    lambda: [entry.stat() for entry in os.scandir(path())],
    lambda: os.setxattr(path(), "user.a", b"z" * up_to(60_000)),
    lambda: os.getxattr(path(), "user.a"),
]

end = time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    try:
        dice.choice(CALLS)()
    except OSError as error:
        if errno.errorcode[error.errno] not in EXPLAINED:
            raise
