#include "cli/serve/connection.h"

#include <math.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "cli/common/program.h"
#include "cli/serve/exchange.h"

enum {
    HANGUPS_AT_ONCE = 64
};

void serve_clear_deadline(serve_server *server, serve_connection *connection) {
    if (connection->deadline > 0) {
        TAILQ_REMOVE(&server->awaited, connection, link);
        connection->deadline = 0;
    }
}

/* Every client has the same timeout, so the newest deadline is the latest. */
void serve_set_deadline(serve_server *server, serve_connection *connection) {
    serve_clear_deadline(server, connection);
    connection->deadline = cli_seconds() + (double)server->limits.timeout;
    TAILQ_INSERT_TAIL(&server->awaited, connection, link);
}

double serve_seconds_to_deadline(const serve_server *server) {
    if (TAILQ_EMPTY(&server->awaited)) {
        return INFINITY;
    }
    const double seconds = TAILQ_FIRST(&server->awaited)->deadline - cli_seconds();
    return seconds > 0 ? seconds : 0;
}

void serve_drop_late_clients(serve_server *server) {
    while (serve_seconds_to_deadline(server) == 0) {
        serve_connection *connection = TAILQ_FIRST(&server->awaited);
        serve_clear_deadline(server, connection);
        shutdown(connection->socket, SHUT_RDWR); /* from here on, it is as if the client had left */
    }
}

static serve_connection *open_connection(serve_server *server, struct MHD_Connection *handle) {
    serve_connection *connection = mesh_allocate(1, sizeof *connection);
    if (connection == NULL) {
        return NULL;
    }
    connection->socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct epoll_event event = {.events = EPOLLRDHUP, .data.ptr = connection};
    if (epoll_ctl(server->hangups, EPOLL_CTL_ADD, connection->socket, &event) != 0) {
        free(connection);
        return NULL;
    }
    connection->within_limit = server->metrics.connections < (uint64_t)server->limits.connections;
    server->metrics.connections += connection->within_limit;
    serve_set_deadline(server, connection);
    return connection;
}

void serve_connection_change(void *user, struct MHD_Connection *handle, void **context,
                             enum MHD_ConnectionNotificationCode change) {
    serve_server *server = user;
    serve_connection *connection = *context;
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = open_connection(server, handle);
    } else if (connection != NULL) {
        epoll_ctl(server->hangups, EPOLL_CTL_DEL, connection->socket, NULL);
        server->metrics.connections -= connection->within_limit;
        serve_clear_deadline(server, connection);
        free(connection);
        *context = NULL;
    }
}

serve_connection *serve_connection_of(struct MHD_Connection *handle) {
    return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static bool has_unread_bytes(const serve_connection *connection) {
    int count = 0;
    return ioctl(connection->socket, FIONREAD, &count) == 0 && count > 0;
}

/* A client such as nc closes only its sending half. It still gets any reply that needs no work of the model.
 */
static void take_hangup(const serve_server *server, serve_connection *connection) {
    serve_exchange *exchange = connection->exchange;
    connection->hung_up = true;
    if (exchange != NULL && exchange->submitted && serve_routes[exchange->route].runs_model &&
        exchange->error.http_status == 0) {
        serve_exchange_abandon(exchange);
    } else if ((exchange == NULL || !exchange->responding) && has_unread_bytes(connection)) {
        return; /* the hang-up is reported again once libmicrohttpd has read more */
    }
    epoll_ctl(server->hangups, EPOLL_CTL_DEL, connection->socket, NULL);
    shutdown(connection->socket, SHUT_RD); /* a new epoll event makes libmicrohttpd read the end of input */
}

void serve_take_hangups(const serve_server *server) {
    struct epoll_event events[HANGUPS_AT_ONCE];
    const int count = epoll_wait(server->hangups, events, HANGUPS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        take_hangup(server, events[i].data.ptr);
    }
}
