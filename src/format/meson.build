sources += files(
  'checkpoint.c',
  'codec.c',
  'extent.c',
  'frame.c',
  'items.c',
  'label.c',
  'lineage.c',
  'node.c',
)
