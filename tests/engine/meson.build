subject_lib = static_library('test_subject', 'ahead.c', 'rig.c', 'sightings.c', 'steerings.c', 'subject.c',
  dependencies: [support_dep, xxhash])
models_lib = static_library('test_instruction_models', 'modelled_amx.c', 'modelled_vnni.c',
  c_args: kernel_args + '-DMESH_ROLLED_LOOPS', dependencies: support_dep)
engine_test_deps = [mesh_static_dep, seeded_dep, support_dep]
engine_tests = {}
foreach name : ['batching', 'close_calls', 'draft_plan', 'functions', 'groups', 'i8_products', 'inspect', 'isa',
    'known_answers', 'locale', 'null', 'operations', 'requests', 'sampling', 'steering', 'threads']
  engine_tests += {name: executable('test_' + name, 'test_@0@.c'.format(name), link_with: [subject_lib, models_lib],
    dependencies: engine_test_deps)}
endforeach
test_faults = executable('test_engine_faults', 'test_engine_faults.c', link_with: subject_lib,
  dependencies: [engine_test_deps, faults_dep])
if cuda_libs.length() > 0
  engine_tests += {'test_cuda': executable('test_cuda', 'test_cuda.c', link_with: subject_lib,
    dependencies: [engine_test_deps, cuda_headers])}
  engine_tests += {'cuda_setbacks': executable('test_cuda_setbacks', 'test_cuda_setbacks.c', link_with: subject_lib,
    dependencies: [engine_test_deps, cuda_headers],
    link_args: ['-Wl,--wrap=cudaStreamBeginCapture,--wrap=cudaStreamEndCapture',
      '-Wl,--wrap=cudaLaunchCooperativeKernel,--wrap=cudaLaunchKernelExC'])}
endif

# `meson test --setup all` adds the slow suite.
add_test_setup('default', exclude_suites: 'slow', is_default: true)
add_test_setup('all')

vector_subjects = host_machine.cpu_family() == 'x86_64' ? ['cpu:avx512', 'cpu:avx2'] : ['cpu:neon']
sanitized = get_option('b_sanitize') != 'none'
gpu_subjects = ['cuda', 'cuda:portable']
foreach subject : ['ref', 'cpu:scalar'] + vector_subjects + gpu_subjects
  label = subject.replace(':', '-')
  on_gpu = subject in gpu_subjects
  suite = on_gpu ? 'gpu' : 'engine'
  brief = subject in vector_subjects and not sanitized ? [] : ['brief']
  foreach size : ['quick', 'small', 'full-context']
    is_slow = size != 'quick' and not on_gpu and (subject not in vector_subjects or size == 'full-context' or
      sanitized)
    test('known-answers-@0@-@1@'.format(size, label), engine_tests['known_answers'], args: [subject] + brief,
      env: {'CK_RUN_CASE': size}, suite: is_slow ? 'slow' : suite, timeout: is_slow ? 7200 : 600)
  endforeach
  if subject in vector_subjects + gpu_subjects
    test('operations-' + label, engine_tests['operations'], args: [subject, sanitized ? '19' : '40'],
      suite: suite, timeout: 600)
    test('batching-' + label, engine_tests['batching'], args: [subject, sanitized ? '4' : '30'],
      suite: suite, timeout: 600)
  endif
  if on_gpu
    test('groups-' + label, engine_tests['groups'], args: subject, suite: suite)
    test('inspect-' + label, engine_tests['inspect'], args: subject, suite: suite, timeout: 600)
    test('requests-' + label, engine_tests['requests'], args: subject, env: test_env, suite: suite)
    test('steering-' + label, engine_tests['steering'], args: subject, suite: suite)
    test('threads-' + label, engine_tests['threads'], args: subject, suite: suite, timeout: 600)
    if 'test_cuda' in engine_tests
      test('device-' + label, engine_tests['test_cuda'], args: subject, suite: suite, timeout: 600,
        is_parallel: false)
      test('setbacks-' + label, engine_tests['cuda_setbacks'], args: subject, suite: suite)
    endif
  endif
endforeach

# A full context is slow, so CI gives it only to this processor's best kernels.
test('known-answers-full-context-cpu', engine_tests['known_answers'], args: 'cpu',
  env: {'CK_RUN_CASE': 'full-context'}, suite: 'slow', timeout: 7200)

