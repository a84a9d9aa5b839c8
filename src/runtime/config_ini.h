/* The INI syntax, with no knowledge of delayd's settings. */
#ifndef DELAYD_RUNTIME_CONFIG_INI_H
#define DELAYD_RUNTIME_CONFIG_INI_H

#include "core/bytes.h"
#include "core/error.h"

struct ini_entry {
    char *key;
    char *value; /* without its comment, but with its quotes */
    unsigned line;
};

struct ini_section {
    char *title;
    unsigned line;
    struct ini_entry *entries;
    size_t entry_count;
};

struct ini_file {
    struct ini_section *sections;
    size_t section_count;
};

/* Sections and entries in the order of the file, repeats included. An error names the path and the
 * line and never quotes a value. Free `file` whatever the result. */
bool ini_read(const char *path, struct ini_file *file, struct error *error);
void ini_free(struct ini_file *file);

/* Where the quotation that opens at `start` closes, or `start` if there is none. */
size_t ini_closing_quote(struct bytes text, size_t start);

/* What is inside the quotes if the whole of `text` is one quotation, otherwise `text`. */
struct bytes ini_unquote(struct bytes text);

/* A whole regular file without its byte order mark. The caller frees it. NULL on error. */
char *text_file_read(const char *path, size_t most_bytes, struct error *error);

#endif
