# Instruction-set flags stay on their own objects, so one binary runs on any processor of its family.
if host_machine.cpu_family() == 'x86_64'
  avx2_flags = ['-mavx2', '-mfma', '-mf16c']
  avx512_flags = avx2_flags + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mprefer-vector-width=512']
  instruction_sets = {
    'avx2': avx2_flags,
    'avx512': avx512_flags,
    'integer/amx': avx512_flags + ['-mamx-tile', '-mamx-int8'],
    'integer/avx2_plain': avx2_flags,
    'integer/avx512_vnni': avx512_flags + ['-mavx512vnni'],
    'integer/avx_vnni': avx2_flags,
  }
else
  instruction_sets = {'neon': [], 'integer/neon_dot': ['-march=armv8.2-a+dotprod'], 'integer/neon_plain': []}
endif

# ASan finds what these checks would, and in unrolled kernels they take minutes to compile.
kernel_args = exact_args
if uses_asan
  kernel_args += '-fno-sanitize=null,object-size,pointer-overflow'
endif
# With a fuzzer's instrumentation, each unrolled set of kernels takes minutes to compile.
if get_option('fuzz')
  kernel_args += '-DMESH_ROLLED_LOOPS'
endif

simd_libs = [static_library('mesh_cpu', 'cpu.c', 'i8_append.c', 'i8_linear.c', 'isa.c', 'linear.c', 'tasks.c',
  c_args: exact_args, kwargs: internal)]
foreach isa, flags : instruction_sets
  simd_libs += static_library('mesh_' + isa.underscorify(), isa + '.c', c_args: kernel_args + flags, kwargs: internal)
endforeach
