/* No fuzzer finds a checksum, so the input is tried both as it is and with a right one. */
#include "core/bundle.h"
#include "fuzz.h"

static void open_and_rebuild(struct bytes body)
{
    struct bundle bundle;
    struct error error;
    if (!bundle_open(body, &bundle, &error)) {
        assert(is_presentable(&error));
        return;
    }
    struct buffer rebuilt = {0};
    struct message member;
    char *route = allocated(strndup((const char *)bundle.route.data, bundle.route.size));
    bundle_begin(&rebuilt, bundle.id, route);
    while (bundle_next(&bundle, &member))
        bundle_add(&rebuilt, &member);
    bundle_end(&rebuilt);
    assert(!bundle.members.failed);
    assert(bytes_equal(buffer_bytes(&rebuilt), body) || !bytes_are(bundle.route, route));
    free(route);
    buffer_free(&rebuilt);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    open_and_rebuild(bytes_at(data, size));

    struct buffer sealed = {0};
    buffer_add(&sealed, bytes_at(data, size));
    bundle_end(&sealed);
    open_and_rebuild(buffer_bytes(&sealed));
    buffer_free(&sealed);
    return 0;
}
