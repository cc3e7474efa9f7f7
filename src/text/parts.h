/* The inside of a mesh_tokenizer. */
#ifndef MESH_TEXT_PARTS_H
#define MESH_TEXT_PARTS_H

#include "text/added/added.h"
#include "text/sentencepiece/processor.h"
#include "text/tokenizer.h"

struct mesh_tokenizer {
    mesh_tokenizer_settings settings;
    mesh_vocabulary vocabulary;
    mesh_added_tokens added;
    mesh_processor sentencepiece;
    const char *foreign_chat_template;
};

#endif
