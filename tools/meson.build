
platterfs_command = executable('platterfs',
  'platterfs/client.c',
  'platterfs/dump.c',
  'platterfs/main.c',
  'platterfs/output.c',
  dependencies: [platterfs, dependency('smartcols')],
  install: true,
)
executable('fsck.platterfs', 'fsck.c', dependencies: platterfs, install: true, install_dir: get_option('sbindir'))
subdir('system')
