"""Fixtures for the mount tests. They run as root, on the programs in $PLATTERFS_BUILD (default: build/)."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest

import harness

DEFAULT_SECONDS = 120


@pytest.fixture(scope="session", autouse=True)
def programs_on_path():
    """Copies, because an ordinary user may be unable to reach the build folder."""
    assert harness.programs(), f"no programs in {harness.BUILD}; build them, or set PLATTERFS_BUILD"
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="platterfs-programs-") as folder:
        os.chmod(folder, 0o755)
        for program in harness.programs():
            os.chmod(shutil.copy(program, folder), 0o755)
        for module in ("emulated_disk.py", "limits.py", "volumes.py"):
            shutil.copy(harness.BUILD / "bench" / module, folder)
        os.environ["PATH"] = f"{folder}:{os.environ['PATH']}:/usr/sbin:/sbin"
        yield folder


@pytest.fixture(scope="session")
def watchdog():
    command = [sys.executable, "-c", f"import sys; sys.path = {sys.path!r}; import harness; harness.watch()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, bufsize=1) as process:
        yield process.stdin


@pytest.fixture(autouse=True)
def workshop(request, watchdog):
    """A harness.Workshop. At the end each of its volumes must unmount, and fsck must find it clean."""
    marker = request.node.get_closest_marker("time_limit")
    seconds = marker.args[0] if marker else DEFAULT_SECONDS
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"over the time limit of {seconds} s"))
    with harness.open_workshop() as made:
        print(seconds + 2, made.folder, file=watchdog)
        signal.alarm(seconds)
        try:
            yield made
            for volume in reversed(made.volumes):
                volume.finish()
        finally:
            signal.alarm(0)
            print(0, made.folder, file=watchdog)


@pytest.fixture
def scratch(workshop):
    """A folder outside any volume that every user can read."""
    return workshop.new_folder()


@pytest.fixture
def volume(workshop):
    """A mounted volume of 1 GiB on an image file."""
    return workshop.volume()


@pytest.fixture
def block_volume(workshop):
    """The same on a loop device."""
    return workshop.volume("loop")


@pytest.fixture(params=["image", "loop", "loop4k"])
def any_volume(request, workshop):
    """Runs the test on an image, and on block devices with 512-byte and 4 KiB sectors."""
    return workshop.volume(request.param)
