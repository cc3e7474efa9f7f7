check = dependency('check', required: get_option('tests'))
if not check.found()
  test('all (Check is not installed)', find_program('sh'), args: ['-c', 'exit 77'])
  subdir_done()
endif

support_lib = static_library('test_support', 'support/runner.c', 'support/scratch.c',
  dependencies: [check, base_dep])
support_dep = declare_dependency(link_with: support_lib, include_directories: '.',
  dependencies: [check, base_dep])

# Sends the library's allocations through support/faults.c.
fault_link_args = []
foreach function : ['calloc', 'realloc', 'posix_memalign', 'mmap', 'pthread_create']
  fault_link_args += '-Wl,--wrap=' + function
endforeach
faults_dep = declare_dependency(sources: files('support/faults.c'), link_args: fault_link_args,
  dependencies: support_dep)

test_env = environment({
  'MESH_BUILD': meson.project_build_root(),
  'MESH_SOURCE': meson.project_source_root(),
  'PYTHONDONTWRITEBYTECODE': '1',
})

# Each folder adds its pytest files here, by path from this folder, and what they need built.
pytest_files = []
pytest_depends = programs

# The pytest files that are in the suite "threads" too, each with the little that it needs built.
threaded_pytest_files = {}

# Each folder adds its fuzz targets here, as {'name':, 'source': files(...), 'dependencies':, 'corpus':}. The
# source defines LLVMFuzzerTestOneInput; the corpus is a folder of saved cases, by path from this folder.
# 'loads' may list the modules that it opens as it runs.
fuzz_targets = []

subdir('model')
subdir('text')
subdir('engine')
subdir('tasks')
subdir('zip')
subdir('hub')
subdir('cli')
subdir('serve')
subdir('build')
subdir('python')

if get_option('fuzz') and cc.get_id() != 'clang'
  error('-Dfuzz=true needs clang; tools/fuzz sets up such a build')
endif
foreach target : fuzz_targets
  name = 'fuzz-' + target['name']
  corpus = meson.current_source_dir() / target['corpus']
  if get_option('fuzz')
    fuzzer = executable(name, target['source'], dependencies: [target['dependencies'], base_dep],
      c_args: ['-fsanitize=fuzzer', '-DMESH_LIBFUZZER'], link_args: '-fsanitize=fuzzer',
      link_depends: target.get('loads', []))
    # tools/fuzz finds the binary and its corpus in this test's command.
    test(name, fuzzer, args: ['-runs=0', corpus], suite: 'fuzz')
  else
    test(name, executable(name, target['source'], 'support/replay.c',
      dependencies: [target['dependencies'], base_dep]), args: corpus, depends: target.get('loads', []),
      suite: 'fuzz', timeout: 300)
  endif
endforeach

python = disabler()
foreach name : get_option('test_python') != '' ? [get_option('test_python')] : ['python3', '/usr/bin/python3']
  candidate = find_program(name, required: false)
  if not python.found() and candidate.found()
    if run_command(candidate, '-c', 'import numpy, pytest', check: false).returncode() == 0
      python = candidate
    endif
  endif
endforeach
foreach file : pytest_files
  if python.found()
    # This one builds mesh again, and would be left running alone at the end.
    priority = file == 'build/test_installed.py' ? 1 : 0
    test(file, python, args: ['-m', 'pytest', '-q', '-rs', '-p', 'no:cacheprovider', files(file)],
      env: test_env, depends: threaded_pytest_files.get(file, pytest_depends),
      suite: file in threaded_pytest_files ? ['python', 'threads'] : 'python', timeout: 900, priority: priority)
  else
    test(file + ' (no pytest or NumPy)', find_program('sh'), args: ['-c', 'exit 77'], suite: 'python')
  endif
endforeach
