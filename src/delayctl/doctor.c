/* doctor: runs every check that it can, whichever fail, and gives each finding its remedy. */
#include "delayctl/doctor.h"

#include <stdarg.h>

#include "delayctl/health.h"

enum {
    MOST_SKEW_MS = 500
};

static const char *const verdict_names[VERDICT_COUNT] = {"ok", "note", "warning", "problem"};
static const char *const verdict_labels[VERDICT_COUNT] = {"ok", "note", "WARNING", "PROBLEM"};

void doctor_report(struct doctor *doctor, enum verdict verdict, const char *remedy,
                   const char *format, ...)
{
    struct error finding;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding.text, sizeof finding.text, format, arguments);
    va_end(arguments);
    json_t *text = health_text(finding.text);
    json_t *advice = remedy ? health_text(remedy) : json_null();
    doctor->counts[verdict]++;
    if (!doctor->command->json) {
        printf("%-8s %s%s%s: %s\n", verdict_labels[verdict], doctor->check,
               doctor->route ? " of " : "", doctor->route ? doctor->route : "",
               json_string_value(text));
        if (remedy)
            printf("%-8s -> %s\n", "", json_string_value(advice));
        fflush(stdout);
    }
    json_array_append_new(doctor->findings,
                          json_pack("{ss ss ss? so so}", "verdict", verdict_names[verdict], "check",
                                    doctor->check, "route", doctor->route, "finding", text,
                                    "remedy", advice));
}

void doctor_compare_clock(struct doctor *doctor, const char *whose, int64_t before_ms,
                          int64_t theirs_ms, int64_t after_ms)
{
    bool ahead = theirs_ms > after_ms;
    int64_t skew_ms = ahead ? theirs_ms - after_ms : before_ms - theirs_ms;
    doctor->check = "clock";
    if (skew_ms > MOST_SKEW_MS)
        doctor_report(doctor, VERDICT_WARNING,
                      "run NTP on every machine: a due time is only as right as the clocks",
                      "%s is %s %s this machine", whose, display_span(skew_ms).text,
                      ahead ? "ahead of" : "behind");
    else
        doctor_report(doctor, VERDICT_OK, NULL, "%s agrees with this machine", whose);
}

bool doctor_run(struct command *command, struct error *error)
{
    struct doctor doctor = {.command = command, .findings = allocated(json_array())};
    doctor_check_store(&doctor);
    doctor_check_broker(&doctor);
    doctor_check_bindings(&doctor);
    int64_t problems = doctor.counts[VERDICT_PROBLEM];
    int64_t warnings = doctor.counts[VERDICT_WARNING];
    if (command->json)
        display_json(json_pack("{sI sI sO}", "problems", (json_int_t)problems, "warnings",
                               (json_int_t)warnings, "findings", doctor.findings));
    else
        printf("\n%s, %s.\n", display_many(problems, "problem").text,
               display_many(warnings, "warning").text);
    json_decref(doctor.findings);
    json_decref(doctor.daemon.report);
    return problems == 0 || error_set(error, "%s", "");
}
