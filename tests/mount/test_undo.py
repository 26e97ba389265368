"""keep and platterfs undo, as users and the kernel see them. tests/unit/test_undo*.c have the rest."""

import json
import os
import random
import shutil
import time
from datetime import datetime, timedelta

import pytest

from fixtures import manifest
from harness import MIB, USER, run, run_json, wait_until, write_synced

DATA = random.Random(1).randbytes(3 * MIB)
ODD = os.fsdecode(b"odd\n\xff")


def now():
    return "@{}.{:09}".format(*divmod(time.time_ns(), 10**9))


def undo(*words, **settings):
    return run("platterfs", "undo", *words, **settings)


def listed(path, **settings):
    return run_json("platterfs", "undo", "--list", "--json", path, **settings)["entries"]


def describe(folder, directory_times=True):
    return {
        (path, key): value
        for path, file in manifest.describe(folder).items()
        for key, value in file.items()
        if key not in ("ino", "ctime_ns", "atime_ns") and (directory_times or key != "mtime_ns" or "sha256" in file)
    }


@pytest.fixture
def kept(workshop):
    return workshop.volume(size=256 * MIB, mkfs=["--keep", "1 week"])


@pytest.fixture
def tree(kept):
    top = kept / "tree"
    (top / "deep/deeper").mkdir(parents=True)
    write_synced(top / "deep/big", DATA)
    write_synced(top / "deep/deeper" / ODD, b"small")
    (top / "again").hardlink_to(top / "deep/big")
    (top / "link").symlink_to("deep/big")
    os.mkfifo(top / "pipe")
    os.setxattr(top / "deep/big", "user.note", b"hello")
    os.chown(top / "deep", USER.pw_uid, USER.pw_gid)
    run("setfacl", "-m", f"u:{USER.pw_uid}:r", top / "deep/big")
    run("platterfs", "layout", top / "deep", "zone=inner")
    return top


@pytest.mark.parametrize("ending", ["nothing", "remount", "kill"])
def test_a_removed_tree_comes_back_whole(kept, tree, ending):
    before, then = describe(tree), now()
    run("rm", "-rf", tree)
    assert not tree.exists()  # the kernel remembers that
    if ending == "remount":
        kept.remount()
    elif ending == "kill":
        write_synced(kept / "later", b"x")
        kept.kill()
        kept.mount()
    assert "restore " in undo("--to", then, "--dry-run", tree).stdout
    assert not tree.exists()
    assert "Restored 8 " in undo("--to", then, f"{tree}/").stdout
    assert "tree" in os.listdir(kept.root)
    assert describe(tree) == before
    assert os.getxattr(tree / "deep", "user.platterfs.zone") == b"inner"


@pytest.mark.parametrize(
    "mistake",
    ["> big", "echo new > big", "cp ../pipe.txt big", "truncate -s 5000 big", "mv ../pipe.txt big", "mv big ../away"],
)
@pytest.mark.parametrize("links", [1, 2])
def test_old_contents_come_back_and_the_undo_can_be_undone(tree, mistake, links):
    (tree / "pipe.txt").write_text("other")
    if links == 1:
        (tree / "again").unlink()
    before, then = describe(tree, False), now()
    run("sh", "-c", mistake, cwd=tree / "deep")
    after = describe(tree, False)
    report = run_json("platterfs", "undo", "--json", "--to", then, ".", cwd=tree)
    assert report["complete"]
    assert describe(tree, False) == before
    undo("--to", report["before"], tree)
    assert describe(tree, False) == after


def test_a_directory_that_a_shell_still_sits_in_can_be_used_again(tree):
    then, descriptor = now(), os.open(tree / "deep", os.O_RDONLY)
    shutil.rmtree(tree)
    undo("--to", then, tree)
    (tree / "deep/new").write_text("works")
    assert sorted(os.listdir(tree / "deep")) == ["big", "deeper", "new"]
    os.close(descriptor)


