/* The page for browsers. Its files are in page/, and are compiled into the program as they are. */
#ifndef MESH_SERVE_PAGE_H
#define MESH_SERVE_PAGE_H

/* The browser is to load nothing from elsewhere, to run no script but the page's own, and to refuse any call
 * that would parse a string as markup. */
#define SERVE_PAGE_POLICY                                                                                    \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "          \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "      \
    "trusted-types 'none'"

typedef struct serve_page_file {
    const char *path;
    const char *content_type;
    const char *text;
} serve_page_file;

/* NULL if the path is not one of the page's. */
const serve_page_file *serve_find_page_file(const char *path);

#endif
