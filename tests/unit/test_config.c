/* Files that are accepted, and what they mean. */
#include <sys/stat.h>

#include "config_support.h"
#include "core/units.h"
#include "support.h"

START_TEST(every_setting_has_a_default)
{
    struct config *config = must_load("[delayd]");
    ck_assert_str_eq(config->name, "delayd");
    ck_assert_uint_eq(config->tiers.count, 2);
    ck_assert_int_eq(config->tiers.ms[1], DAY_MS);
    ck_assert_int_eq(config->sprint_memory_bytes, 67108864);
    ck_assert_int_eq(config->log_level, LOG_LEVEL_INFO);
    ck_assert_str_eq(config->amqp.nodes[0].label, "127.0.0.1:5672");
    ck_assert_int_eq(config->plugin.capacity, 100000);
    ck_assert_uint_eq(config->route_count, 0);
    config_release(config);
}

static const char clean[] = "[delayd]\nname = shop\ntiers = 90m, 1d\nlog_format = json\n"
                            "[route orders]\ntarget = Orders\nplugin = yes\n"
                            "[plugin]\ncapacity = 0\n";

static const char *const typed[] = {
    "\xef\xbb\xbf[delayd]\r\nname = shop\r\ntiers = 90m, 1d\r\nlog_format = json\r\n"
    "[route orders]\r\ntarget = Orders\r\nplugin = yes\r\n[plugin]\r\ncapacity = 0",

    "[DELAYD]\nName=SHOP\nTIERS=1D,90M\nLog_Format=JSON\n"
    "[Route Orders]\nTARGET=Orders\nPlugin=True\n[Plugin]\nCapacity=0\n",

    "  ; a comment = with a sign\n  [ delayd ] # it's here\n\tname\t=\t'shop' ; it's \"ours\"\n"
    "    tiers = \"1.5 hours\", '1 day', \n  # more\n \n  log_format = \"json\"#why\n"
    "[route   \"orders\"];x\n target = \"Orders\" # [x]\n plugin = on\n rate =;none\n"
    " max_lateness = none\n[plugin]\n capacity = 0 ; caf\xe9\n",

    "[delayd]\rname = shop\rtiers = \"1h30m, 24h\"\rlog_format = json\r"
    "[route orders]\rtarget = Orders\rplugin = 1\rintake =\r[plugin]\rcapacity = 0\r[amqp]\r",
};

START_TEST(the_way_of_typing_makes_no_difference)
{
    struct config *expected = must_load(clean);
    struct config *config = must_load(typed[_i]);
    ck_assert_str_eq(config->routes[0].intake, "shop.orders");
    ck_assert_str_eq(config->routes[0].target, "Orders");
    char *texts[] = {printed(expected), printed(config)};
    ck_assert_str_eq(texts[0], texts[1]);
    free(texts[0]);
    free(texts[1]);
    config_release(expected);
    config_release(config);
}

static const struct {
    const char *url, *user, *password, *label, *vhost;
} urls[] = {
    {"amqp://app:se;cr#et@Rabbit ; why", "app", "se;cr#et", "rabbit:5672", "/"},
    {"AMQPS://app:se,c@r:[e]?t@rabbit/Shop", "app", "se,c@r:[e]?t", "rabbit:5671", "Shop"},
    {"\"amqp://app:se ;cret@rabbit:1/\" # why", "app", "se ;cret", "rabbit:1", "/"},
    {"amqp://app:se'cret%2f%25@[::1]:2/a%40b ; it's", "app", "se'cret/%", "[::1]:2", "a@b"},
    {"amqp://rabbit", "guest", "guest", "rabbit:5672", "/"},
};

START_TEST(broker_urls_keep_their_passwords_and_never_print_them)
{
    char *text = xasprintf("[amqp]\nurl = %s\n", urls[_i].url);
    struct config *config = must_load(text);
    const struct node_config *node = &config->amqp.nodes[0];
    ck_assert_uint_eq(config->amqp.node_count, 1);
    ck_assert_str_eq(node->user, urls[_i].user);
    ck_assert_str_eq(node->password, urls[_i].password);
    ck_assert_str_eq(node->label, urls[_i].label);
    ck_assert_str_eq(node->vhost, urls[_i].vhost);
    ck_assert(node->names_user == (strcmp(urls[_i].user, "guest") != 0));
    ck_assert(node->tls == (node->port == 5671));
    char *shown = printed(config);
    ck_assert_ptr_null(strstr(shown, ":se"));
    free(shown);
    free(text);
    config_release(config);
}

static const char *const postgres_urls[][2] = {
    {"postgresql://app:se;cr#et@db/shop", "url = user=app password=*** dbname=shop host=db\n"},
    {"postgresql://db/shop?password=secret", "url = password=*** dbname=shop host=db\n"},
    {"host=db password='se\\' #cret' dbname='a b' ; why",
     "url = password=*** dbname='a b' host=db\n"},
    {"sslpassword=secret", "url = sslpassword=***\n"},
    {"postgresql://app@db:5/shop?user=a@b", "url = postgresql://app@db:5/shop?user=a@b\n"},
};

START_TEST(postgres_passwords_are_masked)
{
    char *text = xasprintf("[postgres]\nurl = %s\n", postgres_urls[_i][0]);
    struct config *config = must_load(text);
    char *shown = printed(config);
    ck_assert_msg(strstr(shown, postgres_urls[_i][1]), "%s", shown);
    free(shown);
    free(text);
    config_release(config);
}

