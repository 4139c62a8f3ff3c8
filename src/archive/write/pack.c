/* The packer. One thread, the planner, makes every decision, in order. Two pipelines work for it: surveys
 * read and hash small files ahead of it, and blob tasks compress behind it. A file goes through these states:
 *
 *   State      Entered by      Meaning
 *   listed                     only its path and size are known
 *   surveyed   run_survey()    a small file has been read and hashed, and so is `known`
 *   taken      take_survey()   it has a `place`: that of an earlier, equal file, or a new and empty one
 *   in a run   add_to_run()    a small file waits for the cut that decides which files share its blob
 *   in a task  start_blob()    its blob, or each of a large file's, is compressed or found in the cache
 *   stored     retire_blob()   its place names blobs in the output; a large file is now `known`
 *
 * Invariants:
 * 1. Entries are taken in order, and only after their survey: taken <= surveyed.
 * 2. Blob tasks retire in the order in which they started, and only the planner writes to the output. So the
 *    bytes do not depend on threads, and one large file's pieces reach `large_hash` together and in order.
 * 3. Between calls of add_to_run(), the run fits in one block: NL_BLOCK_BYTES and MAX_MEMBERS.
 * 4. Each pipeline holds at most `window` tasks, which bounds memory.
 * 5. When it succeeds, every entry is stored. */
#include "archive/write/pack.h"

#include <pthread.h>
#include <strings.h>
#include <xxhash.h>

#include "archive/write/chunker.h"
#include "archive/write/prehash.h"
#include "base/assert.h"
#include "base/map.h"
#include "base/pool.h"

/* These two and the suffixes decide the bytes of an archive. */
#define MAX_MEMBERS 4096
#define MIN_SOLO_BYTES 16384
static const char *const compressed_suffixes[] = {
    "7z",  "apk", "avif", "br",  "bz2",  "conda", "crate", "deb",   "docx", "ear",   "flac", "gem",     "gif",
    "gz",  "jar", "jpeg", "jpg", "lz4",  "mkv",   "mov",   "mp3",   "mp4",  "nupkg", "ogg",  "parquet", "png",
    "rar", "rpm", "tgz",  "war", "webm", "webp",  "whl",   "woff2", "xlsx", "xz",    "zip",  "zst"};

#define SURVEY_FILES 256
#define TASK_MEMORY_BYTES ((size_t)4 << 20)

/* What a thread needs to make a blob; kept between tasks. */
typedef struct toolkit {
    struct toolkit *next;
    nl_blob_encoder encoder;
    nl_blob_decoder decoder;
} toolkit;

typedef struct packer {
    nl_ctx *ctx;
    const nl_pack_job *job;
    nl_arena *arena;
    nl_pipeline *surveys;
    nl_pipeline *blobs;
    size_t window;
    size_t surveyed; /* Entries handed to surveys. */
    size_t taken;    /* Entries planned. */
    nl_map places;   /* By the hash and size of a small content. */
    nl_map offsets;  /* By nl_blob_identity(). */
    NL_VEC(nl_member) run;
    size_t run_bytes;
    nl_sha256_state large_hash;
    uint64_t done_bytes;
    uint64_t total_bytes;
    pthread_mutex_t toolkit_lock;
    toolkit *toolkits;
} packer;

typedef struct survey_task {
    packer *p;
    nl_arc_entry *entries;
    size_t count;
    nl_arena arena;
    nl_buf bytes[SURVEY_FILES];
} survey_task;

typedef struct blob_task {
    packer *p;
    nl_pack_block block;
    nl_blob *blob; /* The result, in the arena. */
    bool cached;
    nl_buf raw;
    nl_buf stored; /* Empty when `raw` is stored as it is. */
    nl_member members[];
} blob_task;

static uint32_t member_len(const nl_member *member)
{
    return nl_arc_entry_piece_len(member->entry, member->piece);
}

