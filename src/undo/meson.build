sources += files(
  'contents.c',
  'list.c',
  'relink.c',
  'restore.c',
  'tour.c',
)
