"""The chaos load of tests/soak: users, administrators, failing disks and crashes, all at once on one pool.

It runs in rounds. In each, threads change files and run random commands while at most one disk has a fault. Then the
mount ends in one of several ways, and every file is compared with its model. All files have two copies or more, so no
call on a file may fail while the daemon lives. The seed decides the choices, but not how the threads interleave.
"""

import json
import os
import random
import shutil
import signal
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial

from harness import KIB, MIB, has_ended, kill, run, run_json, wait_until
from suites.model import Folder, opened

DISK_BYTES = 384 * MIB
PATIENCE_SECONDS = 120
CALLS_PER_SECOND_MIN = 100
# name: how many files, of what size
FOLDERS = {"small": (60, 40 * KIB), "large": (8, 3 * MIB), "striped": (8, MIB)}
OPTIONS = {
    "cache": ["4M", "16M", "64M"],
    "cache_policy": ["atca", "lru"],
    "commit": ["1", "auto"],
    "power": ["normal", "normal", "save"],
    "readahead": ["auto", "auto", "0", "2M"],
    "sched": ["priority", "priority", "fifo"],
    "slice": ["auto", "64K"],
}
LAYOUTS = {
    "copies": [2, 2, 3],
    "device": ["auto", "auto", *range(6)],
    "io_class": ["auto", "short", "long", "idle"],
    "keep": ["off", "3s", "1h"],
    "layout": ["contiguous", "striped", "together"],
    "never_defragment": ["off", "off", "on"],
    "preallocation": ["auto", "1M"],
    "stripe_unit": ["auto", "16K"],
    "zone": ["outer", "inner"],
}
REPORTS = ["status", "status --json", "status --prometheus", "stat", "stat --json", "frag --verbose", "map", "learned"]
REPORTS += ["frag --physical-order", "protect --list", "device list", "device lost", "layout -r", "stripe --suggest"]


def settings(dice, table, count):
    return [f"{name}={dice.choice(table[name])}" for name in dice.sample(sorted(table), count)]


