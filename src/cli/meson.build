subdir('common')
program_deps += [cli_common_dep, mesh_static_dep]

subdir('gen')
subdir('diff')
subdir('score')
subdir('model')
subdir('bench')
subdir('serve')
subdir('zip')
