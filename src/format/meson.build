sources += files(
  'checkpoint.c',
  'extent.c',
  'frame.c',
  'items.c',
  'label.c',
  'node.c',
)
