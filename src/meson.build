library_dependencies = [
  dependency('threads'),
  cc.find_library('m'),
  dependency('libxxhash'),
  dependency('liburing'),
  dependency('uuid'),
  dependency('blkid'),
  dependency('mount'),
  dependency('jansson'),
]
fuse = dependency('fuse3', version: '>=3.10')

# A folder includes only the folders before it.
sources = []
foreach folder : ['base', 'format', 'disk', 'sched', 'pool', 'store', 'space', 'meta', 'place', 'catalogue', 'cache', 'read', 'write', 'move', 'fs', 'repair', 'maint', 'undo', 'learn', 'mount', 'check', 'ctl']
  subdir(folder)
endforeach

source_root = include_directories('.')
platterfs = declare_dependency(
  link_with: static_library('platterfs', sources, include_directories: source_root, dependencies: library_dependencies),
  include_directories: source_root,
  dependencies: library_dependencies,
)

subdir('fuse')
