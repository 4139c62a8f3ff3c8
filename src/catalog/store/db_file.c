#include "catalog/store/db_file.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "catalog/postgres/store.h"

/* Address space, not disk. Less is taken where the process may not have this much. */
#define MAP_BYTES_MAX ((size_t)1 << 37)
#define MAP_BYTES_MIN ((size_t)1 << 26)
#define MAX_READERS 1024
/* Disk space past the end of the file, in which gc can work when there is no other. */
#define RESERVE_BYTES ((off_t)128 << 10)

/* The bytes that are locked. Each stamp has many, so that the pins of one process do not merge. */
#define WRITER_BYTE 0
#define PIN_BITS 24
#define SAFE_COMMITS 2
#define PIN_PATIENCE_MS 5000
#define PIN_POLL_US 200
#define CHECK_LIFE_MS 100
#define META_ATTEMPTS 1000

/* LMDB's locks belong to the process, so closing a second handle on one file would drop the first's. */
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static nl_db *registry;
static atomic_uint fork_count;

static void lock_registry(void)
{
    pthread_mutex_lock(&registry_lock);
}

static void unlock_registry(void)
{
    pthread_mutex_unlock(&registry_lock);
}

static void close_descriptors(nl_db *db)
{
    if (db->fd >= 0) close(db->fd);
    if (db->writer_fd >= 0) close(db->writer_fd);
    db->fd = db->writer_fd = -1;
}

/* A child's copies of the descriptors would keep the locks of a parent that was killed. */
static void enter_child(void)
{
    fork_count++;
    for (nl_db *db = registry; db; db = db->next) close_descriptors(db);
    unlock_registry();
}

static void watch_forks(void)
{
    pthread_atfork(lock_registry, unlock_registry, enter_child);
}

unsigned nl_db_fork_count(void)
{
    return atomic_load_explicit(&fork_count, memory_order_relaxed);
}

void nl_db_error_damaged(const nl_db *db, nilas_error *err, const char *format, ...)
{
    char what[300];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    nl_error_set(err, NILAS_CORRUPT, "%s is damaged: %s; " NL_RECOVERY_ADVICE, db->path, what);
}

static nilas_status damaged(const nl_db *db, const char *what, nilas_error *err)
{
    nl_db_error_damaged(db, err, "%s", what);
    return NILAS_CORRUPT;
}

nilas_status nl_db_check_code(const nl_db *db, int code, nilas_error *err)
{
    switch (code) {
    case 0: return NILAS_OK;
    case ENOMEM: return nl_no_memory(err);
    case MDB_INVALID:
    case MDB_CORRUPTED:
    case MDB_PAGE_NOTFOUND:
    case MDB_CURSOR_FULL:
    case MDB_INCOMPATIBLE:
    case MDB_VERSION_MISMATCH: return damaged(db, mdb_strerror(code), err);
    case MDB_PANIC:
        return nl_fail(err, NILAS_IO, "%s: %s in an earlier commit; open the warehouse again", db->path,
                       mdb_strerror(db->last_failure));
    case MDB_MAP_FULL:
    case MDB_MAP_RESIZED:
        return nl_fail(err, NILAS_IO,
                       "%s has outgrown this process's address space; raise `ulimit -v`, or run " NL_COMMAND(
                           "gc", "gc()"),
                       db->path);
    default: return nl_fail(err, NILAS_IO, "%s: %s", db->path, mdb_strerror(code));
    }
}

static nilas_status replaced(const nl_db *db, nilas_error *err)
{
    return nl_fail(err, NILAS_IO,
                   "%s or its lock table was removed or replaced while in use; open the warehouse again",
                   db->path);
}

static bool is_own_file(const nl_db *db, int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && file.st_dev == db->device && file.st_ino == db->inode;
}

