#include "amqp/dial.h"

#include <errno.h>
#include <event2/bufferevent_ssl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include "runtime/config.h"
#include "runtime/worker.h"

struct dial {
    struct event_base *base;
    struct config *config;
    const struct node_config *node;
    unsigned turn;
    dial_done *done;
    void *owner;
    int socket;
    SSL *tls;
    struct error error;
};

static const char *tls_reason(unsigned long code)
{
    const char *reason = ERR_GET_LIB(code) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(code))
                                                          : ERR_reason_error_string(code);
    return reason ? reason : "unknown error";
}

static bool load_files(SSL_CTX *context, const struct amqp_config *amqp, struct error *error)
{
    const char *file = NULL;
    if (!amqp->ca_file)
        SSL_CTX_set_default_verify_paths(context);
    if (amqp->ca_file && !SSL_CTX_load_verify_locations(context, amqp->ca_file, NULL))
        file = amqp->ca_file;
    else if (amqp->cert_file && !SSL_CTX_use_certificate_chain_file(context, amqp->cert_file))
        file = amqp->cert_file;
    else if (amqp->key_file &&
             !SSL_CTX_use_PrivateKey_file(context, amqp->key_file, SSL_FILETYPE_PEM))
        file = amqp->key_file;
    return !file || error_set(error, "cannot use %s: %s", file, tls_reason(ERR_get_error()));
}

/* The files are read for each connection, so renewed certificates need no reload. */
static bool prepare_tls(struct dial *dial)
{
    SSL_CTX *context = allocated(SSL_CTX_new(TLS_client_method()));
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    /* An encrypted key must fail, not ask at the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (load_files(context, &dial->config->amqp, &dial->error)) {
        const char *host = dial->node->host;
        dial->tls = allocated(SSL_new(context));
        if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(dial->tls), host)) {
            SSL_set1_host(dial->tls, host);
            SSL_set_tlsext_host_name(dial->tls, host);
        }
    }
    SSL_CTX_free(context);
    return dial->tls != NULL;
}

static void start_connecting(struct dial *dial, const struct addrinfo *address)
{
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor >= 0 &&
        setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
        (connect(descriptor, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS)) {
        dial->socket = descriptor;
        return;
    }
    error_format(&dial->error, "%s", strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
}

static void work(void *task)
{
    struct dial *dial = task;
    if (dial->node->tls && !prepare_tls(dial))
        return;
    char port[16];
    snprintf(port, sizeof port, "%d", dial->node->port);
    struct addrinfo *addresses;
    int status = getaddrinfo(dial->node->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                             &addresses);
    if (status != 0) {
        error_format(&dial->error, "cannot resolve the name: %s", gai_strerror(status));
        return;
    }
    unsigned count = 1;
    for (const struct addrinfo *address = addresses; address->ai_next; address = address->ai_next)
        count++;
    const struct addrinfo *chosen = addresses;
    for (unsigned skipped = 0; skipped < dial->turn % count && chosen->ai_next; skipped++)
        chosen = chosen->ai_next;
    start_connecting(dial, chosen);
    freeaddrinfo(addresses);
}

static void finish(void *task)
{
    struct dial *dial = task;
    struct bufferevent *stream = NULL;
    if (!dial->done || dial->socket < 0) {
        SSL_free(dial->tls);
        if (dial->socket >= 0)
            close(dial->socket);
    } else if (dial->tls) {
        stream = allocated(bufferevent_openssl_socket_new(dial->base, dial->socket, dial->tls,
                                                          BUFFEREVENT_SSL_CONNECTING,
                                                          BEV_OPT_CLOSE_ON_FREE));
    } else {
        stream = allocated(bufferevent_socket_new(dial->base, dial->socket, BEV_OPT_CLOSE_ON_FREE));
    }
    if (dial->done)
        dial->done(dial->owner, stream, &dial->error);
    config_release(dial->config);
    free(dial);
}

struct dial *dial_start(struct event_base *base, struct config *config,
                        const struct node_config *node, unsigned turn, dial_done *done, void *owner)
{
    struct dial *dial = xmalloc(sizeof *dial);
    *dial = (struct dial){.base = base,
                          .config = config_retain(config),
                          .node = node,
                          .turn = turn,
                          .done = done,
                          .owner = owner,
                          .socket = -1};
    worker_start(base, work, finish, dial);
    return dial;
}

void dial_abandon(struct dial *dial)
{
    dial->done = NULL;
}

void dial_explain(struct bufferevent *stream, short what, struct error *error)
{
    int cause = errno;
    SSL *tls = bufferevent_openssl_get_ssl(stream);
    unsigned long code = tls ? bufferevent_get_openssl_error(stream) : 0;
    if (tls && SSL_get_verify_result(tls) != X509_V_OK)
        error_format(error, "its TLS certificate is not accepted: %s",
                     X509_verify_cert_error_string(SSL_get_verify_result(tls)));
    else if (ERR_GET_LIB(code))
        error_format(error, "TLS failed: %s", tls_reason(code));
    else if (what & BEV_EVENT_EOF || cause == 0)
        error_format(error, "the broker hung up");
    else
        error_format(error, "%s", strerror(cause));
}
