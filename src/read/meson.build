sources += files(
  'history.c',
  'read.c',
  'readahead.c',
  'rows.c',
  'seek.c',
  'share.c',
  'siblings.c',
  'stream.c',
  'stride.c',
)
