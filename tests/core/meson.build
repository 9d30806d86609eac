core_tests = [
  'audit',
  'expiry',
  'explain',
  'faults',
  'fleet',
  'fork',
  'loads',
  'operations',
  'property',
  'races',
  'rules',
  'stats',
  'subscribe',
  'tiers',
]
foreach name : core_tests
  test('core_' + name, executable(name + '_test', name + '_test.c', dependencies: rig_dep),
    depends: tierce_exe, suite: 'core', timeout: 180)
endforeach
