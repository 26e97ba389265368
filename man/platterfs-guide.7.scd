platterfs-guide(7)

# NAME

platterfs-guide - what to type for each common task

# DESCRIPTION

Each section is one task. The volume is mounted on _/srv/data_, and the commands are run as root.
Put in your own disks' names, and check them twice: some of the commands erase a disk.

When in doubt, run *platterfs status /srv/data*. It says what is wrong and what to do.

# MAKE A BATCH JOB FAST

A job that reads several large files in turn, as mining FHE ciphertexts does, makes the disk's head
swing between them. *Striping* interleaves the files, so that the head sweeps once.

You need do nothing. After the job has run twice and the disks are mostly idle, the volume moves the
files if that pays. To see what it moved, or why it did not:

```
platterfs learned /srv/data
```

To move the files after only one run:

```
platterfs stripe --suggest --apply /srv/data/fhe
```

If you know how much the job reads from each file at a time, stripe them before the first run. The
first command shows the cost and the gain.

```
cd /srv/data/fhe
platterfs stripe --dry-run --unit 937K a b
platterfs stripe --unit 937K a b
```

For files that are not written yet, mark their directory. Then nothing has to move.

```
mkdir /srv/data/next
platterfs layout /srv/data/next layout=striped stripe_unit=937K
```

Stripe only files that are read together, since one of them alone reads more slowly. *platterfs
unstripe* takes it back.

If the job reads many scattered files in an order that you know, list them in that order, and let
the volume read ahead of the job in the order of the disk:

```
platterfs prefetch <list.txt &
./job list.txt
```

# FIND OUT WHY A JOB IS SLOW

While the job runs:

```
platterfs stat --reset /srv/data >/dev/null
platterfs top /srv/data
platterfs stat /srv/data
```

*top* shows who takes the disks' time; press q to leave it. *stat* then says, in the second line for
each disk, what bounds the load.

Another process takes the time
	Run it under *ionice -c3*, so that it gets only idle time.

The disk rests most of the time
	The job is bound by the processor, or by something else. No layout will help.

The platter's rate bounds the load
	Only more disks will help. Striping files spreads them over the disks.

Seeks bound the load
	See the task above. If the job reads huge files at random, raise *cache* with *platterfs
	tune*. If the files are fragmented, this shows what that costs, and repairs it:

```
platterfs frag /srv/data/fhe
platterfs defrag /srv/data/fhe
```

# MOVE IN FROM FULL EXT4 DISKS

You need one spare disk, here _/dev/sdd1_. Each old disk is copied, and then joins the volume to
make room for the next. So start with the old disk that fits on the spare. A disk of 4 TB holds
3,985 GB, a little less than ext4 can.

```
mkfs.platterfs -L data /dev/sdd1
mount -t platterfs /dev/sdd1 /srv/data
```

Copy an old disk, and check the copy:

```
mount -o ro /dev/sdb1 /mnt
rsync -aHAXS /mnt/ /srv/data/disk1/
sync
platterfs scrub /srv/data
diff -r --no-dereference /mnt /srv/data/disk1
umount /mnt
```

Only if all of that succeeded, erase the old disk and add it:

```
platterfs device add --force /srv/data /dev/sdb1
```

Repeat the last two steps for each old disk. Then arrange the folders with *mv*, which moves no
data. *mount.platterfs*(8) has the line for _/etc/fstab_.

# PROTECT A FOLDER

With two copies a folder survives the loss of any one disk, and a bad block is healed. The volume
needs two hard disks, and the folder takes twice its size.

```
platterfs layout /srv/data/photos copies=2
platterfs protect /srv/data/photos
platterfs usage /srv/data
```

New files have both copies from now on. *protect* waits until the older ones have theirs, and
*usage* shows what still has only one. Copies are no backup: a change or a deletion reaches them
all.

# REPLACE A FAILING DISK

If the disk still answers, leave it connected, because it may have the only copy of some files.
Connect the new disk, here _/dev/sde1_, which is erased. The volume stays in use.

```
platterfs device replace /srv/data /dev/sdc1 /dev/sde1
platterfs status /srv/data
```

If *replace* exits with 3, it has named the files that had unreadable blocks. Restore those from a
backup. Disconnect the old disk before the next mount.

If there is no new disk but the others have room, use *platterfs device remove* instead.

# RECOVER AFTER LOSING DISKS

## One disk is dead

If every file has a copy elsewhere, the volume keeps running, and mounts, without the disk.
Otherwise mount it with *degraded*:

```
mount -t platterfs -o degraded /dev/sdb1 /srv/data
```

Find the dead disk's number, here 2, and list the files that had no other copy. Then put a new disk
in its place:

```
platterfs device list /srv/data
platterfs device lost /srv/data >to-restore.txt
platterfs device replace --missing /srv/data 2 /dev/sde1
```

*replace* exits with 3 if files were lost. Restore the listed files from a backup, over the damaged
ones. Keep the old disk: if it ever works again, *platterfs device add* brings its files back.

## Only some disks are left

Any disk can be read alone, in any computer that has platterfs. This writes nothing to it:

