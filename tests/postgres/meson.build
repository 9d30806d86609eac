postgres_rig = declare_dependency(
  link_with: static_library('postgres_rig', 'rig.c', dependencies: [command_dep, libpq]),
  dependencies: [command_dep, libpq])

foreach name : ['triggers', 'bridge']
  test('postgres_' + name, executable(name + '_test', name + '_test.c', dependencies: postgres_rig),
    depends: tierce_exe, suite: 'postgres')
endforeach

if is_variable('shop_exe')
  test('postgres_shop', executable('shop_test', 'shop_test.c', dependencies: postgres_rig,
    c_args: ['-DSHOP_EXE="@0@"'.format(shop_exe.full_path()),
             '-DEXAMPLES="@0@"'.format(meson.project_source_root() / 'examples')]),
    depends: [tierce_exe, shop_exe], suite: 'postgres')
endif