/* Before LMDB sees them. A commit may be half way through writing one, but not for long. */
static nilas_status check_start(nl_db *db, nilas_error *err)
{
    const char *wrong = NULL;
    for (int attempt = 0; attempt < 3; attempt++) {
        uint8_t meta[NL_META_BYTES];
        nl_pages pages = {0};
        struct stat file;
        wrong = NULL;
        db->page_bytes = 0;
        for (off_t i = 0; !wrong && i < NL_META_PAGES; i++) {
            ssize_t got = pread(db->fd, meta, sizeof meta, i * (off_t)db->page_bytes);
            if (got < 0 || fstat(db->fd, &file) != 0) return nl_fail_errno(err, "%s", db->path);
            wrong = got == sizeof meta ? nl_pages_decode(meta, &pages) : "it is empty, or cut short";
            if (!wrong && i && pages.page_bytes != db->page_bytes) wrong = "its first two pages disagree";
            db->page_bytes = pages.page_bytes;
            /* Pages at the end that were freed in the commit that made them are never written, and a crash
             * can come before nl_db_reserve_room() adds them. */
            uint64_t needed = pages.used * pages.page_bytes;
            if (!wrong && (uint64_t)file.st_size < needed - needed / 16) wrong = "it is cut short";
        }
        if (!wrong) return NILAS_OK;
    }
    return damaged(db, wrong, err);
}

static int open_env(nl_db *db)
{
    MDB_env *env = NULL;
    int code = mdb_env_create(&env);
    if (!code) code = mdb_env_set_mapsize(env, db->map_bytes);
    if (!code) code = mdb_env_set_maxreaders(env, MAX_READERS);
    if (!code) code = mdb_env_open(env, db->path, MDB_NOSUBDIR | MDB_NOTLS, 0666);
    /* Frees the slots of readers that were killed. */
    if (!code) code = mdb_reader_check(env, NULL);
    if (code)
        mdb_env_close(env);
    else
        db->env = env;
    return code;
}

static int find_own_pid(const char *line, void *found)
{
    *(bool *)found |= strtol(line, NULL, 10) == getpid();
    return 0;
}

/* A reader that was killed leaves its slot, which keeps pages from reuse. LMDB frees it by its pid, and so
 * never if we have that pid now, as a restarted container does. But closing frees those, once we have read
 * under it. */
static int drop_inherited_slots(nl_db *db)
{
    MDB_txn *txn = NULL;
    bool found = false;
    (void)mdb_reader_list(db->env, find_own_pid, &found);
    if (!found || mdb_txn_begin(db->env, NULL, MDB_RDONLY, &txn) != 0) return 0;
    mdb_txn_abort(txn);
    mdb_env_close(db->env);
    db->env = NULL;
    return open_env(db);
}

static bool means_read_only(int code)
{
    return code == EACCES || code == EROFS || code == EPERM;
}

static int open_maps(nl_db *db)
{
    void *map = mmap(NULL, db->map_bytes, PROT_READ, MAP_SHARED, db->fd, 0);
    if (map == MAP_FAILED) return errno;
    /* A child needs its own anyway, and this one would keep our pins as a descriptor does. */
    (void)madvise(map, db->map_bytes, MADV_DONTFORK);
    int code = db->writer_fd >= 0 ? open_env(db) : 0;
    if (db->env) code = drop_inherited_slots(db);
    if (!code || means_read_only(code)) {
        db->map = db->own_map = map;
        return 0;
    }
    munmap(map, db->map_bytes);
    return code;
}

static void detach(nl_db *db)
{
    if (db->env) mdb_env_close(db->env);
    if (db->own_map) munmap((void *)db->own_map, db->map_bytes);
    close_descriptors(db);
}

