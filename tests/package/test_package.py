"""platterfs as an administrator gets it.

Each test installs the package in a mount namespace with overlays on the system's folders, so the machine is untouched.
"""

import json
import os
import re
from pathlib import Path

import pytest

from harness import BUILD, GIB, SOURCE, run

pytestmark = pytest.mark.time_limit(600)

OVERLAID = ["/usr", "/etc", "/var/lib", "/var/log"]
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
PROGRAMS = ["bin/platterfs", "bin/platterfs-bench", *(f"sbin/{job}.platterfs" for job in ("mkfs", "mount", "fsck"))]


class System:
    """A throwaway copy of this machine, on which only the installed programs can be found."""

    def __init__(self, workshop):
        self.workshop, self.namespace = workshop, workshop.namespace()
        for number, folder in enumerate(OVERLAID):
            upper, work = (self.namespace.folder / f"{layer}{number}" for layer in ("upper", "work"))
            self.run("mkdir", upper, work)
            self.run("mount", "-t", "overlay", "-o", f"lowerdir={folder},upperdir={upper},workdir={work}", "-", folder)
        self.run("mount", "-t", "tmpfs", "-o", "mode=755", "none", "/run")  # hides the machine's systemd and udev

    def run(self, *command, **settings):
        return self.namespace.run(*command, env={"PATH": SYSTEM_PATH}, **settings)

    def shell(self, script, **settings):
        return self.run("bash", "-euo", "pipefail", "-c", script, **settings).stdout

    def install(self, package):
        self.shell("rm -f /etc/dpkg/dpkg.cfg.d/*")  # Minimal systems tell dpkg to leave out manuals.
        self.run("dpkg", "--no-triggers", "--install", package)

    def formatted_disk(self, *flags, size=GIB):
        disk = self.workshop.disk("loop", size)
        self.run("mkfs", "-t", "platterfs", *flags, disk)
        return disk

    def set_fstab(self, line):
        self.run("tee", "/etc/fstab", input=line + "\n")

    def mounted_at(self, folder):
        """The type and options of each mount there."""
        listing = self.run("findmnt", "--raw", "--noheadings", "-o", "FSTYPE,OPTIONS", "-M", folder, check=False)
        return [(kind, set(options.split(","))) for kind, options in map(str.split, listing.stdout.splitlines())]

    def announce(self, disk):
        """Lets udev's rules see the disk, with a /dev of their own to make links in. Returns its properties."""
        self.shell(f"""
            mkdir /run/dev && mount -t tmpfs -o mode=755 none /run/dev
            cp -a /dev/null /dev/zero /dev/urandom /dev/fuse {disk} /run/dev/
            mount --bind /run/dev /dev
        """)
        report = self.run("udevadm", "test", "--action=change", f"/sys/class/block/{disk.path.name}").stdout
        return dict(re.findall(r"^\s*(ID_FS_\w+)=(.*)$", report, re.M))


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    quick = {"DEB_BUILD_OPTIONS": "noopt"}  # the other stages test the optimised code
    return Path(
        run(SOURCE / "tools/build-package", tmp_path_factory.mktemp("package"), seconds=900, env=quick).stdout.strip()
    )


@pytest.fixture
def system(workshop, package):
    made = System(workshop)
    made.install(package)
    return made


def test_meson_install_honours_destdir(scratch):
    run("meson", "install", "-C", BUILD, "--no-rebuild", env={"DESTDIR": scratch})
    assert os.listdir(scratch) == ["usr"]
    for program in PROGRAMS:
        path = scratch / "usr" / program
        assert path.name in run(path, "--help", cwd="/", env={"PATH": SYSTEM_PATH}).stdout
        assert "platterfs" not in run("ldd", path, check=False).stdout
        assert list(scratch.glob(f"usr/share/man/man[18]/{path.name}.[18]"))
        assert (scratch / "usr/share/bash-completion/completions" / path.name).exists()
    for page in ("platterfs.5", "platterfs-format.5"):
        assert (scratch / "usr/share/man/man5" / page).exists()


def test_the_filesystems_package_needs_no_python(package):
    assert "python" not in run("dpkg-deb", "--field", package).stdout
    assert not re.search(r"\.py$|bench|hddsim", run("dpkg-deb", "--contents", package).stdout, re.M)


