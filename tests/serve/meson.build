if not microhttpd.found()
  test('mesh-serve (libmicrohttpd is not installed)', find_program('sh'), args: ['-c', 'exit 77'], suite: 'cli')
  subdir_done()
endif

foreach program : programs
  if program.name() == 'mesh-serve'
    pytest_depends += executable('troubled-mesh-serve', '../cli/troubles.c', 'failing_device.c',
      objects: program.extract_all_objects(recursive: false),
      dependencies: [program_own_deps['mesh-serve'], program_deps, faults_dep],
      link_args: ['-Wl,--wrap=mesh_model_open', '-Wl,--wrap=mesh_submit', '-Wl,--wrap=mesh_context_open',
        '-Wl,--wrap=mesh_step'])
    pytest_depends += executable('gated-mesh-serve', 'gates.c', objects: program.extract_all_objects(recursive: false),
      dependencies: [program_own_deps['mesh-serve'], program_deps],
      link_args: ['-Wl,--wrap=mesh_step', '-Wl,--wrap=mesh_model_tokenize'])
  endif
endforeach

pytest_files += ['serve/test_completions.py', 'serve/test_server.py', 'serve/test_crowd.py',
  'serve/test_fairness.py', 'serve/test_sites.py', 'serve/test_chat.py', 'serve/test_score_route.py',
  'serve/test_steering_fields.py', 'serve/test_page_files.py',
  'serve/test_page_live.py', 'serve/test_clients_live.py']

tokenizer_folder = meson.project_source_root() / 'tests/text/fixtures/added'
fuzz_targets += {'name': 'serve-request', 'source': files('fuzz_request.c', '../model/fuzz_file.c'),
  'corpus': 'serve/corpus',
  'dependencies': [serve_api_dep, program_deps,
    declare_dependency(include_directories: '..', compile_args: '-DTOKENIZER_FOLDER="@0@"'.format(tokenizer_folder))]}
