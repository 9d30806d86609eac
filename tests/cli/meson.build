test('cli_frame', executable('frame_test', 'frame_test.c', dependencies: command_dep,
  objects: tierce_exe.extract_objects('cli.c')), depends: tierce_exe, suite: 'cli')
foreach name : ['check', 'replay']
  test('cli_' + name, executable(name + '_test', name + '_test.c', dependencies: command_dep),
    depends: tierce_exe, suite: 'cli')
endforeach
