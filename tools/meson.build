
platterfs_command = executable('platterfs',
  'platterfs/advice.c',
  'platterfs/cancel.c',
  'platterfs/client.c',
  'platterfs/defrag.c',
  'platterfs/device.c',
  'platterfs/files.c',
  'platterfs/frag.c',
  'platterfs/grow.c',
  'platterfs/label.c',
  'platterfs/layout.c',
  'platterfs/learned.c',
  'platterfs/lost.c',
  'platterfs/map.c',
  'platterfs/moment.c',
  'platterfs/moves.c',
  'platterfs/prefetch.c',
  'platterfs/protect.c',
  'platterfs/range_list.c',
  'platterfs/remove.c',
  'platterfs/scatter.c',
  'platterfs/smart.c',
  'platterfs/stat.c',
  'platterfs/status.c',
  'platterfs/metrics.c',
  'platterfs/stripe.c',
  'platterfs/suggest.c',
  'platterfs/screen.c',
  'platterfs/top.c',
  'platterfs/top_report.c',
  'platterfs/top_tables.c',
  'platterfs/tune.c',
  'platterfs/undo.c',
  'platterfs/unstripe.c',
  'platterfs/usage.c',
  'platterfs/usage_report.c',
  'platterfs/drawing.c',
  'platterfs/dump.c',
  'platterfs/main.c',
  'platterfs/output.c',
  'platterfs/scrub.c',
  dependencies: [platterfs, dependency('ncursesw'), dependency('smartcols')],
  install: true,
)
executable('fsck.platterfs', 'fsck.c', dependencies: platterfs, install: true, install_dir: get_option('sbindir'))
executable('mkfs.platterfs', 'mkfs.c', dependencies: platterfs, install: true, install_dir: get_option('sbindir'))
executable('mount.platterfs', 'mount.c', dependencies: daemon, install: true, install_dir: get_option('sbindir'))
# For a remount, mount(8) looks for a helper named after the type that the kernel lists.
foreach type : ['fuse', 'fuseblk']
  install_symlink('mount.@0@.platterfs'.format(type), pointing_to: 'mount.platterfs', install_dir: get_option('sbindir'))
endforeach
# mount(8) looks for its helpers in /sbin alone.
if get_option('prefix') == '/usr/local'
  foreach type : ['', 'fuse.', 'fuseblk.']
    install_symlink('mount.@0@platterfs'.format(type),
      pointing_to: get_option('prefix') / get_option('sbindir') / 'mount.platterfs',
      install_dir: '/sbin',
    )
  endforeach
elif get_option('prefix') not in ['/', '/usr']
  warning('mount -t platterfs and fstab will not work with this prefix until mount.*platterfs are linked into /sbin')
endif
subdir('system')
