#include "archive/format/index_write.h"

#include "archive/format/table_write.h"
#include "base/pool.h"

/* A look-up decodes one page of each level, so small pages are quick; large ones compress better. */
#define PAGE_BYTES ((size_t)32 << 10)
#define PAGE_LEVEL 1
/* In format 2, leaves grow by PAGE_BYTES for each this many entries. So there are never more than about
 * 2,000, and the pages above them come with the first request for a remote file's end. */
#define GROWTH_ENTRIES 400000
#define LEAVES_AHEAD 8

typedef struct page_link {
    const char *first_path;
    nl_blob blob;
} page_link;

typedef NL_VEC(page_link) page_links;

/* A leaf on its way through the pipeline that compresses it. */
typedef struct leaf {
    page_link link;
    nl_buf page;
    nl_buf frame;
} leaf;

typedef struct tail_writer {
    nl_archive_output *output;
    int format;
    nl_blob_encoder encoder;
    nl_buf page;
    nl_buf frame;
} tail_writer;

nl_archive_totals nl_archive_count(const nl_arc_entry_list *entries)
{
    nl_archive_totals totals = {0};
    for (size_t i = 0; i < entries->all.len; i++) {
        const nl_arc_entry *entry = &entries->all.items[i];
        if (entry->kind == NL_ARC_ENTRY_FILE) totals.bytes += entry->size;
        if (entry->kind == NL_ARC_ENTRY_FOLDER) totals.folders++;
    }
    totals.files = entries->all.len - totals.folders;
    return totals;
}

/* Stores the page as a blob, and empties it. */
static nilas_status put_page(tail_writer *writer, nl_blob *out, nilas_error *err)
{
    NL_TRY_ALLOC(!writer->page.failed);
    nl_view raw = nl_buf_view(&writer->page);
    writer->page.len = 0;
    NL_TRY(nl_blob_encode(&writer->encoder, raw, NULL, PAGE_LEVEL, &writer->frame, out, err));
    return nl_archive_output_put_blob(writer->output, writer->frame.len ? nl_buf_view(&writer->frame) : raw,
                                      out, err);
}

static nilas_status compress_leaf(void *arg, nilas_error *err)
{
    leaf *one = arg;
    nl_blob_encoder encoder = {0};
    nilas_status status = nl_blob_encode(&encoder, nl_buf_view(&one->page), NULL, PAGE_LEVEL, &one->frame,
                                         &one->link.blob, err);
    nl_blob_encoder_free(&encoder);
    return status;
}

static void free_leaf(void *arg)
{
    leaf *one = arg;
    if (!one) return;
    nl_buf_free(&one->page);
    nl_buf_free(&one->frame);
    free(one);
}

/* Of the entries from *next on. */
static nilas_status start_leaf(nl_pipeline *leaves, int format, const nl_arc_entry_list *entries,
                               size_t *next, nilas_error *err)
{
    const nl_arc_entry *all = entries->all.items;
    size_t page_bytes = PAGE_BYTES * (format == 1 ? 1 : entries->all.len / GROWTH_ENTRIES + 1);
    size_t i = *next;
    leaf *one = calloc(1, sizeof *one);
    NL_TRY_ALLOC(one);
    one->link.first_path = all[i].path;
    nl_buf_put_u8(&one->page, 0);
    nl_arc_entry_encode(&all[i++], "", format, &one->page);
    /* The long record of a huge file starts a page, so that it does not slow its neighbours. */
    for (; i < entries->all.len && i - *next < NL_PAGE_MAX_ITEMS(format); i++) {
        if (one->page.len + nl_arc_entry_blob_count(&all[i]) * sizeof(nl_blob) > page_bytes) break;
        nl_arc_entry_encode(&all[i], all[i - 1].path, format, &one->page);
    }
    *next = i;
    nilas_status status =
        one->page.failed ? nl_no_memory(err) : nl_pipeline_push(leaves, compress_leaf, one, err);
    if (status != NILAS_OK) free_leaf(one);
    return status;
}

static nilas_status retire_leaf(nl_pipeline *leaves, nl_archive_output *output, page_links *out,
                                nilas_error *err)
{
    nilas_status status = NILAS_OK;
    void *popped = NULL;
    NL_CHECK(nl_pipeline_pop(leaves, &popped, err));
    leaf *one = popped;
    NL_CHECK(nl_archive_output_put_blob(output, nl_buf_view(one->frame.len ? &one->frame : &one->page),
                                        &one->link.blob, err));
    NL_CHECK_ALLOC(NL_VEC_PUSH(out, one->link));
cleanup:
    free_leaf(popped);
    return status;
}