# The subjects above have the best products of integers that go with their vectors. These name each one.
integer_sets = host_machine.cpu_family() == 'x86_64' ? ['amx', 'avx512-vnni', 'avx-vnni', 'avx2-plain'] : [
  'neon-dot', 'neon-plain']
foreach isa : integer_sets
  test('known-answers-quick-cpu-' + isa, engine_tests['known_answers'], args: ['cpu:' + isa, 'brief'],
    env: {'CK_RUN_CASE': 'quick'}, suite: 'engine', timeout: 600)
  test('operations-cpu-' + isa, engine_tests['operations'], args: ['cpu:' + isa, '9'], suite: 'engine',
    timeout: 600)
endforeach
foreach kernel : integer_sets + ['modelled-amx', 'modelled-vnni']
  test('i8-products-' + kernel, engine_tests['i8_products'], args: kernel, suite: 'engine', timeout: 600)
endforeach
test('operations-modelled-amx', engine_tests['operations'], args: [vector_subjects[-1], '9', 'modelled-amx'],
  env: {'CK_RUN_CASE': 'i8'}, suite: 'engine', timeout: 600)

test('operations-offload', engine_tests['operations'], args: ['cpu', '19', 'behind-offload'],
  suite: 'engine', timeout: 600)
test('threads', engine_tests['threads'], suite: 'threads', timeout: 600)
test('batching-threads', engine_tests['batching'], args: ['cpu', '2'], suite: 'threads', timeout: 600)
test('batching-at-length', engine_tests['batching'], args: ['cpu', '600'], suite: 'slow', timeout: 7200)
test('engine-faults', test_faults, suite: 'engine', timeout: 600)
test('default-budget', executable('test_default_budget', 'test_default_budget.c', link_with: subject_lib,
  dependencies: engine_test_deps, link_args: '-Wl,--wrap=mesh_usable_memory'), suite: 'engine')
test('lazy-draft', executable('test_lazy_draft', 'test_lazy_draft.c', link_with: subject_lib,
  dependencies: engine_test_deps, link_args: '-Wl,--wrap=mesh_usable_memory'), suite: 'threads', timeout: 600)
test('groups', engine_tests['groups'], suite: 'engine', timeout: 600)
test('inspect', engine_tests['inspect'], suite: 'engine', timeout: 600)
test('null', engine_tests['null'], suite: 'engine')
test('close-calls', engine_tests['close_calls'], suite: 'engine')
test('draft-plan', engine_tests['draft_plan'], suite: 'engine')
test('isa', engine_tests['isa'], suite: 'engine')
test('sampling', engine_tests['sampling'], suite: 'engine', timeout: 600)
test('steering', engine_tests['steering'], suite: 'engine', timeout: 600)
test('requests', engine_tests['requests'], env: test_env, suite: 'engine', timeout: 600)
test('functions', engine_tests['functions'], suite: 'engine', timeout: 600)
test('functions-on-every-input', engine_tests['functions'], args: '1', suite: 'slow', timeout: 7200)

if cuda_libs.length() > 0
  test('cuda-host', executable('test_cuda_host', 'test_cuda_host.c', dependencies: [engine_test_deps, cuda_headers]),
    suite: 'engine')
  executable('shared-allowances', 'shared_allowances.c', dependencies: [engine_test_deps, cuda_headers],
    link_args: ['-Wl,--wrap=__cudaRegisterFunction', '-Wl,--wrap=cudaFuncSetAttribute'])
else
  test('cuda-host (nvcc is not installed)', find_program('sh'), args: ['-c', 'exit 77'], suite: 'engine')
endif

if openblas.found()
  test_float64 = executable('test_float64', 'test_float64.c', link_with: subject_lib,
    dependencies: [engine_test_deps, openblas])
  foreach subject : ['ref', 'blas']
    test('float64-' + subject, test_float64, args: subject, suite: 'engine', timeout: 600)
  endforeach
else
  test('float64 (OpenBLAS is not installed)', find_program('sh'), args: ['-c', 'exit 77'], suite: 'engine')
endif

pytest_depends += engine_tests['locale']
pytest_files += ['engine/test_comma_locale.py',
  'engine/test_bench.py', 'engine/test_definitions.py', 'engine/test_model_definition.py',
  'engine/test_accuracy_live.py']

test('stops', executable('test_stops', 'test_stops.c', dependencies: engine_test_deps), suite: 'engine')
