# Benchmarks that reach inside the engine. They are built with the tests, whose rig tune_tiles uses.
executable('bench_draft', 'bench_draft.c', dependencies: [mesh_static_dep, base_dep])
executable('bench_steering', 'bench_steering.c', dependencies: [mesh_static_dep, base_dep])
if cuda_libs.length() > 0
  executable('tune_tiles', 'tune_tiles.c', link_with: subject_lib,
    include_directories: '../../tests/engine', dependencies: [engine_test_deps, cuda_headers])
endif
