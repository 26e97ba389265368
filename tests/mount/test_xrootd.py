"""The guide's XRootD recipe, in a network namespace that has only loopback."""

import os
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness import MIB, SOURCE, USER, as_user, run, wait_until

SERVER = "root://127.0.0.1:1094"
ISOLATED = ["unshare", "--net", "--uts", "sh", "-ec", 'ip link set lo up; hostname localhost; exec "$@"', "sh"]


def recipe(mount, state):
    """The configuration in the manual, with the test's folders in place of the system's."""
    page = (SOURCE / "man/platterfs-guide.7.scd").read_text()
    text = re.search(r"xrootd-platterfs\.cfg <<EOF\n(.*?)^EOF", page, re.S | re.M)[1]
    for system, ours in [("/srv/data", mount), ("/var/spool/xrootd", state), ("/run/xrootd", state)]:
        assert system in text
        text = text.replace(system, str(ours))
    return text


@contextmanager
def data_server(mount, state):
    """Yields the words that run a command beside the server."""
    (state / "config").write_text(recipe(mount, state))
    log = state / "log"
    with open(log, "wb") as output:
        command = [*ISOLATED, *as_user(), "xrootd", "-c", state / "config"]
        server = subprocess.Popen(command, stdout=output, stderr=output, cwd=state)
    try:
        wait_until(lambda: server.poll() is not None or ":1094 initialization completed" in log.read_text(), "xrootd")
        assert server.poll() is None, log.read_text()
        assert Path(f"/proc/{server.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()
        yield ["nsenter", f"--target={server.pid}", "--net", "--uts"]
    finally:
        server.kill()
        server.wait()


def test_ten_files_are_copied_in_and_out_at_once(workshop, scratch):
    volume = workshop.volume("loop", disks=2)
    (volume / "store").mkdir()
    os.chown(volume / "store", USER.pw_uid, USER.pw_gid)
    files = {f"file{number}": random.Random(number).randbytes(number * 2 * MIB + 12_345) for number in range(10)}
    for name, data in files.items():
        (scratch / name).write_bytes(data)

    def copy_all(source, target):
        with data_server(volume.root, workshop.new_folder(user=True)) as beside, ThreadPoolExecutor(10) as pool:
            list(
                pool.map(lambda name: run(*beside, "xrdcp", "--nopbar", f"{source}/{name}", f"{target}/{name}"), files)
            )

    copy_all(scratch, f"{SERVER}//store")
    volume.remount()
    returned = workshop.new_folder()
    copy_all(f"{SERVER}//store", returned)
    for name, data in files.items():
        assert (volume / "store" / name).read_bytes() == data
        assert (returned / name).read_bytes() == data
