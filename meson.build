project('mesh', 'c', version: '0.2.0', license: 'MIT', meson_version: '>=1.0.0',
  default_options: ['c_std=gnu11', 'buildtype=release', 'warning_level=2'])

cc = meson.get_compiler('c')
uses_asan = '@0@'.format(get_option('b_sanitize')).contains('address')
fs = import('fs')

if host_machine.system() != 'linux' or host_machine.cpu_family() not in ['x86_64', 'aarch64']
  error('mesh runs on Linux, on x86-64 and AArch64')
endif

add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', '-Wshadow', '-Wvla', '-Wmissing-prototypes',
  '-Wstrict-prototypes', language: 'c')

# Every rounding is written out in the source, so the compiler may not fuse or reorder arithmetic. A target's
# own arguments come after CFLAGS, and so overrule them. Clang warns if -fno-fast-math follows -ffp-contract=fast.
exact_args = ['-ffp-contract=off', '-fno-fast-math', '-fno-math-errno', '-ffp-contract=off']
exact_args += cc.get_supported_arguments('-fno-single-precision-constant')

# These are refused, not overruled: some also link in code that makes the whole process flush denormals to zero.
given_flags = cc.cmd_array() + get_option('c_args') + get_option('c_link_args')
foreach flag : ['-ffast-math', '-Ofast', '-funsafe-math-optimizations', '-fassociative-math', '-freciprocal-math',
    '-ffinite-math-only', '-fno-signed-zeros', '-fno-honor-nans', '-fno-honor-infinities', '-fapprox-func',
    '-ffp-model=fast', '-ffp-model=aggressive', '-mdaz-ftz']
  if flag in given_flags
    error('mesh needs IEEE arithmetic: take @0@ out of CFLAGS and LDFLAGS'.format(flag))
  endif
endforeach
if cc.get_define('__FAST_MATH__') != '' or cc.get_define('__FINITE_MATH_ONLY__') == '1'
  error('mesh needs IEEE arithmetic, but this compiler is set to fast math')
endif
if cc.get_define('__FLT_EVAL_METHOD__') not in ['', '0', '16']
  error('mesh needs IEEE arithmetic, but this compiler keeps extra precision, as with -mfpmath=387')
endif

jansson = dependency('jansson', version: '>=2.11')
xxhash = dependency('libxxhash', version: '>=0.8.0')
threads = dependency('threads')
libm = cc.find_library('m')
libdl = dependency('dl')

public_includes = include_directories('include')
includes = [public_includes, include_directories('src')]
internal = {'include_directories': includes, 'gnu_symbol_visibility': 'hidden', 'pic': true,
  'implicit_include_directories': false}
if meson.is_subproject()
  # The parent's defaults would apply otherwise, and unoptimized kernels are many times slower.
  internal += {'override_options': ['c_std=gnu11', 'optimization=3']}
endif

subdir('src/base')
subdir('src/model')
subdir('src/text')
backend_args = []
subdir('src/ref')
subdir('src/simd')
subdir('src/cuda')
subdir('src/blas')
subdir('src/offload')
subdir('src/engine')
subdir('src/tasks')

mesh_objects = []
parts = [base_lib, model_lib, text_lib, ref_lib, offload_lib, engine_lib, tasks_lib]
foreach part : parts + simd_libs + blas_libs + cuda_libs
  mesh_objects += part.extract_all_objects(recursive: false)
endforeach
mesh_deps = [jansson, xxhash, threads, libm, libdl] + cuda_deps
export_map = meson.current_source_dir() / 'src/engine/exports.map'
mesh_shared = shared_library('mesh', cuda_objects, objects: mesh_objects, dependencies: mesh_deps,
  link_args: '-Wl,--version-script=' + export_map, link_depends: export_map,
  build_rpath: modules_folder, install_rpath: '$ORIGIN',
  version: meson.project_version(), soversion: 0, install: not get_option('wheel'))
mesh_static = static_library('mesh', cuda_objects, objects: mesh_objects, dependencies: mesh_deps,
  install: true)
mesh_dep = declare_dependency(link_with: mesh_shared, include_directories: public_includes)
mesh_static_dep = declare_dependency(link_with: mesh_static, include_directories: public_includes,
  dependencies: mesh_deps)
meson.override_dependency('mesh', mesh_dep)
install_subdir('include/mesh', install_dir: get_option('includedir'))
import('pkgconfig').generate(mesh_shared, libraries_private: mesh_deps,
  description: 'GPT-2 inference with the same bits on every backend')

if meson.is_subproject()
  subdir_done()
endif

example = executable('example-generate', 'examples/generate.c', dependencies: mesh_dep)
list_tensors = executable('list-tensors', 'tools/list_tensors.c', dependencies: model_dep)

# src/cli names the programs; they are built here so that they land at the top of the build folder.
program_sources = {}
program_deps = []
program_own_deps = {}
subdir('src/hub')
subdir('src/cli')
programs = []
foreach name, sources : program_sources
  programs += executable(name, sources, c_args: exact_args, install: true,
    build_rpath: get_option('wheel') ? programs_rpath : modules_folder, install_rpath: programs_rpath,
    dependencies: [program_own_deps.get(name, []), program_deps])
  install_man('man' / name + '.1')
endforeach

subdir('python')

if get_option('tests').allowed()
  subdir('tests')
  if check.found()
    subdir('tools/benchmarks')
  endif
endif