def test_the_main_job_runs_from_the_packages_which_then_go_without_trace(system, package, scratch):
    system.install(package.with_name(package.name.replace("platterfs", "platterfs-bench")))
    disk = system.formatted_disk("-L", "main")
    system.shell(f"""
        mount -t platterfs {disk} {scratch}
        cd {scratch}
        platterfs stripe --unit 937K --size 32M a b
        head -c 32M /dev/urandom | tee /run/original | dd of=a bs=1M conv=notrunc status=none
    """)
    assert [kind for kind, _ in system.mounted_at(scratch)] == ["fuseblk.platterfs"]
    report = system.shell(f"platterfs-bench fhe --size 32M --json {scratch}")
    assert json.loads(report) and "striped" in report and "contiguous" in report
    system.shell(f"""
        umount {scratch}
        fsck -t platterfs -n {disk}
        mount -t platterfs -o ro {disk} {scratch}
        cmp /run/original {scratch}/a
        umount {scratch}
    """)
    system.run("dpkg", "--no-triggers", "--purge", "platterfs-bench", "platterfs")
    assert system.shell(f"find {system.namespace.folder}/upper[01] -ipath '*upper*platterfs*' ! -type c") == ""
    assert system.run("mount", "-t", "platterfs", disk, scratch, check=False).returncode


@pytest.mark.parametrize("kind", ["loop", "image"])
def test_an_fstab_line_mounts_once(system, scratch, kind):
    disk = system.workshop.disk(kind)
    system.run("mkfs", "-t", "platterfs", disk)
    system.set_fstab(f"{disk} {scratch} platterfs defaults,nofail,noatime,_netdev,x-systemd.device-timeout=5 0 2")
    system.run("fsck", "-A", "-a")
    for _ in range(2):
        assert system.run("mount", "-a").stderr == ""
    ((_, options),) = system.mounted_at(scratch)
    assert {"rw", "noatime"} <= options
    system.run("umount", scratch)
    assert system.mounted_at(scratch) == []
    assert "fsck.platterfs" in system.shell(f"fsck -V -n {scratch}")


def test_remount_changes_options_in_place(system, scratch):
    disk = system.formatted_disk()
    system.set_fstab(f"{disk} {scratch} platterfs ro,cache=64M 0 2")
    system.run("mount", scratch)
    for mode in ("rw", "ro", "rw"):
        system.run("mount", "-o", f"remount,{mode}", scratch)
        ((_, options),) = system.mounted_at(scratch)
        assert mode in options
        assert (system.run("touch", scratch / "file", check=False).returncode == 0) == (mode == "rw")
    system.run("mount", "-o", "remount,commit=17", scratch)
    assert re.search(r"commit\W+17\b", system.shell(f"platterfs tune {scratch}"))
    system.shell(f"umount {scratch}; fsck -n {scratch}")


@pytest.mark.parametrize("tag", ["UUID", "LABEL"])
def test_udev_makes_uuid_and_label_work(system, scratch, tag):
    if int(system.shell("udevadm --version")) >= 256:
        pytest.skip("from version 256, udevadm test runs no programs and makes no links")
    properties = system.announce(system.formatted_disk("-L", "my data/é"))
    assert properties["ID_FS_TYPE"] == "platterfs"
    value = {"UUID": properties["ID_FS_UUID"], "LABEL": r"my\040data/é"}[tag]
    system.set_fstab(f"{tag}={value} {scratch} platterfs defaults 0 2")
    assert "fsck.platterfs" in system.shell("fsck -V -A -a")
    system.shell("mount -a; mount -a")
    assert len(system.mounted_at(scratch)) == 1
    system.run("umount", scratch)


def test_udev_leaves_other_filesystems_alone(system):
    disk = system.formatted_disk()
    system.run("mkfs.ext4", "-qF", disk)
    assert system.announce(disk)["ID_FS_TYPE"] == "ext4"


