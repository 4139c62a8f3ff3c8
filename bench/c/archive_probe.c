/* For bench_archive.py:
 *     archive_probe write FILE COUNT    an archive of COUNT small files
 *     archive_probe find FILE COUNT     the mean seconds to open it and read one of them
 *     archive_probe hash                the bytes that SHA-256 takes in a second */
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "nilas.h"

#define LOOKUPS 500
#define HASH_ROUNDS 100
#define TEXT_SIZE 512

static void describe(long index, char path[TEXT_SIZE], char content[TEXT_SIZE])
{
    (void)snprintf(path, TEXT_SIZE, "packages/%03ld/package-%ld/index.json", index % 997, index);
    (void)snprintf(content, TEXT_SIZE, "{\"name\": \"package-%ld\", \"yanked\": false, \"size\": %ld}\n",
                   index, index * 7919 % 100003);
}

static nilas_status write_files(const char *location, long count, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nilas_archive_writer *writer = NULL;
    char path[TEXT_SIZE];
    char content[TEXT_SIZE];
    NL_CHECK(nilas_archive_writer_new(NULL, location, NULL, &writer, err));
    for (long i = 0; i < count; i++) {
        describe(i, path, content);
        NL_CHECK(nilas_archive_writer_add(writer, NILAS_OPTIONS(nilas_archive_entry, .path = path), err));
        NL_CHECK(nilas_archive_writer_write(writer, content, strlen(content), err));
    }
    NL_CHECK(nilas_archive_writer_finish(writer, NULL, err));
cleanup:
    nilas_archive_writer_free(writer);
    return status;
}

static nilas_status find_files(const char *location, long count, nilas_error *err)
{
    int64_t start_us = nl_now_us();
    for (long i = 0; i < LOOKUPS; i++) {
        nilas_archive *archive = NULL;
        char path[TEXT_SIZE];
        char expected[TEXT_SIZE];
        char found[TEXT_SIZE];
        size_t len = 0;
        describe(i * 15485863 % count, path, expected);
        NL_TRY(nilas_archive_open(NULL, location, &archive, err));
        nilas_status status = nilas_archive_read(archive, path, 0, found, sizeof found, &len, err);
        nilas_archive_close(archive);
        NL_TRY(status);
        if (!nl_view_equal(nl_view_of(found, len), nl_view_str(expected)))
            return nl_fail(err, NILAS_CORRUPT, "%s came back wrong", path);
    }
    printf("%g\n", (double)(nl_now_us() - start_us) / 1e6 / LOOKUPS);
    return NILAS_OK;
}

static void time_hash(void)
{
    static uint8_t bytes[1 << 20];
    int64_t start_us = nl_now_us();
    for (int i = 0; i < HASH_ROUNDS; i++) nl_sha256(bytes, sizeof bytes, bytes);
    printf("%g\n", 1e6 * HASH_ROUNDS * sizeof bytes / (double)(nl_now_us() - start_us));
}

int main(int argc, char **argv)
{
    nilas_error err;
    if (argc != 4) {
        time_hash();
        return 0;
    }
    long count = strtol(argv[3], NULL, 10);
    if ((strcmp(argv[1], "write") == 0 ? write_files : find_files)(argv[2], count, &err) == NILAS_OK)
        return 0;
    (void)fprintf(stderr, "%s\n", err.message);
    return 1;
}
