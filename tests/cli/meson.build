test('cli_frame', executable('frame_test', 'frame_test.c', dependencies: command_dep,
  objects: tierce_exe.extract_objects('input.c')), depends: tierce_exe, suite: 'cli')
foreach name : ['check', 'replay']
  test('cli_' + name, executable(name + '_test', name + '_test.c', dependencies: command_dep),
    depends: tierce_exe, suite: 'cli')
endforeach

test('cli_publish', executable('publish_test', 'publish_test.c', link_with: bus_rig,
  dependencies: [broker_dep, command_dep]), depends: tierce_exe, suite: 'cli')
# Debian's python3-zmq belongs to the system's interpreter.
test('cli_stock_clients', find_program('/usr/bin/python3', 'python3'),
  args: [files('stock_clients_test.py'), tierce_exe, silent_host, get_option('b_sanitize')],
  suite: 'cli')
test('cli_entry', executable('entry_test', 'entry_test.c', dependencies: rig_dep),
  depends: tierce_exe, suite: 'cli')
test('cli_observe', executable('observe_test', 'observe_test.c', dependencies: rig_dep),
  depends: tierce_exe, suite: 'cli')
