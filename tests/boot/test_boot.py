"""The package under systemd, in an emulated Debian 12 with no network. scenario.sh has the checks."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, GIB, SOURCE, SYSLOG_TO_FILE, TOOLS, programs, run

HERE = Path(__file__).parent
GUEST = TOOLS / "guest"
CHECKS = re.findall(r"^\tcheck (\w+)$", (HERE / "scenario.sh").read_text(), re.M)
# name: its device, and options of its drive. A virtio disk has its name for a serial number.
VIRTIO = "virtio-blk-pci,serial={name}"
DISKS = {
    "LONE": (VIRTIO + ",physical_block_size=4096", ""),
    "WIDE": (VIRTIO + ",logical_block_size=4096,physical_block_size=4096", ""),
    "A": (VIRTIO, ""),
    "B": (VIRTIO, ""),
    "HALF1": (VIRTIO, ""),
    "HALF2": (VIRTIO, ""),
    "SLOW": (VIRTIO, ",throttling.iops-total=150,throttling.bps-read=2000000"),
}
# Only the last boot has these, and their controllers.
ODD_DISKS = {
    "NAMESPACE1": ("nvme-ns,bus=first", ""),
    "NAMESPACE2": ("nvme-ns,bus=first", ""),
    "NVME": ("nvme,serial=second", ""),
    "USB1": ("usb-storage,serial=0123456789AB,write-cache=off", ""),
    "USB2": ("usb-storage,serial=0123456789AB,write-cache=off", ""),
}
CONTROLLERS = ["-device", "nvme,id=first,serial=first", "-device", "qemu-xhci"]
SATA_DISK = {"SATA": ("ide-hd,bus=ide.0,serial=SATA0001,rotation_rate=7200", "")}
BOOTS = 4
ADDED_AT_BOOT = {2: SATA_DISK, 4: ODD_DISKS}
MISSING_AT_BOOT = {3: ("B", "HALF2")}


def documented_fstab():
    pages = [SOURCE / "README.md", *(SOURCE / "man").glob("*.scd")]
    lines = [line for page in pages for line in re.findall(r"^\S+ +/\S* +platterfs .*\n", page.read_text(), re.M)]
    assert lines
    return "".join(lines)


def make_root_image(folder):
    root = folder / "root"
    run("cp", "-a", GUEST / "root", root, seconds=600)
    shutil.copy(run(SOURCE / "tools/build-package", folder, seconds=1200).stdout.strip(), root / "package.deb")
    run("chroot", root, "dpkg", "--install", "/package.deb", seconds=300)
    shutil.copytree(SOURCE / "tests", root / "tests")
    (root / "tests/documented-fstab").write_text(documented_fstab())
    for path in [*programs(), *BUILD.glob("bench/*.py"), SYSLOG_TO_FILE]:
        place = root / "build" / path.parent.name
        place.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, place)
    shutil.copy(BUILD / "bench/emulated_disk.py", root / "tests")
    run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "root.img", "6G", seconds=600)


def boot(folder, number):
    words = ["-machine", "q35", "-m", "1536", "-nic", "none", "-nodefaults", "-display", "none", "-no-reboot"]
    words += ["-kernel", GUEST / "vmlinuz", "-initrd", GUEST / "initrd"]
    words += ["-append", "console=ttyS0 loglevel=4 mitigations=off cryptomgr.notests"]
    words += ["-serial", "file:console", "-chardev", "file,id=out,path=out,append=on", "-serial", "chardev:out"]
    disks = {"root": (VIRTIO, "")} | DISKS | ADDED_AT_BOOT.get(number, {})
    for name in MISSING_AT_BOOT.get(number, ()):
        del disks[name]
    if number == BOOTS:
        words += CONTROLLERS
    for name, (device, drive) in disks.items():
        words += ["-drive", f"file={name}.img,format=raw,if=none,id={name},cache=unsafe{drive}"]
        words += ["-device", f"{device.format(name=name)},drive={name}"]
    run("qemu-system-x86_64", *words, cwd=folder, seconds=1800)


@pytest.fixture(scope="module")
def output():
    run(HERE / "make-guest", GUEST, seconds=1800)
    with tempfile.TemporaryDirectory(prefix="platterfs-guest-", dir="/var/tmp") as name:
        folder = Path(name)
        make_root_image(folder)
        for disk in DISKS | SATA_DISK | ODD_DISKS:
            run("truncate", "-s", GIB, folder / f"{disk}.img")
        for number in range(1, BOOTS + 1):
            boot(folder, number)
        return (folder / "out").read_text(errors="replace")


@pytest.mark.parametrize("name", CHECKS)
def test_in_the_guest(output, name):
    failure = re.search(rf"^failed: {name}$.*?(?=^(passed|failed): |\Z)", output, re.M | re.S)
    if f"passed: {name}" not in output.splitlines():
        pytest.fail(failure[0] if failure else "the check did not run", pytrace=False)