def test_into_leaves_the_present_alone(kept, tree):
    before, then = describe(tree), now()
    shutil.rmtree(tree / "deep")
    (tree / "again").write_text("new")
    present = describe(tree)
    (kept / "old").mkdir()
    undo("--to", then, "--into", kept / "old", tree)
    assert describe(tree) == present
    copy = kept / "old/tree"
    assert describe(copy) == before
    assert (copy / "again").read_bytes() == DATA
    assert (copy / "again").samefile(copy / "deep/big")
    assert "already" in undo("--to", then, "--into", kept / "old", tree, check=False).stderr
    assert "same volume" in undo("--to", then, "--into", "/", tree, check=False).stderr


def test_the_list_says_what_went_when_and_by_whom(kept, tree):
    start = time.time()
    run("rm", "-f", tree / "deep/big", user=True)
    (tree / "link").rename(tree / "pipe")
    (tree / "deep/deeper" / ODD).write_text("")
    entries = listed(tree)
    assert [(entry["event"], entry["type"], entry["uid"], entry["size"]) for entry in entries] == [
        ("removed", "file", USER.pw_uid, len(DATA)),
        ("renamed", "symlink", 0, 0),
        ("replaced", "special", 0, 0),
        ("truncated", "file", 0, 5),
    ]
    assert entries[0]["path"] == str(tree / "deep/big") and entries[3]["path_escaped"]
    assert all(int(start) <= entry["time"] <= time.time() for entry in entries)
    assert "odd\\x0a\\xff" in undo("--list", tree).stdout
    assert listed(tree / "deep/big") == entries[:1]
    undo("--to", entries[0]["to"], tree / "deep/big")
    assert (tree / "deep/big").read_bytes() == DATA


def test_df_usage_status_and_purge(kept):
    free = shutil.disk_usage(kept.root).free
    write_synced(kept / "file", DATA * 10)
    (kept / "file").unlink()
    assert free - shutil.disk_usage(kept.root).free < MIB
    assert run_json("platterfs", "usage", "--json", kept.root)["kept"] == {"files": 1, "bytes": 30 * MIB}
    assert "Kept for undo" in run("platterfs", "usage", kept.root).stdout
    assert "Undo reaches back to" in run("platterfs", "status", kept.root).stdout
    assert "Would delete 1 file" in undo("--purge", "-n", kept / "file").stdout
    assert "Deleted 1 file with 30" in undo("--purge", kept / "file").stdout
    assert listed(kept.root) == []
    wait_until(lambda: run_json("platterfs", "status", "--json", kept.root)["kept"]["oldest"] is None, "no reach")


def test_writing_takes_the_room_of_kept_files(kept):
    for number in range(12):
        write_synced(kept / "file", DATA * 30)
        if number % 2:
            (kept / "file").unlink()
    undo("--to", listed(kept / "file")[-1]["to"], kept / "file")
    assert (kept / "file").read_bytes() == DATA * 30


def test_users_rights(kept):
    shared = kept / "shared"
    shared.mkdir()
    shared.chmod(0o777)
    for name, mode, group in [
        ("private", 0o600, 0),
        ("readable", 0o644, 0),
        ("groups", 0o660, USER.pw_gid),
        ("listed", 0o600, 0),
    ]:
        (shared / name).write_text(name)
        (shared / name).chmod(mode)
        os.chown(shared / name, 0, group)
    run("setfacl", "-m", f"u:{USER.pw_uid}:rw", shared / "listed")
    then = now()
    run("rm", "-f", *shared.iterdir(), user=True)
    assert {os.path.basename(entry["path"]) for entry in listed(shared, user=True)} == {"groups", "listed"}
    assert undo("--purge", shared, user=True, check=False).returncode == 1
    assert run("platterfs", "layout", shared, "keep=off", user=True, check=False).returncode == 1
    assert run("setfattr", "-n", "user.platterfs.keep", "-v", "1s", shared, user=True, check=False).returncode
    assert len(listed(shared)) == 4
    result = undo("--to", then, shared, user=True, check=False)
    assert result.returncode == 3 and "private" not in result.stdout + result.stderr
    assert sorted(os.listdir(shared)) == ["groups", "listed"]