class Chaos:
    def __init__(self, workshop, seed):
        self.dice = random.Random(seed)
        self.counts = Counter()
        self.journal = []  # of this round
        self.stopping, self.dying = threading.Event(), threading.Event()
        self.reports = workshop.new_folder("sanitizer")
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
            os.environ[name] = f"log_path={self.reports}/report:print_stacktrace=1:handle_abort=1"
        self.disks = [workshop.emulated_disk(DISK_BYTES, profile) for profile in ["desktop"] * 5 + ["ssd"]]
        self.ssd = self.disks[-1]
        self.volume = workshop.volume(disks=self.disks[1:], mkfs=["--copies", 2, "--keep", "10s"])
        self.root = self.volume.root
        self.folders = [Folder(self.root / name, self.new_dice(), *shape) for name, shape in FOLDERS.items()]
        self.columns = Folder(self.root / "columns", self.new_dice(), 8, 2 * MIB)
        self.files = [file for folder in [*self.folders, self.columns] for file in folder.files]
        run("platterfs", "layout", self.root / "striped", "layout=striped", "stripe_unit=64K", "stripe_width=3")
        for name in [*REPORTS, "defrag", "unstripe", "scrub"]:
            self.command(name, self.root)  # while there are no files
        self.volume.remount()
        self.faulty = None  # the disk that has this round's fault

    def new_dice(self):
        return random.Random(self.dice.random())

    def note(self, text):
        self.journal.append(f"{time.strftime('%T')} {text}")

    def devices(self):
        return run_json("platterfs", "device", "list", "--json", self.root)["devices"]

    def members(self):
        names = [device["name"] or device["last_path"] for device in self.devices() if device["state"] != "lost"]
        return [disk for disk in self.disks if str(disk) in names]

    # Administrators

    def command(self, name, *words):
        """Random commands are often refused, and status may find fault with the pool. None may crash."""
        line = " ".join(map(str, [name, *words]))
        self.note(line)
        result = run("platterfs", *name.split(), *words, check=False, seconds=PATIENCE_SECONDS)
        self.note(f"{line}: exit {result.returncode} {result.stderr[:300].strip()}")
        assert result.returncode in (0, 1, 3), f"{line}: exit {result.returncode}\n{result.stderr}"
        self.counts[name.split(" -")[0]] += result.returncode != 1
        return result

    def scrub(self, *flags):
        result = self.command("scrub", "--json", *flags, self.root)
        assert result.returncode == 1 or not json.loads(result.stdout)["files"], result.stdout
        return result

    def jobs(self):
        return json.loads(run("platterfs", "status", "--json", self.root, check=False).stdout)["jobs"]

    def cancel(self, dice):
        """Jobs are short here, so it looks for one several times."""
        for _ in range(10):
            if jobs := self.jobs():
                self.command("cancel", self.root, dice.choice(jobs)["job"])
                return

    def remount(self, *options):
        self.note(f"remount {options}")
        run("mount.platterfs", self.volume.disk, self.root, "-o", ",".join(["remount", *options]))

    def copy_the_past(self, path, dice):
        """The model knows only the present, so the copy is just made and deleted."""
        into = self.root / "past"
        with suppress(OSError):  # the volume may be read-only, or going away
            into.mkdir(exist_ok=True)
            self.command("layout", into, "keep=off")
            self.command("undo", f"--to={dice.randrange(1, 20)}s", "--into", into, path)
            shutil.rmtree(into)

    def administer(self, dice):
        folder = dice.choice(self.folders)
        files = [file.path for file in dice.sample(folder.files, 4)]
        existing = [file.path for file in self.columns.files if file.data]  # stripe would create missing files
        path = dice.choice([folder.path, files[0]])
        actions = [
            lambda: self.command(dice.choice(REPORTS), self.root),
            lambda: self.command(dice.choice(REPORTS), self.root),
            lambda: self.command("layout", *dice.choice([[], ["-r"]]), path, *settings(dice, LAYOUTS, 1)),
            lambda: self.command("layout", folder.path, *settings(dice, LAYOUTS, 2)),
            lambda: self.command("defrag", *dice.choice([[], ["--compact"]]), "--time-limit=1", folder.path),
            lambda: self.command("stripe", "--unit", dice.choice(["4K", "64K", "1M"]), *dice.sample(existing, 3)),
            lambda: self.command("unstripe", path),
            lambda: self.command("tune", self.root, *settings(dice, OPTIONS, 2)),
            lambda: self.command("label", self.root, dice.randrange(100)),
            lambda: self.scrub("--time-limit=1", *dice.choice([[], ["--restart"]])),
            lambda: self.command("undo", *dice.choice([["--list"], ["--purge"], ["--dry-run", "--to=5s"]]), path),
            lambda: self.copy_the_past(folder.path, dice),
            lambda: self.cancel(dice),
            lambda: self.remount(*settings(dice, OPTIONS, 1)),
        ]
        dice.choice(actions)()
        self.stopping.wait(0.05)

    def change_devices(self, dice):
        """Keeps three hard disks or more. `volume.disks` has only the disks that are members for certain."""
        self.stopping.wait(dice.random())
        members = self.members()
        outsiders = [disk for disk in self.disks if disk not in members and disk is not self.faulty]
        first = self.volume.disk  # The kernel holds it, so it stays.
        old = dice.choice([disk for disk in members if disk is not first])
        new = dice.choice(outsiders) if outsiders else None
        choice = dice.choice(["add", "add", "remove", "replace", "balance", "drain"])
        if self.faulty in members and self.faulty is not first and not self.faulty.stats()["powered"]:
            old, choice = self.faulty, dice.choice(["revive", "give up", "replace", choice])
        may_shrink = old is self.ssd or len(set(members) - {self.ssd, self.faulty, old}) >= 3
        self.volume.disks = [first, *(disk for disk in members if disk not in (first, old))]
        if choice == "add" and new:
            self.command("device add", "--erase", self.root, new)
        elif choice == "replace" and new and self.ssd not in (old, new):
            self.command("device replace", "--erase", self.root, old, new)
        elif choice == "remove" and may_shrink:
            self.command("device remove", self.root, old)
        elif choice == "give up" and may_shrink:
            self.command("device remove", "--missing", self.root, old)
        elif choice == "revive":
            old.tell("power on")
            self.command("device add", self.root, old)
        elif choice == "drain" and may_shrink:
            self.command("device drain", self.root, old)
            self.stopping.wait(0.5)
            self.command("device activate", self.root, old)
        else:
            self.command("device balance", self.root)

    # Faults

    def disk_dies(self, disk):
        disk.tell(f"volatile {self.dice.randrange(1000)}")
        time.sleep(self.dice.random())
        disk.tell("cut")

    def sectors_fail(self, disk):
        offset = self.dice.randrange(1, 64) * MIB
        disk.tell(f"bad {offset} {self.dice.choice([4 * KIB, 256 * KIB, 4 * MIB])}")

    def data_rots(self, disk):
        numbers = [device["device"] for device in self.devices() if device["name"] == str(disk)]
        report = run_json("platterfs", "frag", "--json", "--verbose", *(file.path for file in self.columns.files))
        runs = [piece for file in report["files"] for piece in file["runs"] if piece["device"] in numbers]
        with opened(disk.image) as image:
            for piece in self.dice.sample(runs, min(len(runs), 3)):
                os.pwrite(image, b"rot", piece["physical"] + self.dice.randrange(piece["length"] - 3))

    # Endings. Each returns whether unsynced changes may be lost.

    def stop_threads(self, threads):
        self.stopping.set()
        done, stuck = wait(threads, PATIENCE_SECONDS, FIRST_EXCEPTION)
        for thread in done:
            thread.result()
        assert not stuck, "a call or a command does not return"

    def unmounted(self, threads):
        self.stop_threads(threads)
        self.volume.unmount()
        return False

    def made_read_only(self, threads):
        self.stop_threads(threads)
        self.remount("ro")
        self.check_files(crashed=False)
        if self.dice.random() < 0.5:
            self.remount("rw")
        self.volume.kill()
        return False

    def killed(self, threads, how=signal.SIGKILL):
        pid = self.volume.pid
        self.dying.set()
        self.stopping.set()
        os.kill(pid, how)
        wait_until(lambda: has_ended(pid), "the daemon to end", PATIENCE_SECONDS)
        self.stop_threads(threads)
        self.volume.kill()
        return True

    def terminated(self, threads):
        return self.killed(threads, signal.SIGTERM)

    def power_cut(self, threads):
        working = [disk for disk in self.disks if disk is not self.faulty]
        for disk in working:
            disk.tell(f"volatile {self.dice.randrange(1000)}")
        time.sleep(0.5)
        self.killed(threads)
        for disk in working:
            disk.tell("cut")
            disk.tell("power on")
        return True

    # Rounds

    def repeat(self, step):
        while not self.stopping.is_set():
            try:
                step()
            except Exception:
                if not self.dying.is_set():
                    raise

    def use(self, folder):
        self.counts["calls"] += bool(folder.step())

    def check_files(self, crashed):
        for file in self.files:
            file.check(crashed)
            file.mark_durable()

    def mount(self, *options):
        options = ",".join([*settings(self.dice, OPTIONS, 3), *options])
        self.note(f"mount {' '.join(map(str, self.volume.disks))} -o {options}")
        self.volume.mount(options)

    def teach(self):
        """Reads new files in turn, twice, and leaves the disks idle until the learner begins to move the files."""
        for file in self.columns.files:
            if file.data is not None:
                self.columns.delete(file)
            self.columns.create(file, self.columns.size_max)
            self.columns.sync(file)
        for _ in range(2):
            self.volume.remount("cache=4M")
            with ExitStack() as stack:
                descriptors = [stack.enter_context(opened(file.path)) for file in self.columns.files]
                while all(os.read(descriptor, 128 * KIB) for descriptor in descriptors):
                    pass
        self.volume.remount()
        before = self.moved_by_learner()
        deadline = time.monotonic() + 30
        while self.moved_by_learner() == before and time.monotonic() < deadline:
            time.sleep(0.2)
        moved = self.moved_by_learner() != before
        self.counts["learner_moved"] += moved
        return moved

    def moved_by_learner(self):
        return run_json("platterfs", "learned", "--json", self.root)["moved_today"]

    def let_run(self, threads, seconds):
        """For so many seconds, or on a slow machine until the users have made their share of calls."""
        calls, began = self.counts["calls"] + seconds * CALLS_PER_SECOND_MIN, time.monotonic()
        while time.monotonic() < began + seconds or self.counts["calls"] < calls:
            assert time.monotonic() < began + PATIENCE_SECONDS, "the calls do not return"
            for failed in wait(threads, 0.05, FIRST_EXCEPTION).done:
                failed.result()

    def run_load(self, fault, ending):
        steps = [partial(self.use, folder) for folder in self.folders]
        for step in (self.administer, self.administer, self.change_devices):
            steps.append(partial(step, self.new_dice()))
        self.stopping.clear()
        self.dying.clear()
        with ThreadPoolExecutor(len(steps)) as pool:
            try:
                threads = [pool.submit(self.repeat, step) for step in steps]
                self.let_run(threads, self.dice.uniform(0, 2))
                if fault:
                    self.note(f"{fault.__name__} on {self.faulty}")
                    fault(self.faulty)
                self.let_run(threads, self.dice.uniform(1, 4))
                self.note(ending.__name__)
                return ending(threads)
            except BaseException:
                self.dying.set()
                self.stopping.set()
                kill(self.volume.daemons)  # which frees the threads that wait for it
                raise

    def restore_redundancy(self):
        """Before the next fault, every file and the metadata must have all their copies again."""
        for device in self.devices():
            if device["state"] == "draining":
                self.command("device activate", self.root, device["device"])
        run("platterfs", "layout", "-r", self.root, "copies=2")
        run("platterfs", "protect", self.root, seconds=PATIENCE_SECONDS)
        result = self.scrub("--restart")
        assert result.returncode == 0, result.stdout + result.stderr

    def round(self, number):
        self.journal.clear()
        if number % 25 == 24:
            self.teach()
        fault = self.dice.choice([None, self.disk_dies, self.disk_dies, self.sectors_fail, self.data_rots])
        endings = [self.unmounted, self.made_read_only, self.terminated, self.killed, self.killed, self.power_cut]
        ending = self.dice.choice(endings)
        self.faulty = self.dice.choice(self.members()) if fault else None
        crashed = self.run_load(fault, ending)
        self.counts.update(["rounds", ending.__name__, fault.__name__ if fault else "no_fault"])

        self.dice.shuffle(self.volume.disks)
        if fault == self.disk_dies and self.dice.random() < 0.5:
            self.volume.disks.sort(key=lambda disk: disk is self.faulty)
            certain, self.volume.disks = self.volume.disks, self.volume.disks[:1]
            self.mount("degraded")
            self.check_files(crashed)
            self.volume.unmount()
            self.volume.disks, crashed = certain, False
        if fault:
            self.faulty.tell("power on" if fault == self.disk_dies else "bad 0 0")
        self.mount()
        self.check_files(crashed)
        self.restore_redundancy()
        # A removal that the mount has resumed would take its disk away after the members were listed.
        for job in self.jobs():
            self.command("cancel", self.root, job["job"])
        members = self.members()
        self.volume.unmount()
        self.volume.disks = self.dice.sample(members, len(members))
        self.volume.fsck()
        self.check_logs()
        self.mount()

    def check_logs(self):
        self.volume.check_log()
        assert not os.listdir(self.reports), "a sanitizer has made a report"

    def explain_failure(self):
        print("The last commands:", *self.journal[-60:], sep="\n  ")
        self.volume.print_log()
        for report in self.reports.iterdir():
            print(report.read_text(errors="replace"))


def run_chaos(workshop, seed, seconds):
    chaos = Chaos(workshop, seed)
    deadline = time.monotonic() + seconds
    try:
        # Whether a move pays depends on the timing of the reads, which a busy machine upsets.
        assert any(chaos.teach() for _ in range(4)), "the learner never moved a file"
        while time.monotonic() < deadline or not chaos.counts["rounds"]:
            chaos.round(chaos.counts["rounds"])
        chaos.volume.unmount()
        chaos.check_logs()
    except BaseException:
        chaos.explain_failure()
        raise
    finally:
        print("Done:", ", ".join(f"{name} {count}" for name, count in sorted(chaos.counts.items())))
    print("Every file was right, fsck and scrub are clean, and no sanitizer has made a report.")