```
mount -t platterfs -o ro,degraded /dev/sdd1 /mnt
platterfs device lost /mnt
cp -a /mnt/photos rescued
umount /mnt
```

Every name of the volume is shown. The files that lay on other disks, which *device lost* lists,
give an error.

## The disks with the metadata are all dead

The mount says so. Connect every disk that is left, see what would be lost, and make a volume of the
rest. The absent disks can never join it again.

```
fsck.platterfs -n --degraded /dev/sdd1
fsck.platterfs -y --degraded /dev/sdd1 >repairs.txt
mount -t platterfs /dev/sdd1 /srv/data
```

# RECOVER AFTER A MISTAKE

## You deleted or overwrote files

This must be set beforehand. It keeps what is deleted for a week, in room that is free anyway:

```
platterfs layout /srv/data keep=7d
```

After the mistake, see what went and when, and put the folder back as it was before:

```
platterfs undo --list /srv/data/photos
platterfs undo --to 10m --dry-run /srv/data/photos
platterfs undo --to 10m /srv/data/photos
```

That also removes what has come into the folder since, and prints how to take it back. To leave the
present alone, add *--into* and a directory for a copy. Data that a program overwrote in place cannot
come back.

## You wiped or overwrote a disk

After *wipefs*(8), or *dd*(1) over the disk's start or end:

```
fsck.platterfs -y /dev/sdb1
```

After another *mkfs* or a new partition table, do not mount the new filesystem:

```
fsck.platterfs -y --take-back /dev/sdb1
```

Either way, fsck names the files that were hit, and heals those that have another copy. See
ACCIDENTS in *fsck.platterfs*(8).

## The power failed

Just mount the volume. It needs no fsck.

# LET DISKS SLEEP

```
platterfs tune /srv/data spindown=10m
```

That lasts until unmount. To keep it, add *spindown=10m* to the options in _/etc/fstab_.

If a disk stays awake, this names the process, the operation and the file, under WOKEN BY and KEPT
AWAKE BY:

```
platterfs top /srv/data
```

If reads are the cause, add an SSD, which is erased. It then serves listings and small files:

```
platterfs device add --ssd /srv/data /dev/nvme0n1p3
```

If small writes are the cause, let them wait in memory. *A power cut then loses up to 2 hours of
unsynced changes*, and files no longer move by themselves.

```
platterfs tune /srv/data power=save
```

# ENCRYPT WITH LUKS

platterfs has no encryption of its own, so put LUKS under each member. Encrypt them all, also an SSD
and any disk that you add later: each member holds the names and attributes of every file. This
erases both disks.

```
(umask 077; head -c 64 /dev/urandom >/etc/data.key)
cryptsetup luksFormat --batch-mode /dev/sdb1 /etc/data.key
cryptsetup luksFormat --batch-mode /dev/sdc1 /etc/data.key
cryptsetup open --key-file /etc/data.key /dev/sdb1 data1
cryptsetup open --key-file /etc/data.key /dev/sdc1 data2
mkfs.platterfs -L data /dev/mapper/data1 /dev/mapper/data2
mount -t platterfs /dev/mapper/data1 /srv/data
```

Keep a copy of the key elsewhere: without it all is lost. Whoever can read the key can read the
disks, so to protect against the theft of the whole machine, keep it on an encrypted system disk.

To open the disks at boot, give each a line in _/etc/crypttab_; see *crypttab*(5). Copies,
*spindown* and the drives' health in *status* work as without LUKS.

# UPGRADE

Read the release's part of _/usr/share/doc/platterfs/CHANGELOG.md.gz_, and install the new package.
A mounted volume keeps its old daemon until you unmount it.

*The first writable mount migrates the volume to the new format, and older releases then refuse it.*
Back up first if you may want to go back. Checking the volume, or mounting it with *ro*, changes
nothing:

```
umount /srv/data
fsck.platterfs -n /dev/sdb1
mount -t platterfs /dev/sdb1 /srv/data
platterfs status /srv/data
```

*status* shows the daemon's version. Leave a pool mounted for a while: it gets the catalogues that
let each disk be read alone as idle work.

# SERVE A VOLUME WITH XROOTD

platterfs ends at one machine. Beyond that, make it the disk under a distributed store. These
commands, for Debian or Ubuntu, start an XRootD data server on port 1094 that exports
_/srv/data/store_, and copy a file to it.

The server has no authentication, so anyone who reaches the port can read and write there. Use it on
a trusted network, or add your site's *sec.protocol* lines.

```
apt install xrootd-server xrootd-client
install -d -o xrootd -g xrootd /srv/data/store
cat >/etc/xrootd/xrootd-platterfs.cfg <<EOF
all.export /store
oss.localroot /srv/data
all.adminpath /var/spool/xrootd
all.pidpath /run/xrootd
EOF
systemctl enable --now xrootd@platterfs
xrdcp /etc/hostname root://localhost//store/hostname
```

# SEE ALSO

*platterfs*(1), *platterfs*(5), *mount.platterfs*(8), *fsck.platterfs*(8), *cryptsetup*(8),
*xrootd*(8)
