pytest_files += ['python/test_package.py', 'python/test_processes.py', 'python/test_wheel.py',
  'python/test_ray.py', 'python/test_tensors.py', 'python/test_gpu.py', 'python/test_front_ends.py',
  'python/test_provenance.py', 'python/test_inspection.py', 'python/test_inspection_definitions.py',
  'python/test_inspection_live.py', 'python/test_classification.py', 'python/test_tokenizer_kinds.py',
  'python/test_steering.py', 'python/test_steering_definitions.py', 'python/test_steering_live.py']
pytest_files += ['python/test_compression.py', 'python/test_zip_format.py']
pytest_depends += python_package

# Python is not built with the sanitizers, so it must load their runtime first. conftest.py sees to that.
if python_package.length() > 0 and uses_asan
  test_env.set('MESH_ASAN_RUNTIME', run_command(cc, '-print-file-name=libasan.so', check: true).stdout().strip())
endif
