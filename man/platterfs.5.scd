platterfs(5)

# NAME

platterfs - a filesystem for hard disks: options, attributes, guarantees and limits

# DESCRIPTION

platterfs is a FUSE filesystem on raw partitions or image files. Its daemon
decides where files lie, reads ahead, and schedules every request to the disk.

A _SIZE_ is a number of bytes with an optional unit: *959488*, *937K*, *1.5GiB*,
*80GB*. K, M, G, T and P, alone or with "i" or "iB", are powers of 1024; with "B"
they are powers of 1000. Letter case does not matter. *off* is 0. A window, slice or
unit is rounded up to whole blocks of 4K.

A switch is *on*, *yes*, *true* or *1*, or else *off*, *no*, *false*, *none* or *0*. A _TIME_
is seconds, or numbers with the units ms, s, m, h and d: *90*, *1.5h*, *1h30m*.

# MOUNT OPTIONS

Options are separated by commas; put double quotes around a path that has one.
The last setting wins.

## Options that platterfs tune can change

*readahead*=*auto*|_SIZE_
	The daemon's readahead window. With *auto*, the default, it follows
	streams and steady strides in either direction, a table's columns, stripe groups, a
	directory's large files in order, and small files that lie near each other.
	It remembers how far a program, or the readers of a file or directory, read
	before, fetches that much, and holds back where it fetched in vain. It sizes
	each window to the drive and the cache. Among many readers, a slow one gets
	about eight seconds' worth at a time.

*kernel_readahead*=*auto*|_SIZE_
	The kernel's own readahead for this mount, up to 1G. *auto* is 128K. A
	change applies to files opened afterwards. An ordinary user can only
	lower it, and only when mounting.

*cache*=*auto*|_SIZE_|_N_*%*
	Memory for file data and metadata: at least 4M, or so many percent of the
	machine's memory, or of the container's if that is less. *auto*, the default,
	is an eighth. See CHECKSUMS for what a large volume needs.

*cache_policy*=*atca*|*lru*
	Which cached data goes first. *lru* drops the least recently used. *atca*
	also weighs how long the disk took to reach it, as far as that has lately
	saved time.

*commit*=*auto*|_TIME_
	How soon changes that nobody syncs reach the disk, in whole seconds up to
	a day. *auto*, or 0, is 5, and with *power=save* from 10 minutes to 2 hours;
	see SLEEP. Files that grow slowly are written once in each such time, so many
	of them cost fewer seeks with a longer one. Writers wait when 256M are
	unwritten for their disk, or half of *cache* for all disks. Scattered writes
	wait when their disk would need this time, or 6 seconds, to catch up, so
	unmounting stays quick.

*sched*=*priority*|*fifo*
	*priority*, the default, serves short requests first, slices long ones, and
	runs idle ones when the disk is quiet. Reads of a few megabytes go in the
	order of the disk, and several at once while no short requests have come
	lately; the first two after a pause may then wait for several seeks. *fifo*
	passes whole requests on in the order of their arrival, as a baseline for
	experiments.

*short_max*=*auto*|_SIZE_
	A read that continues no stream is short up to this length. The default is
	256K.

*slice*=*auto*|_SIZE_
	How much long work goes to the disk at once, and so how long a short
	request may have to wait: up to 4M. *auto*, the default,
	derives it from the drive, and on a RAID writes whole stripes.

*power*=*normal*|*save*
	*save* serves slow readers in rare, large bursts and gathers unsynced writes,
	so that the disk can spin down in between. See SLEEP for what a power cut then
	loses.

*spindown*=*off*|_TIME_
	Put a hard disk to sleep when it has been idle for so long, in whole seconds up
	to a day. The default is *off*. See SLEEP.

*rebuild_share*=_N_%
	How much of a busy disk's time goes to restoring copies, from 0 to 95. The
	default is 50. With 0 that is idle work. See SICK DISKS.

*rebuild_after*=*off*|_TIME_
	When a member has been away for so long, make its copies again on the other
	disks. The default is 6h; 0 is at once. See COPIES.

*disk_timeout*=*off*|_TIME_
	Go on without a member that has answered nothing for so long, in whole
	seconds up to a day. The default is 60. See SICK DISKS.

*checksums*=*on*|*off*
	Whether data that is written from now on gets checksums. The default is
	*on*. Stored checksums are checked either way.

*learn*=*on*|*off*
	Whether files move by themselves to suit reads that repeat; see LEARNING. The
	default is *on*. With *off*, no further reads are recorded on the volume.

