# The tests of the suite "slow" run only when it is named, as .ci/run does.
add_test_setup('default', is_default: true, exclude_suites: 'slow', timeout_multiplier: 6, env: {
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
  'TSAN_OPTIONS': 'die_after_fork=0:suppressions=@0@/tsan.supp'.format(meson.current_source_dir()),
})

support_dep = declare_dependency(
  link_with: static_library('support', 'support/support.c', 'support/main.c',
    dependencies: [base_dep, check]),
  dependencies: [base_dep, check])

# For a test that runs the tierce command. Give its test() `depends: tierce_exe` too.
command_dep = declare_dependency(
  link_with: static_library('command', 'support/command.c', 'support/broker.c',
    dependencies: [support_dep, broker_dep],
    c_args: ['-DTIERCE_EXE="@0@"'.format(tierce_exe.full_path()),
             '-DTIERCE_SOURCE="@0@"'.format(meson.project_source_root())]),
  dependencies: support_dep)

# For a test of the whole library. It links the parts, so it may set the clock and look inside.
rig_dep = declare_dependency(
  link_with: static_library('rig', 'support/rig.c', 'support/worker.c',
    dependencies: [core_dep, command_dep]),
  dependencies: [core_dep, command_dep])

subdir('base')
subdir('l1')
subdir('l2')
subdir('bus')
subdir('core')
subdir('cli')
subdir('fuzz')
subdir('package')
subdir('model')
if libpq.found()
  subdir('postgres')
endif
subdir('torture')
