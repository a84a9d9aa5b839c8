#include "core/text.h"

#include <limits.h>
#include <openssl/evp.h>
#include <sys/param.h>

#include "core/properties.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    BLOCK_BYTES = 16,
    BASE64_STEP_BYTES = 3 * 1024 * 1024 /* OpenSSL counts in int */
};

static bool is_utf8(struct bytes bytes)
{
    json_t *string = json_stringn((const char *)bytes.data, bytes.size);
    bool valid = string != NULL;
    json_decref(string);
    return valid;
}

static void write_escape(uint8_t byte, struct buffer *out)
{
    static const uint8_t LETTERS[] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    if (LETTERS[byte])
        buffer_add(out, bytes_at((uint8_t[]){'\\', LETTERS[byte]}, 2));
    else
        buffer_printf(out, "\\u%04x", byte);
}

static bool needs_escape(uint8_t byte)
{
    return (byte < ' ') | (byte == '"') | (byte == '\\');
}

/* The compiler turns a loop of fixed length with no branch into a few vector instructions. */
static bool is_plain_ascii(const uint8_t block[BLOCK_BYTES])
{
    uint8_t unusual = 0;
    for (size_t i = 0; i < BLOCK_BYTES; i++)
        unusual |= (uint8_t)(needs_escape(block[i]) | (block[i] >= 0x80));
    return !unusual;
}

bool text_write_string(struct bytes bytes, struct buffer *out)
{
    size_t start = out->size;
    size_t written = 0;
    uint8_t every_bit = 0;
    if (bytes.size && memchr(bytes.data, 0, bytes.size))
        return false;
    buffer_add(out, bytes_of("\""));
    for (size_t block = 0; block < bytes.size; block += BLOCK_BYTES) {
        size_t end = MIN(block + BLOCK_BYTES, bytes.size);
        if (end - block == BLOCK_BYTES && is_plain_ascii(bytes.data + block))
            continue;
        for (size_t i = block; i < end; i++) {
            every_bit |= bytes.data[i];
            if (!needs_escape(bytes.data[i]))
                continue;
            buffer_add(out, bytes_at(bytes.data + written, i - written));
            write_escape(bytes.data[i], out);
            written = i + 1;
        }
    }
    if (written < bytes.size)
        buffer_add(out, bytes_at(bytes.data + written, bytes.size - written));
    buffer_add(out, bytes_of("\""));
    if (every_bit < 0x80 || is_utf8(bytes))
        return true;
    out->size = start;
    return false;
}

void text_write_base64(struct bytes bytes, struct buffer *out)
{
    buffer_add(out, bytes_of("\""));
    for (size_t done = 0; done < bytes.size; done += BASE64_STEP_BYTES) {
        size_t size = bytes.size - done < BASE64_STEP_BYTES ? bytes.size - done : BASE64_STEP_BYTES;
        EVP_EncodeBlock(buffer_extend(out, (size + 2) / 3 * 4 + 1), bytes.data + done, (int)size);
        out->size--; /* the NUL */
    }
    buffer_add(out, bytes_of("\""));
}

void text_write(struct bytes bytes, struct buffer *out)
{
    if (text_write_string(bytes, out))
        return;
    buffer_add(out, bytes_of("{\"" TEXT_BASE64_KEY "\":"));
    text_write_base64(bytes, out);
    buffer_add(out, bytes_of("}"));
}

bool text_read_base64(const json_t *value, struct buffer *out, struct error *error)
{
    struct bytes text = text_of(value);
    if (!text.data)
        return text_refuse(value, "a string of base64", error);
    if (text.size == 0)
        return true;

    EVP_ENCODE_CTX *decoder = allocated(EVP_ENCODE_CTX_new());
    size_t start = out->size;
    uint8_t *room = buffer_extend(out, text.size + 3);
    int size = 0;
    int last_size = 0;
    EVP_DecodeInit(decoder);
    /* OpenSSL takes a hyphen for the end, and would cut the URL-safe alphabet short. */
    bool valid = text.size <= INT_MAX && !memchr(text.data, '-', text.size) &&
                 EVP_DecodeUpdate(decoder, room, &size, text.data, (int)text.size) >= 0 &&
                 EVP_DecodeFinal(decoder, room + size, &last_size) >= 0;
    EVP_ENCODE_CTX_free(decoder);
    out->size = start + (valid ? (size_t)(size + last_size) : 0);
    return valid || error_set(error, "must be base64 in the standard alphabet, with padding");
}

bool text_read(const json_t *value, struct buffer *out, struct error *error)
{
    if (json_is_string(value)) {
        buffer_add(out, text_of(value));
        return true;
    }
    const json_t *encoded = json_object_get(value, TEXT_BASE64_KEY);
    if (!encoded || json_object_size(value) != 1)
        return text_refuse(value, "a string", error);
    return text_read_base64(encoded, out, error);
}

bool text_read_short(const json_t *value, struct buffer *out, struct error *error)
{
    size_t start = out->size;
    if (!text_read(value, out, error))
        return false;
    if (out->size - start > SHORT_STRING_BYTES)
        return error_set(error, "must be at most %d bytes, not %zu", SHORT_STRING_BYTES,
                         out->size - start);
    return true;
}

struct bytes text_of(const json_t *value)
{
    return bytes_at(json_string_value(value), json_string_length(value));
}

void text_format_refusal(const json_t *value, const char *wanted, struct error *error)
{
    static const char *const KINDS[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array",     [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a real number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null"};
    error_format(error, "must be %s, not %s", wanted,
                 value ? KINDS[json_typeof(value)] : "left out");
}

struct bytes text_without_byte_order_mark(struct bytes text)
{
    struct reader reader = reader_of(text);
    if (bytes_start_with(text, BYTE_ORDER_MARK))
        reader_take(&reader, strlen(BYTE_ORDER_MARK));
    return reader.rest;
}

struct printable text_syntax_problem(const json_error_t *problem)
{
    return bytes_printable(bytes_of(problem->text));
}