## Options of the mount

*device*=_DEVICE_
	Another member of the volume. Give it once for each, in any order. Members
	that are not named are looked for; see *mount.platterfs*(8).

*device_wait*=*auto*|_TIME_
	How long to wait for members that are not here yet. *auto* is 30 seconds soon
	after boot, 5 seconds later on, and 0 for an image.

*degraded*
	Mount and write although members are missing, whatever that costs. Files with no other copy give
	EIO until they are back, and *platterfs device lost* lists them. Add *ro* to write nothing; then
	any disks will do, as DISKS THAT STAND ALONE describes.

*trace*=_FILE_
	Record every request to the disks in _FILE_, as MSR Cambridge CSV, which
	*platterfs-bench simulate* reads. The file is overwritten. *platterfs tune* starts
	and ends a trace while the volume is mounted.

*foreground*
	Stay in the foreground, and log to standard error instead of syslog.

*allow_other*
	Serve other users too. A mount by root always does. An ordinary user needs
	*user_allow_other* in _/etc/fuse.conf_.

*allow_idmap*
	Allow idmapped mounts of the volume, as container runtimes make. It needs
	Linux 6.12. It is not the default because the kernel then stops naming the
	caller on every mount of the volume, and the daemon must look in _/proc_. There
	it cannot see an NFS client, which then cannot change a layout, and it takes
	overlayfs for the user that is calling it. To change a layout, the caller
	must own the file by its own ID on the host.

*remount*
	Change a mounted volume; see *mount.platterfs*(8).

*ro*, *rw*
	With *ro* nothing is written to the devices. A volume that was not
	unmounted in order is recovered in memory.

*relatime*, *noatime*, *strictatime*, *nodiratime*
	When access times change, as in *mount*(8). The default is *relatime*.

*sync*, *dirsync*
	With *dirsync* each change to a directory is durable before it returns.
	With *sync* each write is too.

*nosuid*, *nodev*, *noexec*, *nosymfollow*
	As in *mount*(8). *nosymfollow* needs a mount by root, and does not reach
	copies of the mount that propagate to other namespaces.

*errors*=*remount-ro*, *data*=*ordered*
	Accepted from a line for ext4, since platterfs always works so.

*context*=_CONTEXT_, *fscontext*=, *defcontext*=, *rootcontext*=
	Passed to SELinux, as in *mount*(8), and ignored where that is off.

Their opposites, and the words that _/etc/fstab_ has for other programs
(*defaults*, *nofail*, *\_netdev*, *user*, *x-*...), are accepted too.

# LAYOUT ATTRIBUTES

Each file and directory has a layout policy, and a directory passes its own on
to what is created in it. *platterfs layout* shows and sets it. Each setting is
also the extended attribute *user.platterfs.*_NAME_:

```
setfattr -n user.platterfs.layout -v striped columns/
getfattr -n user.platterfs.zone video.mkv
```

Only the owner and root may set them. Removing one restores its default, which
is the first value below. They are not listed, so *cp -a* and *rsync -X* leave
them alone. Except for *copies*, setting one moves no data; *platterfs defrag* does.

*layout*: *contiguous*|*striped*|*together*
	New files of a striped directory form stripe groups. Setting a file to
	*contiguous* takes it out of its group; *platterfs stripe* puts files in one.
	With *together* all files of a directory lie on one disk, whatever their size,
	until that is full. Each subdirectory has a disk of its own; *device* keeps a
	whole tree on one. To gather existing files that have one copy, set it with
	*platterfs layout -r* and run *platterfs defrag*.

*stripe_unit*: *auto*|_SIZE_
	How much of each member lies in one piece. Rounded up to whole blocks.

*stripe_width*: *auto*|_NUMBER_
	How many new files of a directory form one group.

*preallocation*: *auto*|_SIZE_
	Room kept ahead of a growing file, up to 1G. It counts as free, and is
	given back when the file goes quiet or space runs short.

*zone*: *outer*|*inner*
	The fast or the slow end of the disk.

*device*: *auto*|_NUMBER_
	The member that holds the data, or its first copy. It may be an SSD.

*readahead*: *auto*|_SIZE_
	The daemon's readahead window for this file, up to 1G.

*io_class*: *auto*|*short*|*long*|*idle*
	The queue for the file's requests. With *auto* the caller's *ionice*(1)
	counts: its idle class is *idle*, and its realtime class is *short*.
	*short* makes reads of up to *short_max* short even within a stream. Larger
	reads, readahead and bulk writes stay long, so they hold up nobody else.

