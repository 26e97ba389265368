sources += files(
  'drive.c',
  'simulated.c',
  'sparse.c',
  'file.c',
  'file_io.c',
  'file_signature.c',
)
