sources += files(
  'backup.c',
  'catalogue.c',
  'checkpoint.c',
  'checksum.c',
  'codec.c',
  'decoy.c',
  'extent.c',
  'frame.c',
  'items.c',
  'label.c',
  'lineage.c',
  'node.c',
)