/* NULL for a piece that nothing needs the hash of. */
static uint8_t *member_hash(const nl_member *member)
{
    nl_arc_entry *entry = member->entry;
    if (!nl_arc_entry_is_large(entry)) return entry->hash;
    return entry->piece_hashes ? entry->piece_hashes + member->piece * NL_SHA256_SIZE : NULL;
}

static void set_key(nl_pack_block *block, const nl_archive_profile *profile)
{
    nl_sha256_state state;
    uint8_t level = (uint8_t)profile->level;
    nl_sha256_start(&state);
    nl_sha256_add(&state, profile->zstd, strlen(profile->zstd) + 1);
    nl_sha256_add(&state, &level, sizeof level);
    for (size_t i = 0; i < block->count; i++)
        nl_sha256_add(&state, member_hash(&block->members[i]), NL_SHA256_SIZE);
    nl_sha256_finish(&state, block->key);
}

static nilas_status gather_member(blob_task *task, nl_member *member, toolkit *tools, nilas_error *err)
{
    const nl_pack_source *source = task->p->job->source;
    char name[NL_ARC_ENTRY_NAME_SIZE];
    uint8_t hash[NL_SHA256_SIZE];
    size_t start = task->raw.len;
    if (member->bytes.len) {
        nl_buf_put_view(&task->raw, nl_buf_view(&member->bytes));
        nl_buf_free(&member->bytes);
        return NILAS_OK;
    }
    NL_TRY(source->load(source, member->entry, nl_arc_entry_piece_start(member->entry, member->piece),
                        member_len(member), &tools->decoder, &task->raw, err));
    uint8_t *expected = member_hash(member);
    if (!expected) return NILAS_OK;
    nl_sha256(task->raw.data + start, member_len(member), member->entry->known ? hash : expected);
    if (!member->entry->known || memcmp(hash, expected, sizeof hash) == 0) return NILAS_OK;
    return nl_fail(err, NILAS_IO, "'%s' changed after it was first read; touch it, and run the command again",
                   nl_arc_entry_name(member->entry->path, name));
}

static nilas_status gather(blob_task *task, toolkit *tools, nilas_error *err)
{
    if (task->raw.len) return NILAS_OK;
    size_t len = 1; /* A source may read a byte too many, to see that a file ends. */
    for (size_t i = 0; i < task->block.count; i++) len += member_len(&task->members[i]);
    NL_TRY_ALLOC(nl_buf_reserve(&task->raw, len));
    for (size_t i = 0; i < task->block.count; i++) NL_TRY(gather_member(task, &task->members[i], tools, err));
    return NILAS_OK;
}

static nilas_status make_blob(blob_task *task, toolkit *tools, nilas_error *err)
{
    const nl_pack_job *job = task->p->job;
    const nl_pack_cache *cache = job->cache;
    char name[NL_ARC_ENTRY_NAME_SIZE];
    if (!task->members[0].entry->known) {
        uint8_t *hash = member_hash(task->members);
        if (task->raw.len && hash) nl_sha256(task->raw.data, task->raw.len, hash); /* The planner read it. */
        NL_TRY(gather(task, tools, err));
    }
    if (cache && cache->wants_keys) set_key(&task->block, job->profile);
    task->cached = cache && cache->find(cache, &task->block, task->blob);
    if (!task->cached) {
        NL_TRY(gather(task, tools, err));
        return nl_blob_encode(&tools->encoder, nl_buf_view(&task->raw),
                              task->block.count == 1 ? member_hash(task->members) : NULL, job->profile->level,
                              &task->stored, task->blob, err);
    }
    nilas_status status =
        cache->file ? nl_blob_read_stored(cache->file, task->blob, &task->stored, err) : NILAS_OK;
    if (status == NILAS_CORRUPT)
        nl_error_prefix(err, "the block that holds '%s' is damaged",
                        nl_arc_entry_name(task->members[0].entry->path, name));
    return status;
}

