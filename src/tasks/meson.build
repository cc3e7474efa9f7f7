tasks_lib = static_library('mesh_tasks', 'classify.c', 'generate.c', 'inspect.c', 'prompt.c', 'record.c',
  'recorded_edits.c', 'recorded_scores.c', 'recorded_steering.c', 'replay.c', 'score.c', 'task.c',
  'warnings.c', 'words.c', 'zip/coder.c', 'zip/compress.c', 'zip/decompress.c', 'zip/lines.c', 'zip/stream.c',
  c_args: exact_args, dependencies: xxhash, kwargs: internal)
