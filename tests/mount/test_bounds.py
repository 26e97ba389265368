"""The bounds of LIMITS in platterfs(5), on the daemon's memory and on the depth of a tree."""

import errno
import fcntl
import json
import os
import re
import struct
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import MIB, run

PIECE = 16000
SEND, RECEIVE = (direction << 30 | (PIECE + 8) << 16 | 0xF700 | direction for direction in (1, 2))


def resident(volume):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{volume.pid}/status").read_text())[1]) * 1024


def send(file, text, more=False):
    fcntl.ioctl(file, SEND, bytearray(struct.pack(f"II{PIECE}s", len(text), more, text.encode())))


def receive(file):
    message = bytearray(PIECE + 8)
    fcntl.ioctl(file, RECEIVE, message)
    return json.loads(message[8 : 8 + struct.unpack_from("I", message)[0]])


def leave_request(file):
    for _ in range(16):
        send(file, " " * PIECE, more=True)


def leave_reply(file):
    send(file, json.dumps({"request": "survey", "inodes": [2] * 1024}))


def leave_job(file):
    send(file, json.dumps({"request": "chart_start", "device": 0, "cells": 16384}))
    assert receive(file) == {"joined": False}


@pytest.mark.parametrize("leave", [leave_request, leave_reply, leave_job])
def test_unfinished_control_requests_share_a_budget(workshop, leave):
    volume = workshop.volume(options="cache=16M")
    (volume / "file").write_bytes(b"1")
    assert (volume / "file").stat().st_ino == 2
    before = resident(volume)
    with ExitStack() as stack:
        files = [stack.enter_context(open(volume / "file")) for _ in range(300)]
        for file in files:
            leave(file)
        assert resident(volume) - before < 24 * MIB  # The budget is 16.
        run("platterfs", "frag", volume.root, user=True)
        with pytest.raises(OSError, match=os.strerror(errno.ENOBUFS)):
            receive(files[0])
        send(files[0], '{"request": "hello"}')
        assert receive(files[0])["filesystem"] == "platterfs"


def test_a_user_cannot_crowd_out_roots_job(volume):
    (volume / "file").touch()
    with ExitStack() as stack:
        own, *others = (stack.enter_context(open(volume / "file")) for _ in range(100))
        send(own, json.dumps({"request": "chart_start", "device": 0}))
        for number, file in enumerate(others):
            os.seteuid(1000 + number)
            try:
                leave_request(file)
            finally:
                os.seteuid(0)
        send(own, '{"request": "job_wait"}')
        assert receive(own)["kind"] == "map"


@pytest.mark.parametrize("command", ["frag", "defrag"])
def test_a_walk_stops_at_the_stated_depth(volume, command):
    folder = os.open(volume.root, os.O_RDONLY)
    for _ in range(4096 + 1):
        os.mkdir("d", dir_fd=folder)
        above, folder = folder, os.open("d", os.O_RDONLY, dir_fd=folder)
        os.close(above)
    os.close(folder)
    result = run("platterfs", command, volume.root, check=False)
    assert (result.returncode, result.stderr.count("more than 4096 levels")) == (1, 1)
    run("platterfs", command, volume / "d")


def test_scrub_stays_within_the_stated_memory(workshop):
    volume = workshop.volume(disks=2, mkfs=["--copies", "2"], options="cache=16M")
    for number in range(256):
        (volume / str(number)).write_bytes(bytes(1600 * 1024))
    volume.remount("cache=16M")
    run("platterfs", "scrub", volume.root)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{volume.pid}/status").read_text())[1]) * 1024
    assert peak < 48 * MIB  # Its window is 16 MiB, and nothing else is in use.