/* Under the registry's lock. A parent's environment is left alone: closing it would drop our own locks. */
static nilas_status attach(nl_db *db, bool is_new, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    int fd = -1;
    db->env = NULL;
    db->map = db->own_map = NULL;
    db->fd = open(db->path, O_RDONLY | O_CLOEXEC);
    db->writer_fd = db->fd < 0 ? -1 : open(db->path, O_WRONLY | O_CLOEXEC);
    if (db->fd < 0 || (db->writer_fd < 0 && !means_read_only(errno)))
        NL_CHECK(nl_fail_errno(err, "%s", db->path));
    if (!is_new) NL_CHECK(check_start(db, err));
    db->map_bytes = MAP_BYTES_MAX;
    int code = open_maps(db);
    while ((code == ENOMEM || code == EINVAL) && db->map_bytes > MAP_BYTES_MIN) {
        db->map_bytes /= 2;
        code = open_maps(db);
    }
    NL_CHECK(nl_db_check_code(db, code, err));
    if (is_new) NL_CHECK(check_start(db, err));
    if (db->env && mdb_env_get_fd(db->env, &fd) == 0) (void)fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (!is_own_file(db, db->fd) || (db->env && !is_own_file(db, fd))) NL_CHECK(replaced(db, err));
    pthread_mutex_init(&db->writer, NULL);
    db->opened_at_fork = fork_count;
cleanup:
    if (status != NILAS_OK) detach(db);
    return status;
}

static nilas_status attach_if_forked(nl_db *db, nilas_error *err)
{
    if (db->opened_at_fork == nl_db_fork_count()) return NILAS_OK;
    lock_registry();
    nilas_status status = db->opened_at_fork == fork_count ? NILAS_OK : attach(db, false, err);
    unlock_registry();
    return status;
}

static nilas_status open_locked(const char *path, bool create, nl_db **out, nilas_error *err)
{
    struct stat file = {0};
    if (create) {
        int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd < 0) return nl_fail_errno(err, "%s", path);
        close(fd);
    }
    if (stat(path, &file) != 0) return nl_fail_errno(err, "%s", path);
    nl_db *db = registry;
    while (db && (db->device != file.st_dev || db->inode != file.st_ino)) db = db->next;
    if (!db) {
        db = calloc(1, sizeof *db + strlen(path) + 1);
        NL_TRY_ALLOC(db);
        db->path = memcpy(db + 1, path, strlen(path) + 1);
        db->device = file.st_dev;
        db->inode = file.st_ino;
        nilas_status status = attach(db, create, err);
        if (status != NILAS_OK) {
            free(db);
            return status;
        }
        db->next = registry;
        registry = db;
    }
    db->users++;
    *out = db;
    return NILAS_OK;
}

static nilas_status open_shared(const char *url, bool create, nl_db **out, nilas_error *err)
{
    nl_db *db = calloc(1, sizeof *db);
    NL_TRY_ALLOC(db);
    nilas_status status = nl_pg_open(url, create, &db->shared, err);
    if (status != NILAS_OK) {
        free(db);
        return status;
    }
    db->path = (char *)nl_pg_name(db->shared);
    *out = db;
    return NILAS_OK;
}

nilas_status nl_db_open(const char *path, bool create, nl_db **out, nilas_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    if (nl_is_postgres_url(path)) return open_shared(path, create, out, err);
    lock_registry();
    nilas_status status = open_locked(path, create, out, err);
    unlock_registry();
    return status;
}

void nl_db_close(nl_db *db)
{
    if (!db) return;
    if (db->shared) {
        nl_pg_close(db->shared);
        free(db);
        return;
    }
    lock_registry();
    if (--db->users == 0) {
        nl_db **link = &registry;
        while (*link != db) link = &(*link)->next;
        *link = db->next;
        if (db->opened_at_fork == fork_count) detach(db);
        free(db);
    }
    unlock_registry();
}

const char *nl_db_path(const nl_db *db)
{
    return db->path;
}

static nilas_status need_writable(nl_db *db, nilas_error *err)
{
    NL_TRY(attach_if_forked(db, err));
    return db->env ? NILAS_OK : nl_fail(err, NILAS_IO, "%s can be read, but not written", db->path);
}

