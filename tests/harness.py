"""Volumes for the mount tests. conftest.py makes fixtures of these, and tests/README.md shows how to use them."""

import json
import os
import pty
import pwd
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

from emulated_disk import hard_disk

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("PLATTERFS_BUILD", SOURCE / "build")).resolve()
TOOLS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "platterfs"  # see tools/install-dependencies
USER = pwd.getpwnam("nobody")

# A daemon detaches from whoever started it. Its mount point in this variable is how we know that it is ours.
MARK = "PLATTERFS_TEST_MOUNT"
SYSLOG_TO_FILE = BUILD / "tests/syslog_to_file.so"


def programs():
    found = (path for folder in ("tools", "bench") for path in (BUILD / folder).glob("*"))
    return sorted(path for path in found if path.is_file() and os.access(path, os.X_OK))


def kernel_is_before(*version):
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < version


def as_user(user=USER):
    """The words that make a command run as an ordinary user."""
    return ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]


def run(*command, check=True, seconds=60, user=False, input=None, env=None, cwd=None, text=True):
    """Like subprocess.run, with output captured. `env` adds to the environment; `user` runs it as nobody."""
    words = [word if isinstance(word, bytes) else str(word) for word in command]
    if user:
        words = as_user() + words
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    # Files, not pipes: a daemon may keep them open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(os.fsencode(input or b""))
        given.seek(0)
        process = subprocess.Popen(words, stdin=given, stdout=out, stderr=err, env=environment, cwd=cwd)
        try:
            process.wait(seconds)
        except BaseException:
            process.kill()  # No wait: a process inside a FUSE request outlives the signal.
            raise
        out.seek(0)
        err.seek(0)
        stdout, stderr = out.read(), os.fsdecode(err.read())
    result = subprocess.CompletedProcess(words, process.returncode, os.fsdecode(stdout) if text else stdout, stderr)
    assert not (check and result.returncode), (
        f"{words}: exit {result.returncode}\n{result.stdout[-3000:]}{stderr[-3000:]}"
    )
    return result


def run_on_terminal(*command, typed=b"", streams=("stdout", "stderr"), seconds=60):
    """Runs it on a terminal at which `typed` waits. The result's `stdout` is all that `streams` showed there."""
    ours, its = pty.openpty()
    os.write(ours, typed)
    outputs = {name: its if name in streams else subprocess.DEVNULL for name in ("stdout", "stderr")}
    process = subprocess.Popen([str(word) for word in command], stdin=its, **outputs)
    os.close(its)
    shown, deadline = b"", time.monotonic() + seconds
    # A terminal hands out text in pieces, and ends with EIO.
    with open(ours, "rb", buffering=0) as screen, suppress(OSError):
        while (left := deadline - time.monotonic()) > 0 and select.select([screen], [], [], left)[0]:
            shown += screen.read(4 * KIB)
        process.kill()
        raise subprocess.TimeoutExpired(command, seconds, shown)
    return subprocess.CompletedProcess(command, process.wait(deadline - time.monotonic()), os.fsdecode(shown))


def run_json(*command, **settings):
    return json.loads(run(*command, **settings).stdout)


def wait_until(condition, what, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)


def write_synced(path, data):
    """Makes the file, its contents and its name durable."""
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def mounts(process="self"):
    """Each mount as (folder, type), oldest first."""
    lines = os.fsdecode(Path(f"/proc/{process}/mounts").read_bytes()).splitlines()
    return [(line.split()[1].replace("\\040", " "), line.split()[2]) for line in lines]


def marked_processes(folder):
    """The processes that were started for a mount at or below `folder`."""
    exact, below = os.fsencode(f"{MARK}={folder}"), os.fsencode(f"{MARK}={folder}/")
    found = []
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            variables = Path(f"/proc/{entry}/environ").read_bytes().split(b"\0")
            if any(variable == exact or variable.startswith(below) for variable in variables):
                found.append(int(entry))
    return found


