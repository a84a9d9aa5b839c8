/* libini_config reads the entries. It takes neither an indented comment or title nor a comment at
 * the end of a line, and it mistakes a title for a repeat if some key has that name, so it is given
 * a tidied copy: the same lines without indentation or comments, and each title as a number. */
#include "runtime/config_ini.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <ini_configobj.h>
#include <strings.h>

#include "core/buffer.h"
#include "core/text.h"
#include "core/units.h"

enum {
    MAX_LINE_BYTES = 16384,
    MAX_KEY_BYTES = 64,
    MAX_SECTIONS = 1000,
    MAX_SECTION_ENTRIES = 100
};

#define NUMBERED_TITLE "section:%zu"

static bool read_regular(int descriptor, size_t most_bytes, struct buffer *text,
                         struct error *error)
{
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return error_set(error, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return error_set(error, "it is not a regular file");
    buffer_reserve(text, most_bytes + 1);
    ssize_t got;
    while ((got = read(descriptor, text->data + text->size, most_bytes + 1 - text->size)) > 0)
        text->size += (size_t)got;
    if (got < 0)
        return error_set(error, "%s", strerror(errno));
    if (text->size > most_bytes)
        return error_set(error, "it is larger than %s", size_format((int64_t)most_bytes).text);
    if (memchr(text->data, '\0', text->size))
        return error_set(error, "it is UTF-16 or not text: save it as UTF-8");
    return true;
}

char *text_file_read(const char *path, size_t most_bytes, struct error *error)
{
    /* Without O_NONBLOCK, opening a FIFO would stop the loop during a reload. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct buffer text = {0};
    char *result = NULL;
    if (read_regular(descriptor, most_bytes, &text, error)) {
        struct bytes content = text_without_byte_order_mark(buffer_bytes(&text));
        result = allocated(strndup((const char *)content.data, content.size));
    } else {
        error_format(error, "cannot read %s: %s", path, error->text);
    }
    if (descriptor >= 0)
        close(descriptor);
    buffer_free(&text);
    return result;
}

/* As in libpq's connection strings, a backslash keeps the next character from closing a '. */
size_t ini_closing_quote(struct bytes text, size_t start)
{
    uint8_t quote = start < text.size ? text.data[start] : 0;
    for (size_t i = start + 1; (quote == '"' || quote == '\'') && i < text.size; i++) {
        if (text.data[i] == quote)
            return i;
        if (text.data[i] == '\\' && quote == '\'')
            i++;
    }
    return start;
}

struct bytes ini_unquote(struct bytes text)
{
    bool quoted = text.size >= 2 && ini_closing_quote(text, 0) == text.size - 1;
    return quoted ? bytes_at(text.data + 1, text.size - 2) : text;
}

/* A ';' or '#' starts a comment only at the start of a word and outside quotes, so that one in a
 * password or a URL is kept. */
static struct bytes without_comment(struct bytes line)
{
    bool is_title = bytes_start_with(line, "[");
    bool after_quotes = false;
    const uint8_t *equals = memchr(line.data, '=', line.size);
    for (size_t i = 0; i < line.size; i++) {
        uint8_t before = i ? line.data[i - 1] : ' ';
        bool starts_word = isspace(before) || (equals && line.data + i == equals + 1);
        if (strchr(";#", line.data[i]) && (starts_word || after_quotes || is_title))
            return bytes_trim(bytes_at(line.data, i));
        size_t opened = i;
        if (starts_word || before == '=' || before == ',')
            i = ini_closing_quote(line, i);
        after_quotes = i != opened;
    }
    return line;
}

/* Anything else may be a piece of a URL, which must not be quoted back as an unknown key. */
static bool starts_with_key(struct bytes line)
{
    size_t i = 0;
    while (i < line.size && (isalnum(line.data[i]) || strchr("_-. ", line.data[i])))
        i++;
    size_t key_bytes = bytes_trim(bytes_at(line.data, i)).size;
    return key_bytes && key_bytes <= MAX_KEY_BYTES &&
           bytes_start_with(bytes_trim(bytes_at(line.data + i, line.size - i)), "=");
}

static bool tidy_title(struct bytes line, unsigned number, struct ini_file *file,
                       struct buffer *tidy, struct error *error)
{
    if (line.data[line.size - 1] != ']')
        return error_set(error, "a section's title must end with ]");
    if (file->section_count == MAX_SECTIONS)
        return error_set(error, "more than %d sections", MAX_SECTIONS);
    struct bytes title = bytes_trim(bytes_at(line.data + 1, line.size - 2));
    buffer_printf(tidy, "[" NUMBERED_TITLE "]", file->section_count);
    file->sections = xreallocarray(file->sections, file->section_count + 1, sizeof *file->sections);
    file->sections[file->section_count++] = (struct ini_section){
        .title = allocated(strndup((const char *)title.data, title.size)), .line = number};
    return true;
}

static bool tidy_line(struct bytes line, unsigned number, struct ini_file *file,
                      struct buffer *tidy, struct error *error)
{
    if (line.size > MAX_LINE_BYTES)
        return error_set(error, "the line is longer than %d bytes", MAX_LINE_BYTES);
    line = without_comment(bytes_trim(line));
    if (!line.size)
        return true;
    if (line.data[0] == '[')
        return tidy_title(line, number, file, tidy, error);
    if (!starts_with_key(line))
        return error_set(error, "expected \"key = value\", a [section] or a comment after ; or #");
    if (!file->section_count)
        return error_set(error, "a setting must come after a section's title, such as [delayd]");
    buffer_add(tidy, line);
    return true;
}

static bool tidy_text(const char *text, const char *path, struct ini_file *file,
                      struct buffer *tidy, struct error *error)
{
    for (unsigned number = 1; *text; number++) {
        size_t size = strcspn(text, "\r\n");
        if (!tidy_line(bytes_at(text, size), number, file, tidy, error))
            return error_set(error, "%s:%u: %s", path, number, error->text);
        buffer_printf(tidy, "\n");
        text += size;
        text += *text == '\r';
        text += *text == '\n';
    }
    return true;
}

/* The value that `keys[index]` stands for: the list names a repeated key once for each value. */
static struct value_obj *find_value(struct ini_cfgobj *parsed, const char *title, char **keys,
                                    size_t index)
{
    struct value_obj *value = NULL;
    for (size_t i = 0; i <= index; i++) {
        if (strcasecmp(keys[i], keys[index]) == 0)
            ini_get_config_valueobj(title, keys[index], parsed,
                                    value ? INI_GET_NEXT_VALUE : INI_GET_FIRST_VALUE, &value);
    }
    return allocated(value);
}

static void take_entries(struct ini_cfgobj *parsed, size_t index, struct ini_section *section)
{
    char *title = xasprintf(NUMBERED_TITLE, index);
    int count = 0;
    char **keys = ini_get_attribute_list(parsed, title, &count, NULL);
    /* So many hold an unknown or repeated key, which is reported before the rest are missed. */
    section->entry_count = count > MAX_SECTION_ENTRIES ? MAX_SECTION_ENTRIES : (size_t)count;
    section->entries = xcalloc(section->entry_count, sizeof *section->entries);
    for (size_t i = 0; i < section->entry_count; i++) {
        struct value_obj *value = find_value(parsed, title, keys, i);
        section->entries[i].key = xstrdup(keys[i]);
        section->entries[i].value = xstrdup(ini_get_const_string_config_value(value, NULL));
        value_get_line(value, &section->entries[i].line);
    }
    ini_free_attribute_list(keys);
    free(title);
}

static bool parse_tidy(struct buffer *tidy, const char *path, struct ini_file *file,
                       struct error *error)
{
    /* Most likely a write that failed. Taken as the defaults, it would stop every route. */
    if (!file->section_count)
        return error_set(error, "%s: the file is empty: it has no [section]", path);
    struct ini_cfgobj *parsed = NULL;
    struct ini_cfgfile *source = NULL;
    int status = ini_config_create(&parsed);
    if (!status)
        status = ini_config_file_from_mem(tidy->data, (uint32_t)tidy->size, &source);
    if (!status)
        status = ini_config_parse(source, INI_STOP_ON_ANY, INI_MV1S_ALLOW | INI_MS_ERROR,
                                  INI_PARSE_NOWRAP, parsed);
    for (size_t i = 0; !status && i < file->section_count; i++)
        take_entries(parsed, i, &file->sections[i]);
    ini_config_file_destroy(source);
    ini_config_destroy(parsed);
    if (status == EILSEQ)
        return error_set(error, "%s: a value is not UTF-8: save the file as UTF-8", path);
    return !status || error_set(error, "cannot read %s: %s", path, strerror(status));
}

bool ini_read(const char *path, struct ini_file *file, struct error *error)
{
    *file = (struct ini_file){0};
    char *text = text_file_read(path, MEGABYTE, error);
    struct buffer tidy = {0};
    bool read =
        text && tidy_text(text, path, file, &tidy, error) && parse_tidy(&tidy, path, file, error);
    buffer_free(&tidy);
    free(text);
    return read;
}

void ini_free(struct ini_file *file)
{
    for (size_t i = 0; i < file->section_count; i++) {
        struct ini_section *section = &file->sections[i];
        for (size_t j = 0; j < section->entry_count; j++) {
            free(section->entries[j].key);
            free(section->entries[j].value);
        }
        free(section->entries);
        free(section->title);
    }
    free(file->sections);
}
