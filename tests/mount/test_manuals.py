"""--help, the man pages and bash completion stay in step, and the documents' links lead somewhere."""

import re

import pytest

from harness import MIB, SOURCE, run, run_json, write_synced

PAGES = {
    "platterfs": "platterfs.1",
    "platterfs-bench": "platterfs-bench.1",
    "mkfs.platterfs": "mkfs.platterfs.8",
    "mount.platterfs": "mount.platterfs.8",
    "fsck.platterfs": "fsck.platterfs.8",
}
WITH_COMMANDS = ["platterfs", "platterfs-bench"]
FLAG = r"(?<![\w-])--?[A-Za-z0-9][\w-]*"


def page(name):
    return (SOURCE / "man" / f"{name}.scd").read_text().replace("\\_", "_")


def rows(*command):
    """The first column of each indented row of the help."""
    return re.findall(r"^ {2,6}(\S+(?: \S+)*)", run(*command, "--help").stdout, re.M)


def flags(*command):
    return {flag for row in rows(*command) if row.startswith("-") for flag in re.findall(FLAG, row)[:2]}


def names(*command):
    return {re.match(r"[\w-]+", row)[0] for row in rows(*command) if row[0].islower()}


def all_flags(program):
    commands = names(program) if program in WITH_COMMANDS else []
    return flags(program).union(*(flags(program, command) for command in commands))


def bold_words(text):
    return {word for bold in re.findall(r"\*([^*]+)\*", text) for word in re.findall(r"[\w-]+", bold)}


def defined_flags(text):
    """Those that start an entry of a page."""
    return {flag for line in re.findall(r"^\*-.*(?=\n\t)", text, re.M) for flag in re.findall(FLAG, line)}


@pytest.mark.parametrize("program", PAGES)
def test_a_page_has_the_flags_of_the_help_and_no_others(program):
    offered, text = all_flags(program), page(PAGES[program])
    assert "--help" in offered
    assert offered - bold_words(text) == set()
    assert defined_flags(text) - offered == set()


@pytest.mark.parametrize("program", WITH_COMMANDS)
def test_a_page_has_every_command(program):
    commands, text = names(program), page(PAGES[program])
    assert commands
    assert commands - bold_words(text) - set(re.findall(r"^## (?:platterfs )?(\w+)", text, re.M)) == set()


@pytest.mark.parametrize("command", ["mount.platterfs", "platterfs tune", "platterfs layout"])
def test_the_filesystems_page_has_every_setting(command):
    settings = names(*command.split())
    assert settings
    assert settings - bold_words(page("platterfs.5")) == set()


def keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def test_the_json_page_has_the_fields_that_the_commands_print(workshop):
    volume = workshop.volume(size=128 * MIB, disks=2)
    for name in "ab":
        write_synced(volume / name, bytes(MIB))
    sections = dict(re.findall(r"^# ([^\n]+)\n(.*?)(?=^# |\Z)", page("platterfs-json.5"), re.M | re.S))
    borrowed = {"status": sections["DEVICE LIST"], "defrag": sections["FRAG"], "tune": page("platterfs.5")}
    commands = ["scrub", "status", "usage", "device list", "device lost", "stat", "top --totals", "learned", "tune"]
    for command in [*commands, "frag --verbose", "defrag", "defrag --compact", "stripe --suggest"]:
        name = command.partition(" --")[0]
        printed = keys_in(run_json("platterfs", *command.split(), "--json", volume.root))
        assert printed - bold_words(sections[name.upper()] + borrowed.get(name, "")) == set(), command


@pytest.mark.parametrize("program", PAGES)
def test_the_version_is_the_projects(program):
    version = re.search(r"^  version: '(.*)'", (SOURCE / "meson.build").read_text(), re.M)[1]
    assert version in run(program, "--version").stdout.split()


def complete(line):
    script = 'source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _platterfs "$1"; echo "${COMPREPLY[*]}"'
    return set(run("bash", "-c", script, "-", SOURCE / "tools/system/completion.bash", *line.split(" ")).stdout.split())


def test_completion_offers_what_the_help_does():
    for program in PAGES:
        assert complete(f"{program} -") == flags(program)
    for program in WITH_COMMANDS:
        assert complete(f"{program} ") == names(program)
        for command in names(program):
            assert complete(f"{program} {command} -") == flags(program, command)


@pytest.mark.parametrize(
    "line, offered",
    [
        ("platterfs defr", {"defrag"}),
        ("platterfs defrag --dr", {"--dry-run"}),
        ("platterfs defrag ", set()),  # bash then offers file names
        ("platterfs tune /mnt sche", {"sched="}),
        ("platterfs layout file zo", {"zone="}),
        ("platterfs device bal", {"balance"}),
        ("mount.platterfs disk folder -o ro,comm", {"ro,commit="}),
    ],
)
def test_completion(line, offered):
    assert complete(line) == offered


def test_the_documents_link_to_files_that_exist():
    documents = [
        SOURCE / "README.md",
        *(path for f in ("src", "tests", "bench") for path in SOURCE.glob(f"{f}/**/*.md")),
    ]
    links = [
        document.parent / target
        for document in documents
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", document.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