nilas_status nl_db_set_durable(nl_db *db, bool durable, nilas_error *err)
{
    if (db->shared) return NILAS_OK;
    NL_TRY(need_writable(db, err));
    NL_TRY(nl_db_check_code(db, mdb_env_set_flags(db->env, MDB_NOSYNC, !durable), err));
    return durable ? nl_db_check_code(db, mdb_env_sync(db->env, 1), err) : NILAS_OK;
}

bool nl_db_lacks_room(const nl_db *db)
{
    int code = db->last_failure;
    return code == ENOSPC || code == EDQUOT || code == EIO; /* LMDB reports a short write as EIO. */
}

static const uint8_t *meta_of(const nl_db *db, uint64_t stamp)
{
    return db->map + stamp % NL_META_PAGES * db->page_bytes;
}

static uint64_t last_stamp(const nl_db *db)
{
    uint64_t even = nl_pages_stamp(meta_of(db, 0));
    uint64_t odd = nl_pages_stamp(meta_of(db, 1));
    return NL_MAX(even, odd);
}

/* Touching the map past the end of the file would kill the process, and the file may be cut at any time. */
static nilas_status measure(nl_db *db, uint64_t *out_pages, nilas_error *err)
{
    struct stat file;
    if (fstat(db->fd, &file) != 0) return nl_fail_errno(err, "%s", db->path);
    *out_pages = (uint64_t)file.st_size / db->page_bytes;
    return *out_pages >= NL_META_PAGES ? NILAS_OK : damaged(db, "it is cut short", err);
}

/* A system call would cost several times the look-up that follows, so a measurement stands for a clock tick.
 */
nilas_status nl_db_file_stamp(nl_db *db, uint64_t *out, nilas_error *err)
{
    struct timespec now;
    uint64_t pages = 0;
    NL_TRY(attach_if_forked(db, err));
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    if (atomic_load_explicit(&db->measured_ns, memory_order_relaxed) != now.tv_nsec) {
        NL_TRY(measure(db, &pages, err));
        db->measured_ns = now.tv_nsec;
    }
    *out = last_stamp(db);
    return NILAS_OK;
}

/* Sets *out_found unless later commits have taken the place of that one's meta page. */
static nilas_status read_pages(nl_db *db, uint64_t stamp, uint64_t file_pages, nl_pages *out, bool *out_found,
                               nilas_error *err)
{
    uint8_t meta[NL_META_BYTES];
    memcpy(meta, meta_of(db, stamp), sizeof meta);
    atomic_thread_fence(memory_order_acquire);
    const char *wrong = nl_pages_decode(meta, out);
    *out_found = out->stamp == stamp && memcmp(meta, meta_of(db, stamp), sizeof meta) == 0;
    if (!*out_found) return NILAS_OK;
    if (wrong || out->page_bytes != db->page_bytes)
        return damaged(db, wrong ? wrong : "its page size has changed", err);
    if (out->used > db->map_bytes / db->page_bytes) return nl_db_check_code(db, MDB_MAP_RESIZED, err);
    if (file_pages < out->used) NL_TRY(measure(db, &file_pages, err));
    out->map = db->map;
    out->readable = NL_MIN(out->used, file_pages);
    return NILAS_OK;
}

static bool set_lock(int fd, int command, short type, uint64_t start)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)start, .l_len = 1};
    return fcntl(fd, command, &lock) == 0;
}

static uint64_t first_pin(uint64_t stamp)
{
    return (stamp + 1) << PIN_BITS;
}

