platterfs-format(5)

# NAME

platterfs-format - the bytes of a platterfs volume, version 3

# CONVENTIONS

A block is 4096 bytes. Integers are unsigned and little-endian, and records have
no padding. Division rounds down. A *time* is 12 bytes: signed 64-bit seconds
since 1970, then 32-bit nanoseconds. An *address* is 64 bits: a device number in
the top 16, and a block of that device below. A *region* is 262144 blocks
(1 GiB), counted from the start of each device.

A *hash* is XXH3 with 64 bits, as xxHash 0.8 defines it. Its seed is 0 unless
one is named.

An item's value may be longer than this page says, unless its length carries
meaning. A reader ignores the rest. Fields that are marked *optional* may be
missing from a value's end, and are zero then.

# A DEVICE

|[ *Block*
:< *Contents*
|  0
:  label
|  1, 2
:  stamp, twice
|  3 to 14
:  six spare places for that pair; while the last is not needed, it holds a catalogue's anchors
|  15
:  nothing; written to test the device
|  16
:  checkpoint slot 0
|  16 + slot_blocks
:  checkpoint slot 1
|  16 + 2 × slot_blocks
:  the log
|  16 + 2 × slot_blocks + log_blocks
:  metadata zones, file data and backup areas
|  blocks - 1
:  a copy of the label

Every device has this layout. Slots, log and zones are in use only on the one to
three devices that the checkpoint names as *mirrors*, and each mirror has all of
them. A lone mirror may have each zone twice; the second is its *duplicate*.

## Label

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  8 bytes
:  "PLATTERF"
|  8
:  u64
:  hash of the block from byte 16 on
|  16
:  u32
:  version: 3
|  20
:  u64
:  compatible features
|  28
:  u64
:  read-only compatible features
|  36
:  u64
:  incompatible features
|  44
:  16 bytes
:  the volume's UUID
|  60
:  16 bytes
:  this member's UUID
|  76
:  u16
:  device number, below 64
|  78
:  u64
:  blocks of this device, at most 2^38
|  86
:  u32
:  node_bytes: a multiple of 4096, at most 32768
|  90
:  u32
:  slot_blocks: 4 to 8192
|  94
:  u32
:  log_blocks: 8 to 65536
|  98
:  64 bytes
:  the volume's name, ended by a zero byte
|  162
:  16 bytes
:  zero, or a new UUID by which the volume is known; all other records keep the first

Bytes 1024 to 1535 pose as the superblock of an external ext journal, so that
*libblkid* finds a signature. At these offsets within them lie: 56, the u16 0xef53; 96, the
u32 8; 104, the UUID that users see; 120, the name if it has at most 16 bytes; 504,
the hash of what comes before. A label is valid too if its hash fails only
because these bytes are all zero, or those of another label: a power cut tore it.
If they are neither zero nor have those two numbers, the device was wiped, and
only *fsck.platterfs*(8) may use a copy of the label.

The rest is zero. No features are defined. A program must not read a
volume with an unknown incompatible feature, write one with an unknown read-only
compatible feature, or repair one with any unknown feature. The three sizes are
the same on all members.

A device is a member only if the checkpoint has an active record with its number
and UUID. Its label may give more blocks than that record, after a power cut
while it grew; the record says which blocks may be used.

## Backup areas

A backup area is 128 blocks. The areas 0 to 3 start at the blocks 32640, 204816,
6029184 and 157548416. A member has those that its record lists. They lie behind
the log and before the last block, and but for area 0 in the device's first half.

The first block of an area is the first 504 bytes of the label with the magic
"PLATBACK", the u32 number of the area, a u32 with a bit for each area that the
member had when this was written, and zeros. Its hash is made as a label's is. On
a mirror the checkpoint follows, or a block of zeros if that does not fit.

If the first label is gone, a copy counts only in the area that it names, or in the
last of the blocks that it gives. It does not count if that last block, an area that
it lists or the first stamp is another member's. A checkpoint counts only in an area that its
record of this member lists.

## Stamp

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  16 bytes
:  this member's UUID
|  16
:  u64
:  generation
|  24
:  u64
:  hash of bytes 0 to 23
|  32
:  385 bytes
:  a lineage, and then zeros
|  417
:  u64
:  hash of bytes 0 to 416, or 0 if the lineage is empty

A *lineage* is a u8 count of at most 24, and so many *eras*, the oldest first. An
era stands for one writable mount: the u64 generation of its first checkpoint, and
a random u64, its *mark*. One state is an ancestor of another if they have the same
last mark and its generation is lower, or if the other has its last mark and the
era after that begins above its generation. A stamp may be two generations later
than that. A state from before the first of 24 eras counts as an ancestor. States
of which neither is the other's ancestor have *diverged*, as clones do.

The highest of the valid stamps, spares included, counts. If it is below the generation in the
checkpoint's record of this member, the device is an outdated copy. If it is
more than one above the checkpoint's own generation, the mirrors are. If the
member is left out and its stamp is above its epoch, it was written without the
others, and is refused. So is one whose stamp has diverged from the checkpoint.
On an outdated device only blocks that match a checksum count.

# CHECKPOINT

The valid checkpoint with the highest generation, in any slot of any member, is
the current one. At rest all slots of the mirrors are the same. A checkpoint
starts at the first block of its slot or, if a bad range is in the way,
slot_blocks / 2 blocks further. The later of the two is the slot's.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u64
:  hash of bytes 8 to length - 1
|  8
:  4 bytes
:  "PFC3"
|  12
:  u32
:  length in bytes
|  16
:  16 bytes
:  the volume's UUID
|  32
:  u64
:  generation
|  40
:  u8
:  clean: 1 after an orderly unmount that saw no damage
|  41
:  u8
:  levels of the tree, at most 8; 0 if it is empty
|  42
:  u32
:  the root's node number
|  46
:  u64
:  the root's hash
|  54
:  u64
:  the sum, over all items of the leaves, of 18 and the value's length
|  62
:  u32
:  the block, within the log, of the next frame
|  66
:  u64
:  that frame's sequence number
|  74
:  u64
:  the seed of the frames' hashes
|  82
:  u8
:  _m_, the number of mirrors: 1 to 3
|  83
:  _m_ × u16
:  their device numbers
|  83 + 2_m_
:  u16
:  member records
|  85 + 2_m_
:  u32
:  zone records, at most 8192
|  89 + 2_m_
:  u32
:  words of the node bitmap that the checkpoint has
|  93 + 2_m_
:  u32
:  bad ranges, at most 1024
|  97 + 2_m_
:  u8
:  _d_: 1 if the zones have duplicates, which needs _m_ = 1; else 0
|  98 + 2_m_
:  u8
:  the number of mirrors that the volume should have: 2 or 3
|  99 + 2_m_
:  u32
:  bitmap nodes
|  103 + 2_m_
:  ...
:  the lineage, the member records, the zone records, the bad ranges, the bitmap nodes, the words

A member record follows a u16 that gives its length, and may be longer than this.
Its index is its device number. A *text* is a u8 length and so many bytes.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u8
:  state: 0 unused, 1 active, 2 lost (mounts do without it; it may come back like one that is left out)
|  1
:  16 bytes
:  UUID
|  17
:  u64
:  blocks; the last of them holds no data
|  25
:  u64
:  the generation that its stamp has at least
|  33
:  2 × u64
:  bytes a second, at the first block and at the last
|  49
:  4 × u32
:  nanoseconds for a revolution, and for a seek of one track, an average one and the longest
|  65
:  u8
:  class: 0 hard disk, 1 SSD
|  66
:  u8
:  flags; bit 0 is set if it takes no new data, bit 1 if it is left out, bit 2 if it is offline (no mount or check may write to it), bit 3 if it was outdated and its data is not all checked yet, bit 4 if it was drained because it kept failing, bit 5 if its removal must not erase it
|  67
:  u64
:  epoch: the first generation without it, when it was last left out
|  75
:  3 × u64
:  its read, write and checksum errors
|  99
:  2 × text
:  its last path, of up to 127 bytes, and serial number, of up to 63
|  after those
:  u8
:  optional: a bit for each backup area that it has

The drive's figures are all zero if they are not known. A *bad range* is an
address and a u32 count of blocks that are not to be used. A zone record is:

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u32
:  nodes
|  4
:  (_m_ + _d_) × u64
:  its first block on each mirror, in the order of the mirrors; then that of its duplicate

Nodes are numbered from 0 through the zones in order, and lie one after another
within a zone. Node _n_ is in use if bit _n_ % 64 of the bitmap's u64 number
_n_ / 64 is set. Missing words are zero. Exactly the nodes of the tree and the
bitmap nodes are in use. There are fewer than 2^31 nodes.

A *bitmap node* is listed as its u32 number and u64 hash. It has the form of a
node of the tree, with level 8. Its items have the keys (0, 0), (0, 1) and so on,
and 128 words each. As many items as fit make one _part_ of the bitmap: 3968 words
in a node of 32768 bytes. The first bitmap node has the second part, and so on. If
there are any, the checkpoint has no words beyond the first part.

# TREE

The tree is a B+tree of *items*: a key of two u64, _high_ and _low_, compared in
that order, and a value of up to 1024 bytes. _low_ is never 2^64 - 1. A node is:

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u64
:  hash of the node from byte 8 to node_bytes - 1
|  8
:  4 bytes
:  "PFND"
|  12
:  16 bytes
:  the volume's UUID
|  28
:  u64
:  the generation that wrote it
|  36
:  u32
:  its node number
|  40
:  u32
:  zero
|  44
:  u16
:  level; 0 is a leaf, the root has levels - 1, and 8 is a bitmap node
|  46
:  u16
:  count of items, at least 1
|  48
:  count × 18
:  for each item, in rising order: u64 high, u64 low, and the u16 offset in the node at which its value ends

The first value starts after that table, and each other where the one before it
ends. Above the leaves, a value is the u32 number and the u64 hash of a child,
and its key is the first key in that child. A node whose hash differs from the
one that its parent holds is damaged; another copy may be good.

# LOG

The log is a ring of blocks. It holds the changes since the checkpoint, and is
empty if that is clean. A frame starts on a block, and may wrap around the
ring's end.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u64
:  hash of bytes 8 to 31 + length, with the checkpoint's seed
|  8
:  4 bytes
:  "PFL2"
|  12
:  u32
:  length of the changes in bytes
|  16
:  u64
:  sequence number
|  24
:  u32
:  its own block within the log
|  28
:  u32
:  the block of the next frame, which need not be adjacent
|  32
:  ...
:  changes

A change is u64 high, u64 low, a u16 length and a value of that length, which
replaces the item. Length 0xffff has no value, and deletes the item.

To replay, expect the block, sequence number and seed that the checkpoint gives.
If any mirror has a frame there whose magic, block, sequence number and hash
agree, apply its changes in order. Then expect its next block and the following
sequence number. The first frame that no mirror has ends the log. But a frame is
durable before the next is written. So if any block starts a valid frame with
this seed and a higher sequence number, the missing one was not torn but damaged.

A frame holds whole transactions. Everything below describes the items after
replay.

# ITEMS

A key is a _type_ of 8 bits, an _id_ of 56 bits and an _offset_:

```
high = (type >> 4) << 60 | id << 4 | (type & 15)
low  = offset
```

|[ *Type*
:[ *Item*
:[ *Id*
:< *Offset*
|  0x00
:  volume
:  0
:  0
|  0x01
:  region
:  0
:  address of its first block
|  0x02
:  orphan
:  0
:  inode
|  0x03
:  truncate
:  0
:  inode
|  0x04
:  learning
:  0
:  0
|  0x05
:  move
:  0
:  serial number, from 0
|  0x06
:  need
:  0
:  inode
|  0x07
:  job
:  0
:  kind × 65536 + device
|  0x08
:  scrub
:  0
:  0
|  0x09
:  damage
:  0
:  inode
|  0x0a
:  kept
:  0
:  0
|  0x0b
:  catalogue
:  0
:  device number
|  0x0e
:  absence
:  0
:  device
|  0x0f
:  area
:  0
:  address of its first block
|  0x10
:  inode
:  inode
:  0
|  0x11
:  symlink
:  inode
:  piece, from 0
|  0x12
:  xattr
:  inode
:  see below
|  0x13
:  extent
:  inode
:  map << 56, plus its last block in the file
|  0x14
:  entry
:  directory
:  cookie, from 3
|  0x15
:  name
:  directory
:  see below
|  0x16
:  lost
:  inode
:  its last block in the file
|  0x17
:  sections
:  inode
:  piece number, from 0
|  0x18
:  past
:  inode
:  the moment at which it ended
|  0x20
:  group
:  group
:  0
|  0x21
:  slot
:  group
:  slot
|  0x22
:  band
:  group
:  lane << 56, plus its last block in the lane
|  0x30
:  inline
:  inode
:  byte offset in the file, a multiple of 1024
|  0x40
:  owner
:  0
:  address of its first block
|  0x41
:  retained
:  0
:  address of its first block
|  0x50
:  sums
:  inode
:  block in the file / 128
|  0x60
:  intent
:  inode
:  its first block in the file
|  0x70
:  summary
:  inode
:  block in the file / 4096
|  0x80
:  visits
:  0
:  serial number of its last visit, from 0
|  0x81
:  order
:  0
:  serial number of its last entry, from 0
|  0x8a
:  plan
:  0
:  the move's serial number × 2^32 + piece
|  0x90
:  expiry
:  seconds to keep
:  the offset of its past item

## Volume

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u64
:  the next id; inodes and groups share ids, and only a crash can lead to the reuse of one
|  8
:  u64
:  how many inode items there are
|  16
:  u64
:  the seed for hashes of names
|  24
:  u64
:  optional: the inodes below this number have all their summaries

## Inode

The root directory is inode 1, and is its own parent.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u32
:  mode: type and permissions, with the bits of Linux
|  4
:  u32
:  user
|  8
:  u32
:  group
|  12
:  u32
:  links; of a directory, 2 and one for each subdirectory
|  16
:  u32
:  flags, from bit 0: it may have xattrs; it may have lost items; immutable; append only; it has had a past item with shared blocks. Bit 8: learning striped it, or packed it away from its directory. Bit 9: a user took it out of a group. Bit 10: its copies came from its directory. Bit 14: it is interleaved, by its sections items. Bits 16 to 26: a user gave it its own layout, stripe unit, stripe width, preallocation, zone, device, readahead, I/O class, never_defragment, copies, keep. With neither bit 10 nor 25, as before version 3, more than one copy may have been given
|  20
:  u64
:  size: bytes, or a directory's entries
|  28
:  u64
:  blocks that any of its maps has
|  36
:  u64
:  device number of a special file, as makedev(3) of glibc gives it
|  44
:  4 × time
:  access, modification, change, birth
|  92
:  u64
:  parent; only a hint, unless it is a directory
|  100
:  u64
:  a file's stripe group, or 0; of a directory, the group for new files, if that still exists
|  108
:  u16
:  its slot in the group
|  110
:  u8
:  layout: 0 contiguous, 1 striped, 2 together on the disk of its directory's other files
|  111
:  u8
:  zone: 0 outer, 1 inner
|  112
:  u8
:  I/O class: 0 automatic, 1 short, 2 long, 3 idle
|  113
:  u8
:  1: never defragment
|  114
:  3 × u8
:  1 if readahead, preallocation and device, in turn, are set
|  117
:  u16
:  device that it is pinned to
|  119
:  u16
:  width of a directory's new groups; 0 is automatic
|  121
:  3 × u32
:  stripe unit, preallocation and readahead, in blocks
|  133
:  u64
:  directories only: the next cookie
|  141
:  2 × u64
:  directories only: the first and the end of a run of unused ids, for its children
|  133 or 157
:  u32
:  optional: its generation, which is part of its file handles
|  137 or 161
:  u8
:  optional: how many copies it should have, less one
|  138 or 162
:  u8
:  with that: of a directory, bit _n_ says that its children with _n_ + 1 copies are outdated, and are to get its number
|  139
:  4 × u64
:  optional, files only: the blocks in each map. Without it map 0 has them all
|  139, 163 or 171
:  u32
:  optional: its own *keep*, in seconds
|  next
:  2 × u64
:  with that: how many past items lead to it; and the moment up to which its own are incomplete

An *orphan* item is empty. Its inode has no links, no entry and no past item that leads to it, and is deleted
with all that it has; part of that may be gone already. A *truncate* item is
empty, or has the u64 inode of an heir. What its inode has past its size is to be removed, or to
pass to that heir. Without one, only
unwritten blocks lie wholly past the size.

The *symlink* pieces of an inode, joined, are its target. Each but the last has
1024 bytes.

## Directories

An *entry* is the u64 inode, a u8 with its mode >> 12, a u8 length and a name of
that length. Where *keep* is on, the u64 moment at which it began follows. "." and ".." are not stored. A directory lists in the order of its
cookies, and has one entry in one parent.

Each entry has one *name* item, whose value is the entry's u64 cookie. With _h_
the hash of the name under the volume's seed, the offset is
(_h_ >> 9 << 8) + _c_, for any _c_ from 0 to 255 that was free.

## Undo

A _moment_ counts nanoseconds since 1970. A *past* item of a directory is a name that it has had.
One of a file is its contents before a truncation, which a new inode, the _heir_, has taken over. An
inode that has no links, but past items that lead to it, is _kept_.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u64
:  the inode that the name led to, or the heir, whose number is above the file's
|  8
:  u32
:  seconds to keep it
|  12
:  u32
:  the user who made the change, or 2^32 - 1
|  16
:  u8
:  0 removed, 1 replaced, 2 renamed, 3 removed by an undo, 4 truncated
|  17
:  u8
:  1: it had lasted less than a minute, so dropping it leaves the past complete
|  18
:  u64
:  truncated: the shared blocks, which stayed at the start of the file and which the heir lacks. Otherwise the moment at which the name began, or 0
|  26
:  time
:  names only: the directory's modification time before the change
|  38
:  u8, bytes
:  names only: the length and the name

Each past item has one *expiry* item, whose value is the u64 id of the past item.

The *kept* item exists from the first time that *keep* is set. It has the u64 number of kept inodes,
the u64 blocks of their maps 0 to 2, and a u8 that is 1 while past items have yet to follow a change
of *keep*.

An inode's *keep* is its own if that was given, and otherwise the longer of its own and its parent's.

## Extended attributes

With _h_ and _c_ likewise, an attribute starts at offset
(_h_ >> 17 << 16) + (_c_ << 8). That item is the u32 length of the value, a u8
length and the full name, such as "user.note". The value follows at the next
offsets in pieces of 1024 bytes, the last perhaps shorter. POSIX ACLs are the
attributes system.posix_acl_access and system.posix_acl_default, in the form of
getxattr(2).

## Extent

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u64
:  start: the address of its first block
|  8
:  u32
:  length in blocks
|  12
:  u32
:  chunk
|  16
:  u32
:  stride
|  20
:  u32
:  phase
|  24
:  u16
:  tail: if not 0, only so many bytes of the last block count
|  26
:  u8
:  1: unwritten

The low 56 bits of its offset, plus 1 - length, are its first block in the file. If chunk is 0, so are stride
and phase, and its block _i_ lies at start + _i_. Otherwise phase < chunk <
stride, and block _i_ lies at

```
start - phase + (phase + i) / chunk * stride + (phase + i) % chunk
```

All blocks of an extent lie in one region. The extents of one map do not overlap.

## Copies

A file has the maps 0 to 2, one for each copy, and 3 for a spare copy on an SSD. With
_n_ copies it should have every block in the first _n_. Whatever a map has is current:
where several have a block, they have it on different disks, with the same tail, the
same state, and outside an intent the same bytes. So a reader may use any.

An inode with links has a *need* item if those _n_ maps lack blocks, if a later one of
the first three has any, or if it is a directory with outdated children. Its value is
a u64: the blocks that are lacking, summed over the maps.

## File data

A file has as many bytes as its inode's size. Each block of it reads by the
first rule that applies:

. If *inline* items lie within the block, it is their values at their offsets,
  and zeros elsewhere.
. If no extent of any map holds it, or an unwritten one, it is zeros; or an error if it is
  in a *lost* item, whose value is the u64 first block of that range.
. It is the block on the disk, with zeros past the tail if it is the last of an
  extent that has one.

A *sums* item is a u8 _first_, a u8 _end_, and a u32 for each of the blocks
_first_ to _end_ - 1 among its 128. A block that is left out, or has 0, has no
checksum. The checksum is the low 32 bits of the hash of the 4096 bytes that the
third rule gives, or 1 if those bits are 0. Only blocks of written extents have
one.

A *summary* item has the same form, with a u32 for each of 128 chunks. Chunk _n_ is
the 32 blocks of the file from 32_n_ on. Its summary is the low 32 bits of the hash
of their 32 checksums, each a u32, or 1 if those bits are 0. It has none if one of
them has no checksum, and may lack one otherwise. A reader that finds a chunk to
match its summary needs no sums item. One that does not goes by the sums.

An *intent* item is a u32 for each of up to 256 blocks from its offset on: the
checksum that the block has once an overwrite has reached it. Such a block is
good if it matches either checksum. A writer first replaces each intent by the
checksums that match, and removes the checksum of a block that matches neither. Where
copies differ, one with the new checksum counts, or else one with the old, or any. The
others are rewritten and flushed, or unmapped, before the intent is deleted. In an intent
that has to stay, a recovered block gets the value 1 while a copy still differs, and 2
when none does; a mismatch under a 2 is damage, and no tear.
An intent for blocks that are gone means nothing.

## Space

Each extent has an *owner* item, which finds it by address.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u64
:  inode
|  8
:  u64
:  its first block in the file
|  16
:  19 bytes
:  length, chunk, stride, phase, tail and unwritten, as in the extent
|  35
:  u8
:  optional: the map, if it is not 0

A block after the log is free unless it is a device's last, or belongs to a zone,
a backup area, an owner, a catalogue's area or a retained item. No block belongs to two. A *region* item may be absent if no owner
or retained item lies in it.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u32
:  blocks in its owners
|  4
:  u32
:  of those, unwritten
|  8
:  u32
:  a hint: the length of its longest free run, at most
|  12
:  u32
:  optional: the blocks in its owners that belong to spare copies
|  16
:  u32
:  optional: the blocks in its retained items

## Stripe groups

A group says where its members should lie. It owns no blocks, and a reader needs
none of this.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u32
:  unit, in blocks
|  4
:  u16
:  width: slots, at most 4096
|  6
:  u16
:  how many of them are taken, at least 1
|  8
:  u16
:  lanes
|  10
:  lanes × u16
:  the device of each lane

A *slot* item is the u64 inode of a member, which names that group and slot in
turn. Slot _s_ has position _s_ / lanes in lane _s_ % lanes. A lane is a virtual
file in which its slots take turns, a unit each. A *band* is a u64 address and a
u32 length: where those blocks of the lane should lie, if that place is free. The
bands of map _m_ have the lane's number plus 64 × _m_.

## Scrub and damage

These items are notes for the owner. No read or write goes by them, and a reader
ignores one that it cannot decode. Times are seconds since 1970.

The *scrub* item:

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u64
:  how many scrubs have begun
|  8
:  5 × u64
:  the last whole scrub: when it ended, or 0; bytes read, damaged and without a checksum; places of metadata that stayed damaged
|  48
:  5 × u64
:  the same for the scrub under way, with the time when it began, or 0
|  88
:  u64
:  0, or 1 plus the first field when a damaged file last got no item
|  96
:  u32
:  the next node to read
|  100
:  u8
:  not 0 if all nodes have been read
|  101
:  64 × u64
:  the next block to read on each device

A *job* item is a job that is under way. A writable mount starts it again, or deletes
it if the device is no longer that member.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u8
:  kind, from 1: remove, balance
|  1
:  u16
:  the device that it works on; 64 for a balance
|  3
:  16 bytes
:  that member's UUID
|  19
:  u64
:  of a removal, the device that gets the files; 64 or more for any
|  27
:  u64
:  blocks done so far

An *absence* item names a member with file data that a writable mount has done without.
It is deleted once the member is given up, or is back and the free space is level again.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u64
:  since when
|  8
:  u64
:  the blocks of file data that it had then

A *damage* item names a file that is known to be damaged. Its inode may be gone.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u64
:  when it was first seen
|  8
:  u64
:  how many scrubs had begun when it was last seen
|  16
:  u16
:  the device, or 64 if the data never got to one
|  18
:  u8
:  how many ranges count, from 1 to 8
|  19
:  16 × u64
:  8 ranges of blocks in the file, each its first and its end, in order and apart
|  147
:  u8
:  the length of the path, which follows; of a longer one "..." and its end

## Learning

These items are hints. A reader needs none of them, and any may be missing.

A *visits* item is a zero byte and 1 to 23 visits of 44 bytes, in the order in which
they began. An item of even length has no such byte, and 1 to 28 visits that lack
the last two fields. A visit is reads of one file in order. Its times count the
blocks read of all files since its burst of reads began.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u64
:  inode, which may be gone
|  8
:  u64
:  first block in the file
|  16
:  u32
:  blocks, at least 1
|  20
:  u32
:  blocks read at a time between other visits, or 0
|  24
:  u32
:  thread
|  28
:  u32
:  when it began
|  32
:  u32
:  when it ended, which is later
|  36
:  u32
:  blocks that came from a disk
|  40
:  u32
:  microseconds that its readers waited

An *order* item lists 1 to 145 small files in the order in which they were read: a
u64 that is the lowest of their inodes, a u8 width from 1 to 7, and for each file
the distance of its inode from the lowest, in so many bytes.

The *sections* items of a regular file count only while its inode has flag 14 and
no group. Each is a u32 stripe unit in blocks, and 1 to 127 u64: the first blocks of
sections. Over all items these ascend from 0, and are at most 1024. The file should
lie row by row: of each section, the first of the file's aligned units that it
touches, then the second, and so on.

The *learning* item is five u64: the visits ever saved, how many of them were
studied, the moves ever begun, a day since 1970, and the blocks moved on that day.
Two more may follow: the entries of *order* items ever saved, and those studied.

A *move* item records one of 64 recent moves. Before version 3 it ends at offset 62.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u8
:  kind, from 0: stripe, separate, unstripe, pack, defragment, interleave
|  1
:  u8
:  1 if it was finished
|  2
:  u32
:  files
|  6
:  u32
:  stripe unit in blocks, or 0
|  10
:  u32
:  how often the reads had occurred
|  14
:  u64
:  seconds since 1970
|  22
:  u64
:  inode of the first file
|  30
:  u64
:  hash of the kind and the files
|  38
:  u64
:  blocks moved
|  46
:  u64
:  nanoseconds that the reads took, by estimate
|  54
:  u64
:  the same after the move
|  62
:  u8
:  state, from 0: done, under way, on trial, to be undone, undone, harmful, abandoned. Only the last move can be under way
|  63
:  u8
:  not 0 if it undoes a move that did harm
|  64
:  u8
:  not 0 if it packs files in another order than their directories'
|  65
:  u16
:  the device that the files are packed onto, or 64
|  67
:  u16
:  the device on which they all lay before they were spread, or 64
|  69
:  u64
:  a bit for each device that it reads or writes
|  77
:  u64
:  blocks to move
|  85
:  u32
:  files at the start of its list that are done
|  89
:  u64
:  visits ever saved, when it last advanced or was measured
|  97
:  u64
:  blocks that the reads cover
|  105
:  u32
:  runs that were measured afterwards
|  109
:  u64
:  nanoseconds that the readers waited before the move, or 0
|  117
:  u64
:  the same in the best run afterwards
|  125
:  u64
:  blocks at the start of each file that are done

The *plan* items of a move list its files in order, as u64 inode numbers, 128 to a piece
but for the last. They are kept while it is under way, on trial or to be undone.

# CATALOGUE

A member that is no mirror may have a catalogue: a *snapshot* of all items as they were
after some durable transaction. Its *moment* is two u64, compared in order: the
generation of the last checkpoint, and the number of the transaction within its mount.

A catalogue lies in *cells* of node_bytes. Cell _n_ starts at byte _n_ × node_bytes of
the device, and lies within the member's unused log or one of its areas. A *pointer* is
a u32 cell and a u64 hash. Blocks 13 and 14 each hold an *anchor*, and the valid one
with the later moment counts.

|[ *Offset*
:[ *Type*
:< *Field*
|  0
:  u64
:  hash of the block from byte 8 on
|  8
:  4 bytes
:  "PFAN"
|  12
:  16 bytes
:  this member's UUID
|  28
:  moment
:  of the snapshot
|  44
:  u64
:  the same in seconds since 1970
|  52
:  u32
:  bytes of the head, at most 2^30
|  56
:  u16
:  count of pointers, 1 to 320, which follow

The *head* is cut into pieces of one cell, the last filled with zeros. A pointer to a
piece has the hash of all its bytes. If there are more than 320, the list of their
pointers is cut into pieces in turn, and so on. The head is:

. A u32 length of the checkpoint, and a u32 count of indexes.
. A checkpoint with the members of that time, an empty tree and one meaningless zone.
. For each index, in order: its first key, the u64 hash of the tree's node with the same
  leaves or 0, its pointer, and a u16 count of its gaps.
. To its end, changes as in a frame. They apply in order, over the leaves.

An *index* is a node of level 1 whose children are cells. Each holds an exact copy of a
leaf of the tree. Cell 0 is a *gap*: a leaf that has only sums of other members' data,
and was left out. A reader with several catalogues takes the latest, and fills its gaps
with the sums items of the others, the later first. It trusts a block without a checksum
only on a member that has an anchor no later than that snapshot.

The tree has three items for this. A *catalogue* item is a moment, and a u8 that is 1 if
the snapshot was current at the last clean unmount. An anchor is void if its member has
no such item, or if it is older than that moment. While the item exists, blocks that are
freed on the member get a *retained* item: the moment of the free, and the 19 bytes from
length to unwritten as in an extent. An *area* item is the u32 number of its blocks,
which lie in one region.

# WRITING

A flush makes the writes durable that were complete before it. Any other write
may be lost, reordered or torn. A writer keeps this order:

- File data is flushed before the frame or checkpoint that exposes it.
- A written block is overwritten only when an intent or inline items for it are
  durable, unless all that changes lies past its extent's tail.
- A copy that a write has not reached is unmapped by the frame that exposes the
  others, and a sync waits for that frame.
- A freed block is reused only after the free is durable. A retained item is deleted only
  once the anchors have a moment that is no earlier, or are erased.
- A catalogue's cells are flushed, and its snapshot and areas are durable on the mirrors,
  before the first anchor is written. That is flushed before the second. Void anchors are
  erased before their member gets new data.
- A checkpoint writes its nodes to unused places, and stamps the mirrors and
  every member that was written to (one that sleeps may wait for a later
  checkpoint, at the latest a clean one); flushes; writes slot 0 of the mirrors;
  flushes; writes slot 1 and the backup areas; and flushes. Only then are the old nodes and frames
  free.
- Before anything else, it flushes, brings every slot and backup area level with the current
  checkpoint, and writes one that is not clean and has a new random seed and a new
  era. Only then do stamps get that era: in a pool at once, on every member.
- No frame or new node is put on a bad range of any mirror. After a frame that
  could not be written, none follows until a checkpoint has a new seed.
- A duplicate gets every node in use before the checkpoint that names it, and its
  blocks are free only after one that does not.
- A device that joins or grows gets its labels, the last block first, before the
  checkpoint that records it. One that leaves loses them after that checkpoint.
- A backup area gets its label, and zeros in its second block, before the
  checkpoint that lists it. The checkpoints in the areas are erased before those
  in the slots are erased or set to generation 1.
- A new mirror is a member already, and gets a copy of every node in use before
  the checkpoint that names it. A change of mirrors starts a new random seed, and
  no frame is written during it. The old mirror's zones are free only after it.
- A member that fails or is missing is marked as left out, and is no mirror. After
  that checkpoint every other member is stamped with the next generation, and
  only then is a sync acknowledged.
- If a member is missing and not marked, the current checkpoint is first written
  again as the next, with that mark and no new nodes or stamps. Of two
  checkpoints with one generation, that counts which leaves out the other's disk.
- A member that comes back has the checkpoints in its slots set to generation 1,
  then loses its mark, and then gets a stamp. If they name it as a mirror, its old
  zones may hold the only good copy of a node. They are not overwritten, and the
  slots are not erased, until every node of the tree has been checked.

# OLDER VERSIONS

Version 2 differs in this:

- Its labels say 2, and its checkpoint has the magic "PFC2".
- It has no catalogues, no summaries, no lineages, no new UUID and nothing for undo.
- It has no backup areas, and no ext superblock in its labels.
- It has no bitmap nodes and no count of them, and at most 4096 zones.

Version 1 differs from version 2 in this:

- Its labels say 1.
- Its checkpoint has the magic "PFCK", always room for two mirrors in the list and
  in each zone record, no bad ranges, no count of them, no _d_, and it wants two
  mirrors. A member record is the first 65 bytes, with no length before it.
- Its frames have the magic "PFLG", and the hash of each is the seed of the next.
- Its stamps and slots have no spare places.
- It has one map for each file, no optional fields, and none of the items from 0x04 to 0x0f, 0x16, and
  0x60 up.

To migrate, a writer first brings the slots level. It then writes the labels of
every member with version 3, the last block first, and only then a checkpoint of
version 3. So a reader may find labels of several versions, and goes by the
checkpoint's magic. No item is rewritten. Summaries are added later, from the sums.

# RESERVED

Values above 3 for the map of an owner are left for a parity stripe.

# SEE ALSO

*platterfs*(5), *fsck.platterfs*(8), and *platterfs dump* in *platterfs*(1),
which prints these structures.