@pytest.mark.parametrize("job", ["scrub", "defrag", "status"])
def test_a_volumes_own_timer_is_off_until_enabled_and_its_command_works(system, scratch, job):
    assert system.shell("find /etc/systemd -name 'platterfs*@*'") == ""
    unit = f"platterfs-{job}@{system.shell(f'systemd-escape --path {scratch}').strip()}"
    assert system.run("systemd-analyze", "verify", "--man=no", f"{unit}.timer", f"{unit}.service").stderr == ""
    system.run("systemctl", "--root=/", "enable", f"{unit}.timer")
    assert "timers.target.wants" in system.shell("find /etc/systemd -name 'platterfs*@*'")
    command = re.search(r"^ExecStart=(.*)", system.shell(f"cat /lib/systemd/system/platterfs-{job}@.service"), re.M)[1]
    system.run("mount", "-t", "platterfs", system.formatted_disk(), scratch)
    system.shell(f"seq 100000 >{scratch}/file; {command.replace('%f', str(scratch))}; umount {scratch}")


def start_service(system, name):
    command = re.search(r"^ExecStart=(.*)", system.shell(f"cat /lib/systemd/system/platterfs-{name}.service"), re.M)[1]
    return system.run(*command.split(), check=False)


def test_the_package_scrubs_each_mounted_volume_once_a_month(system, workshop):
    for name in ("health", "scrub"):
        assert system.shell(f"systemctl --root=/ is-enabled platterfs-{name}.timer") == "enabled\n"
        units = (f"platterfs-{name}.{kind}" for kind in ("timer", "service"))
        assert system.run("systemd-analyze", "verify", "--man=no", *units).stderr == ""
    system.set_fstab("")
    plain, bound, own_timer = (workshop.new_folder(name) for name in ("my data é", "bound", "own"))
    for folder in plain, own_timer:
        system.run("mount", "-t", "platterfs", system.formatted_disk(), folder)
    system.run("mount", "--bind", plain, bound)
    system.shell(f"systemctl --root=/ enable platterfs-scrub@$(systemd-escape --path {own_timer}).timer")
    assert [start_service(system, "scrub").stdout.count("Scrubbing") for _ in range(2)] == [1, 0]
    scrubs = [
        json.loads(system.run("platterfs", "status", "--json", f).stdout)["last_scrub"] for f in (plain, own_timer)
    ]
    assert scrubs[0] and not scrubs[1]
    system.run("umount", bound, plain, own_timer)


def test_warnings_reach_the_journal_each_time_and_the_mail_and_the_hook_when_they_are_news(system, workshop):
    folder, absent = workshop.new_folder("my data"), workshop.new_folder()
    for name in ("sendmail", "hook"):
        script = f'#!/bin/sh\n[ ! -e /run/down ] || exit 1\n{{ echo "{name} $*"; cat; }} >>/run/sent\n'
        system.shell(f"rm -f /usr/sbin/{name}; cat >/usr/sbin/{name}; chmod +x /usr/sbin/{name}", input=script)
    system.run("tee", "--append", "/etc/default/platterfs", input="HOOK=/usr/sbin/hook\r\n")
    system.set_fstab(f"/dev/none {absent} platterfs noauto")
    system.run("mount", "-t", "platterfs", system.formatted_disk(), folder)

    def check():
        result = start_service(system, "health")
        return result.returncode, result.stdout, system.shell("touch /run/sent; cat /run/sent; rm /run/sent")

    assert check() == (0, "", "")
    system.run("fallocate", "-l", int(system.run("stat", "-fc%a", folder).stdout) * 4000, folder / "file")
    system.run("touch", "/run/down")
    assert check()[2] == ""
    system.run("rm", "/run/down")
    status, logged, sent = check()
    assert status == 0 and "nearly full" in logged and sent.count("nearly full") == 2
    assert "To: root\n" in sent and f"hook {folder} warning\n" in sent
    system.run("fallocate", "-l", "5M", folder / "more")
    status, logged, sent = check()
    assert "nearly full" in logged and sent == ""

    system.run("umount", folder)
    system.set_fstab(f"/dev/none {absent} platterfs nofail")
    status, logged, sent = check()
    assert status == 1 and "not mounted" in logged and f"hook {absent} problem\n" in sent
    assert check() == (1, logged, "")
    system.shell("touch -d '25 hours ago' /var/lib/platterfs-health/*/*")
    assert check() == (1, logged, sent)
    system.shell("dpkg --no-triggers --purge platterfs; test ! -e /var/lib/platterfs-health")


def test_only_an_upgrade_says_what_happens_to_mounts(workshop, package):
    system = System(workshop)
    first, second = (system.run("dpkg", "--no-triggers", "--install", package).stdout for _ in range(2))
    assert "old daemon" not in first
    assert "keep their old daemon" in second and "migrates" in second