def test_a_user_cannot_put_a_copy_where_they_cannot_go(kept):
    (kept / "closed/open").mkdir(parents=True)
    (kept / "closed/open").chmod(0o777)
    (kept / "closed").chmod(0o700)
    (kept / "file").write_text("x")
    assert undo(
        "--to", "now", "--into", ".", kept / "file", user=True, cwd=kept / "closed/open", check=False
    ).returncode
    assert os.listdir(kept / "closed/open") == []


def test_a_read_only_mount_lists_and_does_not_restore(kept, tree):
    then = now()
    shutil.rmtree(tree)
    kept.remount("ro")
    assert len(listed(tree)) == 8
    assert "Would restore 8" in undo("--to", then, "-n", tree).stdout
    assert "read-only" in undo("--to", then, tree, check=False).stderr


def test_keep_as_a_setting(volume):
    (volume / "a/b").mkdir(parents=True)
    assert os.getxattr(volume / "a/b", "user.platterfs.keep") == b"off"
    assert "keep=7d" in undo("--to", "1m", volume / "a", check=False).stderr
    for typed, shown in [
        ("7d", "7d"),
        ("2 Weeks", "14d"),
        ("36H", "36h"),
        ("1h30m\r\n", "90m"),
        ("0", "off"),
        ("OFF", "off"),
    ]:
        os.setxattr(volume / "a", "user.platterfs.keep", typed.encode())
        assert os.getxattr(volume / "a/b", "user.platterfs.keep").decode() == shown
    for typed, reason in [("7", "unit"), ("on", "unit"), ("99999d", "most")]:
        assert reason in run("platterfs", "layout", volume / "a", f"keep={typed}", check=False).stderr
    run("platterfs", "layout", volume / "a/b", "keep=1d")
    run("platterfs", "layout", "-r", volume / "a", "keep=2d")
    assert os.getxattr(volume / "a/b", "user.platterfs.keep") == b"2d"
    (volume / "a/b").rmdir()
    assert len(listed(volume.root)) == 1
    os.removexattr(volume / "a", "user.platterfs.keep")
    wait_until(lambda: not listed(volume.root), "the purge")


def test_times_as_people_type_them(kept):
    def parsed(text):
        words = ["--to", text, "--dry-run", "--json", kept.root]
        return json.loads(undo(*words, env={"TZ": "UTC"}).stdout)["time"]

    for text, seconds in [("10m", 600), (" 2 Hours ago", 7200), ("an hour ago", 3600), ("-1h30m", 5400), ("now", 0)]:
        start = time.time()
        assert int(start) <= parsed(text) + seconds <= time.time()
    exact = ["2020-01-05 14:00", "2020-01-05T14:00:00Z", "2020/01/05 2pm", "2020-01-05 15:00+01:00", "@1578232800"]
    assert {parsed(text) for text in exact} == {1578232800}
    assert parsed("2020-01-05") == 1578232800 - 14 * 3600
    assert 0 <= time.time() - parsed("14:00") < 86400 + 60 and parsed("14:00") % 86400 == 14 * 3600
    assert 10 * 3600 <= time.time() - parsed("yesterday 14:00") < 34 * 3600 + 60
    future = f"{datetime.now() + timedelta(days=2):%Y-%m-%d}"
    for text in ["10", "", "soon", "05/01/2020", "2020-02-30", "25:00", future]:
        assert undo("--to", text, kept.root, check=False).returncode == 2, text


def test_a_time_before_the_file_existed_gets_a_better_one(kept):
    (kept / "file").write_text("brief")
    (kept / "file").unlink()
    hint = undo("--to", "10m", kept / "file", check=False).stderr
    undo("--to", hint[hint.index("@") :].split()[0], kept / "file")
    assert (kept / "file").read_text() == "brief"
