text_lib = static_library('mesh_text',
  'encode.c', 'encoding.c', 'pair_map.c', 'parallel.c', 'staged.c', 'tokenizer.c', 'unicode.c', 'words.c',
  'added/added.c', 'added/matcher.c', 'added/mentions.c', 'added/scan.c',
  'files/chat_template.c', 'files/classes.c', 'files/files.c', 'files/post_processor.c', 'files/settings.c',
  'files/steps.c',
  'models/bpe.c', 'models/lexicon.c', 'models/merges.c', 'models/vocabulary.c', 'models/wordpiece.c',
  'modules/load.c',
  'sentencepiece/charsmap.c', 'sentencepiece/processor.c', 'sentencepiece/protobuf.c',
  'sentencepiece/reader.c', 'sentencepiece/unigram.c',
  'stages/aligned.c', 'stages/cutter.c', 'stages/dialect.c', 'stages/normalizer.c', 'stages/pre_tokenizer.c',
  dependencies: [base_dep, xxhash], kwargs: internal)
text_dep = declare_dependency(link_with: text_lib, dependencies: [base_dep, xxhash])
subdir('modules')