*never_defragment*: *off*|*on*
	The defragmenter leaves the file where it is.

*copies*: *1*|*2*|*3*
	On how many disks the data lies; see COPIES.

# LEARNING

The volume remembers which files were read, in what order and how much at a time.
In the next lull it replays those reads against other
layouts with the drive's figures, and moves what pays:

- It stripes files that are read in turn, and gives a disk each to files that are
  read together. The reader may be one thread, or threads and processes that share
  out the rows or each row, and it may map the files. Those that do not begin and
  end within a few rows of each other count as separate readers.
- It interleaves up to 1024 sections of one file that are read in turn, such as the
  columns of a table. *platterfs layout* then shows the file as striped, until it
  is truncated to nothing. Reading it from end to end becomes slower.
- It undoes stripes of its own that slow a reader.
- It packs small files in the order in which they are read, up to 8 million of them,
  also if several workers keep only roughly to that order.
- It defragments files that are being read.

*platterfs learned* shows the moves, and why others were not made. Each must meet all of these conditions:

- The reads have occurred twice, and get at least 5% faster.
- Their gain repays the move within 8 repeats. The move's time counts a quarter,
  since nobody waits for it.
- No other recent reads of the files get slower, unless the move only undoes an
  earlier one. A run is all reads between two pauses or mounts. Reads stay recent
  for three runs on those files, or longer if they have come back after longer.
- Every hard disk that it needs is awake and was used in the last 30 seconds.

A lull is 9 seconds in which the disks are less than half busy, and no job begins: the
rate of requests does not jump far above that of the last ten minutes. A log, a health
check or a steady light load is no hindrance.

A move may have any size, and goes on over as many lulls, mounts and crashes as it
takes. One is under way at a time. It has idle priority, and is as safe as *platterfs
defrag*. While the volume is in use it takes at most half of the disks' idle time, and
when the lull ends it stops after its current 16 MiB. In a day (UTC) it moves what a disk
could read and write in an hour: some 300 GiB. Nothing moves with *power=save*.

Files are striped row by row, and the rows that have moved are read faster at once.
That needs less free space than the files take, but with little the stripes end up in
pieces, and gain less. The other moves need room for all their files. Striping is given
up if a member gets pinned, or if the files are read in a way that it would slow badly.

The next three runs after a move are measured, unless a cache served them. If the
readers wait over 10% longer than before in all three, the move is undone, as far as
there is room, and is not made again. The last 32 such moves are remembered. Defragmenting,
and packing in the order of the directories, cannot be undone.

These files stay where they are: members of a group that a user made, files that a
user took out of a group, sparse files, and those with *never_defragment*,
*device*, *preallocation*, *layout=together* or *zone=inner*.

The history holds 65536 passes over a file, by inode number, in 2.8 MiB of metadata,
and the order of the last 16 million reads of small files, in 3 or 4 bytes each.
Neither takes more than 1/4096 of the volume. They go to the disk with other writes
and at unmount, so a crash may lose the latest. Until then the order takes memory: at
most a quarter of *cache* again, and 64 MiB. An order of more than 8192 files is judged
by a sample, and planning its move takes 8 bytes for each file. The history lacks reads
that the kernel's cache served.

# SEVERAL DISKS

A file lies on one disk unless it outgrows it. A directory's small and middling
files share a disk until that is 15/16 full, so an album wakes one disk. A file is
large when it takes ten seeks' time to read: from about 24 MB on a desktop drive.
Large files go to different disks, by free space and load. A file that must be
written out while it is still growing is taken to become large if the last one in
its directory did, or is growing too. Renaming moves no data.

Losing a disk loses its files, unless they have COPIES.
The metadata is on two disks, or three, and listing a directory reads only one.
Members that share a drive hold two of its copies only if there is no other disk.

A mount refuses a disk that is foreign, repeated or of a clone, and writes nothing
then. *mount.platterfs*(8) says when it does without a member. See *device* and *grow* in *platterfs*(1).

A member *fails* when it stops answering (see SICK DISKS), fails a flush, or cannot be written.
The volume goes on without it as long as one disk with the metadata is left, and
copies the metadata to another member in the background, moving file data to the
other disks if that makes the room. Reading or overwriting what
lies on the failed disk alone gives EIO. Data that was not yet durable there goes to the
other disks. The last disk with the metadata is kept if it falls silent, but may
have lost its cache: if that held unflushed writes, the volume stops writing.

