project('platterfs', 'c',
  version: '3.0.0',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2', 'prefix=/usr'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64', '-DPLATTERFS_VERSION="@0@"'.format(meson.project_version()),
  '-Wconversion', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wundef', '-Wvla',
  '-Wwrite-strings', '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  language: 'c',
)

subdir('src')
subdir('tools')
subdir('bench')
subdir('man')
if get_option('tests')
  subdir('tests')
endif
