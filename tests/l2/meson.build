l2_rig = static_library('l2_rig', 'rig.c', dependencies: [l2_dep, support_dep])
foreach name : ['record', 'evict', 'process', 'resume']
  test('l2_' + name, executable(name + '_test', name + '_test.c', link_with: l2_rig,
    dependencies: [l2_dep, support_dep]), suite: 'l2', timeout: 180)
endforeach
