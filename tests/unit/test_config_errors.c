/* Files that are refused, and what the error says. */
#include <sys/stat.h>

#include "config_support.h"
#include "core/buffer.h"
#include "support.h"

#define DELAYD "[delayd]\n"
#define AMQP "[amqp]\n"
#define POSTGRES "[postgres]\n"
#define ROUTE "[route a]\ntarget = t\n"
#define RETRY "[route a]\nreturn_to = q\nbackoff = 1s\n"

static const char *const refused[][2] = {
    {DELAYD "\n; x\nscan_intervall = 1s", ":4: unknown setting \"scan_intervall\": did you mean "
                                          "scan_interval?"},
    {DELAYD "log-level = info", "did you mean log_level?"},
    {DELAYD "capacity = 1", ":2: unknown setting \"capacity\" here: capacity belongs in [plugin]"},
    {POSTGRES "uri = secret", "did you mean url?"},
    {DELAYD "name = a\ntiers =\nNAME = b", ":4: name is already set on line 2"},
    {"", "the file is empty"},
    {"[ampq]", ":1: unknown section [ampq]: did you mean [amqp]?"},
    {"[route.orders]", "did you mean [route NAME]?"},
    {"[delayd x]", "did you mean [delayd]?"},
    {"[route]", "a route needs a name"},
    {"[route a.b]", "\"a.b\" is not a name"},
    {ROUTE "[route  A]", ":3: [route a] is there twice"},
    {AMQP DELAYD AMQP, ":3: [amqp] is already on line 1"},
    {"[delayd", ":1: a section's title must end with ]"},
    {"name = a", ":1: a setting must come after"},
    {DELAYD "name: a", ":2: expected \"key = value\""},
    {DELAYD "= a", ":2: expected"},
    {DELAYD "name =", ":2: name: needs a value"},
    {DELAYD "name = a.b", "is not a name"},
    {DELAYD "name = pg_x", ":2: name: RabbitMQ reserves"},
    {DELAYD "scan_interval = 300", ":2: scan_interval: \"300\" has no unit"},
    {DELAYD "scan_interval = 999ms", "is not between 1s and 1d"},
    {DELAYD "sprint_memory = 63KB", "is not between 64KB and"},
    {DELAYD "tiers = 1d 2h", "needs commas"},
    {DELAYD "tiers = 2h; 1d", "needs commas"},
    {DELAYD "tiers = 1d, 24h", ":2: tiers: 1d is there twice"},
    {DELAYD "log_level = loud", "is not one of error, warning, info, debug"},
    {DELAYD "listen = 127.0.0.1", "is not an IP address and a port"},
    {DELAYD "listen = 127.0.0.1:80x", "is not an IP address and a port"},
    {DELAYD "listen = 127.0.0.1:65536", "is not an IP address and a port"},
    {"[plugin]\ncapacity = 100,000", "is not a whole number"},
    {"[plugin]\ncapacity = 99999999999999999999", "is not between"},
    {AMQP "keep_user_id = maybe", "is neither yes nor no"},
    {AMQP "url = http://u:secret@h", ":2: url: URL 1 does not start with amqp://"},
    {AMQP "url = amqp://u:secret@h:port", "URL 1 is not of the form"},
    {AMQP "url = amqp://u:secret@h/v?heartbeat=5", "no ?options"},
    {AMQP "url = amqp://u:secret%@h", "% written as %25"},
    {AMQP "url = amqp://u:123/secret@h", "write / in a password as %2f"},
    {AMQP "url = amqp://u:secret@a amqp://u:secret@b", "commas between URLs"},
    {AMQP "url = amqp://u:secret@a, b", "URL 1 is not of the form"},
    {AMQP "url = amqp://u:secret@a/v, b:5672/v", "URL 1 is not of the form"},
    {AMQP "url = amqp://u:secret@a/v, b", "URL 1 is not of the form"},
    {AMQP "url = amqp://a,\n  amqp://u:secret=@b", ":3: expected"},
    {AMQP "url = amqp://a/x, amqp://b/y", "URL 2 names another vhost"},
    {AMQP "url = amqp://a, amqp://u:secret@A:5672", "URL 2 names a:5672 again"},
    {AMQP "url = ,", "needs 1 to 16 URLs"},
    {AMQP "cert_file = t.ini", ":2: cert_file: needs key_file"},
    {AMQP "key_file = t.ini", ":2: key_file: needs cert_file"},
    {AMQP "ca_file = t.ini", "the default [amqp] url: URL 1 is not amqps://"},
    {AMQP "password_file = absent", "/absent: No such file or directory"},
    {AMQP "password_file = t.ini ; secret", "must hold the password alone"},
    {POSTGRES "url = postgresql://u:secret@[h/d", ":2: url: libpq does not accept it"},
    {POSTGRES "url = password=my secret", "libpq does not accept it"},
    {POSTGRES "url = postgresql://u:my@secret@h/d", "as %40"},
    {POSTGRES "url = postgresql://u:my/secret@h/d", "as %2f"},
    {"\n[route a]", ":2: target: a route needs target or return_to"},
    {"[route a]\ntarget = t;why", "put it in quotes"},
    {ROUTE "target_type = topics", "is not direct, fanout"},
    {ROUTE "target_type = x-delayed-message", "write plugin = yes"},
    {ROUTE "rate = 0", "is not between 1 and"},
    {ROUTE "plugin = yes\nrate = 1", ":4: rate: cannot go with plugin = yes"},
    {ROUTE "plugin = yes\nmax_lateness = 1s", ":4: max_lateness: cannot go with plugin"},
    {ROUTE "plugin = yes\nmerge = 2", ":4: merge: cannot go with plugin"},
    {ROUTE "plugin = yes\npriority_lane = 1s", ":4: priority_lane: cannot go with plugin"},
    {RETRY "plugin = yes", ":2: return_to: cannot go with plugin"},
    {RETRY "target = t", ":4: target: cannot go with return_to"},
    {RETRY "target_type = topic", ":4: target_type: cannot go with return_to"},
    {RETRY "merge = 2", ":4: merge: cannot go with return_to"},
    {"[route a]\nreturn_to = q", ":2: return_to: needs backoff"},
    {ROUTE "merge_window = 1s", ":3: merge_window: needs merge"},
    {ROUTE "use_tiers = no\npriority_lane = 1s", ":4: priority_lane: cannot go with use_tiers"},
    {ROUTE "intake = t", ":2: target: t leads back to this route's intake"},
    {ROUTE "[route b]\nintake = t\ntarget = delayd.a", "messages would circle"},
    {ROUTE "[route b]\nintake = delayd.a\ntarget = t",
     ":4: intake: delayd.a is already the intake"},
    {ROUTE "intake = amq.fanout", "belong to the broker"},
    {ROUTE "intake = delayd.own.x", "are reserved"},
    {"[route a]\ntarget = delayd.own.x", "are reserved"},
    {"[route a]\ntarget = \"caf\xe9\"", "save the file as UTF-8"},
};

