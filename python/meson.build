# For a wheel, the package is installed. For the tests, it is laid out in the build folder, if Python's headers
# are here. The extension keeps to the stable ABI, so any Python from 3.10 on can load it.
wheel = get_option('wheel')
python_package = []
if not wheel and (get_option('tests').disabled() or meson.is_cross_build())
  subdir_done()
endif
installation = import('python').find_installation(required: wheel, pure: false)
if not installation.found() or installation.language_version().version_compare('<3.10')
  subdir_done()
endif
python_headers = installation.dependency(required: wheel)
python_headers = python_headers.partial_dependency(compile_args: true, includes: true).as_system()
if not cc.has_header('Python.h', dependencies: python_headers, required: wheel)
  subdir_done()
endif

native_sources = files('native/batches.c', 'native/evaluate.c', 'native/handles.c', 'native/inspection.c',
  'native/model.c', 'native/module.c', 'native/prompts.c', 'native/runner.c', 'native/steering.c',
  'native/survey.c', 'native/tokenizer.c', 'native/turns.c', 'native/zip.c')
fetch_source = files('native/fetch.c')
subdir('meshlm')
