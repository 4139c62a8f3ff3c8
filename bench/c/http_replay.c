/* usage: http_replay PORT REPEAT FILE...
 * A client for each FILE sends its NUL-ended requests in turn, REPEAT times, over one loopback connection.
 * One thread drives them all, to leave the cores to the server. Every reply must be 200. Prints their count,
 * the seconds that all took, and the 99th percentile of their seconds. */
#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "io/file.h"

#define READ_BYTES ((size_t)256 << 10)
#define SILENCE_MS 120000

typedef struct client {
    int fd;
    nl_buf requests;
    size_t next; /* An offset into `requests`. */
    long rounds_left;
    int64_t sent_us;
    nl_buf reply;
} client;

/* False when it has none left. */
static bool send_next(client *one)
{
    if (one->next == one->requests.len) {
        if (--one->rounds_left == 0) return false;
        one->next = 0;
    }
    const char *request = (const char *)one->requests.data + one->next;
    size_t len = strlen(request);
    one->next += len + 1;
    one->reply.len = 0;
    one->sent_us = nl_now_us();
    if (write(one->fd, request, len) != (ssize_t)len) err(1, "write");
    return true;
}

static bool reply_is_whole(nl_buf *reply)
{
    static const char LAST_CHUNK[] = "\r\n0\r\n\r\n", LENGTH[] = "\r\ncontent-length:";
    char *text = (char *)nl_buf_cstr(reply), *blank = strstr(text, "\r\n\r\n");
    if (!blank) return false;
    *blank = '\0';
    const char *length = strcasestr(text, LENGTH);
    *blank = '\r';
    if (length) return reply->len >= (size_t)(blank + 4 - text) + strtoul(length + strlen(LENGTH), NULL, 10);
    return strcmp(text + reply->len - strlen(LAST_CHUNK), LAST_CHUNK) == 0;
}

static bool receive(client *one)
{
    if (!nl_buf_reserve(&one->reply, READ_BYTES)) errx(1, "out of memory");
    ssize_t len = read(one->fd, one->reply.data + one->reply.len, READ_BYTES);
    if (len <= 0) errx(1, "the server closed a connection");
    one->reply.len += (size_t)len;
    return reply_is_whole(&one->reply);
}

static void open_client(client *one, const char *file, long port, int poller)
{
    const struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    nl_ctx ctx;
    nilas_error error;
    nl_ctx_init(&ctx);
    if (nl_file_load(&ctx, file, INT32_MAX, &one->requests, &error) != NILAS_OK) errx(1, "%s", error.message);
    one->fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(one->fd, (const struct sockaddr *)&address, sizeof address) != 0 ||
        epoll_ctl(poller, EPOLL_CTL_ADD, one->fd, &(struct epoll_event){EPOLLIN, {.ptr = one}}) != 0)
        err(1, "connect");
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

int main(int argc, char **argv)
{
    if (argc < 4) errx(2, "usage: http_replay PORT REPEAT FILE...");
    int active = argc - 3, poller = epoll_create1(0);
    client *clients = calloc((size_t)active, sizeof *clients);
    NL_VEC(int64_t) times_us = {0};
    if (!clients) errx(1, "out of memory");
    for (int i = 0; i < active; i++) {
        open_client(&clients[i], argv[i + 3], strtol(argv[1], NULL, 10), poller);
        clients[i].rounds_left = strtol(argv[2], NULL, 10);
    }

    int64_t start_us = nl_now_us();
    for (int i = 0; i < active; i++) send_next(&clients[i]);
    while (active) {
        struct epoll_event events[64];
        int count = epoll_wait(poller, events, NL_COUNT(events), SILENCE_MS);
        if (count <= 0) errx(1, "the server does not answer");
        for (int i = 0; i < count; i++) {
            client *one = events[i].data.ptr;
            if (!receive(one)) continue;
            if (!NL_VEC_PUSH(&times_us, nl_now_us() - one->sent_us)) errx(1, "out of memory");
            if (memcmp(one->reply.data, "HTTP/1.1 200", 12) != 0) errx(1, "%.1000s", one->reply.data);
            if (send_next(one)) continue;
            close(one->fd);
            active--;
        }
    }
    double seconds = (double)(nl_now_us() - start_us) / 1e6;
    qsort(times_us.items, times_us.len, sizeof *times_us.items, compare_times);
    size_t p99 = times_us.len * 99 / 100;
    printf("%zu %f %f\n", times_us.len, seconds, (double)times_us.items[p99] / 1e6);
    return 0;
}