A failed or missing member that comes back is taken in again with its files: within
seconds of being plugged in, at the next mount, or by *platterfs device add*. One that
failed without going away is tried again after 30 seconds, and then at intervals that
double. A mount takes in no member that it was told to leave out, or that is offline,
and none while it is read-only.
A member that was given up comes back by *device add* or at a mount, which takes it
only while some file still has data on it. It is then a member like any other.

When a metadata disk comes back, its old copy heals whatever has rotted on the
others.

Two members that were each written without the other are never mounted together, and
the odd one is named. Mount each alone with *degraded,ro*, and copy what you need to the
one that you keep. Then *platterfs device add --erase* makes the other an empty member.
The same goes for the disks of two *clones* that have both been mounted. To use a clone
beside its original, mount it, naming all its disks, and run *platterfs label --new-uuid*.

A member is *outdated* if it has lost writes, as when an older image of it is restored.
With *ro*, whatever on it matches its checksums is read; the rest comes from another copy
or gives EIO. A writable mount counts it as missing, and *platterfs device add* takes it
back. All its data is then read in the background, and healed or listed as damaged. If it
has the only copy of data without checksums, that takes *--unverified*.

On any volume, a write that meets a bad block goes elsewhere, and that place is
retired until *platterfs scrub* finds it free and working. A disk that is away, or storage
beneath it that is full, retires nothing. Where many commands in a row fail, the rest of
that area is skipped and taken from another copy, if there is one.

# DISKS THAT STAND ALONE

Any disk of a pool can be read without the others, in any computer:

```
mount -t platterfs -o ro,degraded /dev/sdd1 /mnt
```

That writes nothing. It shows every name of the volume, with owners, modes, times,
links and attributes. The files that lie on the disks at hand can be read, and their
checksums are verified. The others give EIO, and *platterfs device lost* lists them.

If every disk with the metadata is gone for good, connect all that are left and run
*fsck.platterfs -y --degraded*. It makes a writable volume of them, in place, and lists
the files that are lost.

This works because each disk that lacks the metadata keeps a *catalogue*: a copy of
the metadata without the other disks' checksums. Of several catalogues the newest
counts. A catalogue takes about 1 GB for each TB on its disk, and up to 1 KB for each
file of the volume. The first 256 MiB, or less on a small disk, come from room that
files cannot use anyway.

After an unmount the catalogues have everything. After a crash they have all that was
on their disks a minute earlier, and a file that was being moved is found in its old
or its new place. A catalogue never wakes a disk and no *fsync*(2) waits for it, so
these things can lag:

- Names, attributes and deletions that changed while the disk slept. They follow when
  it is next awake together with the metadata. Until then the disk, read alone, shows
  the old names, and the files that were deleted.
- The same on a disk that has had no work for ten minutes, unless *spindown* is set.
  Its updates then get ever rarer, up to six hours apart, so that its own timer can
  stop it.
- With *power=save*, data that was committed after its disk had gone to sleep. An
  unmount wakes the disk for that.
- Everything on a disk that is too full for its catalogue to grow, or that has no
  catalogue yet. A pool of an older release gets them as idle work. A disk without one
  is read through the others', and serves only blocks whose checksums those have.

*platterfs status* shows each catalogue that is behind. An old catalogue never gives
another file's bytes, also with *checksums=off*: blocks that are freed are not reused
until it has been written again. They count as free, and a write that needs them
brings the catalogue up to date first. A block that was overwritten in place since the
last update gives EIO, because its new checksum is missing.

# COPIES

A file with *copies=2* survives the loss of any one disk, and with *copies=3* of any
two. The disks may have any sizes. Each copy lies whole on a disk of its own while
that has room, and is laid out like any file.

```
platterfs layout /data/photos copies=2
platterfs protect /data
```

Members that share a drive count as one disk: partitions, NVMe namespaces, and LVM,
LUKS or RAID volumes. An SSD beside hard disks counts as none. More
copies than disks are refused. The metadata has a third copy for as long as any file
or directory has *copies=3*, as the root has after *mkfs.platterfs --copies 3*.

## Which files have them

New files take their directory's number. When a directory's number changes, all below
it that inherited the old one follows in the background. A number that was given to a
file or directory stays until it is itself changed, or its attribute is removed.

Before format version 3 a volume did not record which numbers were given. What had
several copies then is raised with its directory, but only *layout -r* lowers it.

