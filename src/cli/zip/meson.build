program_sources += {'mesh-zip': files('files.c', 'main.c', 'transfer.c')}
