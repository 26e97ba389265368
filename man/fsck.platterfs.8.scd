fsck.platterfs(8)

# NAME

fsck.platterfs - check and repair a platterfs volume

# SYNOPSIS

*fsck.platterfs* [*-n* | *-p* | *-y*] [*-f*] [_option_...] _device_...

# DESCRIPTION

*fsck.platterfs* checks all metadata of a volume that is not mounted. Name any
of its devices, or *LABEL=*_name_ or *UUID=*_uuid_; it finds the others as
*mount.platterfs*(8) does. It refuses a mounted volume, and waits for a
daemon that is still finishing after *umount*(8).

A power cut needs no *fsck.platterfs*: the next mount recovers. What a cut
leaves, such as a log to replay or a half-deleted file, is not reported.

It reads file data only on a disk that was overwritten; see *ACCIDENTS*.
*platterfs scrub* reads all of it, while the volume is mounted.

Nothing is written unless a problem is found. The repairs to the tree become
durable together, or in steps if they change much of a large tree. A repair that
is interrupted can be run again. If the disk
itself is failing, copy it first and repair the copy. If a disk stops answering
during the check, nothing is changed.

# OPTIONS

With none of *-n*, *-p* and *-y*, it checks everything and, on a terminal, asks
once before it repairs.

*-n*, *--no*
	Check everything and change nothing. It prints the same problems as *-y*.

*-p*, *-a*, *--preen*
	For use at boot. If the volume was unmounted in order and its labels, stamps
	and slots are sound, stop there. Otherwise check everything, and repair if
	no problem needs consent. If a member is missing, outdated or read-only, check
	the others and change nothing; the mount decides whether it can do without.

*-y*, *--yes*
	Check and repair everything. What cannot be saved is given up for good, so
	first run *-n*, and copy what you need from a mount with *-o ro*.

*-f*, *--force*
	With *-p*, check a clean volume too.

*--degraded*
	Check although members are missing. After a repair they count as having been
	away, as after a *degraded* mount. A missing member may hold the only good copy
	of what is damaged, so repair without it only if it is gone for good.
	If no disk with the metadata is here, see *WITHOUT THE METADATA*.

*--add* _disk_
	With *--degraded*, and all disks of the metadata lost: put the new metadata on this
	blank disk, which joins the volume.

*--unverified*
	In the same case, keep data that no checksum or catalogue vouches for.

*--take-back*
	Check a disk although it has the signature of another filesystem or a partition
	table. A repair destroys that. It does not go with *-p*.

*--memory* _size_
	Use about so much memory: at least 1M, and 1G by default. See *MEMORY*.

*-h*, *--help*
	Show the options.

*-V*, *--version*
	Show the version.

# ACCIDENTS

A disk that was wiped or overwritten is not searched for, and does not mount. Name
it to *fsck.platterfs*, which looks for the copies of its label and checkpoint: at
its end, and at 128 MiB, 800 MiB, 23 GiB and 601 GiB. The copy of the checkpoint is
always the current one.

*wipefs*(8) erased its signature
	*-y* restores that, and nothing is lost.

*dd*(1) wrote over its start, its end or both
	With up to 100 MiB gone at each end, only the file data that lay there is lost.
	The metadata survives that at one end of a disk of 140 MiB, and at both
	ends of one of 256 MiB.

Another filesystem or a partition table was made on it
	Do not mount that, and give *-y --take-back*. Nothing is left if the other
	program discarded the device, as most do with an SSD or an image file.

It was rescued to a larger disk, and its first block was not
	*-y* takes the copy for the disk. Afterwards *platterfs grow* uses the rest.
	Rescue to a disk that holds no platterfs, or its old blocks show through the gaps.

If the start was overwritten, *fsck.platterfs* reads all file data on that disk, which
takes as long as a scrub. If only the end was, it reads back from there until a
gigabyte is sound. What was hit is rewritten from another copy where there is one.
The other files are named, and *platterfs status* lists them; the parts that were hit
give EIO. After a crash, the changes that were only in a lone disk's log may be gone too.

A label of an earlier volume or of an image in a file is not taken, and
*platterfs device remove* erases all copies. If the traces of two volumes cannot be
told apart, both are named: give the later one as *UUID=*_uuid_ before the device.

