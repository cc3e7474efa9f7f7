microhttpd = dependency('libmicrohttpd', version: '>=0.9.71', required: get_option('serve'))
if not microhttpd.found()
  subdir_done()
endif

# What turns bodies into requests and results into replies. It knows nothing of sockets.
serve_api_lib = static_library('serve_api', 'body.c', 'completion.c', 'cursor.c', 'error.c', 'fields.c',
  'info_routes.c', 'logprobs.c', 'messages.c', 'options.c', 'reply.c', 'request.c', c_args: exact_args,
  dependencies: [base_dep, threads], kwargs: internal)
serve_api_dep = declare_dependency(link_with: serve_api_lib)

subdir('page')

program_sources += {'mesh-serve': files('connection.c', 'exchange.c', 'key.c', 'listener.c', 'main.c', 'metrics.c',
  'page.c', 'readers.c', 'responses.c', 'routes.c', 'scheduler.c', 'server.c', 'sites.c')}
program_own_deps += {'mesh-serve': [serve_api_dep, microhttpd]}
