project('tierce', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=release', 'debug=true'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DTIERCE_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-Wno-missing-field-initializers', language: 'c')

includes = include_directories('.', 'include')
threads = dependency('threads')
lmdb = dependency('lmdb')
zmq = dependency('libzmq')
cjson = dependency('libcjson')
xxhash = dependency('libxxhash').partial_dependency(compile_args: true)

# Each folder builds a static library NAME_lib, and NAME_dep for what links it.
subdir('base')
subdir('l1')
subdir('l2')
subdir('bus')
subdir('core')
subdir('cli')
subdir('tests')
