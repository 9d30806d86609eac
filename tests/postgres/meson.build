postgres_rig = declare_dependency(
  link_with: static_library('postgres_rig', 'rig.c', dependencies: [command_dep, libpq]),
  dependencies: [command_dep, libpq])

foreach name : ['triggers', 'bridge']
  test('postgres_' + name, executable(name + '_test', name + '_test.c', dependencies: postgres_rig),
    depends: tierce_exe, suite: 'postgres')
endforeach

if is_variable('shop_exe')
  guarded_shop = executable('shop', '../../examples/shop.c', 'shop_guard.c',
    dependencies: [tierce_dep, libpq, libmicrohttpd, support_dep])
  test('postgres_shop', executable('shop_test', 'shop_test.c', dependencies: postgres_rig,
    c_args: ['-DSHOP_EXE="@0@"'.format(guarded_shop.full_path()),
             '-DEXAMPLES="@0@"'.format(meson.project_source_root() / 'examples')]),
    depends: [tierce_exe, guarded_shop], suite: 'postgres')
endif
