/* Each connection serves one request from memory. libevent limits a request's size, but neither
 * how many connections there are nor how long one may trickle, so each is given a seat: it is cut
 * off when its time is up, or when the seats have gone round and a newer one needs its place. */
#include "runtime/http.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <strings.h>

enum {
    SEATS = 64,
    SEAT_SECONDS = 10,
    MAX_REQUEST_BYTES = 8192
};

struct seat {
    struct bufferevent *socket; /* a reference of our own; NULL if the seat is free */
    struct event *deadline;
};

struct http {
    struct evhttp *server;
    const struct metrics *metrics;
    struct seat seats[SEATS];
    size_t next_seat;
};

struct endpoint {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address;
    int size;
};

static bool parse_address(const char *text, struct endpoint *endpoint, struct error *error)
{
    static const char localhost[] = "localhost:";
    char *numeric = strncasecmp(text, localhost, strlen(localhost)) == 0
                        ? xasprintf("127.0.0.1:%s", text + strlen(localhost))
                        : xstrdup(text);
    *endpoint = (struct endpoint){.size = sizeof endpoint->address};
    bool parsed = evutil_parse_sockaddr_port(numeric, &endpoint->address.any, &endpoint->size) == 0;
    free(numeric);

    /* libevent takes an address with no port, and ignores whatever follows a port's digits. */
    const char *colon = strrchr(text, ':');
    in_port_t port = endpoint->address.any.sa_family == AF_INET6 ? endpoint->address.v6.sin6_port
                                                                 : endpoint->address.v4.sin_port;
    if (!parsed || !port || !colon || colon[1 + strspn(colon + 1, "0123456789")])
        return error_set(error, "\"%s\" is not an IP address and a port, such as 127.0.0.1:9672",
                         bytes_printable(bytes_of(text)).text);
    return true;
}

bool http_check_address(const char *address, struct error *error)
{
    struct endpoint endpoint;
    return parse_address(address, &endpoint, error);
}

static void vacate(struct seat *seat)
{
    if (!seat->socket)
        return;
    /* If the server is still using the socket, this makes it let go. */
    bufferevent_trigger_event(seat->socket, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
    bufferevent_decref(seat->socket);
    seat->socket = NULL;
    event_del(seat->deadline);
}

static void on_deadline(evutil_socket_t unused, short what, void *seat)
{
    (void)unused;
    (void)what;
    vacate(seat);
}

static struct bufferevent *on_connection(struct event_base *base, void *context)
{
    struct http *http = context;
    struct seat *seat = &http->seats[http->next_seat++ % SEATS];
    vacate(seat);
    seat->socket = allocated(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_incref(seat->socket);
    bufferevent_setwatermark(seat->socket, EV_READ, 0, (size_t)2 * MAX_REQUEST_BYTES);
    event_add(seat->deadline, &(struct timeval){.tv_sec = SEAT_SECONDS});
    return seat->socket;
}

/* Fills in the body, and the type if that is not plain text. Returns the status code. */
static int answer(const struct metrics *metrics, const char *path, struct buffer *body,
                  const char **type)
{
    if (strcmp(path, "/metrics") == 0) {
        *type = "text/plain; version=0.0.4; charset=utf-8";
        metrics_render(metrics, body);
    } else if (strcmp(path, "/status") == 0) {
        json_t *status = metrics_status(metrics);
        char *text = allocated(json_dumps(status, JSON_INDENT(2)));
        *type = "application/json";
        buffer_printf(body, "%s\n", text);
        free(text);
        json_decref(status);
    } else if (strcmp(path, "/healthz") == 0) {
        buffer_printf(body, "ok\n");
    } else if (strcmp(path, "/readyz") == 0) {
        const char *cause = metrics_unready(metrics);
        buffer_printf(body, "%s\n", cause ? cause : role_name(metrics->role));
        return cause ? HTTP_SERVUNAVAIL : HTTP_OK;
    } else {
        buffer_printf(body, "not found: try /metrics, /status, /healthz or /readyz\n");
        return HTTP_NOTFOUND;
    }
    return HTTP_OK;
}

static void on_request(struct evhttp_request *request, void *context)
{
    const struct http *http = context;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const char *type = "text/plain; charset=utf-8";
    struct buffer body = {0};
    int code = answer(http->metrics, path ? path : "", &body, &type);

    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "Connection", "close");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.size);
    evhttp_send_reply(request, code, NULL, NULL);
    buffer_free(&body);
}

struct http *http_listen(struct event_base *base, const char *address,
                         const struct metrics *metrics, struct error *error)
{
    struct endpoint endpoint;
    if (!parse_address(address, &endpoint, error))
        return NULL;
    struct evconnlistener *listener = evconnlistener_new_bind(
        base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, SEATS,
        &endpoint.address.any, endpoint.size);
    if (!listener) {
        error_format(error, "cannot listen on %s: %s", address, strerror(errno));
        return NULL;
    }

    struct http *http = xcalloc(1, sizeof *http);
    http->metrics = metrics;
    for (struct seat *seat = http->seats; seat < http->seats + SEATS; seat++)
        seat->deadline = allocated(evtimer_new(base, on_deadline, seat));
    http->server = allocated(evhttp_new(base));
    evhttp_set_allowed_methods(http->server, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(http->server, MAX_REQUEST_BYTES);
    evhttp_set_max_body_size(http->server, 0);
    evhttp_set_bevcb(http->server, on_connection, http);
    evhttp_set_gencb(http->server, on_request, http);
    allocated(evhttp_bind_listener(http->server, listener));
    return http;
}

void http_close(struct http *http)
{
    if (!http)
        return;
    evhttp_free(http->server);
    for (struct seat *seat = http->seats; seat < http->seats + SEATS; seat++) {
        vacate(seat);
        event_free(seat->deadline);
    }
    free(http);
}
