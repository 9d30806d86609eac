bus_rig = static_library('bus_rig', 'rig.c', dependencies: [broker_dep, command_dep])
foreach name : ['confirm', 'link', 'log', 'vouch', 'wire']
  test('bus_' + name, executable(name + '_test', name + '_test.c', link_with: bus_rig,
    dependencies: [broker_dep, command_dep]), depends: tierce_exe, suite: 'bus')
endforeach

silent_host = executable('silent_host', 'silent_host.c', dependencies: bus_dep)
