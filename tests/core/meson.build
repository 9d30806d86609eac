core_tests = [
  'audit',
  'each',
  'evict',
  'expiry',
  'explain',
  'faults',
  'fleet',
  'fork',
  'hottest',
  'loads',
  'operations',
  'pressure',
  'property',
  'races',
  'rules',
  'stats',
  'subscribe',
  'sweep',
  'tiers',
  'warm',
]
foreach name : core_tests
  test('core_' + name, executable(name + '_test', name + '_test.c', dependencies: rig_dep),
    depends: tierce_exe, suite: 'core', timeout: 180)
endforeach

wrapped = ['aligned_alloc', 'asprintf', 'calloc', 'free', 'getcwd', 'malloc', 'mdb_cursor_open',
  'mdb_env_create', 'mdb_txn_begin', 'mmap64', 'mremap', 'munmap', 'pthread_create', 'pthread_join',
  'realloc', 'realpath', 'strdup', 'zmq_ctx_new', 'zmq_msg_init_size', 'zmq_socket']
test('core_allocation',
  executable('allocation_test', 'allocation_test.c', 'allocator.c', dependencies: rig_dep,
    link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped)),
  depends: tierce_exe, suite: 'core', timeout: 180)
