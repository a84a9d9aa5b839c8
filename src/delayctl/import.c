/* import: reads the file once to check every line, and again to store it in batches. Each batch
 * commits together with its records' identities, so a second run goes on where the first ended. */
#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sys/stat.h>

#include "core/text.h"
#include "core/units.h"
#include "delayctl/import_line.h"
#include "delayctl/progress.h"
#include "store/admin_move.h"

/* The largest body that a broker takes by default, in base64, and room for the rest. */
#define LONGEST_LINE (192 * MEGABYTE)
#define FULL_BATCH_BYTES (4 * MEGABYTE)

enum {
    FULL_BATCH_RECORDS = 1000,
    MOST_FAULTS = 20
};

struct import {
    struct command *command;
    FILE *file;
    struct buffer text;
    struct import_line line;
    struct progress progress;
    int64_t line_number;
    uint8_t file_digest[SHA256_DIGEST_LENGTH];
    struct admin_batch batch;
    int64_t records;
    int64_t skipped;
    int64_t overdue;
    int64_t stored;
};

/* What cannot be read twice, such as a pipe, is copied to a file that has no name. */
static FILE *spool(FILE *input, struct error *error)
{
    const char *directory = getenv("TMPDIR");
    char *path = xasprintf("%s/delayctl-XXXXXX", directory && *directory ? directory : P_tmpdir);
    int descriptor = mkstemp(path);
    FILE *copy = descriptor >= 0 && remove(path) == 0 ? fdopen(descriptor, "w+") : NULL;
    char block[BUFSIZ];
    while (copy && !feof(input) && !ferror(input) && !ferror(copy))
        fwrite(block, 1, fread(block, 1, sizeof block, input), copy);
    bool copied = copy && !ferror(input) && fflush(copy) == 0 && !ferror(copy);
    if (!copied)
        error_format(error, "cannot copy the input to %s: %s", path, strerror(errno));
    if (!copied && copy)
        fclose(copy);
    free(path);
    return copied ? copy : NULL;
}

static bool open_file(struct import *import, const char *path, struct error *error)
{
    struct stat facts;
    FILE *input = command_open_input(path, error);
    if (!input)
        return false;
    import->file = input;
    if (fstat(fileno(input), &facts) != 0 || S_ISDIR(facts.st_mode))
        return error_set(error, "%s is not a file", bytes_printable(bytes_of(path)).text);
    if (S_ISREG(facts.st_mode) && ftello(input) == 0)
        return true;
    import->file = spool(input, error);
    fclose(input);
    return import->file != NULL;
}

static void begin_pass(struct import *import, const char *label)
{
    struct stat facts = {0};
    fstat(fileno(import->file), &facts);
    fseeko(import->file, 0, SEEK_SET);
    import->line_number = 0;
    import->progress = progress_begin(label, facts.st_size);
}

/* Reads the next line that is not blank. `ended` tells the end of the file from an error. */
static bool next_line(struct import *import, bool *ended, struct error *error)
{
    int64_t consumed;
    do {
        import->line_number++;
        consumed = command_read_line(import->file, LONGEST_LINE, &import->text, error);
        *ended = consumed == 0;
        if (consumed < 0)
            return error_set(error, "line %" PRId64 ": %s", import->line_number, error->text);
        progress_add(&import->progress, consumed);
    } while (consumed &&
             bytes_trim(text_without_byte_order_mark(buffer_bytes(&import->text))).size == 0);
    return consumed > 0;
}

static bool read_record(struct import *import, struct error *error)
{
    return import_line_read(&import->line, import->command, buffer_bytes(&import->text), error) ||
           error_set(error, "line %" PRId64 ": %s", import->line_number, error->text);
}

