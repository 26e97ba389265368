"""A listing of a directory that changes meanwhile."""

import ctypes
import itertools
import os
import struct
from contextlib import contextmanager

import pytest

from syscalls import LIBC, checked, opened

NAMES = [f"file{number}" for number in range(2000)]


@pytest.fixture
def folder(volume):
    (volume / "folder").mkdir()
    for name in NAMES:
        (volume / "folder" / name).touch()
    return volume / "folder"


class Listing:
    def __init__(self, file):
        self.file = file

    def batch(self):
        """The names of one getdents(2), which is kept small."""
        buffer = ctypes.create_string_buffer(2048)
        size = checked(LIBC.getdents64(self.file, buffer, len(buffer)))
        left = buffer.raw[:size]
        names = []
        while left:
            (length,) = struct.unpack_from("H", left, 16)
            names.append(left[19:length].split(b"\0")[0].decode())
            left = left[length:]
        return names

    def __iter__(self):
        while names := self.batch():
            yield from (name for name in names if name not in (".", ".."))

    def rewind(self):
        os.lseek(self.file, 0, os.SEEK_SET)


@contextmanager
def listing(folder):
    with opened(folder, os.O_RDONLY) as file:
        yield Listing(file)


@pytest.mark.parametrize("rival", [False, True], ids=["alone", "while others list"])
def test_a_listing_ends_although_each_file_is_made_again(folder, rival):
    seen = []
    with listing(folder) as names:
        for name in itertools.islice(names, 2 * len(NAMES)):
            seen.append(name)
            (folder / name).unlink()
            (folder / name).touch()
            if rival and len(seen) % 32 == 0:
                assert len(os.listdir(folder)) == len(NAMES)
        assert seen == NAMES
        (folder / "new").touch()
        names.rewind()
        assert list(names) == [*NAMES, "new"]


def test_an_older_listing_hides_nothing_from_a_newer_one(folder):
    with listing(folder) as older:
        older.batch()
        (folder / "new").touch()
        with listing(folder) as newer:
            newer.batch()
            assert list(older)[-1] == NAMES[-1]
            assert list(newer)[-1] == "new"


def test_a_rewind_counts_even_if_the_kernel_has_the_directory_cached(folder):
    with listing(folder) as names:
        names.batch()
        (folder / "new").touch()
        for _ in range(2):
            os.listdir(folder)
        names.rewind()
        names.batch()
        (folder / NAMES[0]).unlink()
        with listing(folder) as other:
            other.batch()  # The kernel drops its cache.
        assert list(names)[-1] == "new"


def test_a_listing_can_go_on_through_another_descriptor(folder):
    """As an NFS server's does."""
    seen, position = [], 0
    while True:
        with listing(folder) as names:
            os.lseek(names.file, position, os.SEEK_SET)
            batch = names.batch()
            position = os.lseek(names.file, 0, os.SEEK_CUR)
        if not batch:
            break
        if not seen:
            (folder / "new").touch()
        seen += batch
    assert seen == [".", "..", *NAMES, "new"]


def test_a_file_that_is_replaced_meanwhile_is_listed_once(folder):
    with listing(folder) as names:
        seen = names.batch()
        for name in (NAMES[0], NAMES[-1]):
            (folder / "draft").touch()
            (folder / "draft").rename(folder / name)
        assert seen + list(names) == [".", "..", *NAMES]
