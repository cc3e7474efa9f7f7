zipping_sources = files('zipping.c', '../model/fuzz_file.c')
zipping_dep = declare_dependency(include_directories: '..', dependencies: [mesh_static_dep, seeded_dep],
  compile_args: '-DCONFIGURED_SOURCE="@0@"'.format(meson.project_source_root()))

test('zip-coding', executable('test_coding', 'test_coding.c', dependencies: engine_test_deps), suite: 'zip')

test_streams = executable('test_streams', 'test_streams.c', zipping_sources, link_with: subject_lib,
  dependencies: [zipping_dep, faults_dep])
test('zip-streams', test_streams, suite: 'zip', timeout: 600)
test('zip-streams-at-length', test_streams, args: ['cpu', '60'], suite: 'slow', timeout: 7200)
foreach subject : gpu_subjects
  test('zip-streams-' + subject.replace(':', '-'), test_streams, args: subject, suite: 'gpu', timeout: 600)
endforeach

fuzz_targets += {'name': 'zip', 'source': files('fuzz_zip.c') + zipping_sources, 'dependencies': zipping_dep,
  'corpus': 'zip/corpus'}
