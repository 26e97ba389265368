sources += files(
  'budget.c',
  'checkpointer.c',
  'create.c',
  'log.c',
  'members.c',
  'merge.c',
  'nodes.c',
  'open.c',
  'store.c',
  'table.c',
  'tree.c',
  'zones.c',
)