START_TEST(the_error_says_where_and_why_and_keeps_secrets)
{
    struct error error;
    ck_assert_ptr_null(try_load(refused[_i][0], &error));
    ck_assert_msg(strstr(error.text, "t.ini:") == error.text, "%s", error.text);
    ck_assert_msg(strstr(error.text, refused[_i][1]), "%s", error.text);
    ck_assert_msg(!strstr(error.text, "secret"), "%s", error.text);
}

START_TEST(only_a_regular_file_is_read)
{
    struct error error;
    ck_assert_int_eq(mkfifo("pipe", 0600), 0);
    ck_assert_ptr_null(config_load("pipe", &error));
    ck_assert_str_eq(error.text, "cannot read pipe: it is not a regular file");
    ck_assert_ptr_null(config_load("absent", &error));
    ck_assert_str_eq(error.text, "cannot read absent: No such file or directory");
}

START_TEST(the_number_of_routes_is_limited)
{
    struct buffer text = {0};
    for (int i = 0; i < MAX_ROUTES; i++)
        buffer_printf(&text, "[route r%d]\ntarget = t\n", i);
    struct config *config = must_load((char *)text.data);
    ck_assert_uint_eq(config->route_count, MAX_ROUTES);
    config_release(config);

    struct error error;
    buffer_printf(&text, ROUTE);
    ck_assert_ptr_null(try_load((char *)text.data, &error));
    ck_assert_str_eq(error.text, "t.ini:1001: more than 500 routes");
    buffer_free(&text);
}

/* Damaged files are read or refused by name; the sanitizers watch the rest. */
START_TEST(damage_is_survived)
{
    static const char sample[] =
        DELAYD "tiers = '2h', 1d ; x\nlisten = [::1]:9\n" AMQP
               "url = amqp://u:p@h:1/v, amqp://g/v\n" POSTGRES "url = postgresql://u:p@h/d\n" RETRY
               "[route b]\ntarget = \"t\"\n";
    static const char marks[] = "\"'\\;#=[],:@/% \n\r\t!\xc3\x01";
    uint64_t seed = 7;
    int accepted = 0;
    for (int round = 0; round < 2000; round++) {
        char *text = xstrdup(sample);
        for (int i = 0; i <= round % 3; i++)
            text[random_below(&seed, sizeof sample - 1)] = marks[random_below(&seed, sizeof marks)];
        struct error error;
        struct config *config = try_load(text, &error);
        ck_assert_msg(config || strstr(error.text, "t.ini:") == error.text, "%s", error.text);
        if (config)
            free(printed(config));
        accepted += config != NULL;
        config_release(config);
        free(text);
    }
    ck_assert_int_gt(accepted, 0);
}

const char *add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, the_error_says_where_and_why_and_keeps_secrets, 0,
                        COUNT_OF(refused));
    tcase_add_test(tests, only_a_regular_file_is_read);
    tcase_add_test(tests, the_number_of_routes_is_limited);
    tcase_add_test(tests, damage_is_survived);
    return "config errors";
}
