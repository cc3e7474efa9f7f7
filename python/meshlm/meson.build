installed = {'install': wheel, 'install_dir': installation.get_install_dir(subdir: 'meshlm'),
  'install_tag': 'python-runtime'}

python_package += shared_module('_native', native_sources, name_prefix: '', name_suffix: 'abi3.so',
  dependencies: [mesh_static_dep, survey_dep, python_headers], gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--exclude-libs,ALL', build_rpath: wheel ? '$ORIGIN' : modules_folder, install_rpath: '$ORIGIN',
  kwargs: installed)
python_package += executable('_fetch', fetch_source, dependencies: hub_dep, kwargs: installed)

foreach name : ['__init__.py', '_arguments.py', '_classification.py', '_compression.py', '_download.py', '_edits.py',
    '_engine.py', '_generation.py', '_inspection.py', '_model.py', '_native.pyi', '_record.py', '_scoring.py',
    '_steering.py', '_tokenizer.py', '_warnings.py', 'py.typed']
  if wheel
    installation.install_sources(name, subdir: 'meshlm')
  else
    python_package += fs.copyfile(name)
  endif
endforeach
