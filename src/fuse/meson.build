daemon = declare_dependency(
  link_with: static_library('daemon', dependencies: [platterfs, fuse], sources: files(
    'attributes.c',
    'call.c',
    'callers.c',
    'control.c',
    'daemon.c',
    'devices.c',
    'files.c',
    'flags.c',
    'loop.c',
    'names.c',
    'protocol.c',
    'settings.c',
  )),
  dependencies: [platterfs, fuse],
)
