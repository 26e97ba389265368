
platterfs_command = executable('platterfs',
  'platterfs/client.c',
  'platterfs/main.c',
  'platterfs/output.c',
  dependencies: [platterfs, dependency('smartcols')],
  install: true,
)
subdir('system')
