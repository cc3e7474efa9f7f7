# The programs again, with faults that a test can switch on.
foreach program : programs
  if program.name() in ['mesh-gen', 'mesh-diff', 'mesh-score']
    pytest_depends += executable('troubled-' + program.name(), 'troubles.c',
      objects: program.extract_all_objects(recursive: false), dependencies: [program_deps, faults_dep],
      link_args: ['-Wl,--wrap=mesh_model_open', '-Wl,--wrap=mesh_submit', '-Wl,--wrap=mesh_context_open'])
  endif
endforeach

pytest_files += ['cli/test_gen.py', 'cli/test_gen_batch.py', 'cli/test_diff.py', 'cli/test_replay.py',
  'cli/test_score.py', 'cli/test_score_records.py', 'cli/test_cli_flags.py', 'cli/test_cli_faults.py',
  'cli/test_cli_gpt2.py', 'cli/test_score_threads.py', 'cli/test_score_resuming.py',
  'cli/test_special_tokens.py', 'cli/test_warnings.py', 'cli/test_replay_scores.py', 'cli/test_score_tables.py',
  'cli/test_reading_guide.py']
pytest_files += ['cli/test_classify.py', 'cli/test_zip.py']
threaded_pytest_files += {'cli/test_score_threads.py': [programs, make_model]}

test('cli text', executable('test-cli-text', 'test_cli_text.c', dependencies: [cli_common_dep, support_dep]),
  suite: 'cli')

fuzz_targets += {'name': 'run-record', 'source': files('fuzz_run_record.c'), 'dependencies': program_deps,
  'corpus': 'cli/corpus/run_record'}
