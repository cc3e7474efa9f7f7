engine_lib = static_library('mesh_engine', 'adjustments.c', 'allowed_tokens.c', 'backends.c', 'beam_search.c', 'beams.c',
  'blocking.c', 'choices.c', 'context.c', 'continuation.c', 'draft.c', 'draft_model.c', 'draft_plan.c', 'edits.c',
  'groups.c', 'model.c', 'request.c', 'schedule.c', 'sequence.c', 'sites.c', 'steering.c', 'step.c', 'submission.c',
  'submit.c', 'taps.c', 'unedited.c', 'unembed.c', 'watching.c', 'weights.c',
  c_args: exact_args + backend_args, kwargs: internal)
