l2_lib = static_library('l2',
  'evict.c',
  'files.c',
  'health.c',
  'open.c',
  'read.c',
  'recency.c',
  'record.c',
  'seal.c',
  'store.c',
  'write.c',
  dependencies: [base_dep, lmdb])
l2_dep = declare_dependency(link_with: l2_lib, dependencies: [base_dep, lmdb])
