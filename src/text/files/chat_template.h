/* mesh runs no chat templates. It joins turns as DialoGPT's template does, and so must know of any other. */
#ifndef MESH_TEXT_CHAT_TEMPLATE_H
#define MESH_TEXT_CHAT_TEMPLATE_H

#include "text/files/files.h"

/* Sets `*file` to the name of the file that holds another template than DialoGPT's, or to NULL if none does.
 * Fails only for want of memory. */
mesh_status mesh_find_foreign_chat_template(const mesh_tokenizer_files *files, const char **file);

#endif