static nilas_status run_blob_task(void *arg, nilas_error *err)
{
    blob_task *task = arg;
    packer *p = task->p;
    pthread_mutex_lock(&p->toolkit_lock);
    toolkit *tools = p->toolkits;
    if (tools) p->toolkits = tools->next;
    pthread_mutex_unlock(&p->toolkit_lock);
    if (!tools) tools = calloc(1, sizeof *tools);
    NL_TRY_ALLOC(tools);

    nilas_status status = make_blob(task, tools, err);

    pthread_mutex_lock(&p->toolkit_lock);
    tools->next = p->toolkits;
    p->toolkits = tools;
    pthread_mutex_unlock(&p->toolkit_lock);
    return status;
}

static void free_blob_task(void *arg)
{
    blob_task *task = arg;
    if (!task) return;
    for (size_t i = 0; i < task->block.count; i++) nl_buf_free(&task->members[i].bytes);
    nl_buf_free(&task->raw);
    nl_buf_free(&task->stored);
    free(task);
}

static nilas_status write_blob(packer *p, const blob_task *task, nilas_error *err)
{
    nl_pack_cache *cache = p->job->cache;
    bool added = false;
    if (task->cached && !cache->file) return NILAS_OK;
    nl_map_entry *known = nl_map_put(&p->offsets, nl_blob_identity(task->blob), &added);
    NL_TRY_ALLOC(known);
    if (added) {
        known->number = (int64_t)p->job->output->size;
        NL_TRY(nl_archive_output_put(p->job->output,
                                     nl_buf_view(task->stored.len ? &task->stored : &task->raw), err));
    }
    task->blob->offset = (uint64_t)known->number;
    return cache && cache->add && !task->cached ? cache->add(cache, &task->block, task->blob, err) : NILAS_OK;
}

static void finish_piece(packer *p, const blob_task *task)
{
    nl_arc_entry *entry = task->members[0].entry;
    size_t piece = task->members[0].piece;
    NL_ASSERT(task->block.count == 1 && !entry->place->blobs);
    p->done_bytes += member_len(task->members);
    if (!entry->known) {
        if (piece == 0) nl_sha256_start(&p->large_hash);
        nl_sha256_add(&p->large_hash, task->raw.data, task->raw.len);
    }
    if (nl_arc_entry_piece_end(entry, piece) < entry->size) return;
    if (!entry->known) nl_sha256_finish(&p->large_hash, entry->hash);
    entry->known = true;
    entry->place->blobs = task->blob - piece;
}

static nilas_status step(packer *p, nilas_error *err)
{
    nl_pack_cache *cache = p->job->cache;
    nl_ctx_progress(p->ctx, "packing", "bytes", p->done_bytes, p->total_bytes);
    return cache && cache->step ? cache->step(cache, p->taken, err) : NILAS_OK;
}

static nilas_status retire_blob(packer *p, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    void *popped = NULL;
    NL_CHECK(nl_pipeline_pop(p->blobs, &popped, err));
    blob_task *task = popped;
    NL_CHECK(write_blob(p, task, err));
    if (nl_arc_entry_is_large(task->members[0].entry)) {
        finish_piece(p, task);
    } else {
        uint32_t offset = 0;
        for (size_t i = 0; i < task->block.count; i++) {
            *task->members[i].entry->place = (nl_place){task->blob, offset};
            offset += member_len(&task->members[i]);
        }
        NL_ASSERT(offset <= NL_BLOCK_BYTES);
    }
    NL_CHECK(step(p, err));
cleanup:
    free_blob_task(popped);
    return status;
}

