sources += files(
  'batch.c',
  'dirty.c',
  'gather.c',
  'inline.c',
  'intents.c',
  'move.c',
  'preallocate.c',
  'publish.c',
  'resize.c',
  'write.c',
  'writeback.c',
  'writer.c',
)
