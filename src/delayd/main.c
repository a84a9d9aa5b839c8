#include <getopt.h>
#include <sysexits.h>

#include "core/bytes.h"
#include "delayd/daemon.h"
#include "runtime/config.h"
#include "runtime/log.h"

static const char usage[] =
    "Usage: delayd [-c FILE] [--check | --print-config]\n"
    "\n"
    "Delays RabbitMQ messages. Runs in the foreground.\n"
    "\n"
    "  -c, --config FILE  the configuration (default " DELAYD_CONFIG_PATH ")\n"
    "      --check        validate the configuration and exit\n"
    "      --print-config show the settings in force, with passwords masked, and exit\n"
    "  -V, --version      show the version and exit\n"
    "  -h, --help         show this and exit\n"
    "\n"
    "SIGHUP reloads, SIGUSR1 scans, SIGTERM and SIGINT drain and stop.\n";

static const struct option options[] = {
    {"config", required_argument, NULL, 'c'}, {"check", no_argument, NULL, 'k'},
    {"print-config", no_argument, NULL, 'p'}, {"version", no_argument, NULL, 'V'},
    {"help", no_argument, NULL, 'h'},         {0}};

static int refuse_usage(void)
{
    fputs("Try 'delayd --help'.\n", stderr);
    return EX_USAGE;
}

static int finish_printing(void)
{
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    const char *path = DELAYD_CONFIG_PATH;
    int mode = 0;
    for (int option; (option = getopt_long(argc, argv, "c:Vh", options, NULL)) != -1;) {
        if (option == '?')
            return refuse_usage();
        if (option == 'h' || option == 'V') {
            fputs(option == 'h' ? usage : "delayd " DELAYD_VERSION "\n", stdout);
            return finish_printing();
        }
        if (option == 'c')
            path = optarg;
        else
            mode = option;
    }
    if (optind < argc) {
        fprintf(stderr, "delayd: unexpected argument '%s'; a file is named with -c\n",
                bytes_printable(bytes_of(argv[optind])).text);
        return refuse_usage();
    }

    struct error error;
    struct config *config = config_load(path, &error);
    if (!config) {
        log_error("%s", error.text);
        return EX_CONFIG;
    }
    if (!mode)
        return daemon_run(path, config);
    if (mode == 'p')
        config_print(config, stdout);
    else
        printf("%s is valid, with %zu route%s\n", path, config->route_count,
               config->route_count == 1 ? "" : "s");
    config_release(config);
    return finish_printing();
}
