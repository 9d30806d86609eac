foreach name : ['address', 'config', 'event', 'gate', 'memory', 'reference', 'template']
  test('base_' + name, executable(name + '_test', name + '_test.c', dependencies: command_dep),
    suite: 'base')
endforeach
