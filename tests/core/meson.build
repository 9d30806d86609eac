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
