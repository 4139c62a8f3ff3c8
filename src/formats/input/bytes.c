#include "formats/input/bytes.h"

#include <iconv.h>
#include <inttypes.h>
#include <zlib.h>
#include <zstd.h>

#include "formats/text/words.h"
#include "io/read_ahead.h"

#define PIECE_BYTES ((size_t)128 * 1024)
#define GZIP_WINDOW (MAX_WBITS + 16)

struct nl_input_bytes {
    nl_file *file;
    nl_read_ahead stored;

    z_stream gzip;
    bool is_gzip;
    ZSTD_DStream *zstd;
    nl_buf packed;
    size_t packed_at;
    bool in_frame; /* The file may not end here. */

    const char *encoding;
    iconv_t converter; /* Open if `encoding` is set. */
    nl_buf encoded;    /* Read, and not yet converted. */
    nl_line_count lines;
};

static nilas_status start_unpacking(nl_input_bytes *self, nilas_error *err)
{
    uint32_t magic = 0;
    NL_TRY(nl_file_read(self->file, 0, &magic, (size_t)NL_MIN(self->file->size, sizeof magic), err));
    if ((magic & 0xffff) == 0x8b1f) {
        self->is_gzip = inflateInit2(&self->gzip, GZIP_WINDOW) == Z_OK;
        NL_TRY_ALLOC(self->is_gzip);
    } else if (magic == ZSTD_MAGICNUMBER ||
               (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START) {
        NL_TRY_ALLOC(self->zstd = ZSTD_createDStream());
    }
    return NILAS_OK;
}

static nilas_status start_converting(nl_input_bytes *self, const char *encoding, nilas_error *err)
{
    /* A suffix such as //IGNORE would drop bytes silently. */
    bool plain_name = *encoding && !strchr(encoding, '/');
    if (plain_name) self->converter = iconv_open("UTF-8", encoding);
    if (!plain_name || (intptr_t)self->converter == -1)
        return nl_fail(err, NILAS_INVALID,
                       NL_OPTION("encoding") ": '%s' is not known; `iconv --list` prints the names",
                       encoding);
    self->encoding = encoding;
    return NILAS_OK;
}

nilas_status nl_input_bytes_open_take(nl_ctx *ctx, nl_file *file, const char *encoding, nl_input_bytes **out,
                                      nilas_error *err)
{
    nl_input_bytes *self = calloc(1, sizeof *self);
    if (!self) nl_file_close(file);
    NL_TRY_ALLOC(self);
    self->file = file;
    self->stored = (nl_read_ahead){file, ctx->memory_bytes / 8};
    nilas_status status = start_unpacking(self, err);
    if (status == NILAS_OK && encoding) status = start_converting(self, encoding, err);
    if (status == NILAS_OK)
        *out = self;
    else
        nl_input_bytes_close(self);
    return status;
}

/* One step of the decoder, from `packed` into `room`. Returns what is wrong, or NULL. */
static const char *unpack_some(nl_input_bytes *self, ZSTD_outBuffer *room)
{
    if (self->zstd) {
        ZSTD_inBuffer from = {self->packed.data, self->packed.len, self->packed_at};
        size_t result = ZSTD_decompressStream(self->zstd, room, &from);
        self->packed_at = from.pos;
        self->in_frame = result != 0;
        return ZSTD_isError(result) ? ZSTD_getErrorName(result) : NULL;
    }
    z_stream *gzip = &self->gzip;
    gzip->next_in = self->packed.data + self->packed_at;
    gzip->avail_in = (uInt)(self->packed.len - self->packed_at);
    gzip->next_out = (uint8_t *)room->dst + room->pos;
    gzip->avail_out = (uInt)(room->size - room->pos);
    int result = inflate(gzip, Z_NO_FLUSH);
    self->packed_at = self->packed.len - gzip->avail_in;
    room->pos = room->size - gzip->avail_out;
    self->in_frame = result != Z_STREAM_END;
    if (result == Z_STREAM_END) result = inflateReset(gzip);
    if (result == Z_OK || result == Z_BUF_ERROR) return NULL;
    return gzip->msg ? gzip->msg : "bad data";
}

/* Appends exactly `len` bytes, or fewer at the end. */
static nilas_status read_unpacked(nl_input_bytes *self, size_t len, nl_buf *out, nilas_error *err)
{
    if (!nl_input_bytes_are_packed(self)) return nl_read_ahead_append(&self->stored, len, out, err);
    NL_TRY_ALLOC(nl_buf_reserve(out, len));
    ZSTD_outBuffer room = {out->data + out->len, len, 0};
    while (room.pos < len) {
        if (self->packed_at == self->packed.len) {
            self->packed_at = self->packed.len = 0;
            NL_TRY(nl_read_ahead_append(&self->stored, PIECE_BYTES, &self->packed, err));
        }
        if (!self->packed.len && !self->in_frame) break;
        /* Tapes and some archivers pad a gzip file with zeros. */
        if (self->is_gzip && !self->in_frame && !self->packed.data[self->packed_at]) {
            self->packed_at++;
            continue;
        }
        size_t before = room.pos;
        const char *problem = unpack_some(self, &room);
        if (!problem && !self->packed.len && room.pos == before && self->in_frame) problem = "it is cut off";
        if (problem)
            return nl_fail(err, NILAS_CORRUPT, "%s: cannot unpack this %s file: %s", self->file->location,
                           self->zstd ? "zstd" : "gzip", problem);
    }
    out->len += room.pos;
    return NILAS_OK;
}

static nilas_status convert_piece(nl_input_bytes *self, size_t len, nl_buf *out, bool *ended,
                                  nilas_error *err)
{
    size_t kept = self->encoded.len;
    NL_TRY(read_unpacked(self, len, &self->encoded, err));
    *ended = self->encoded.len - kept < len;
    char *from = (char *)self->encoded.data;
    size_t left = self->encoded.len;
    int problem = E2BIG;
    while (problem == E2BIG) {
        size_t room = 3 * left + 64;
        NL_TRY_ALLOC(nl_buf_reserve(out, room));
        char *start = (char *)out->data + out->len;
        char *to = start;
        problem = left && iconv(self->converter, &from, &left, &to, &room) == (size_t)-1 ? errno : 0;
        /* Some encodings hold a letter back, in case an accent follows. */
        if (!problem && *ended) iconv(self->converter, NULL, NULL, &to, &room);
        nl_line_count_add(&self->lines, nl_view_of(start, (size_t)(to - start)));
        out->len += (size_t)(to - start);
    }
    if (problem && (problem != EINVAL || *ended))
        return nl_fail(err, NILAS_INVALID,
                       "%s, line %" PRIu64
                       ": this is not valid %s; name the right encoding with " NL_OPTION("encoding"),
                       self->file->location, self->lines.ends + 1, self->encoding);
    if (left) memmove(self->encoded.data, from, left);
    self->encoded.len = left;
    return NILAS_OK;
}

nilas_status nl_input_bytes_read(nl_input_bytes *bytes, size_t len, nl_buf *out, bool *ended,
                                 nilas_error *err)
{
    size_t goal = out->len + len;
    *ended = false;
    if (!bytes->encoding) {
        NL_TRY(read_unpacked(bytes, len, out, err));
        *ended = out->len < goal;
    }
    while (out->len < goal && !*ended)
        NL_TRY(convert_piece(bytes, NL_MIN(len, PIECE_BYTES), out, ended, err));
    NL_TRY_ALLOC(out->cap || nl_buf_reserve(out, 1));
    memset(out->data + out->len, 0, NL_BUF_SLACK);
    return NILAS_OK;
}

bool nl_input_bytes_seek(nl_input_bytes *bytes, uint64_t offset)
{
    if (bytes->file->remote || bytes->encoding || nl_input_bytes_are_packed(bytes) ||
        offset > bytes->file->size)
        return false;
    bytes->stored.position = offset;
    return true;
}

uint64_t nl_input_bytes_position(const nl_input_bytes *bytes)
{
    return bytes->stored.position;
}

bool nl_input_bytes_are_packed(const nl_input_bytes *bytes)
{
    return bytes->is_gzip || bytes->zstd;
}

void nl_input_bytes_close(nl_input_bytes *bytes)
{
    if (!bytes) return;
    if (bytes->is_gzip) inflateEnd(&bytes->gzip);
    ZSTD_freeDStream(bytes->zstd);
    if (bytes->encoding) iconv_close(bytes->converter);
    nl_buf_free(&bytes->packed);
    nl_buf_free(&bytes->encoded);
    nl_read_ahead_stop(&bytes->stored);
    nl_file_close(bytes->file);
    free(bytes);
}