def has_ended(pid):
    """True once every thread is gone, and with them the process's locks and open devices."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True
    return "State:\tZ" in status and "Threads:\t1\n" in status


def kill(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: all(map(has_ended, pids)), f"processes {pids} to die")


class Disk:
    """An image file, or a block device over one. It can be passed wherever a path is wanted."""

    def __init__(self, path, image):
        self.path, self.image = Path(path), Path(image)

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    @contextmanager
    def hidden(self):
        """Takes its first label away for a while, so that the search for members passes over it."""
        with open(self.path, "r+b", buffering=0) as file:
            label = file.read(4 * KIB)
            os.pwrite(file.fileno(), bytes(4 * KIB), 0)
            os.fsync(file.fileno())
            try:
                yield
            finally:
                os.pwrite(file.fileno(), label, 0)
                os.fsync(file.fileno())

    def resize(self, size):
        os.truncate(self.image, size)
        if self.path != self.image:
            run("losetup", "--set-capacity", self.path)


class EmulatedDisk(Disk):
    """The emulated hard disk of bench/, whose README lists the lines for `tell` and the counters of `stats`."""

    def __init__(self, disk):
        super().__init__(disk.device, disk.folder / "image")
        self.tell, self.stats, self.control = disk.tell, disk.stats, disk.control
        self.pid = disk.pid

    @contextmanager
    def hung(self):
        """Meanwhile it answers nothing, and afterwards carries out what it was sent."""
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)


class Volume:
    """A formatted volume. `root` is its mount point, and `volume / "name"` a path below that."""

    def __init__(self, disks, root, log_path):
        self.disks, self.root, self.log_path = list(disks), root, log_path
        log_path.touch()
        self.options = ""
        self.expect_clean = True  # A test that leaves damage behind clears this.
        self.daemons = []

    def __truediv__(self, name):
        return self.root / name

    @property
    def disk(self):
        return self.disks[0]

    @property
    def mounted(self):
        return any(folder == str(self.root) for folder, _ in mounts())

    @property
    def pid(self):
        (pid,) = marked_processes(self.root)
        return pid

    @property
    def log(self):
        """What all its daemons have sent to syslog."""
        return self.log_path.read_text(errors="replace")

    def print_log(self):
        state = "runs" if marked_processes(self.root) else "has ended"
        print(f"The daemon {state}. Its log:", *self.log.splitlines()[-40:], sep="\n  ")

    def check_log(self):
        """Outside the simulation, a lock that is taken out of order is only logged."""
        bugs = re.findall(".*(?:internal error|assertion failed).*", self.log)
        assert not bugs, "\n".join(bugs)

    def start(self, *command, **settings):
        """Runs a command that mounts this volume, so that its daemon is found, its log kept, and it is cleaned up."""
        variables = {MARK: self.root, "LD_PRELOAD": SYSLOG_TO_FILE, "PLATTERFS_TEST_SYSLOG": self.log_path}
        result = run(*command, env=variables, **settings)
        self.daemons = marked_processes(self.root)
        return result

    def mount(self, options=None, check=True):
        """With no `options`, those of the last mount."""
        self.options = self.options if options is None else options
        words = ",".join(filter(None, [self.options, *(f"device={disk}" for disk in self.disks[1:])]))
        return self.start("mount.platterfs", self.disk, self.root, *(["-o", words] if words else []), check=check)

    @contextmanager
    def in_foreground(self):
        """Mounts, and ends the mount with SIGTERM. Yields the daemon, whose `log` then holds what it said."""
        command = ["mount.platterfs", self.disk, self.root, "-o", "foreground"]
        environment = os.environ | {MARK: str(self.root)}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as daemon:
            try:
                wait_until(lambda: self.mounted, "the mount")
                yield daemon
            finally:
                daemon.terminate()
                daemon.log = daemon.communicate()[1]

    def unmount(self):
        """Returns when the daemon has ended."""
        run("umount", "--no-canonicalize", self.root)
        wait_until(lambda: all(map(has_ended, self.daemons)), "the daemon to end")
        self.daemons = []

    def remount(self, options=None):
        """Unmounts and mounts, which empties the kernel's cache and the daemon's."""
        self.unmount()
        self.mount(options)

    def kill(self):
        """Kills the daemon and takes the dead mount away. Close your files first if you will mount again."""
        kill(marked_processes(self.root))
        self.daemons = []
        while self.mounted:
            run("umount", "--lazy", "--no-canonicalize", self.root)

    def fsck(self, *flags, check=True):
        return run("fsck.platterfs", *(flags or ["-n"]), *self.disks, check=check, seconds=120)

    def finish(self):
        if self.mounted:
            self.unmount()
        self.check_log()
        if self.expect_clean:
            self.fsck()


class Namespace:
    """A private mount namespace, in which an ordinary user may open /dev/fuse."""

    def __init__(self, pid, folder):
        self.pid, self.folder = pid, folder

    def run(self, *command, user=False, env=None, **settings):
        words = ["nsenter", f"--target={self.pid}", "--mount", *(as_user() if user else []), *command]
        return run(*words, env={MARK: self.folder} | (env or {}), **settings)


class Workshop:
    """Makes disks and volumes in a scratch folder that every user can read, and releases them all."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.volumes = []
        self.releases = ExitStack()
        self.count = 0

    def new_path(self, kind):
        self.count += 1
        return self.folder / f"{kind}{self.count}"

    def new_folder(self, kind="folder", user=False):
        path = self.new_path(kind)
        path.mkdir()
        if user:
            os.chown(path, USER.pw_uid, USER.pw_gid)
        return path

    def change_machine(self):
        """From now on mounts remember nothing of earlier ones. Returns the folder in which they do."""
        folder = self.new_folder("state")
        folder.chmod(0o777)
        self.releases.enter_context(mock.patch.dict(os.environ, {"PLATTERFS_STATE_DIR": str(folder)}))
        return folder

    def attach(self, image, *flags):
        device = run("losetup", "--find", "--show", *flags, image).stdout.strip()
        self.releases.callback(run, "losetup", "--detach", device, check=False)
        return device

    def disk(self, kind="image", size=GIB):
        """A blank disk: "image", "loop" (512-byte sectors), "loop4k", or "emulated" (its timing is off)."""
        if kind == "emulated":
            return self.emulated_disk(size)
        image = self.new_path("image")
        with open(image, "wb") as file:
            file.truncate(size)
        if kind == "image":
            return Disk(image, image)
        return Disk(self.attach(image, "--sector-size", {"loop": 512, "loop4k": 4096}[kind]), image)

    def partitions(self, count, size):
        """Blank partitions of one loop device."""
        whole, sectors, parts = self.attach(self.disk(size=(count + 1) * size), "--partscan"), size // 512, []
        for number in range(1, count + 1):
            run("addpart", whole, number, number * sectors, sectors)
            numbers = Path(f"/sys/class/block/{os.path.basename(whole)}p{number}/dev").read_text()
            parts.append(Disk(self.new_path("partition"), whole))
            run("mknod", parts[-1], "b", *numbers.strip().split(":"))
        return parts

    def emulated_disk(self, size=GIB, profile="desktop"):
        with mock.patch.dict(os.environ, {MARK: str(self.new_path("emulator"))}):
            disk = EmulatedDisk(self.releases.enter_context(hard_disk(profile, size)))
        disk.tell("timing off")
        return disk

    def adopt(self, *disks):
        """A volume, not mounted yet, on disks that are formatted already."""
        disks = [disk if isinstance(disk, Disk) else Disk(disk, disk) for disk in disks]
        volume = Volume(disks, self.new_folder("mount"), self.new_path("log"))
        self.volumes.append(volume)
        return volume

    def volume(self, kind="image", size=GIB, disks=1, options="", mkfs=(), mount=True):
        """Formats and mounts. `disks` is how many to make, of this `kind` and `size`, or a list of them."""
        if isinstance(disks, int):
            disks = [self.disk(kind, size) for _ in range(disks)]
        run("mkfs.platterfs", *mkfs, *disks)
        volume = self.adopt(*disks)
        volume.options = options
        if mount:
            volume.mount()
        return volume

    def namespace(self):
        folder = self.new_folder("namespace")
        holder = subprocess.Popen(["unshare", "--mount", "--propagation=private", "sleep", "infinity"])
        self.releases.callback(holder.wait)
        self.releases.callback(holder.kill)
        self.releases.callback(lambda: kill(marked_processes(folder)))
        wait_until(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n", "the namespace")
        namespace = Namespace(holder.pid, folder)
        # Our copy of a mount would keep its daemon alive after its owner has unmounted it.
        copies = [path for path, kind in mounts(holder.pid) if kind.startswith(("fuse.", "fuseblk"))]
        if copies:
            namespace.run("umount", "--lazy", "--no-canonicalize", "--internal-only", *copies, check=False)
        namespace.run("mount", "-t", "tmpfs", "none", folder)
        namespace.run("mknod", "-m", "666", folder / "fuse", "c", 10, 229)
        namespace.run("mount", "--bind", folder / "fuse", "/dev/fuse")
        return namespace

    def release(self):
        with self.releases:
            for volume in self.volumes:
                volume.kill()
        kill(marked_processes(self.folder))
        for path, _ in reversed(mounts()):
            if path.startswith(f"{self.folder}/"):
                run("umount", "--lazy", "--no-canonicalize", path)


@contextmanager
def open_workshop(keep_after_failure=False):
    folder = Path(tempfile.mkdtemp(prefix="platterfs-test-", dir=os.environ.get("TMPDIR", "/var/tmp"))).resolve()
    folder.chmod(0o755)
    workshop = Workshop(folder)
    workshop.change_machine()
    keep = False
    try:
        yield workshop
    except Exception:
        keep = keep_after_failure
        raise
    finally:
        workshop.release()
        if keep:
            print(f"The images and logs are kept in {folder}.")
        else:
            shutil.rmtree(folder)


def watch():
    """Reads "SECONDS FOLDER" lines, and kills the daemons of a folder when no further line comes in time.

    Only that frees a test which is stuck in a FUSE request. A thread would not do: a page fault holds Python's lock.
    """
    folder = None
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, lambda *_: kill(marked_processes(folder)))
    for line in sys.stdin:
        seconds, folder = line.rstrip("\n").split(" ", 1)
        signal.alarm(int(seconds))
