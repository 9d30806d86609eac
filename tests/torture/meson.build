torture = executable('torture', 'actor.c', 'changes.c', 'counters.c', 'director.c', 'hiccup.c',
  'judge.c', 'main.c', 'network.c', 'origin.c', 'outsider.c', 'reads.c', 'worker.c', 'world.c',
  dependencies: [core_dep, command_dep, zmq])

# A process that is killed later would not report what a sanitizer had found in it.
halt = {'TSAN_OPTIONS': 'halt_on_error=1:die_after_fork=0:suppressions=@0@/../tsan.supp'.format(
  meson.current_source_dir())}
test('torture', torture, args: ['--seconds', '5', '--seed', '1'], depends: tierce_exe,
  env: halt, suite: 'torture', timeout: 60)
test('torture_namespaces', torture, args: ['--seconds', '10', '--seed', '2', '--namespaces'],
  depends: tierce_exe, suite: 'slow', timeout: 60)