static nilas_status put_leaves(nl_ctx *ctx, tail_writer *writer, const nl_arc_entry_list *entries,
                               page_links *out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_pipeline *leaves = nl_pipeline_new(ctx);
    NL_TRY_ALLOC(leaves);
    nl_pipeline_join_in(leaves);
    for (size_t next = 0; status == NILAS_OK && (next < entries->all.len || nl_pipeline_len(leaves));)
        status = next < entries->all.len && nl_pipeline_len(leaves) < LEAVES_AHEAD
                     ? start_leaf(leaves, writer->format, entries, &next, err)
                     : retire_leaf(leaves, writer->output, out, err);
    nl_pipeline_free(leaves, free_leaf);
    return status;
}

/* Replaces `links` with the fewer links of the level above them. */
static nilas_status put_level(tail_writer *writer, uint8_t level, page_links *links, nilas_error *err)
{
    size_t page_count = 0;
    for (size_t i = 0; i < links->len;) {
        page_link link = {.first_path = links->items[i].first_path};
        nl_buf_put_u8(&writer->page, level);
        for (; i < links->len && writer->page.len < PAGE_BYTES; i++) {
            nl_view path = nl_view_str(links->items[i].first_path);
            nl_buf_put_varint(&writer->page, path.len);
            nl_buf_put_view(&writer->page, path);
            nl_buf_put(&writer->page, &links->items[i].blob, sizeof(nl_blob));
        }
        NL_TRY(put_page(writer, &link.blob, err));
        links->items[page_count++] = link;
    }
    links->len = page_count;
    return NILAS_OK;
}

static nilas_status put_dead_list(tail_writer *writer, const nl_dead_regions *dead, nl_blob *out,
                                  nilas_error *err)
{
    if (!dead || dead->len == 0) return NILAS_OK;
    if (dead->len > NL_DEAD_LIST_MAX_BYTES / sizeof(nl_dead_region))
        return nl_fail(err, NILAS_INVALID,
                       "the archive has too many dead regions; run " NL_COMMAND(
                           "archive compact", "archive.compact()") " first");
    nl_buf_put(&writer->page, dead->items, dead->len * sizeof(nl_dead_region));
    return put_page(writer, out, err);
}

nilas_status nl_archive_put_tail(nl_ctx *ctx, nl_archive_output *output, const nl_archive_tail *tail,
                                 uint8_t out_id[NL_SHA256_SIZE], nilas_error *err)
{
    nilas_status status = NILAS_OK;
    tail_writer writer = {.output = output, .format = tail->profile->format};
    page_links links = {0};
    nl_buf table_footer = {0};
    nl_archive_totals totals = tail->totals;
    nl_archive_footer footer = {.tail_offset = output->size, .version = (uint64_t)writer.format};
    nl_archive_signature signature = tail->signature ? *tail->signature : (nl_archive_signature){0};

    if (writer.format > 1) {
        NL_CHECK(nl_archive_table_write(ctx, output, tail->entries, tail->profile, &totals.table,
                                        &table_footer, err));
        totals.table_footer.len = table_footer.len;
        nl_sha256(table_footer.data, table_footer.len, totals.table_footer.hash);
        NL_CHECK(put_dead_list(&writer, tail->dead, &footer.dead_list, err));
    }
    NL_CHECK(put_leaves(ctx, &writer, tail->entries, &links, err));
    for (uint8_t level = 1; links.len > 1; level++) NL_CHECK(put_level(&writer, level, &links, err));
    if (links.len) footer.root = links.items[0].blob;
    if (writer.format == 1) NL_CHECK(put_dead_list(&writer, tail->dead, &footer.dead_list, err));
    NL_CHECK(nl_archive_manifest_encode(tail->profile, &totals, &writer.page, err));
    if (writer.page.len > NL_MANIFEST_MAX_BYTES)
        NL_CHECK(nl_fail(err, NILAS_INVALID,
                         "the top folder's extended attributes are too large for the manifest"));
    NL_CHECK(put_page(&writer, &footer.manifest, err));

    nl_arc_entry_list_id(tail->entries, footer.id);
    memcpy(footer.magic, NL_FOOTER_MAGIC, sizeof footer.magic);
    nl_archive_footer_hash(&footer, footer.hash);
    NL_CHECK(nl_archive_output_put(output, nl_view_of(&footer, sizeof footer), err));
    if (writer.format > 1 || tail->signature)
        NL_CHECK(nl_archive_output_put(output, nl_view_of(&signature, sizeof signature), err));
    if (writer.format > 1) NL_CHECK(nl_archive_output_put(output, nl_buf_view(&table_footer), err));
    memcpy(out_id, footer.id, sizeof footer.id);
cleanup:
    nl_buf_free(&table_footer);
    free(links.items);
    nl_blob_encoder_free(&writer.encoder);
    nl_buf_free(&writer.page);
    nl_buf_free(&writer.frame);
    return status;
}
