test('models', find_program('check'), suite: 'slow', timeout: 120)