/* Takes the members' bytes. `blob` is where the result goes, or NULL for a new one. */
static nilas_status start_blob(packer *p, nl_member *members, size_t count, nl_blob *blob, nilas_error *err)
{
    while (nl_pipeline_len(p->blobs) >= p->window) NL_TRY(retire_blob(p, err));
    NL_ASSERT(count >= 1 && count <= MAX_MEMBERS);
    if (!blob) blob = NL_ARENA_NEW(p->arena, nl_blob, 1);
    blob_task *task = blob ? calloc(1, sizeof *task + count * sizeof *members) : NULL;
    NL_TRY_ALLOC(task);
    task->p = p;
    task->block = (nl_pack_block){.members = task->members, .count = count};
    task->blob = blob;
    for (size_t i = 0; i < count; i++) {
        task->members[i] = members[i];
        members[i].bytes = (nl_buf){0};
    }
    if (count == 1) {
        task->raw = task->members[0].bytes;
        task->members[0].bytes = (nl_buf){0};
    }
    nilas_status status = nl_pipeline_push(p->blobs, run_blob_task, task, err);
    if (status != NILAS_OK) free_blob_task(task);
    return status;
}

static nilas_status cut_run(packer *p, size_t count, nilas_error *err)
{
    NL_TRY(start_blob(p, p->run.items, count, NULL, err));
    for (size_t i = 0; i < count; i++) p->run_bytes -= member_len(&p->run.items[i]);
    p->run.len -= count;
    memmove(p->run.items, p->run.items + count, p->run.len * sizeof(nl_member));
    return NILAS_OK;
}

static nilas_status add_to_run(packer *p, nl_member *member, nilas_error *err)
{
    member->path_hash = XXH3_64bits(member->entry->path, strlen(member->entry->path));
    NL_TRY_ALLOC(NL_VEC_PUSH(&p->run, *member));
    member->bytes = (nl_buf){0};
    p->run_bytes += member_len(member);
    while (p->run_bytes > NL_BLOCK_BYTES || p->run.len > MAX_MEMBERS) {
        size_t cut = 1;
        for (size_t i = 2; i < p->run.len; i++)
            if (p->run.items[i].path_hash < p->run.items[cut].path_hash) cut = i;
        NL_TRY(cut_run(p, cut, err));
    }
    return NILAS_OK;
}

static bool stands_alone(const nl_arc_entry *entry)
{
    const char *dot = entry->size >= MIN_SOLO_BYTES ? strrchr(entry->path, '.') : NULL;
    for (size_t i = 0; dot && i < NL_COUNT(compressed_suffixes); i++)
        if (strcasecmp(dot + 1, compressed_suffixes[i]) == 0) return true;
    return false;
}

static nl_map_entry *place_slot(packer *p, const nl_arc_entry *entry)
{
    uint8_t key[sizeof entry->hash + sizeof entry->size];
    memcpy(key, entry->hash, sizeof entry->hash);
    memcpy(key + sizeof entry->hash, &entry->size, sizeof entry->size);
    return nl_map_put(&p->places, nl_view_of(key, sizeof key), NULL);
}

static nilas_status take_small(packer *p, nl_member *member, nilas_error *err)
{
    nl_arc_entry *entry = member->entry;
    NL_ASSERT(entry->known);
    nl_map_entry *slot = place_slot(p, entry);
    NL_TRY_ALLOC(slot);
    p->done_bytes += entry->size;
    entry->place = slot->pointer;
    if (entry->place) return NILAS_OK;
    slot->pointer = entry->place = NL_ARENA_NEW(p->arena, nl_place, 1);
    NL_TRY_ALLOC(entry->place);
    return stands_alone(entry) ? start_blob(p, member, 1, NULL, err) : add_to_run(p, member, err);
}