static bool check_lines(struct import *import, struct error *error)
{
    EVP_MD_CTX *digest = allocated(EVP_MD_CTX_new());
    bool ended = false;
    int faults = 0;
    EVP_DigestInit(digest, EVP_sha256());
    begin_pass(import, "Checking");
    while (faults < MOST_FAULTS && next_line(import, &ended, error)) {
        EVP_DigestUpdate(digest, import->text.data, import->text.size);
        if (!read_record(import, error)) {
            char *shown = display_bytes(bytes_of(error->text), SIZE_MAX);
            progress_clear(&import->progress);
            fprintf(stderr, "%s\n", shown);
            free(shown);
            faults++;
        } else if (import->line.skipped) {
            import->skipped++;
        } else {
            import->records++;
            import->overdue += import->line.message->due_ms <= import->command->now_ms;
        }
    }
    EVP_DigestFinal(digest, import->file_digest, NULL);
    EVP_MD_CTX_free(digest);
    progress_clear(&import->progress);
    if (faults && (ended || faults == MOST_FAULTS))
        error_format(error, "%s%s", ended ? "" : "gave up after ",
                     display_many(faults, "bad line").text);
    return (ended && !faults) || error_set(error, "%s; nothing was stored", error->text);
}

static bool store_batch(struct import *import, struct error *error)
{
    int64_t count = 0;
    bool stored = admin_import_batch(&import->command->admin, &import->batch, &count, error);
    admin_batch_clear(&import->batch);
    import->stored += count;
    return stored;
}

/* A record without an id is known by its file's content and its line. */
static void add_to_batch(struct import *import, int64_t position)
{
    struct import_line *line = &import->line;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (line->identity.size == 0) {
        buffer_add(&line->identity, bytes_at(import->file_digest, sizeof import->file_digest));
        buffer_add_number(&line->identity, (uint64_t)position, 8);
    }
    SHA256(line->identity.data, line->identity.size, digest);
    admin_batch_add(&import->batch, line->route, bytes_at(digest, sizeof digest), line->message);
}

static bool store_lines(struct import *import, struct error *error)
{
    const struct admin_batch *batch = &import->batch;
    bool ended = false;
    bool stored = true;
    begin_pass(import, "Storing");
    /* Lines that were appended since the check are not read. */
    for (int64_t position = 0; stored && position < import->records + import->skipped; position++) {
        stored = next_line(import, &ended, error) && read_record(import, error);
        if (stored && !import->line.skipped)
            add_to_batch(import, position);
        if (stored && (batch->count == FULL_BATCH_RECORDS || batch->size_bytes >= FULL_BATCH_BYTES))
            stored = store_batch(import, error);
    }
    progress_clear(&import->progress);
    if (ended)
        error_format(error, "the file changed while it was read");
    return (stored && store_batch(import, error)) ||
           error_set(error, "%s; %s stored so far: import the file again to go on", error->text,
                     display_many(import->stored, "record").text);
}

static void print_result(const struct import *import)
{
    int64_t known = import->records - import->stored;
    if (import->command->json) {
        display_json(json_pack("{sI sI sI}", "imported", (json_int_t)import->stored,
                               "already_imported", (json_int_t)known, "other_vhosts",
                               (json_int_t)import->skipped));
        return;
    }
    printf("Imported %s.\n", display_many(import->stored, "message").text);
    if (known)
        printf("Skipped %s already imported.\n", display_many(known, "record").text);
    if (import->skipped)
        printf("Skipped %s of other vhosts.\n", display_many(import->skipped, "record").text);
    if (import->overdue && !known)
        printf("Overdue, and so to be sent at once: %s.\n", display_count(import->overdue).text);
}

bool import_run(struct command *command, struct error *error)
{
    struct import import = {.command = command};
    bool done = open_file(&import, command->arguments[0], error) && check_lines(&import, error) &&
                store_lines(&import, error);
    if (done)
        print_result(&import);
    if (import.file)
        fclose(import.file);
    admin_batch_clear(&import.batch);
    import_line_free(&import.line);
    buffer_free(&import.text);
    return done;
}