A file or directory that is moved
or linked into a directory with more copies gains them, unless it was set to fewer
than the directory that it left. Nothing loses a copy by being moved, and a file that is
renamed over another, as editors save, gets at least that one's number, and keeps
it if that was given.

Lowering a directory's number passes over files with several links, immutable and
append-only ones, and, unless the directory is root's, those of other owners. A copy is
dropped only while the others' disks are at hand. The copies that stay are read
first, as idle work, and their bad blocks are healed, so the space is not free at once.

New data has all its copies when *fsync*(2) returns. Older data gets them in the
background, which goes on after a power cut; see *rebuild_share*. *platterfs status* shows how much is lacking,
and *platterfs protect* waits for it.

## Reads and damage

A read goes to the copy that is likely to be read soonest, by each disk's sleep, rate,
load, and recent delays and errors. A stream stays with its disk. A block that fails or does not match its checksum is read from another
copy, and then written anew: where it lies, or else elsewhere. That is logged, and
counts against the disk. Data with no checksum is saved from read errors alone.

After a power cut, the mount makes the copies of unfinished overwrites equal.

## A disk that is away

Its files are read and written on the other disks. What changes meanwhile gets its
full number of copies if enough disks are left, and otherwise when the disk is back,
which then gets only that. After *platterfs device remove --missing* or *replace*, the
copies that it had are made again from the others, with their checksums verified.

That also happens by itself once it has been away for *rebuild_after*. The time runs
from when a writable mount first did without it, by the wall clock, and goes on across
mounts. The disk is not given up: files that lie only on it are back when it is. So is
each copy that could not be replaced, for lack of a good copy, a disk or room; 1/64 of
the volume is left free. When it returns, the copies that were replaced are free space
on it, and data moves back only as far as that space would be stranded.

## Space

A write needs room on as many disks as it has copies, or gets ENOSPC. *du*(1) and
*st_blocks* count a file's blocks once, whatever its copies. *df* _PATH_ counts in
data with the copies of _PATH_: with two, a pair of 4 TB disks shows as 4 TB. Room
that one disk has beyond all the others counts as free, but not as available.
*platterfs device list* shows the disks' own figures.

New data is placed so that all of that figure can be used. A disk whose room would
otherwise be left over gets a copy of each new file. A growing file changes over to
that disk if it is awake, or if the file is large. Striped and *together* files do not.

Room may still be *stranded* on one disk: by deletions, by files with fewer copies, or
after a disk is added. *platterfs device balance* frees it. A rebuild or a removal that
needs such room moves other copies by itself, and only as many as it must. Pinned and
*never_defragment* files stay.

A rebuild, a removal or a new copy of the metadata that lacks room goes on by itself
when files are deleted or a disk is added. The metadata comes first.

# SICK DISKS

## A disk that is slow or hangs

When a disk has left a command unanswered for a second, reads of data and metadata go to
another copy on a disk that spins. A sleeping disk is woken for that after 5 seconds, or
after 20 if the first may be spinning up itself. Writes to the disk wait.

After *disk_timeout* the member fails, and writers go on without it. A disk is not failed
if it has the last copy of the metadata, or if the others that have one hang as well: the
volume then waits, as does *umount*(8).

Linux cannot take a command back. So until the disk has answered or refused them all, it
stays locked, and can be neither added nor mounted: a write that landed late would destroy
newer data. The volume can be unmounted meanwhile, but its daemon may linger. A mount
waits for a hung disk that is connected, and an SSD that hangs in a discard holds up
*umount*.

## A disk that keeps failing

A disk that has failed in 8 places within a day of one mount is read only for what has no
other copy, and by *platterfs scrub*. Its bad blocks are healed elsewhere.

It is also drained, and its data and metadata move to the other disks, if these are enough
for the copies that every file and directory asks for, none is away, and they keep a
twentieth of their size free. Otherwise the log says why not. The moving goes on after a
mount. It gives nothing up: up to 1 MiB around an unreadable block stays where it is.
The disk remains a member until *platterfs device replace* or *remove*, and *device activate*
puts it back to work.

## The speed of a rebuild

Making copies, draining by itself and *platterfs device replace* use all the time that a disk
has to spare, and *rebuild_share* of it however busy it is. With the default, an emulated
desktop drive rebuilds over 90 MB/s beside two programs that read at random, whose reads then take
25 to 50 ms on average. A few reads a second are hardly delayed.

# AN SSD

A member is a hard disk or an SSD from the day it joins; *platterfs device list*
shows which. Members of a volume made by release 1.0 are all hard disks. To change
that, remove the member and add it again.