START_TEST(password_files_are_found_beside_the_configuration)
{
    ck_assert_int_eq(mkdir("etc", 0700), 0);
    write_text("etc/broker", " b;r#oker \r\n");
    write_text("etc/store", "store");
    write_text("etc/d.ini", "[amqp]\nurl = amqp://app:old@a, 'amqp://app@b'\n"
                            "password_file = broker\n[postgres]\npassword_file = store\n");
    struct error error = {""};
    struct config *config = config_load("etc/d.ini", &error);
    ck_assert_msg(config, "%s", error.text);
    ck_assert_str_eq(config->amqp.nodes[0].password, " b;r#oker ");
    ck_assert_str_eq(config->amqp.nodes[1].password, " b;r#oker ");
    ck_assert_str_eq(config->postgres.password, "store");
    config_release(config);
}

START_TEST(the_environment_wins)
{
    setenv("DELAYD_AMQP_URL", "amqp://a/v,amqp://b/v", 1);
    setenv("DELAYD_POSTGRES_URL", "dbname=other", 1);
    setenv("DELAYD_LISTEN", "", 1);
    struct config *config = must_load("[delayd]\nlisten = [::1]:1\n[amqp]\nurl = amqp://c\n");
    ck_assert_uint_eq(config->amqp.node_count, 2);
    ck_assert_str_eq(config->amqp.nodes[1].host, "b");
    ck_assert_str_eq(config->postgres.url, "dbname=other");
    ck_assert_ptr_null(config->listen);
    config_release(config);

    struct error error;
    setenv("DELAYD_LISTEN", "9672", 1);
    ck_assert_ptr_null(try_load("[delayd]", &error));
    ck_assert_ptr_eq(strstr(error.text, "DELAYD_LISTEN: \"9672\" is not"), error.text);
}

START_TEST(what_is_printed_reads_back)
{
    struct config *first =
        must_load("[delayd]\ntiers =\nlisten = off\n[amqp]\nurl = 'amqp://a/v;1', amqp://b/v;1\n"
                  "[route a]\ntarget = 'x #1'\nrate = 5\nmerge = 9\nmerge_window = "
                  "1s\npriority_lane = 100ms\n"
                  "[route b]\nbackoff = 5s, 1s, 5s\nreturn_to = 'my work', \"a,b\", none\n");
    char *text = printed(first);
    struct config *second = must_load(text);
    char *again = printed(second);
    ck_assert_str_eq(text, again);
    ck_assert_str_eq(second->routes[0].target, "x #1");
    ck_assert_int_eq(second->routes[1].backoff.ms[1], 1000);
    ck_assert_uint_eq(second->routes[1].return_to.count, 3);
    ck_assert_str_eq(second->routes[1].return_to.items[1], "a,b");
    free(text);
    free(again);
    config_release(first);
    config_release(second);
}

START_TEST(a_reload_keeps_what_needs_a_restart)
{
    struct config *running = must_load("[amqp]\nurl = amqp://a/one\n");
    struct config *next = must_load("[delayd]\nname = new\nlisten =\nscan_interval = 1s\n"
                                    "[amqp]\nurl = amqp://b/two, amqp://c/two\n"
                                    "[route r]\ntarget = t\n[route s]\nintake = i\ntarget = t\n");
    struct error error;
    ck_assert(!config_same_servers(running, next));
    ck_assert(!config_keep_fixed(next, running, &error));
    ck_assert_str_eq(error.text, "a restart is needed to change name, listen, the vhost");
    ck_assert_str_eq(next->name, "delayd");
    ck_assert_str_eq(next->listen, "127.0.0.1:9672");
    ck_assert_str_eq(config_route(next, "r")->intake, "delayd.r");
    ck_assert_str_eq(config_route(next, "s")->intake, "i");
    ck_assert_int_eq(next->scan_interval_ms, 1000);
    ck_assert(config_same_servers(running, next));
    ck_assert(config_keep_fixed(next, running, &error));
    config_release(running);
    config_release(next);
}

START_TEST(a_new_password_in_the_same_file_means_new_connections)
{
    const char *text = _i ? "[amqp]\npassword_file = p\n" : "[postgres]\npassword_file = p\n";
    write_text("p", "old\n");
    struct config *first = must_load(text);
    struct config *same = must_load(text);
    write_text("p", "new\n");
    struct config *changed = must_load(text);
    ck_assert(config_same_servers(first, same));
    ck_assert(!config_same_servers(first, changed));
    config_release(first);
    config_release(same);
    config_release(changed);
}

const char *add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, every_setting_has_a_default);
    tcase_add_loop_test(tests, the_way_of_typing_makes_no_difference, 0, COUNT_OF(typed));
    tcase_add_loop_test(tests, broker_urls_keep_their_passwords_and_never_print_them, 0,
                        COUNT_OF(urls));
    tcase_add_loop_test(tests, postgres_passwords_are_masked, 0, COUNT_OF(postgres_urls));
    tcase_add_test(tests, password_files_are_found_beside_the_configuration);
    tcase_add_test(tests, the_environment_wins);
    tcase_add_test(tests, what_is_printed_reads_back);
    tcase_add_test(tests, a_reload_keeps_what_needs_a_restart);
    tcase_add_loop_test(tests, a_new_password_in_the_same_file_means_new_connections, 0, 2);
    return "config";
}
