/* A Puffin file is: magic, blobs, magic, a JSON footer, its length, flags, magic.
 * A deletion vector is: a big-endian length, its own magic, a Roaring bitmap, a big-endian CRC-32. The length
 * and the CRC both cover the magic and the bitmap. */
#include "formats/puffin.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "formats/codec.h"

#define MAGIC "PFA1"
#define VECTOR_MAGIC "\xd1\xd3\x39\x64"
#define TAIL_SIZE 12
#define VECTOR_FRAME_SIZE 12
#define FLAG_COMPRESSED 1U
#define MAX_FOOTER_BYTES (64U << 20)
#define POSITION_FIELD_ID 2147483645

static nilas_status damaged(const nl_file *file, const char *cause, nilas_error *err)
{
    return nl_fail(err, NILAS_CORRUPT, "%s: damaged Puffin file: %s", file->location, cause);
}

static nilas_status check_blobs(const nl_file *file, const json_t *footer, uint64_t end, nilas_error *err)
{
    const json_t *blobs = json_object_get(footer, "blobs");
    if (!json_is_array(blobs)) return damaged(file, "its footer lists no blobs", err);
    for (size_t i = 0; i < json_array_size(blobs); i++) {
        const json_t *blob = json_array_get(blobs, i);
        int64_t offset = nl_json_int(blob, "offset", -1), length = nl_json_int(blob, "length", -1);
        if (!nl_json_str(blob, "type", NULL)) return damaged(file, "a blob has no type", err);
        if (offset < 4 || length < 0 || (uint64_t)offset + (uint64_t)length > end)
            return damaged(file, "a blob lies outside it", err);
    }
    return NILAS_OK;
}

nilas_status nl_puffin_read_footer(nl_file *file, json_t **out, nilas_error *err)
{
    uint8_t tail[TAIL_SIZE];
    if (file->size < 8 + TAIL_SIZE) return damaged(file, "it is too short", err);
    NL_TRY(nl_file_read(file, file->size - TAIL_SIZE, tail, TAIL_SIZE, err));
    uint32_t len = nl_load_u32(tail), flags = nl_load_u32(tail + 4);
    if (memcmp(tail + 8, MAGIC, 4) != 0) return damaged(file, "it is cut off, or is none", err);
    if (len > MAX_FOOTER_BYTES || len > file->size - 8 - TAIL_SIZE)
        return damaged(file, "its footer's length is wrong", err);
    if (flags & ~FLAG_COMPRESSED)
        return nl_fail(err, NILAS_UNSUPPORTED, "%s: unknown Puffin flags %#x", file->location, flags);

    nilas_status status;
    nl_buf stored = {0}, plain = {0};
    json_t *footer = NULL;
    uint64_t start = file->size - TAIL_SIZE - len - 4;
    NL_CHECK(nl_file_read_append(file, start, (uint64_t)len + 4, &stored, err));
    if (memcmp(stored.data, MAGIC, 4) != 0) NL_CHECK(damaged(file, "its footer's length is wrong", err));
    nl_view text = nl_view_of(stored.data + 4, len);
    if (flags & FLAG_COMPRESSED) {
        status = nl_codec_decompress(NL_CODEC_LZ4_FRAME, text, MAX_FOOTER_BYTES, &plain, err);
        if (status != NILAS_OK) nl_error_prefix(err, "%s", file->location);
        NL_CHECK(status);
        text = nl_buf_view(&plain);
    }
    NL_CHECK(nl_json_parse(text, file->location, &footer, err));
    NL_CHECK(check_blobs(file, footer, start, err));
    *out = json_incref(footer);
cleanup:
    json_decref(footer);
    nl_buf_free(&stored);
    nl_buf_free(&plain);
    return status;
}

static nilas_status decode_vector(nl_view blob, nl_bitmap *out, nilas_error *err)
{
    size_t len = blob.len - 8;
    if (__builtin_bswap32(nl_load_u32(blob.data)) != len || memcmp(blob.data + 4, VECTOR_MAGIC, 4) != 0)
        return nl_fail(err, NILAS_CORRUPT, "its length or magic number is damaged");
    if (__builtin_bswap32(nl_load_u32(blob.data + 4 + len)) != nl_crc32(0, blob.data + 4, len))
        return nl_fail(err, NILAS_CORRUPT, "it is damaged: the checksum differs");
    return nl_roaring64_read(nl_view_of(blob.data + 8, len - 4), out, err);
}