/* Each cut depends on the one before, so the planner reads the file. */
static nilas_status cut_large(packer *p, nl_arc_entry *entry, uint64_t *cuts, nl_blob *blobs,
                              nilas_error *err)
{
    nilas_status status = NILAS_OK;
    const nl_pack_source *source = p->job->source;
    nl_member member = {.entry = entry};
    nl_buf ahead = {0};
    entry->cuts = cuts;
    entry->cut_count = 0;
    for (uint64_t start = 0; start < entry->size; start = cuts[member.piece++]) {
        size_t len = (size_t)NL_MIN(entry->size - start, NL_BLOCK_BYTES);
        NL_CHECK(nl_ctx_check(p->ctx, err));
        NL_CHECK(source->load(source, entry, start + ahead.len, len - ahead.len, NULL, &ahead, err));
        member.bytes = ahead;
        ahead = (nl_buf){0};
        if (start + len < entry->size) {
            member.bytes.len = nl_chunk_cut(member.bytes.data);
            NL_CHECK_ALLOC(nl_buf_reserve(&ahead, NL_BLOCK_BYTES + 1));
            nl_buf_put(&ahead, member.bytes.data + member.bytes.len, len - member.bytes.len);
        }
        cuts[entry->cut_count++] = start + member.bytes.len;
        NL_CHECK(start_blob(p, &member, 1, &blobs[member.piece], err));
    }
cleanup:
    nl_buf_free(&member.bytes);
    nl_buf_free(&ahead);
    return status;
}

static nilas_status take_large(packer *p, nl_arc_entry *entry, nilas_error *err)
{
    bool uncut = p->job->profile->format > 1 && !entry->known;
    size_t count = uncut ? (size_t)(entry->size / NL_CHUNK_MIN_BYTES) + 1 : nl_arc_entry_blob_count(entry);
    uint64_t *cuts = uncut ? NL_ARENA_NEW(p->arena, uint64_t, count) : NULL;
    nl_blob *blobs = NL_ARENA_NEW(p->arena, nl_blob, count);
    entry->place = NL_ARENA_NEW(p->arena, nl_place, 1);
    if (!entry->known && p->job->cache && p->job->cache->wants_keys)
        entry->piece_hashes = nl_arena_alloc(p->arena, count, NL_SHA256_SIZE);
    NL_TRY_ALLOC(!p->arena->failed);
    if (cuts) return cut_large(p, entry, cuts, blobs, err);
    for (size_t i = 0; i < count; i++)
        NL_TRY(start_blob(p, &(nl_member){.entry = entry, .piece = i}, 1, &blobs[i], err));
    return NILAS_OK;
}

static nilas_status run_survey(void *arg, nilas_error *err)
{
    survey_task *task = arg;
    for (size_t i = 0; i < task->count; i++)
        if (!task->entries[i].known)
            NL_TRY(nl_survey_file(task->p->ctx, task->p->job, &task->entries[i], &task->bytes[i],
                                  &task->arena, err));
    return NILAS_OK;
}

static void free_survey(void *arg)
{
    survey_task *task = arg;
    if (!task) return;
    for (size_t i = 0; i < task->count; i++) nl_buf_free(&task->bytes[i]);
    nl_arena_absorb(task->p->arena, &task->arena);
    free(task);
}

static nilas_status start_survey(packer *p, nilas_error *err)
{
    const nl_arc_entry_list *entries = p->job->entries;
    survey_task *task = calloc(1, sizeof *task);
    NL_TRY_ALLOC(task);
    task->p = p;
    task->entries = entries->all.items + p->surveyed;
    for (uint64_t bytes = 0;
         bytes < NL_BLOCK_BYTES && task->count < SURVEY_FILES && p->surveyed < entries->all.len;
         p->surveyed++)
        bytes += task->entries[task->count++].size;
    nilas_status status = nl_pipeline_push(p->surveys, run_survey, task, err);
    if (status != NILAS_OK) free_survey(task);
    return status;
}

