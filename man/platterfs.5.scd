platterfs(5)

# NAME

platterfs - a filesystem for hard disks: options, attributes, guarantees and limits

# DESCRIPTION

platterfs is a FUSE filesystem on raw partitions or image files. Its daemon decides where files lie,
reads ahead, and schedules every request to the disk.

This page is for look-up. For the steps of a task, read *platterfs-guide*(7) first.

|[ *Section*
:< *Question*
|  MOUNT OPTIONS
:  What can I set for a mount?
|  LAYOUT ATTRIBUTES
:  What can I set for a file or directory?
|  GUARANTEES
:  What survives a power cut?
|  CHECKSUMS
:  Is damage noticed?
|  LEARNING
:  When do files move by themselves?
|  SEVERAL DISKS
:  Where do files go, and what if a disk dies?
|  COPIES
:  How do files survive that?
|  UNDO
:  Can I get a deleted file back?
|  DISKS THAT STAND ALONE
:  Can I read one disk of a pool?
|  SICK DISKS
:  What if a disk is slow or failing?
|  AN SSD
:  What does an SSD do?
|  SLEEP
:  When do disks sleep?
|  LIMITS
:  How large can things be?
|  DIFFERENCES
:  Will my program work?

Values are written like this:

_SIZE_
	Bytes, with an optional unit: *959488*, *937K*, *1.5GiB*, *80GB*. K, M, G, T and P, alone or
	with "i" or "iB", are powers of 1024. With "B" they are powers of 1000. Letter case does not
	matter, and *off* is 0. A window, slice or unit is rounded up to whole blocks of 4K.

_TIME_
	Seconds, or numbers with the units ms, s, m, h, d and w: *90*, *1.5h*, *1h30m*.

A switch
	*on*, *yes*, *true* or *1*; or else *off*, *no*, *false*, *none* or *0*.

# MOUNT OPTIONS

The defaults suit most uses. Options are separated by commas, so put double quotes around a path
that has one. The last setting wins.

*platterfs tune* can change the options of the first three groups while the volume is mounted.

## Memory, power and safety

*cache*=*auto*|_SIZE_|_N_*%*
	Memory for file data and metadata, at least 4M. A percentage is of the machine's memory, or
	of the container's if that is less. The default, *auto*, is an eighth. For random reads of
	huge files, give it 64 MB for each TB of them; see CHECKSUMS.

*commit*=*auto*|_TIME_
	How soon changes that nobody syncs reach the disk, in whole seconds up to a day. The
	default, *auto* or 0, is 5 seconds, and much longer with *power=save*. A longer time saves
	seeks when many files grow slowly, because each is written once in that time.

	Writers wait when 256M are unwritten for their disk, or half of *cache* for all disks.
	Scattered writes also wait when their disk would need the commit time, or 6 seconds, to
	catch up. So unmounting stays quick.

*spindown*=*off*|_TIME_
	Put a hard disk to sleep when it has been idle for so long, in whole seconds up to a day.
	The default is *off*. See SLEEP.

*power*=*normal*|*save*
	*save* serves slow readers in rare, large bursts and holds back unsynced writes, so that the
	disks can sleep in between. A power cut then loses up to 2 hours of unsynced changes; see
	SLEEP.

*learn*=*on*|*off*
	Whether files move by themselves to suit reads that repeat; see LEARNING. The default is
	*on*. With *off*, no further reads are recorded on the volume.

*checksums*=*on*|*off*
	Whether data that is written from now on gets checksums. The default is *on*. Existing
	checksums are verified either way.

## Disks that fail

*disk_timeout*=*off*|_TIME_
	Go on without a member that has answered nothing for so long, in whole seconds up to a day.
	The default is 60 seconds. See SICK DISKS.

*rebuild_after*=*off*|_TIME_
	When a member has been away for so long, make its copies again on the other disks. The
	default is 6h, and 0 is at once. See COPIES.

*rebuild_share*=_N_%
	How much of a busy disk's time goes to restoring copies, from 0 to 95. The default is 50.
	With 0 a rebuild uses only idle time. See SICK DISKS.

## Readahead and scheduling

*readahead*=*auto*|_SIZE_
	The daemon's readahead window. The default, *auto*, sizes each window to the drive and the
	cache. It follows streams and steady strides in either direction, a table's columns, stripe
	groups, a directory's large files in order, and small files that lie near each other.

	*auto* also remembers how far a program, or the readers of a file or directory, read before.
	It fetches that much, and holds back where it fetched in vain. Among many readers, a slow
	one gets about eight seconds' worth at a time.

*kernel_readahead*=*auto*|_SIZE_
	The kernel's own readahead for this mount, up to 1G. *auto* is 128K. A change applies to
	files that are opened afterwards. An ordinary user can only lower it, and only when
	mounting.

*cache_policy*=*atca*|*lru*
	Which cached data is dropped first. *lru* drops the least recently used. The default,
	*atca*, also keeps what the disk took long to reach, as far as that has lately saved time.

*sched*=*priority*|*fifo*
	The default, *priority*, serves short requests first, cuts long ones into slices, and runs
	idle ones when the disk is quiet. Reads of a few megabytes go in the order of the disk.
	While no short requests have come lately, several such reads go at once, so the first two
	short requests after a pause may wait for several seeks.

	*fifo* passes whole requests on in the order of their arrival. It is a baseline for
	experiments.

*short_max*=*auto*|_SIZE_
	A read of up to this length is short, unless it continues a stream. The default is 256K.

*slice*=*auto*|_SIZE_
	How much long work goes to the disk at once, up to 4M. A short request may have to wait for
	one slice. The default, *auto*, follows from the drive, and on a RAID writes whole stripes.

## Options of the mount

*device*=_DEVICE_
	Another member of the volume. Give it once for each, in any order. Members that you do not
	name are searched for; see *mount.platterfs*(8).

*device_wait*=*auto*|_TIME_
	How long to wait for members that are not here yet. *auto* is 30 seconds soon after boot, 5
	seconds later on, and 0 for an image.

*degraded*
	Mount and write although members are missing, whatever that costs. Files with no other copy
	give EIO until their disk is back, and *platterfs device lost* lists them. With *ro* as
	well, nothing is written and any disks will do; see DISKS THAT STAND ALONE.

*ro*, *rw*
	With *ro* nothing is written to the devices. After a crash the volume is then recovered in
	memory only.

*remount*
	Change a mounted volume; see *mount.platterfs*(8).

*relatime*, *noatime*, *strictatime*, *nodiratime*
	When access times change, as in *mount*(8). The default is *relatime*.

*sync*, *dirsync*
	With *dirsync* each change to a directory is durable before it returns. With *sync* each
	write is too.

*nosuid*, *nodev*, *noexec*, *nosymfollow*
	As in *mount*(8). *nosymfollow* needs a mount by root, and does not reach copies of the
	mount that propagate to other namespaces.

*allow_other*
	Serve other users too. A mount by root always does. An ordinary user needs
	*user_allow_other* in _/etc/fuse.conf_.

*allow_idmap*
	Allow idmapped mounts of the volume, as container runtimes make. It needs Linux 6.12.

	It is not the default, because the kernel then stops naming the caller on every mount of the
	volume, and the daemon must look the caller up in _/proc_. So an NFS client cannot change a
	layout, and overlayfs is taken for the user who is calling it. To change a layout, the
	caller must own the file by its own ID on the host.

*trace*=_FILE_
	Record every request to the disks in _FILE_, which is overwritten. The format is MSR
	Cambridge CSV, which *platterfs-bench simulate* reads. *platterfs tune* starts and ends a
	trace while the volume is mounted.

*foreground*
	Stay in the foreground, and log to standard error instead of syslog.

*context*=_CONTEXT_, *fscontext*=, *defcontext*=, *rootcontext*=
	Passed to SELinux, as in *mount*(8), and ignored where SELinux is off.

*errors*=*remount-ro*, *data*=*ordered*
	Accepted so that a line for ext4 works. platterfs always behaves that way.

The opposites of these are accepted too, and so are the words that _/etc/fstab_ has for other
programs: *defaults*, *nofail*, *\_netdev*, *user*, *x-*...

# LAYOUT ATTRIBUTES

Each file and directory has these settings, and a directory passes its own on to what is created in
it. Only the owner and root may change them. Use *platterfs layout*, or the extended attribute
*user.platterfs.*_NAME_:

```
platterfs layout columns layout=striped
setfattr -n user.platterfs.layout -v striped columns
getfattr -n user.platterfs.zone video.mkv
```

The first value of each setting below is its default, which removing the attribute restores. Sizes
are rounded up to whole blocks of 4K. The attributes are not listed, so *cp -a* and *rsync -X*
neither copy them nor complain.

Except for *copies*, a new setting moves no existing data until you run *platterfs defrag*.

*copies*=*1*|*2*|*3*
	On how many disks the data lies. On a directory it also reaches what is below already; see
	COPIES.

*keep*=*off*|_TIME_
	For how long *platterfs undo* can bring back what is deleted, such as *7d*. It needs a unit.
	On a directory it also reaches what is below already; see UNDO.

*layout*=*contiguous*|*striped*|*together*
	Files that are created together in a *striped* directory form a stripe group, so unchanged
	programs benefit. Setting a file to *contiguous* takes it out of its group, and *platterfs
	stripe* puts files in one.

	With *together* all files of a directory lie on one disk, whatever their size, until that
	disk is full. Each subdirectory has a disk of its own; to keep a whole tree on one, use
	*device*. To gather existing files that have one copy, set *together* with *platterfs
	layout -r*, and run *platterfs defrag*.

*stripe_unit*=*auto*|_SIZE_
	How much of each member of a directory's groups lies in one piece. *auto* is 1M.

*stripe_width*=*auto*|_NUMBER_
	How many new files of a directory form one group, from 2 to 4096. Set it if a program writes
	more than two files one after another. With *auto* a group takes two files, and further
	ones, up to 256, only until its first file has grown beyond 4M and four units.

*device*=*auto*|_NUMBER_
	Pins the data, or its first copy, to this member, which may be an SSD. *platterfs device
	list* shows the numbers. *platterfs layout* also takes the member's path.

*zone*=*outer*|*inner*
	Whether new blocks come from the fast outer tracks or the slow inner ones. The inner tracks
	are filled from the end, so a large file lies there in pieces of 1G.

*preallocation*=*auto*|_SIZE_
	How much room is kept ahead of a growing file, up to 1G. The room counts as free, and is
	given back when the file goes quiet or space runs short. Once a file has been opened again
	for writing, it keeps the room after a close.

*readahead*=*auto*|_SIZE_
	The daemon's readahead window for this file, up to 1G. 0 turns it off, and *auto* follows
	the mount's option.

*io_class*=*auto*|*short*|*long*|*idle*
	The queue for the file's requests. *auto* goes by the request and by the caller's
	*ionice*(1), whose idle class is *idle* and whose realtime class is *short*.

	*short* makes reads of up to *short_max* short even within a stream. Larger reads, readahead
	and bulk writes stay long, so they hold up nobody else.

*never_defragment*=*off*|*on*
	*platterfs defrag* and *stripe* leave the file where it is, and with it the members of its
	group on that disk.

# GUARANTEES

In short: what you synced survives a power cut, the rest reaches the disk within *commit* seconds,
and no fsck is needed.

That takes a drive which honours flush commands. Linux sends none to a USB drive that reports no
write cache, though many have one. The daemon then flushes the drive itself, which needs root. If
that fails, *mkfs.platterfs* and *platterfs status* warn.

## What is durable

- What *fsync*(2), *fdatasync*(2), *msync*(2), O_SYNC or O_DSYNC has acknowledged survives a power
  cut or a killed daemon. So does every earlier change to names and attributes.
- O_SYNC, O_DSYNC, RWF_SYNC, RWF_DSYNC and the mount option *sync* hold for every kind of write,
  asynchronous direct ones included. O_SYNC, O_DSYNC and *sync* also cover *fallocate*(2) and
  *ftruncate*(2).
- Other changes reach the disk within *commit* seconds, if in that time the disk can spin up and
  write what is waiting. For a shared mapping the time starts when the kernel writes its pages back.
- Small or scattered writes may reach the disk in the log first, which is as safe. They go to their
  own blocks when the disk is quiet, or when enough have gathered.

FUSE does not pass every other kind of sync on to the daemon:

|[ *Call*
:< *Waits until the volume is durable*
|  *fsync*(2), *sync* _FILE_
:  Always, for that file
|  *sync*(2), a bare *sync*(1)
:  If root has mounted the volume
|  *syncfs*(2), *sync -f*
:  If root has mounted a block device, from Linux 6.18

*sync*(2) also covers the stores into shared mappings. For an image it takes an empty loop device
from Linux 6.18. To narrow the gap in the other cases, *commit=auto* starts a commit once nothing
has changed for half a second, unless *power=save* is set.

## After a power cut

- The volume is consistent without fsck. Replaying its log takes at most about 30 seconds.
- Changes to names and attributes are there up to some point in time, each whole or not at all.
- A file never shows bytes that were not written to it. Data is overwritten in place, so an
  overwrite that was not synced may be there in part.
- A file that shows any part of a change has the mtime of that change, or a later one.
- A file that was renamed over another has its contents if it has the name. Stores through a mapping
  count once the kernel has written them back. In a pool such a rename, and a truncation, may wait
  for a flush.
- The handle of a file that the crash took back gives ESTALE.

## On a full volume

- ENOSPC comes from *write*(2), and not later. Overwriting written or preallocated blocks never
  gives it, unless data was lost in or beside those blocks.
- Deleting always works. When metadata needs room, file data is moved out of its way, except that of
  *never_defragment* files.
- What *df*(1) shows as available can be preallocated. That includes the blocks of deleted files
  that are still being freed. It leaves out the metadata that preallocating takes, so plain writes
  may get 0.1% more, or 1% on a small volume.
- A store into a hole of a shared mapping gets its ENOSPC from *msync*(2) or *fsync*(2). The log
  then names the file, and the blocks give EIO until they are written, punched or truncated.

## When a disk fails

- All of the above still holds. What was synced to a failed member is back when the member is, and
  at once if it has another copy.
- If file data cannot be written, and there is no room for it elsewhere, the next *fsync*(2) of that
  file and the next *syncfs*(2) give EIO. Those blocks give EIO until they are written again. A
  small synced write stays in the log until its block can be written.
- When the last disk with the metadata fails a flush or a metadata write, nothing more is written.
  Calls give errors, and the volume can be unmounted.

# CHECKSUMS

Data and metadata have checksums, which every read from the disk verifies. *platterfs scrub* checks
everything, and *platterfs status* lists the damage that has been found.

## File data

Each block of 4 KiB has a checksum. A block that matches in no copy gives EIO, and a log line with
the file and offset. The rest of the file stays readable.

An overwrite logs its new checksums first. So the block is protected throughout, and after a crash
it may hold the old data or the new.

These blocks have no checksum, so damage to them goes unnoticed until a scrub names their files and
gives them one:

- Blocks that were last written with *checksums=off*, or overwritten since then on a volume that was
  too full for another checksum.
- Blocks that a power cut tore between two sectors while they were being overwritten. They stay
  readable, and the next mount logs their files.

Checksums take 1 GB for each TB of data, which is too much to cache. So each 128 KiB also has a
*summary* of its checksums. A random read takes in all 128 KiB and verifies them by the summary,
with one seek. Summaries take 32 MB for each TB; give *cache* twice that for the data that is read
at random. A volume of an older release gets its summaries in the background, without reading file
data.

## Metadata

The *tree* holds names, attributes and where the data lies. It is kept at least twice: on several
members, or far apart on a lone disk. A bad copy is healed from another, and counted in *platterfs
status*. Metadata that cannot be written goes elsewhere, and the bad block is not used again.

A lone disk of an older release gets the tree's second copy at a writable mount, once twice the room
for it is free. The copy takes 1/128 of a large disk, and at most 1/16 of a small one.

The *log* holds the latest changes, and is needed only after a crash. A lone disk keeps it once. If
it is damaged then, the mount says how many syncs are lost. *-o ro* shows the volume as of the last
good sync, and *fsck.platterfs -y* makes that state writable.

# LEARNING

Run a job twice and leave the disks mostly idle, and the volume moves the job's files if that makes
it faster. *platterfs learned* shows the moves, and why others were not made. *learn=off* turns this
off, and nothing moves with *power=save*.

The volume records which files were read, in what order and how much at a time. It then replays
those reads against other layouts, with the drive's figures. It cannot see reads that the kernel's
cache served.

## What it does

- It stripes files that are read in turn, and gives a disk each to files that are read together. The
  reader may be one thread, or threads and processes that share out the rows or each row, and it may
  map the files. Threads that do not begin and end within a few rows of each other count as separate
  readers.
- It interleaves up to 1024 sections of one file that are read in turn, such as the columns of a
  table. Reading that file from end to end becomes slower. *platterfs layout* shows it as striped
  until it is truncated to nothing.
- It packs up to 8 million small files in the order in which they are read, also if several workers
  keep only roughly to that order.
- It defragments files that are being read.
- It undoes stripes of its own that slow a reader.

These files stay where they are: members of a group that a user made, files that a user took out of
a group, sparse files, and files with *never_defragment*, *device*, *preallocation*,
*layout=together* or *zone=inner*.

## When it moves files

A move must meet all of these conditions:

- The reads have occurred twice, and would get at least 5% faster.
- The gain repays the move within 8 repeats. The move's own time counts an eighth, since nobody
  waits for it.
- No other recent reads of the files get slower, unless the move only undoes an earlier one. Reads
  stay recent for three runs on those files, or longer if they have come back after longer. A *run*
  is all reads between two pauses or mounts.
- Every hard disk that the move needs is awake, and was used in the last 30 seconds.
- There is a *lull*: 9 seconds in which the disks are less than half busy and no job begins. A job
  begins when the rate of requests jumps far above that of the last ten minutes. So a log, a health
  check or a steady light load is no hindrance.

## How it moves them

A move has idle priority, and is as safe as *platterfs defrag*. It may have any size, and goes on
over as many lulls, mounts and crashes as it takes. One move is under way at a time.

While the volume is in use, a move takes at most half of the disks' idle time. When the lull ends,
it stops after its current 16 MiB. In one day (UTC) the volume moves at most what a disk could read
and write in an hour: some 300 GiB.

Files are striped row by row, and the rows that have moved are faster at once. So striping needs
less free space than the files take, though with little space the stripes end up in pieces and gain
less. It is given up if a member gets pinned, or if the files are read in a way that striping would
slow badly. The other kinds of move need room for all their files.

## If a move does harm

The next three runs after a move are measured, unless a cache served them. If in all three the
readers wait over 10% longer than before, the move is undone, as far as there is room, and is not
made again. The last 32 such moves are remembered. Defragmenting, and packing in the order of the
directories, cannot be undone.

## What the history costs

The volume keeps the last 65536 passes over a file, by inode number, in 2.8 MiB of metadata. It also
keeps the order of the last 16 million reads of small files, in 3 or 4 bytes each. Neither takes
more than 1/4096 of the volume.

Both go to the disk with other writes and at unmount, so a crash may lose the latest. Until then the
order takes memory beyond *cache*: at most a quarter as much again, and at most 64 MiB. An order of
more than 8192 files is judged by a sample, and planning its move takes 8 bytes for each file.

# SEVERAL DISKS

A volume may have many disks, its *members*. Each file lies on one disk unless it outgrows it, so
losing a disk loses only that disk's files, and none that have COPIES. The metadata is on two disks,
or three. See *device* and *grow* in *platterfs*(1) for changing the disks.

## Where files go

- A directory's small and middling files share a disk until that is 15/16 full. So playing an album
  wakes one disk.
- Large files go to different disks, by free space and load. A file is large when it takes ten
  seeks' time to read: from about 24 MB on a desktop drive.
- A file that must be written out while it is still growing counts as large if the last file in its
  directory became large, or is growing too.
- Renaming moves no data, and listing a directory reads only one disk.
- Members that share a drive hold two copies of the metadata only if there is no other disk.

## When a member fails

A member *fails* when it stops answering (see SICK DISKS), fails a flush, or cannot be written. The
volume goes on as long as one disk with the metadata is left:

- Reading or overwriting what lies only on the failed disk gives EIO.
- Data that was not yet durable there goes to the other disks.
- The metadata is copied to another member in the background. File data moves to other disks if that
  makes the room.

The last disk with the metadata is kept even if it falls silent. But it may have lost its cache, so
if that held unflushed writes, the volume stops writing. *mount.platterfs*(8) says when a volume
mounts without a member.

## When a member comes back

A failed or missing member is taken in again with its files: within seconds of being plugged in, at
the next mount, or by *platterfs device add*. If it held the metadata, its old copy heals whatever
has rotted on the other disks.

- A member that failed without going away is tried again after 30 seconds, and then at intervals
  that double.
- A mount takes in no member that it was told to leave out, or that is offline. A read-only mount
  takes in none.
- A member that was given up comes back by *device add*, or at a mount if some file still has data
  on it. It is then a member like any other.

## Disks that do not fit together

A mount refuses a disk that is foreign, repeated or of a clone, and writes nothing then.

Two members were each written without the other
	They are never mounted together, and the mount names the odd one. Mount each alone with
	*degraded,ro*, and copy what you need to the one that you keep. Then *platterfs device
	add --erase* makes the other an empty member.

Two clones have both been mounted
	The same goes for their disks. To use a clone beside its original, mount it, naming all its
	disks, and run *platterfs label --new-uuid*.

A member is outdated
	It has lost writes, as when you restore an older image of it. With *ro*, whatever on it
	matches its checksums is read, and the rest comes from another copy or gives EIO. A writable
	mount counts it as missing.

	*platterfs device add* takes it back. All its data is then read in the background, and
	healed or listed as damaged. If it has the only copy of data without checksums, you must
	give *--unverified*.

# COPIES

A file with *copies=2* survives the loss of any one disk, and with *copies=3* of any two.

```
platterfs layout /data/photos copies=2
platterfs protect /data
```

New data has all its copies when *fsync*(2) returns. Older data gets them in the background, which
goes on after a power cut. *platterfs status* shows how much is lacking, and *platterfs protect*
waits for it.

The disks may have any sizes. Each copy lies whole on a disk of its own while that has room, and is
laid out like any file. Members that share a drive count as one disk: partitions, NVMe namespaces,
and LVM, LUKS or RAID volumes. An SSD beside hard disks counts as none. Asking for more copies than
there are disks is refused.

The metadata has a third copy for as long as any file or directory has *copies=3*, as the root has
after *mkfs.platterfs --copies 3*.

## Which files have them

- New files take their directory's number.
- When a directory's number changes, everything below it that inherited the old number follows, in
  the background.
- A number that you gave to a file or directory stays until you change that very number, or remove
  its attribute.
- A file or directory that is moved or linked into a directory with more copies gains them, unless
  it was set to fewer than the directory that it left. Nothing loses a copy by being moved.
- A file that is renamed over another, as editors save, gets at least the other's number, and keeps
  it if that number was given.

Lowering a directory's number skips files with several links, immutable and append-only files, and,
unless the directory is root's, the files of other owners. The space is not free at once: the copies
that stay are first read, as idle work, and their bad blocks healed. A copy is dropped only while
the disks of the others are at hand.

Releases before 3.0 did not record which numbers were given. What had several copies then is raised
with its directory, but only *platterfs layout -r* lowers it.

## Reads and damage

A read goes to the copy that is likely to answer soonest, judged by each disk's sleep, rate, load,
and recent delays and errors. A stream stays with its disk.

A block that fails, or does not match its checksum, is read from another copy. It is then written
anew, in its place or else elsewhere. That is logged, and counts against the disk. Data with no
checksum is saved from read errors only.

After a power cut, the mount makes the copies of unfinished overwrites equal.

## While a disk is away

Its files are read and written on the other disks. What changes meanwhile gets its full number of
copies if enough disks are left. Otherwise it gets them when the disk is back, and only the changes
are copied.

The copies that the disk held are made again from the others, with their checksums verified, in two
cases:

- You give the disk up, with *platterfs device remove --missing* or *replace*.
- The disk has been away for *rebuild_after*. That time runs by the wall clock, across mounts, from
  when a writable mount first did without the disk.

In the second case the disk is not given up. Files that lie only on it are back when it is. So is
each copy that could not be replaced, for lack of a good copy, a disk or room; such a rebuild leaves
1/64 of the volume free. When the disk returns, the replaced copies are free space on it. Data moves
back only as far as that space would otherwise be stranded.

## Space

- A write needs room on as many disks as it has copies, or gets ENOSPC.
- *du*(1) and *st_blocks* count a file's blocks once, whatever its copies.
- *df* _PATH_ shows how much data fits with the copies of _PATH_. With two copies, a pair of 4 TB
  disks shows as 4 TB. Room that one disk has beyond all the others counts as free, but not as
  available.
- *platterfs device list* shows the disks' own figures.

New data is placed so that all the room which *df* shows can be used. A disk whose room would
otherwise be left over gets a copy of each new file. A growing file changes over to that disk if the
disk is awake or the file is large. Striped and *together* files do not.

Room may still be *stranded* on one disk, with no room elsewhere for the second copy. Deletions,
files with fewer copies, and adding a disk can cause that. *platterfs device balance* frees it. A
rebuild or a removal that needs such room moves other copies by itself, and only as many as it must.
Pinned and *never_defragment* files stay.

If a rebuild, a removal or a new copy of the metadata lacks room, it goes on by itself when you
delete files or add a disk. The metadata comes first.

# UNDO

```
platterfs layout /srv/data keep=7d
```

From then on, *platterfs undo* can put any file or tree below that directory back as it was at any
time of the last seven days. *keep* is off unless you set it, because with it *rm* destroys nothing.

## What is kept

- What *unlink*(2) and *rmdir*(2) remove, and what a rename replaces.
- Where a rename came from.
- The old contents of a file that is truncated, as by *> file* or by *cp* over it.

That holds for every program, also through Samba and NFS. No data moves, and a deletion wakes no disk
but those with the metadata.

*Overwrites in place are not kept.* Nor are appends, punched holes, or changes of owner, mode and
attributes. So undo does not take a database or a disk image back, and it is no backup.

A file that is deleted or emptied within a minute of its creation, or of its last emptying, is kept
for an hour at most. On a volume that is full of other files, a truncation may find no room to keep
anything.

## For how long

Kept files count as free in *df*(1), unless a program still has them open. Their share of the metadata
is an estimate. They never cause ENOSPC: when room is needed, the oldest go first, even before their
time is up. *platterfs status* shows how far back undo reaches.

While files are being written, the volume frees room ahead of them: an eighth of its size, or half
of what *df* shows if that is less. What was deleted in the last hour goes only when the writers are
about to need its room. Kept files also give way to copies that are being made, and to *platterfs
device remove*.

Until then they keep their copies, and are scrubbed and moved like any other file.

A new setting also applies to what is kept already, so *keep=off* deletes that for good. Only the
owner and root can change it. A file retains its *keep* if it is moved to a directory with a shorter
one, or if another user moves or links it, until you set it on that file or with *platterfs layout -r*.

# DISKS THAT STAND ALONE

Any disk of a pool can be read without the others, in any computer:

```
mount -t platterfs -o ro,degraded /dev/sdd1 /mnt
```

That writes nothing. It shows every name of the volume, with owners, modes, times, links and
attributes. The files that lie on the disks at hand can be read, and their checksums are verified.
The others give EIO, and *platterfs device lost* lists them.

If every disk with the metadata is gone for good, connect all that are left and run
*fsck.platterfs -y --degraded*. It makes a writable volume of them, in place, and lists the files that are lost.

## Catalogues

This works because each disk that lacks the metadata keeps a *catalogue*: a copy of the metadata
without the other disks' checksums. Of several catalogues the newest counts.

A catalogue takes about 1 GB for each TB on its disk, and up to 1 KB for each file of the volume.
The first 256 MiB, or less on a small disk, come from room that files cannot use anyway.

After an unmount the catalogues have everything. After a crash they have all that was on their disks
a minute earlier, and a file that was being moved is found in its old or its new place.

## What can lag

A catalogue never wakes a disk, and no *fsync*(2) waits for it. *platterfs status* shows each
catalogue that is behind. That happens in these cases:

The disk sleeps
	Changed names and attributes, and deletions, follow when the disk is next awake together
	with the metadata. Until then the disk, read alone, shows the old names and the deleted
	files.

The disk has had no work for ten minutes, and *spindown* is not set
	The same. Its updates get ever rarer, up to six hours apart, so that the drive's own timer
	can stop it.

*power=save* is set
	The catalogue lacks data that was committed after its disk had gone to sleep. An unmount
	wakes the disk for that.

The disk is too full for its catalogue to grow, or has none yet
	Anything may lag. A pool of an older release gets its catalogues as idle work. A disk
	without one is read through the other disks' catalogues, and serves only the blocks whose
	checksums those have.

An old catalogue never gives another file's bytes, even with *checksums=off*, because freed blocks
are not reused until the catalogue has been written again. Those blocks count as free, and a write
that needs them brings the catalogue up to date first. A block that was overwritten in place since
the last update gives EIO when its disk is read alone, because its new checksum is missing.

# SICK DISKS

## A bad block

On any volume, a write that meets a bad block goes elsewhere. That place is retired until *platterfs
scrub* finds it free and working. Nothing is retired because a disk is away, or because the storage
beneath it is full.

Where many commands in a row fail, the rest of that area is skipped, and taken from another copy if
there is one.

## A disk that is slow or hangs

|[ *No answer for*
:< *What happens*
|  1 second
:  Reads go to another copy on a disk that spins. Writes to the disk wait.
|  5 seconds
:  A sleeping disk with another copy is woken; after 20 if the silent disk may be spinning up.
|  *disk_timeout*
:  The member fails, and writers go on without it.

A disk is not failed if it has the last copy of the metadata, or if the other disks with a copy hang
as well. The volume then waits, and so does *umount*(8).

Linux cannot take a command back, and a write that landed late would destroy newer data. So a hung
disk stays locked until it has answered or refused all its commands, and can be neither added nor
mounted. You can unmount the volume meanwhile, but its daemon may linger. An SSD that hangs in a
discard holds up *umount*.

A mount waits *disk_timeout* and 20 seconds more, for a spin-up, for a disk that is connected but
silent. That disk then counts as absent.

## A disk that keeps failing

When a disk has failed in 8 places within a day of one mount, it is spared: only *platterfs scrub*,
and reads of what has no other copy, still read it. Its bad blocks are healed elsewhere.

It is also drained, and its data and metadata move to the other disks, if all of these hold.
Otherwise the log says why not.

- The other disks are enough for the copies that every file and directory asks for.
- None of them is away.
- They would keep a twentieth of their size free.

The moving goes on after a mount. It gives nothing up: up to 1 MiB around an unreadable block stays
where it is. The disk remains a member until you run *platterfs device replace* or *remove*. *device
activate* puts it back to work.

## The speed of a rebuild

Making copies, automatic draining and *platterfs device replace* use all of a disk's idle time, and
*rebuild_share* of its time however busy it is. With the default, an emulated desktop drive rebuilds
over 90 MB/s beside two programs that read at random, whose reads then take 25 to 50 ms on average.
A few reads a second are hardly delayed.

# AN SSD

An SSD beside hard disks serves the metadata and small files, so *find*, *ls* and *df* leave the
hard disks alone. Add one with *platterfs device add*. Allow about 0.4% of the volume's data, 2 KiB
for each file, and 1 GiB.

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

A sync waits for every copy of the metadata. So with two SSDs a small sync needs no hard disk
either.

An SSD takes the metadata only if that could double in size on it. Metadata that outgrows the SSD
moves back to the hard disks. It likewise leaves a hard disk that it outgrows, if another is four
times as large.

A member is a hard disk or an SSD from the day it joins, and *platterfs device list* shows which. To
change that, remove the member and add it again. The members of a volume made by release 1.0 are all
hard disks.

An SSD is not defragmented, and is never put to sleep. Blocks that files give up are discarded a
second or two after that is durable, unless a crash comes first.

## If SSDs die

One SSD may die with nothing lost but the files that were pinned to it. The volume goes on, and a
hard disk takes over its copy of the metadata. The volume also mounts without the SSD, with no need
for *degraded* unless it held the only copy of a file. An SSD that has turned read-only is left out
in the same way.

If two SSDs with the only copies of the metadata die at once, the volume stops.
*fsck.platterfs -y --degraded* then rebuilds it from the hard disks' catalogues, without the changes that those lack;
see DISKS THAT STAND ALONE.

## Small files

The SSD keeps a cached copy, or *spare*, of each small file that is written or read, so that reading
it again wakes no hard disk. A file is small if a hard disk reads it in half the time of a seek:
about 1.2 MB on a desktop disk.

- Spares are made in the background, and recorded with the next commit. *platterfs stat* counts
  *spares_made* and *spares_dropped*.
- They count neither towards *copies* nor in *df*(1) or *du*(1).
- The oldest make way for new ones, for metadata and for pinned files. Removing the SSD drops them
  all.
- When a hard disk is given up, its files that have a spare are rebuilt from that.
- Reading a spare does not check the hard disk's copy; only a scrub does.

## Pinned files

Apart from spares, an SSD beside hard disks takes only the files that the *device* attribute pins to
it. When it is full they go to the hard disks. *df*(1) counts the SSD's data but not its free space,
and every write needs room on the hard disks.

When the first hard disk joins a volume of SSDs, *platterfs device balance* moves their files to it.

# SLEEP

```
mount -t platterfs -o spindown=10m /dev/sdb1 /data
```

With *spindown* the daemon stops a disk that nobody has used for so long, on any partition. Drives
are made for a limited number of starts, so prefer minutes to seconds. *platterfs status* shows
which disks sleep, *platterfs stat* counts the spin-ups, and *platterfs top* names the process,
operation and file that woke each disk.

The daemon uses the command of *hdparm -y*. That takes root, a SATA disk, and an adapter or USB
enclosure that passes ATA commands on. Under LUKS, LVM or md the command goes to the drives beneath.
Any other disk, such as a SAS disk or a hardware RAID, gets one line in the log.

## What wakes a disk

- Reading data that is not cached wakes its disk. Metadata that is not cached is read from a disk
  that is awake, if one has it.
- A change wakes the disks with the metadata, and the disk with the data, at the next commit. A new
  file that does not belong on its directory's disk goes to a disk that is awake, or else to one
  with the metadata, until those are 15/16 full.
- Mounting, unmounting and a failing member wake disks. So do commands that read or move data, such
  as the monthly scrub.
- Other programs may wake a disk directly. Give *smartd*(8) *-n standby*.

An idle volume, *df*(1), *platterfs status*, readahead into the next file and learning wake no disk.
Access times wait for the next change. If some ten thousand are waiting and a disk with the metadata
sleeps, further access times are not updated.

## power=save

With *power=save*, unsynced changes wait in memory for 10 minutes to 2 hours, long enough for the
disks to sleep. *platterfs tune* shows the time in force.

*A power cut or a killed daemon loses all unsynced changes of that time*: new files, appends,
overwrites, renames and deletions. The volume stays consistent. *fsync*(2) wakes the disks and keeps
all its promises, and unmounting writes everything. For a bare *sync*(1), see GUARANTEES.

Changes are written sooner if they fill half of *cache*, or if other work has just used every hard
disk that they need.

Within those bounds, *commit=auto* is 30 times (*spindown* + 15 seconds). With a *spindown* of up to
5 minutes, a small write each minute then leaves each disk asleep for about 95% of the time. For a
longer *spindown*, set *commit* as well.

## The drive's own timer

A drive's own timer works too: *hdparm -S 120* sets it to 10 minutes. Avoid *hdparm -Y*, after which
only a reset wakes the drive.

Every 5 seconds the daemon asks an idle drive whether it spins, as *hdparm -C* does. That neither
wakes the drive nor restarts its timer. A drive on USB, or under the kernel's runtime power
management, is not asked, since there it might.

For a drive that is not asked or does not answer, give its timer as *spindown* too. The daemon takes
such a drive to be asleep when the kernel has suspended it, after *spindown*, or after as long a
rest as once ended in a spin-up.

# LIMITS

|[ *What*
:< *Limit*
|  Devices of a volume
:  64, each of 64 MiB to 1 PiB
|  Sector
:  4 KiB
|  File
:  8 EiB less one byte
|  Links to a file
:  2,147,483,647
|  Subdirectories of a directory
:  2,147,483,645
|  Files, and entries in a directory
:  Only space
|  Name
:  255 bytes
|  Symbolic link
:  4,095 bytes
|  Extended attribute
:  255 bytes of name, 64 KiB of value
|  Access control list
:  511 entries
|  Stripe group
:  4,096 members, and a unit of 1 GiB
|  *keep*
:  3,650 days
|  Times
:  64-bit seconds, and nanoseconds
|  Requests served at once
:  4,096
|  Depth that the commands walk
:  4,096 levels; they fail on a deeper tree

## Memory

The daemon's memory stays within *cache* plus 96 MiB. Metadata and file data compete for *cache*, by
their age and by what a miss costs. Beyond that the daemon needs:

- about 400 bytes for each inode that the kernel has cached;
- up to 1 MiB for each *write*(2) that is waiting for the disk;
- 8 MiB for each running request of *platterfs*(1), of which an ordinary user has four at a time;
- about 100 bytes for each name that a running *platterfs undo* has to change;
- the order of small files' reads; see LEARNING.

Unfinished requests, unread replies and watched jobs of *platterfs*(1) share 16 MiB of the 96. Past
that, the user who holds most loses the oldest, and that command fails. Other users cannot take
root's half, and together they run at most 64 jobs.

# DIFFERENCES FROM KERNEL FILESYSTEMS

## Not supported

- Quotas, reflinks, FIEMAP and *fsfreeze*(8).
- Modes of *fallocate*(2) other than allocating, punching holes and zeroing ranges. FUSE does not
  forward them.
- *swapon*(8), since the kernel would write to the file's blocks behind the daemon's back.
- Marking the whole filesystem with *fanotify*(7).
- Flags of *chattr*(1) other than *i* and *a*.

## Supported with a condition

- An NFS export needs *fsid=* in _/etc/exports_.
- *statx*(2) shows the birth time from Linux 6.6.
- FIBMAP, and so *filefrag*(8), works when root has mounted a block device, for blocks in the first
  8 TiB of that device. *platterfs frag* works everywhere.
- O_DIRECT bypasses the kernel's cache, but not the daemon's.
- Root sets the flags *i* and *a*, and the daemon enforces them. So *access*(2) and *statx*(2) do
  not show them, and a store into a shared mapping of such a file is refused only at *msync*(2).

## Shared mappings

The daemon hears of a store through a shared mapping only when the kernel writes the page back: at
*msync*(2), *fsync*(2), *munmap*(2) or any *close*(2) of the file, or after about half a minute.

- Until then the file's times, its count of blocks, FIBMAP and *platterfs frag* do not show the
  store. But SEEK_DATA finds it at once, and such a file never shows 0 blocks.
- While a file is open for reading and writing, SEEK_DATA may report a hole that has been read as
  data.
- Writing back a store sets the modification time. So *utimensat*(2), *chattr*(1) and *sync*(2) have
  earlier stores written back first. The daemon does that through its original mount point. If you
  have moved the mount, call *msync*(2) first; *chattr* then gives EBUSY while the file is open
  O_RDWR.
- If the daemon is killed while *chattr* protects a file that is open for reading and writing, the
  mount may hang until *umount -f*.

## Other differences

- A read that the kernel serves from its cache leaves the access time alone, because the daemon
  never hears of it. The exception is the first read after a file of up to 16 MiB is opened
  read-only.
- A listing leaves out what is created after it has begun, until it is rewound.
- A directory's size is the number of its entries.
- *chown*(2) with both IDs -1, of somebody else's set-user-ID file, succeeds and leaves the mode
  alone. Other filesystems refuse it.
- *umount -f* of any mount of a volume, even a bind mount, ends all its mounts.
- Suspend can fail while a program is waiting for the volume, because the kernel may freeze the
  daemon first. The packaged timers stop their work before a suspend.

# SEE ALSO

*platterfs-guide*(7), *platterfs*(1), *platterfs-format*(5), *fsck.platterfs*(8),
*mkfs.platterfs*(8), *mount.platterfs*(8)
