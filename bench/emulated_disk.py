"""An emulated hard disk as a block device: hddsim behind a loop device. It needs root and /dev/fuse."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

PROFILES = ("desktop", "laptop", "nearline", "budget", "datacenter", "uncached", "ssd")


def run(*command: object, seconds: float = 300) -> str:
    """Returns the command's output; RuntimeError if it fails."""
    words = [str(word) for word in command]
    # Files, not pipes: a mount helper's daemon may keep them open.
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = subprocess.Popen(words, stdout=out, stderr=err, stdin=subprocess.DEVNULL)
        try:
            code = process.wait(seconds)
        except subprocess.TimeoutExpired:
            process.kill()  # No wait: a process stuck in a FUSE request may outlive the signal.
            raise TimeoutError(f"{' '.join(words)[:200]}: no answer in {seconds} s") from None
        out.seek(0)
        err.seek(0)
        if code:
            raise RuntimeError(f"{' '.join(words)[:200]}: exit {code}: {(err.read() or out.read())[-400:].strip()}")
        return out.read()


def wait_until(condition: Callable[[], bool], what: str, seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)


@dataclass
class Disk:
    device: str
    folder: Path  # private, and removed with the disk
    pid: int  # of its hddsim; while that is stopped, the disk hangs

    @property
    def control(self) -> Path:
        return self.folder / "sim/control"

    def tell(self, line: str) -> None:
        """Sends one of the control lines that README.md lists."""
        descriptor = os.open(self.control, os.O_WRONLY)
        try:
            os.write(descriptor, line.encode())
        finally:
            os.close(descriptor)

    def stats(self) -> dict[str, float]:
        counters: dict[str, float] = json.loads(self.control.read_text())
        return counters

    def set_queue(self, name: str, value: object) -> None:
        Path(f"/sys/block/{Path(self.device).name}/queue/{name}").write_text(str(value))


@contextmanager
def hard_disk(profile: str = "desktop", partition: int = 0) -> Iterator[Disk]:
    """A new, empty disk held in memory, with timing on; `partition` limits it to its first bytes.

    hddsim must be on PATH, or beside this file as it is once installed.
    """
    program = shutil.which("hddsim") or Path(__file__).with_name("hddsim")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hdd-", dir="/dev/shm")))
        (folder / "sim").mkdir()
        # In a session of its own, so that Ctrl-C leaves the disk there for the filesystem to unmount.
        server = subprocess.Popen(
            ["nice", "-n", "-10", program, profile, folder / "image", folder / "sim"], start_new_session=True
        )
        stack.callback(server.wait)
        stack.callback(server.terminate)
        wait_until((folder / "sim/disk").exists, "hddsim")
        device = run("losetup", "--find", "--show", "--direct-io=on", "--sizelimit", partition, folder / "sim/disk")
        disk = Disk(device.strip(), folder, server.pid)
        stack.callback(run, "losetup", "--detach", disk.device)
        # What Linux gives a SATA disk.
        for name, value in [("rotational", int(profile != "ssd")), ("scheduler", "mq-deadline"), ("nr_requests", 64)]:
            disk.set_queue(name, value)
        yield disk