static nilas_status take_survey(packer *p, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_member member = {0};
    void *popped = NULL;
    NL_CHECK(nl_pipeline_pop(p->surveys, &popped, err));
    survey_task *task = popped;
    NL_ASSERT(task->entries == p->job->entries->all.items + p->taken &&
              p->taken + task->count <= p->surveyed);
    for (size_t i = 0; i < task->count; i++, p->taken++) {
        nl_arc_entry *entry = &task->entries[i];
        if (nl_pack_is_stored(entry)) continue;
        member = (nl_member){.entry = entry, .bytes = task->bytes[i]};
        task->bytes[i] = (nl_buf){0};
        NL_CHECK(nl_arc_entry_is_large(entry) ? take_large(p, entry, err) : take_small(p, &member, err));
        nl_buf_free(&member.bytes);
    }
    NL_CHECK(step(p, err));
cleanup:
    nl_buf_free(&member.bytes);
    free_survey(popped);
    return status;
}

static nilas_status learn_stored(packer *p, const nl_arc_entry *entry, nilas_error *err)
{
    for (size_t i = 0; i < nl_arc_entry_blob_count(entry); i++) {
        nl_map_entry *known = nl_map_put(&p->offsets, nl_blob_identity(&entry->place->blobs[i]), NULL);
        NL_TRY_ALLOC(known);
        known->number = (int64_t)entry->place->blobs[i].offset;
    }
    if (nl_arc_entry_blob_count(entry) != 1) return NILAS_OK;
    nl_map_entry *slot = place_slot(p, entry);
    NL_TRY_ALLOC(slot);
    slot->pointer = entry->place;
    return NILAS_OK;
}

static nilas_status pack_all(packer *p, nilas_error *err)
{
    const nl_pack_job *job = p->job;
    size_t count = job->entries->all.len;
    /* The planner reads, cuts, hashes and writes, and a thread too many would take turns with it. But a
     * stream may block it for long. */
    if (!job->output->sink) nl_pipeline_join_in(p->blobs);
    for (size_t i = 0; job->stored && i < job->stored->all.len; i++)
        NL_TRY(learn_stored(p, &job->stored->all.items[i], err));
    for (size_t i = 0; i < count; i++)
        if (!nl_pack_is_stored(&job->entries->all.items[i]))
            p->total_bytes += job->entries->all.items[i].size;
    while (p->taken < count) {
        while (p->surveyed < count && nl_pipeline_len(p->surveys) < p->window) NL_TRY(start_survey(p, err));
        NL_TRY(take_survey(p, err));
    }
    if (p->run.len) NL_TRY(cut_run(p, p->run.len, err));
    while (nl_pipeline_len(p->blobs)) NL_TRY(retire_blob(p, err));
    NL_ASSERT(!p->run.len && !p->run_bytes);
    for (size_t i = 0; i < count; i++) NL_ASSERT(nl_pack_is_stored(&job->entries->all.items[i]));
    return NILAS_OK;
}

nilas_status nl_pack(nl_ctx *ctx, const nl_pack_job *job, nilas_error *err)
{
    packer p = {.ctx = ctx,
                .job = job,
                .arena = &job->entries->arena,
                .surveys = nl_pipeline_new(ctx),
                .blobs = nl_pipeline_new(ctx),
                .window = NL_MAX(NL_MIN((size_t)ctx->threads * 4, ctx->memory_bytes / TASK_MEMORY_BYTES), 2),
                .toolkit_lock = PTHREAD_MUTEX_INITIALIZER};
    nilas_status status = p.surveys && p.blobs ? pack_all(&p, err) : nl_no_memory(err);

    nl_pipeline_free(p.surveys, free_survey);
    nl_pipeline_free(p.blobs, free_blob_task);
    for (size_t i = 0; i < p.run.len; i++) nl_buf_free(&p.run.items[i].bytes);
    free(p.run.items);
    for (toolkit *tools = p.toolkits, *next; tools; tools = next) {
        next = tools->next;
        nl_blob_encoder_free(&tools->encoder);
        nl_blob_decoder_free(&tools->decoder);
        free(tools);
    }
    nl_map_free(&p.places);
    nl_map_free(&p.offsets);
    return status;
}
