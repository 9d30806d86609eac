project('tierce', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=release', 'debug=true'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DTIERCE_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden', '-fno-semantic-interposition', '-fno-plt',
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-Wno-missing-field-initializers', language: 'c')

# gcc would read pairs of fields as one vector, which must wait for the two stores before it.
add_project_arguments(cc.get_supported_arguments('-fno-tree-slp-vectorize'), language: 'c')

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
subdir('host')
subdir('origin')
subdir('core')

parts = [core_lib, origin_lib, host_lib, bus_lib, l2_lib, l1_lib, base_lib]
library_deps = [threads, lmdb, zmq, cjson, cc.find_library('m')]

version_script = meson.current_source_dir() / 'packaging' / 'tierce.map'
shared_lib = shared_library('tierce', link_whole: parts, dependencies: library_deps,
  link_args: '-Wl,--version-script=' + version_script, link_depends: version_script,
  version: meson.project_version(), install: true)

# An archive cannot hide a name that its members share. So they are linked into one object, where
# the internal names can be made local, and cannot clash with a program's own.
merged = custom_target(input: parts, output: 'merged.o',
  command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@',
            '-Wl,--whole-archive', '@INPUT@', '-Wl,--no-whole-archive'])
sealed = custom_target(input: merged, output: 'tierce.o',
  command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'])
static_lib = static_library('tierce', sealed, dependencies: library_deps, install: true)

install_headers('include/tierce.h')
# Flags, not Requires.private: under --static, Debian's libzmq.pc leads to a file that is not there.
import('pkgconfig').generate(shared_lib,
  libraries_private: ['-llmdb', '-lzmq', '-lcjson', '-lm', '-pthread'],
  description: 'A cache in three tiers that does not serve a value after its invalidation')

tierce_dep = declare_dependency(link_with: shared_lib, include_directories: 'include')
meson.override_dependency('tierce', tierce_dep, static: false)
meson.override_dependency('tierce',
  declare_dependency(link_with: static_lib, include_directories: 'include'), static: true)

# Everything below is optional, and the library links none of it.
wanted = {}
foreach name : ['cli', 'postgres', 'tests', 'extras']
  wanted += {name: get_option(name).disable_auto_if(meson.is_subproject())}
endforeach
libmicrohttpd = dependency('libmicrohttpd', required: wanted['cli'])
libpq = dependency('libpq', required: wanted['postgres'], include_type: 'system')
check = dependency('check', required: wanted['tests'].require(libmicrohttpd.found(),
  error_message: 'the tests run the tierce command'))

product = [shared_lib, static_lib]
if libmicrohttpd.found()
  subdir('cli')
  subdir('packaging')
  product += tierce_exe
endif
alias_target('product', product)

if wanted['extras'].allowed()
  subdir('examples')
  subdir('bench')
endif
if check.found()
  subdir('tests')
endif