static bool has_pin(const nl_db *db, uint64_t from_stamp, uint64_t below_stamp)
{
    struct flock lock = {.l_type = F_WRLCK,
                         .l_whence = SEEK_SET,
                         .l_start = (off_t)first_pin(from_stamp),
                         .l_len = (off_t)(first_pin(below_stamp) - first_pin(from_stamp))};
    return lock.l_len && fcntl(db->writer_fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool nl_db_has_pin_below(const nl_db *db, uint64_t stamp)
{
    return has_pin(db, 0, stamp);
}

static nilas_status hold_a_stamp(nl_db_txn *txn, uint64_t *out_stamp, nilas_error *err)
{
    nl_db *db = txn->db;
    int code = db->env ? mdb_txn_begin(db->env, NULL, MDB_RDONLY, &txn->handle) : EAGAIN;
    if (code == MDB_READERS_FULL && mdb_reader_check(db->env, NULL) == 0)
        code = mdb_txn_begin(db->env, NULL, MDB_RDONLY, &txn->handle);
    if (code != EAGAIN && code != EACCES && code != MDB_READERS_FULL) {
        *out_stamp = code ? 0 : mdb_txn_id(txn->handle);
        return nl_db_check_code(db, code, err);
    }
    *out_stamp = last_stamp(db);
    txn->pin = first_pin(*out_stamp) + db->pins++ % (1U << PIN_BITS);
    /* Where the file system has no locks, being overtaken is still noticed. */
    (void)set_lock(db->fd, F_OFD_SETLK, F_RDLCK, txn->pin);
    return NILAS_OK;
}

nilas_status nl_db_begin_reader(nl_db_txn *txn, nilas_error *err)
{
    uint64_t file_pages = 0;
    NL_TRY(attach_if_forked(txn->db, err));
    NL_TRY(measure(txn->db, &file_pages, err));
    for (int attempt = 0; attempt < META_ATTEMPTS; attempt++) {
        uint64_t stamp = 0;
        bool found = false;
        NL_TRY(hold_a_stamp(txn, &stamp, err));
        nilas_status status = read_pages(txn->db, stamp, file_pages, &txn->pages, &found, err);
        if (status == NILAS_OK && found) return NILAS_OK;
        nl_db_end(txn);
        NL_TRY(status);
    }
    return damaged(
        txn->db, "its last commit cannot be found; if its file was replaced, stop all who have it open", err);
}

bool nl_db_is_overtaken(const nl_db_txn *txn)
{
    /* On Arm, the pages that this vouches for could otherwise be read after the stamp. */
    atomic_thread_fence(memory_order_acquire);
    return txn->pin && last_stamp(txn->db) > txn->pages.stamp + SAFE_COMMITS;
}

/* Only for those that this very commit would overtake, so that a reader that is stopped costs one wait. */
static void await_pins(const nl_db *db, uint64_t stamp)
{
    if (stamp < SAFE_COMMITS) return;
    int64_t end_ms = nl_monotonic_ms() + PIN_PATIENCE_MS;
    while (has_pin(db, stamp - SAFE_COMMITS, stamp - SAFE_COMMITS + 1) && nl_monotonic_ms() < end_ms)
        usleep(PIN_POLL_US);
}

static nilas_status check_free_list(nl_db_txn *txn, nilas_error *err)
{
    uint8_t *uses = calloc(txn->pages.used, 1);
    NL_TRY_ALLOC(uses);
    const char *wrong = nl_pages_check_free_list(&txn->pages, uses);
    free(uses);
    txn->db->free_list_checked = !wrong;
    return wrong ? damaged(txn->db, wrong, err) : NILAS_OK;
}

/* A page that is read through both maps is faulted in twice, and counts twice in the process's size. LMDB
 * does not say where its map is, but a record that both have found does. */
static void share_map(nl_db_txn *txn)
{
    nl_db *db = txn->db;
    nl_page_cursor first = {&txn->pages, &txn->pages.records};
    MDB_val value;
    if (nl_pages_seek(&first, nl_view_str(""), false) || !first.found ||
        nl_pages_check_way(&txn->pages, first.key, false, &db->checked) ||
        mdb_get(txn->handle, db->dbi, &(MDB_val){first.key.len, (void *)first.key.data}, &value) != 0)
        return;
    /* Damage may have given two records that key, and led LMDB to the other. */
    nl_page_cursor same = {&txn->pages, &txn->pages.records};
    if (nl_pages_seek(&same, first.key, false) || !same.found || same.value.data != first.value.data) return;
    db->map = txn->pages.map = (const uint8_t *)value.mv_data - (first.value.data - db->own_map);
    (void)madvise((void *)db->own_map, db->map_bytes, MADV_DONTNEED);
}

static nilas_status begin_locked(nl_db_txn *txn, nilas_error *err)
{
    nl_db *db = txn->db;
    struct stat file;
    bool found = false;
    while (!set_lock(db->writer_fd, F_OFD_SETLKW, F_WRLCK, WRITER_BYTE))
        if (errno != EINTR) return nl_fail_errno(err, "locking %s", db->path);
    if (fstat(db->fd, &file) != 0) return nl_fail_errno(err, "%s", db->path);
    if (!file.st_nlink)
        return nl_fail(err, NILAS_IO,
                       "%s has been removed; if it has been rebuilt since, restart this process; "
                       "else " NL_RECOVERY_ADVICE,
                       db->path);
    uint64_t file_pages = (uint64_t)file.st_size / db->page_bytes;
    if (file_pages < NL_META_PAGES) return damaged(db, "it is cut short", err);
    /* Checks stand for a while, since making them for each of many commits would slow those down. */
    int64_t now_ms = nl_monotonic_ms();
    if (now_ms >= db->checked_until_ms || file_pages < db->checked_pages) {
        db->checked = (nl_checked_pages){0};
        db->free_list_checked = false;
        db->checked_until_ms = now_ms + CHECK_LIFE_MS;
    }
    db->checked_pages = file_pages;
    NL_TRY(nl_db_check_code(db, mdb_txn_begin(db->env, NULL, 0, &txn->handle), err));
    uint64_t stamp = mdb_txn_id(txn->handle) - 1;
    /* With two lock tables, each knows only of its own writers' commits. */
    if (stamp != last_stamp(db)) return replaced(db, err);
    NL_TRY(read_pages(db, stamp, file_pages, &txn->pages, &found, err));
    if (!found) return damaged(db, "its last commit cannot be found", err);
    if (!db->free_list_checked) NL_TRY(check_free_list(txn, err));
    await_pins(db, stamp);
    NL_TRY(nl_db_check_code(db, mdb_dbi_open(txn->handle, NULL, 0, &db->dbi), err));
    if (db->map == db->own_map) share_map(txn);
    return NILAS_OK;
}

nilas_status nl_db_begin_writer(nl_db_txn *txn, nilas_error *err)
{
    NL_TRY(need_writable(txn->db, err));
    pthread_mutex_lock(&txn->db->writer);
    txn->writes = true;
    nilas_status status = begin_locked(txn, err);
    if (status != NILAS_OK) nl_db_end(txn);
    return status;
}

void nl_db_unlock(nl_db_txn *txn)
{
    if (txn->pin) (void)set_lock(txn->db->fd, F_OFD_SETLK, F_UNLCK, txn->pin);
    if (txn->writes) {
        (void)set_lock(txn->db->writer_fd, F_OFD_SETLK, F_UNLCK, WRITER_BYTE);
        pthread_mutex_unlock(&txn->db->writer);
    }
    txn->pin = 0;
    txn->writes = false;
}

void nl_db_reserve_room(nl_db *db)
{
    MDB_envinfo info;
    uint64_t file_pages = 0;
    if (mdb_env_info(db->env, &info) != 0 || measure(db, &file_pages, NULL) != NILAS_OK) return;
    off_t needed = (off_t)((info.me_last_pgno + 1) * db->page_bytes);
    off_t wanted = (needed / RESERVE_BYTES + 2) * RESERVE_BYTES;
    /* See check_start(). Unlike ftruncate(), this cannot undo what an older release's next write has added.
     */
    if (file_pages <= info.me_last_pgno) (void)fallocate(db->writer_fd, 0, needed - 1, 1);
    if (wanted > db->reserved_bytes &&
        fallocate(db->writer_fd, FALLOC_FL_KEEP_SIZE, needed, wanted - needed) == 0)
        db->reserved_bytes = wanted;
}
