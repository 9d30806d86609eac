core_tests = [
  'audit',
  'explain',
  'stats',
  'subscribe',
  'expiry',
  'faults',
  'fleet',
  'fork',
  'loads',
  'operations',
  'property',
  'rules',
  'tiers',
]
foreach name : core_tests
  test('core_' + name, executable(name + '_test', name + '_test.c', dependencies: rig_dep),
    depends: tierce_exe, suite: 'core', timeout: 180)
endforeach