nilas_status nl_puffin_read_vector(nl_file *file, int64_t offset, int64_t length, nl_bitmap *out,
                                   nilas_error *err)
{
    if (offset < 0 || length < VECTOR_FRAME_SIZE || length > INT32_MAX)
        return nl_fail(err, NILAS_CORRUPT,
                       "%s: no deletion vector can lie at %" PRId64 " with %" PRId64 " bytes", file->location,
                       offset, length);
    nl_buf blob = {0};
    nilas_status status = nl_file_read_append(file, (uint64_t)offset, (uint64_t)length, &blob, err);
    if (status == NILAS_OK) {
        status = decode_vector(nl_buf_view(&blob), out, err);
        if (status != NILAS_OK)
            nl_error_prefix(err, "%s: the deletion vector at byte %" PRId64, file->location, offset);
    }
    nl_buf_free(&blob);
    return status;
}

static nilas_status start(nl_puffin_writer *writer, nilas_error *err)
{
    if (writer->blobs) return NILAS_OK;
    NL_TRY_ALLOC(writer->blobs = json_array());
    return nl_sink_write(writer->sink, MAGIC, 4, err);
}

nilas_status nl_puffin_write_vector(nl_puffin_writer *writer, const char *data_file,
                                    const nl_bitmap *positions, int64_t *out_offset, int64_t *out_length,
                                    nilas_error *err)
{
    nilas_status status;
    nl_buf blob = {0};
    NL_CHECK(start(writer, err));
    nl_buf_put(&blob, "\0\0\0\0" VECTOR_MAGIC, 8);
    nl_buf_put_roaring64(&blob, positions);
    NL_CHECK_ALLOC(!blob.failed);
    if (blob.len > INT32_MAX - 4)
        NL_CHECK(nl_fail(err, NILAS_UNSUPPORTED, "the deletion vector of %s would pass 2 GiB", data_file));
    uint32_t len = __builtin_bswap32((uint32_t)(blob.len - 4));
    memcpy(blob.data, &len, 4);
    nl_buf_put_u32(&blob, __builtin_bswap32(nl_crc32(0, blob.data + 4, blob.len - 4)));
    NL_CHECK_ALLOC(!blob.failed);

    char cardinality[24];
    (void)snprintf(cardinality, sizeof cardinality, "%" PRIu64, nl_bitmap_count(positions));
    json_int_t offset = (json_int_t)writer->sink->size, length = (json_int_t)blob.len;
    json_t *entry = json_pack("{s:s, s:[i], s:i, s:i, s:I, s:I, s:{s:o, s:s}}", "type", "deletion-vector-v1",
                              "fields", POSITION_FIELD_ID, "snapshot-id", -1, "sequence-number", -1, "offset",
                              offset, "length", length, "properties", "referenced-data-file",
                              nl_json_text(data_file), "cardinality", cardinality);
    NL_CHECK_ALLOC(json_array_append_new(writer->blobs, entry) == 0);
    NL_CHECK(nl_sink_write(writer->sink, blob.data, blob.len, err));
    *out_offset = offset;
    *out_length = length;
cleanup:
    nl_buf_free(&blob);
    return status;
}

nilas_status nl_puffin_finish(nl_puffin_writer *writer, nilas_error *err)
{
    NL_TRY(start(writer, err));
    nl_buf footer = {0};
    nl_buf_put_str(&footer, MAGIC "{\"blobs\":");
    nl_buf_put_json(&footer, writer->blobs);
    nl_buf_put_str(&footer, ",\"properties\":{\"created-by\":\"nilas\"}}");
    nl_buf_put_u32(&footer, (uint32_t)(footer.len - 4));
    nl_buf_put_u32(&footer, 0);
    nl_buf_put_str(&footer, MAGIC);
    nilas_status status =
        footer.failed ? nl_no_memory(err) : nl_sink_write(writer->sink, footer.data, footer.len, err);
    nl_buf_free(&footer);
    return status;
}

void nl_puffin_writer_free(nl_puffin_writer *writer)
{
    json_decref(writer->blobs);
    writer->blobs = NULL;
}