# MEMORY

What does not fit in *--memory* goes to scratch files in *$TMPDIR*, or else in
/var/tmp. They have no names, and vanish when *fsck.platterfs* ends. The results
are the same either way.

With the default, a sound volume of up to 5 million extents and as many names
needs no scratch files. Each copy of a file has at least one extent. A larger
volume needs about 70 bytes for each extent, and twice that for a moment if it
has over 30 times what fits in memory: 7 GB for 50 million files with two
copies. Repairs and their lines take room too.

If the directory is read-only or too small, *fsck.platterfs* says so, changes
nothing and exits with 8. For a large volume that is checked at boot, set
*TMPDIR* to a directory on another disk that is writable by then, or leave the
check out: a power cut needs none. Scratch files on a tmpfs take memory.

Beyond *--memory* it uses about 20 MiB. If nodes are destroyed, it also needs a
thousandth of the tree's size, and up to a third of *--memory* for what it restores.

# EXIT STATUS

The sum of:

|[ 0
:< No problem was found.
|  1
:  Problems were repaired.
|  4
:  Damage is left.
|  8
:  It could not check, or not write: a device is in use, missing, foreign or failing, or scratch files found no room.
|  16
:  The command line is wrong.

# PROBLEMS

Each problem is one line: its name in brackets, the file if it concerns one,
what is wrong, and the repair. Paths start at the volume's root. Keep these
lines: they say which files lost something.

## Repaired by -p and -y

*label*
	A label is damaged: rewrite it from its copy.

*stamp*
	A stamp is damaged: rewrite it.

*slot*
	A checkpoint slot is damaged: rewrite it from another.

*log-copy*
	One copy of the log cannot be read: take its changes from the other.

*node-copy*
	One copy of a tree node is damaged: rewrite it from its twin.
	A disk that held the metadata before it was away counts as a twin too.

*node-bitmap*
	The bitmap of tree nodes is wrong: correct it.

*tree-bytes*
	The tree's size is wrong: correct it.

*volume-lost*
	The volume's record is missing: rebuild it and the name indexes.

*volume-counts*
	The volume's counts are wrong: correct them.

*inode-counts*
	Its counts are wrong: correct them.

*inode-numbers*
	It would give out inode numbers that are taken: withdraw them.

*undo-record*
	What is kept for undo is recorded wrongly: correct the records.
	A kept file that has lost all its records is then *unreachable*.

*orphan*
	It is in use, but marked for deletion: remove the mark.

*need*
	The record of the copies that it lacks is wrong: correct it.

*space-leaked*
	Blocks are taken, but no file has them: free them.

*owner*
	An extent is not in the reverse map: add it.

*region*
	A region's counts are wrong: correct them.

*data-copy*
	One copy of its data was overwritten: rewrite it from another.

*data-hit*
	Its data was overwritten: list the file as damaged.

*data-unchecked*
	Data with no checksum may have been overwritten: leave it.
	A file is named only if such blocks read as zeros.

*catalogue*
	The blocks that a disk's catalogue holds are recorded wrongly: build the catalogues again.

*sums*
	It has checksums for blocks that hold no data: remove them.

*summary*
	A summary does not match its checksums: remove it. The next mount makes it again.

*xattr-index*
	An extended attribute cannot be looked up: index it.

*entry-type*
	An entry has the wrong file type: correct it.

*name-index*
	Its name index disagrees with its entries: correct the index.

*group*
	A stripe group and its members disagree: keep the members that both
	agree on.

## Repaired only by -y

*wiped*
	A disk's signature was erased: restore it.

*overwritten*
	The start of a disk was overwritten: take the disk back.

*log*
	The log is damaged: drop the rest of it.

*node-lost*
	A tree node is destroyed: salvage what lay below it.

*tree-order*
	A tree node is out of place: rebuild the tree from its leaves.

*item*
	An item makes no sense: remove it.

*item-stray*
	An item belongs to nothing that can have it: remove it.

*inode-lost*
	Its inode is missing: make one that only the volume's owner can use.
	A file keeps its copies, and a directory gets the *copies* setting that most of
	its entries have; both get at least that of their parent.

*size*
	It has data past its size: raise the size.

*extent-lost*
	An extent is missing: restore it from the reverse map.

*extent-overlap*
	Two extents map the same offset: shorten the second.

*extent-outside*
	An extent lies on no disk of the volume: remove it.

*copies*
	Two copies of a block disagree, or lie on one device: drop one, to be made again.

*space-shared*
	It shares blocks that are not provably its own: take them away.

*metadata-lost*
	No disk with the metadata is here: make it anew from the catalogues, without the absent disks.

*data-lost*
	It has lost data: make reads of that fail until it is written again.

*data-unverified*
	It has data without checksums on a disk without a catalogue: keep that as it is.

*symlink*
	The link's target is incomplete: make it an empty file.

*xattr*
	An extended attribute is incomplete: remove it.

*entry-dangling*
	An entry names a file that is gone: remove the entry.

*entry-repeated*
	Two entries have one name: remove the second.

*directory-link*
	An entry gives a directory a second parent, or makes a loop: remove the
	entry.

*unreachable*
	No directory holds it: link it into lost+found.

# WITHOUT THE METADATA

If all disks with the metadata are lost, *-y --degraded* makes a volume of the others
from their catalogues; see *platterfs*(5). Connect every disk that is left first, and
run *-n --degraded* to see what would be lost. The disks that are absent stop being
members, and cannot come back. Each can still be read alone.

The volume is then as the newest catalogue has it. Each file that lay on an absent
disk is listed under *data-lost*, and by *platterfs status*. It keeps its name, and gives EIO until it is deleted
or written again. The next mount makes the second copy of the metadata, and the
copies that files lack.

One disk needs the free room for the metadata, which is about the size of all
catalogues' checksums and one set of names. If none has it, nothing is changed; give a
blank disk with *--add*.

A disk that has no usable catalogue is read through those of the others, and the next
mount verifies its data. Its blocks may have been reused since they were written. So if
a file there has no checksums and no other copy, nothing is changed unless you give
*--unverified*, or leave that disk out.

# WHAT A REPAIR KEEPS

The tree is kept twice, so one damaged copy of a node costs nothing. If its block
cannot be written, the node moves and the block is not used again. An inner node
that has lost both copies costs nothing either, because the leaves below it are
found again. Such a leaf takes its items with it:

- A file's extents and the reverse map are rebuilt from each other. If both are
  gone, the next mount makes them again from another copy. Without one the file is named under *data-lost*, and that part of it gives EIO until
  it is written again, punched or cut off. Its checksums say which part; without
  them, every hole in the file gives EIO.
- A file that has lost its name goes to /lost+found as #_inode_. A directory
  goes there with all that it holds. Only the owner of the volume's root may
  enter /lost+found; if the name is taken by something more open, /lost+found.1
  is made.
- A file that has lost its inode keeps its data. It gets the root's owner, mode
  0600 (0700 for a directory) and the current time. Its size then ends with its
  data, so a hole at the end is lost, and zeros may be added up to a multiple of
  4096 bytes.
- Data that has lost its checksums gets new ones from the next scrub.

After any repair of the tree, the next mount builds the catalogues again.

A block that two files claim goes to the one whose checksum it matches, or else
to the only one that the reverse map confirms. If that does not decide, both lose
it, so that neither shows the other's bytes.

Dropping the rest of a damaged log takes the volume back to the last sync before
the damage. The line says how many later syncs were found. To copy files out
first, mount with *-o ro*. Files that were deleted or overwritten in the lost
syncs come back, and may give EIO.

# LIMITS

A volume cannot be repaired without one copy of its checkpoint, and one label of each
device. A disk of up to 128 MiB has copies only at its ends. So has a disk from an
older release, until a writable mount has made room for the others; one that would lie in the
tree or in a file with *never_defragment* is done without. *platterfs dump* shows
them as *backup*.

Wrong bytes in every copy of the last log frame look like a write that the power
cut tore, and are not reported. Blocks that hold nothing are not tested.

If a device is gone for good, see *platterfs device remove --missing* in
*platterfs*(1).

# EXAMPLES

```
fsck.platterfs -n /dev/sdb1
fsck.platterfs -y /dev/sdb1 /dev/sdc1 | tee repairs.txt
```

# SEE ALSO

*platterfs-guide*(7), *platterfs*(1), *platterfs*(5), *platterfs-format*(5), *fsck*(8)
