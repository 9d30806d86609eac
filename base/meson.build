base_lib = static_library('base',
  'buffer.c',
  'clock.c',
  'gate.c',
  'hash.c',
  'log.c',
  'status.c',
  include_directories: includes, dependencies: [threads, cjson, xxhash])
base_dep = declare_dependency(link_with: base_lib, include_directories: includes,
  dependencies: [threads, cjson, xxhash])
