sources += files(
  'checkpointer.c',
  'create.c',
  'log.c',
  'members.c',
  'merge.c',
  'nodes.c',
  'store.c',
  'table.c',
  'tree.c',
)
