# Each file becomes a string in files.h. Meson writes that again whenever one of them changes.
content_types = {'html': 'text/html', 'css': 'text/css', 'js': 'text/javascript', 'svg': 'image/svg+xml'}
entries = []
foreach name : ['index.html', 'style.css', 'icon.svg', 'alternatives.js', 'api.js', 'command.js', 'main.js', 'passage.js']
  text = fs.read(name).replace('\\', '\\\\').replace('"', '\\"').replace('?', '\\?').replace('\n', '\\n')
  entries += '{"@0@", "@1@; charset=utf-8", "'.format(name == 'index.html' ? '/' : '/page/' + name,
    content_types[name.split('.')[-1]]) + text + '"}'
endforeach
configure_file(output: 'files.h', configuration: {'SERVE_PAGE_FILES': ', '.join(entries)})