[[ *Volume*
:[ *Metadata*
:[ *File data*
|  hard disks and one SSD
:  on the SSD and a hard disk
:  on the hard disks
|  hard disks and more SSDs
:  on two SSDs
:  on the hard disks
|  SSDs alone
:  on two SSDs
:  on the SSDs

Metadata is read from an SSD, so *find*, *ls* and *df* leave the hard disks alone.
A sync waits for every copy of the metadata, so with two SSDs a small one needs no
hard disk either.

One SSD may die with nothing lost. The volume goes on, and a hard disk takes over
its copy of the metadata. The volume also mounts without it, with no need for
*degraded*, unless it held the only copy of a file. An SSD that has turned read-only is
left out in the same way. *Losing two SSDs
at once loses the volume*, unless it keeps three copies of the metadata.

An SSD beside hard disks keeps a *spare copy* of the small files that are written
or read, so that reading them again wakes no hard disk. A file is small if a hard
disk reads it in half the time of a seek: about 1.2 MB on a desktop disk. Spares
are made in the background, and recorded with the next commit. They count neither
towards *copies* nor in *df*(1) or *du*(1). The oldest make way for new ones, for
metadata and for pinned files, and removing the SSD drops them. When a hard disk
is given up, the files that have a spare are rebuilt from it. Reads of a spare do not
check the hard disk's copy, so scrub from time to time. *platterfs stat*
counts *spares_made* and *spares_dropped*.

Otherwise such an SSD takes only the files that the *device* attribute pins to
it, and those are lost with it. When it is full they go to the hard disks. *df*(1)
counts its data but not its free space, and every write needs room on the hard
disks. When the first hard disk joins SSDs, *platterfs device balance* moves their
files to it.

An SSD takes the metadata if that could double on it. Allow about 0.4% of the
volume's data, 2 KiB for each file, and 1 GiB. Metadata that outgrows the SSD moves
back to the hard disks. It leaves a hard disk that it outgrows likewise, if
another is four times as large.

The blocks that files give up are discarded a second or two after that is durable,
unless a crash comes first. An SSD is not defragmented, and is never put to sleep.

# SLEEP

```
mount -o spindown=10m,power=save /dev/sdb1 /data
```

With *spindown* the daemon stops a SATA disk that nobody has used for so long, on
any partition, with the command of *hdparm -y*. That takes root, and an adapter or
USB enclosure that passes ATA commands on. Under LUKS, LVM or md the command goes to
the drives beneath. Any other disk, such as a SAS disk or a hardware
RAID, gets one line in the log. Drives are made for a limited number of starts, so
prefer minutes to seconds.

A drive's own timer works too: *hdparm -S 120* sets it to 10 minutes. Avoid
*hdparm -Y*, after which only a reset wakes the drive. Other programs may wake
a disk; give *smartd*(8) *-n standby*.

Every 5 seconds the daemon asks an idle drive whether it spins, as *hdparm -C* does.
That neither wakes it nor restarts its timer. A drive on USB or under the kernel's
runtime power management is not asked, since there it might. One that is not asked,
or does not answer, is taken to sleep when the kernel has suspended it, after
*spindown*, or after as long a rest as once ended in a spin-up. So give such a drive's
timer as *spindown* too. *platterfs status* shows which disks sleep, and
*platterfs stat* counts the spin-ups.

## What wakes a disk

- Reading data that is not cached wakes its disk. Metadata that is not cached
  is read from a disk that is awake, if one has it.
- A change wakes the disks with the metadata, and that with the data, at the next
  commit. A new file that does not belong on its directory's disk goes to one that
  is awake, or else to one with the metadata, until those are 15/16 full.
- Mounting, unmounting, a failing member, and commands that read or move data, such
  as the monthly *scrub*.

*platterfs top* names the process, operation and file that woke each disk.

An idle volume, *df*(1), *platterfs status*, readahead into the next file and
learning wake none. Access times wait for the next change; if some ten thousand are
waiting and a disk with the metadata sleeps, further ones are not updated.

## power=save

Changes that nobody syncs stay in memory until *commit* ends, they fill half of
*cache*, or other work has just used every hard disk that they need. *commit=auto*
is then 30 times (*spindown* + 15 seconds), but at least 10 minutes and at most 2
hours. With a *spindown* of up to 5 minutes, a small write a minute thus leaves each
disk asleep for about 95% of the time. For a longer one, set *commit* as well.

*A power cut or a killed daemon loses all unsynced changes of that time*: new files,
appends, overwrites, renames and deletions. The volume stays consistent.
*fsync*(2) wakes the disks and keeps all its promises, and unmounting writes
everything. For a bare *sync*(1), see GUARANTEES.

# GUARANTEES

These hold on a drive that honours flush commands. Linux sends none to a USB drive
that reports no write cache, though many have one. The daemon then flushes the drive
itself, which takes root. If that fails, *mkfs.platterfs* and *platterfs status* warn.

- What *fsync*(2), *fdatasync*(2), *msync*(2), O_SYNC or O_DSYNC has acknowledged
  survives a power cut or a killed daemon, together with every earlier change
  to names and attributes.
- O_SYNC, O_DSYNC, RWF_SYNC, RWF_DSYNC and the mount option *sync* hold for every
  kind of write, asynchronous direct ones included. O_SYNC, O_DSYNC and *sync*
  also cover *fallocate*(2) and *ftruncate*(2).
- Other changes reach the disk within *commit* seconds, if the disk can write
  what is waiting in that time, and spin up if it sleeps. For a shared mapping the time starts when the
  kernel writes its pages back.
- Small or scattered writes may reach the disk in the log first, which is as safe.
  They go to their own blocks when the disk is quiet, or enough have gathered.
- After a power cut the volume is consistent without fsck, and replaying its log
  takes at most about 30 seconds. Changes to names and
  attributes are there up to some point, each whole or not at all.
- A file never shows bytes that were not written to it. Data is overwritten in
  place, so an overwrite that was not synced may be there in part. A file that
  shows any part of a change has the mtime of that change, or a later one.
- The handle of a file that a crash took back gives ESTALE.
- A file that is renamed over another has its contents before it has the name.
  Stores through a mapping count once the kernel has written them back. In a
  pool such a rename, and a truncation, may wait for a flush.
- ENOSPC comes from *write*(2), not later, and never for blocks that are written
  or preallocated, unless data was lost in or beside them. Deleting works on a
  full volume. When metadata needs room, file data is moved out of its way,
  except that of *never_defragment* files.
- What *df*(1) shows as available can be preallocated. It leaves out the metadata
  that this would take, so plain writes may get 0.1% more, or 1% on a small volume. It includes the
  blocks of deleted files that are still being freed.
- A shared mapping over a hole gets ENOSPC from *msync*(2) or *fsync*(2). The log
  then names the file, and the blocks give EIO until they are written, punched
  or truncated.
- If file data cannot be written, and there is no room for it elsewhere, the next
  *fsync*(2) of that file and the next *syncfs*(2) give EIO. Those blocks give EIO
  until they are written again. A small synced write stays in the log until its
  block can be written.
- All this holds when a member fails, too. What was synced to that disk is back
  when the disk is, and at once if it has another copy.
- When the last disk with the metadata fails a flush or a metadata write, nothing
  more is written. Calls give errors, and the volume can be unmounted.

*sync*(2), and so a bare *sync*(1), waits until every volume that root has mounted is
durable, with the stores into its shared mappings. For an image this takes an empty
loop device from Linux 6.18. *syncfs*(2), and so *sync -f*, waits only if root has
mounted a block device, and only from Linux 6.18. In the other cases use *fsync*(2), or
*sync* _FILE_. To narrow the gap there, *commit=auto* starts a commit once nothing has
changed for half a second, unless *power=save*.

# CHECKSUMS

All metadata has checksums. The tree, which holds names, attributes and where the
data lies, is kept at least twice: on several members, or far apart on a lone disk. A bad copy
is healed from another, and counted in *platterfs status*. Metadata that cannot
be written goes elsewhere, and the bad block is not used again. A lone disk of an
older release gets its second copy at a writable mount, once twice the room for it
is free: it takes 1/128 of a large disk, and at most 1/16 of a small one.

The log of a lone disk is kept once, and is needed only after a crash. If it is
damaged then, the mount says how many syncs are lost. *-o ro* shows the volume as
of the last good one, and *fsck.platterfs -y* makes that writable.

File data has a checksum for each 4 KiB block. A block
that matches in no copy gives EIO and a log line with the file and offset; the rest
of the file stays readable. *platterfs scrub* checks everything, and *platterfs
status* lists the damage that has been found.

Those checksums take 1 GB for each TB. So that a random read still needs only one
seek, each 128 KiB also has a summary of them, and the read takes in all 128 KiB. Summaries take
32 MB for each TB. Give *cache* twice that for the data that is read at random.
A volume of an older release gets its summaries in the background, without a read
of file data.

An overwrite logs its new checksums first, so a block is protected throughout,
and after a crash it may hold the old data or the new. These blocks have no
checksum, so damage to them goes unnoticed until *platterfs scrub* names their
files and gives them one:

- Blocks last written with *checksums=off*, and those overwritten since on a
  volume that was too full for another checksum.
- Blocks that a power cut tore, between two sectors, while they were being
  overwritten. They stay readable, and the next mount logs their files.

# LIMITS

- A volume has up to 64 devices, each of 64 MiB to 1 PiB, with sectors of up to
  4 KiB.
- A file has up to 8 EiB less one byte, and 2,147,483,647 links. A directory has
  two fewer subdirectories.
- A name has up to 255 bytes, and a symbolic link 4,095.
- An extended attribute has a name of up to 255 bytes and a value of up to 64 KiB.
  An access control list has up to 511 entries.
- A stripe group has up to 4,096 members, and a unit of up to 1 GiB.
- Times have 64-bit seconds, and nanoseconds.
- Up to 4,096 requests are served at once.
- The commands that walk a tree go 4,096 levels down, and fail if there is more.

The numbers of files and of entries in a directory are limited by space alone.

If the daemon is killed while *chattr*(1) protects a file that is open for reading
and writing, the mount may hang until *umount -f*.

Metadata and file data compete for *cache*, by their age and by what a miss costs.
The daemon's memory stays within *cache* plus 96 MiB. Beyond that it needs about
400 bytes for each inode that the kernel has cached, and up to 1 MiB for each
*write*(2) that is waiting for the disk, and 8 MiB for each request of
*platterfs*(1) that is running. An ordinary user has four of those at a time.

Unfinished requests, unread replies and watched jobs of *platterfs*(1) share 16 MiB
of the 96. Past that, the user who holds most loses the oldest, and that command
fails. Other users cannot take root's half. Together they run at most 64 jobs.

# DIFFERENCES FROM KERNEL FILESYSTEMS

- The daemon never hears of a read that the kernel serves from its cache. Such a
  read leaves the access time alone, except for the first after a file of up to
  16 MiB is opened read-only.
- The daemon hears of a store through a shared mapping only when the kernel
  writes the page back: at *msync*(2), *fsync*(2), *munmap*(2) or any *close*(2)
  of the file, or after about half a minute. Until then the file's times, its
  count of blocks, FIBMAP and *platterfs frag* do not show it. SEEK_DATA finds
  it at once, and a file that has one never shows 0 blocks.
- While a file is open for reading and writing, SEEK_DATA may report a hole that
  has been read as data.
- Writing back a store sets the modification time. So *utimensat*(2) and *chattr*(1)
  have the file's earlier stores written back first, as does *sync*(2). The daemon
  does that through its original mount point. If the mount was moved away, call
  *msync*(2) first; *chattr* then gives EBUSY while the file is open O_RDWR.
- A listing leaves out what is created after it has begun, until it is rewound.
  A directory's size is the number of its entries.
- *chown*(2) with both IDs -1, of somebody else's set-user-ID file, succeeds and
  leaves the mode alone. Other filesystems refuse it.
- O_DIRECT bypasses the kernel's cache, but not the daemon's.
- *fallocate*(2) can allocate, punch holes and zero ranges. FUSE does not forward
  its other modes, nor FIEMAP, reflinks or *fsfreeze*(8). There are no quotas.
- Of the flags of *chattr*(1) there are *i* and *a*, which root sets. The daemon
  enforces them, so *access*(2) and *statx*(2) do not show them, and a store into a
  shared mapping of such a file is refused only at *msync*(2).
- *statx*(2) shows the birth time from Linux 6.6.
- *umount -f* of any mount of a volume, even a bind mount, ends all its mounts.
- *fanotify*(7) cannot mark the whole filesystem.
- Suspend can fail while a program is waiting for the volume, because the kernel
  may freeze the daemon first. The packaged timers stop their work before it.
- FIBMAP, and so *filefrag*(8), works when root has mounted a block device, for
  blocks in the first 8 TiB of that device. *platterfs frag* works everywhere.
- *swapon*(8) fails, since the kernel would write to the file's blocks behind the
  daemon's back.
- An NFS export needs *fsid=* in _/etc/exports_.

# SEE ALSO

*platterfs*(1), *platterfs-format*(5), *fsck.platterfs*(8), *mkfs.platterfs*(8),
*mount.platterfs*(8)
