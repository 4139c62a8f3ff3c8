#include "archive/plugins/unpack.h"

#include <fnmatch.h>
#include <minizip/unzip.h>
#include <zlib.h>

#define CHUNK_BYTES 16384
#define TAR_BLOCK 512
#define TAR_NAME_LEN 100
#define TAR_SIZE_AT 124
#define TAR_SIZE_LEN 12
#define TAR_TYPE_AT 156
#define TAR_MAGIC_AT 257
#define TAR_PREFIX_AT 345
/* A jar that bundles its dependencies has a description of each. */
#define MAX_ZIP_MATCHES 1024

typedef struct gzip_reader {
    nilas_archive_file *file;
    uint64_t offset;
    uint64_t produced;
    z_stream stream;
    uint8_t input[CHUNK_BYTES];
} gzip_reader;

static nilas_status gzip_read(gzip_reader *reader, uint8_t *out, size_t len)
{
    z_stream *stream = &reader->stream;
    reader->produced += len;
    if (reader->produced > NL_UNPACK_MAX_TAR_BYTES) return NILAS_INVALID;
    stream->next_out = out;
    stream->avail_out = (uInt)len;
    while (stream->avail_out) {
        if (stream->avail_in == 0) {
            stream->next_in = reader->input;
            stream->avail_in = (uInt)NL_MIN(sizeof reader->input, reader->file->length - reader->offset);
            NL_TRY(reader->file->read(reader->file, reader->offset, reader->input, stream->avail_in));
            reader->offset += stream->avail_in;
        }
        int code = inflate(stream, Z_NO_FLUSH);
        if (code == Z_STREAM_END) code = inflateReset(stream);
        if (code != Z_OK) return code == Z_MEM_ERROR ? NILAS_NO_MEMORY : NILAS_INVALID;
    }
    return NILAS_OK;
}

static nilas_status gzip_skip(gzip_reader *reader, uint64_t len)
{
    uint8_t unused[CHUNK_BYTES];
    if (len > NL_UNPACK_MAX_TAR_BYTES) return NILAS_INVALID;
    for (uint64_t done = 0; done < len; done += sizeof unused)
        NL_TRY(gzip_read(reader, unused, (size_t)NL_MIN(len - done, sizeof unused)));
    return NILAS_OK;
}

static bool tar_size(const uint8_t *header, uint64_t *out)
{
    const uint8_t *at = header + TAR_SIZE_AT;
    const uint8_t *end = at + TAR_SIZE_LEN;
    while (at < end && *at == ' ') at++;
    const uint8_t *start = at;
    for (*out = 0; at < end && *at >= '0' && *at <= '7'; at++) *out = *out * 8 + (*at - '0');
    return at > start;
}

static bool tar_is_member(const uint8_t *header, const char *wanted)
{
    char name[TAR_NAME_LEN + 1] = {0};
    memcpy(name, header, TAR_NAME_LEN);
    if (header[TAR_TYPE_AT] != '0' && header[TAR_TYPE_AT] != '\0') return false;
    if (memcmp(header + TAR_MAGIC_AT, "ustar", sizeof "ustar") == 0 && header[TAR_PREFIX_AT]) return false;
    const char *slash = strchr(name + (strncmp(name, "./", 2) == 0 ? 2 : 0), '/');
    return slash && strcmp(slash + 1, wanted) == 0;
}

static nilas_status tar_find(gzip_reader *reader, const char *name, nl_buf *out)
{
    for (;;) {
        uint8_t header[TAR_BLOCK];
        uint64_t size = 0;
        NL_TRY(gzip_read(reader, header, sizeof header));
        if (!tar_size(header, &size)) return NILAS_INVALID;
        if (tar_is_member(header, name)) {
            if (size > NL_UNPACK_MAX_MEMBER_BYTES) return NILAS_INVALID;
            uint8_t *content = nl_buf_extend(out, size);
            return content ? gzip_read(reader, content, size) : NILAS_NO_MEMORY;
        }
        NL_TRY(gzip_skip(reader, (size + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK));
    }
}

nilas_status nl_unpack_tar_member(nilas_archive_file *file, const char *name, nl_buf *out)
{
    const int gzip_window_bits = MAX_WBITS + 16;
    gzip_reader reader = {.file = file};
    if (inflateInit2(&reader.stream, gzip_window_bits) != Z_OK) return NILAS_NO_MEMORY;
    nilas_status status = tar_find(&reader, name, out);
    inflateEnd(&reader.stream);
    return status;
}

/* minizip's view of the file. */
typedef struct zip_input {
    nilas_archive_file *file;
    uint64_t offset;
} zip_input;

static voidpf zip_open(voidpf input, const void *name, int mode)
{
    (void)name;
    (void)mode;
    return input;
}

static uLong zip_read(voidpf unused, voidpf stream, void *out, uLong len)
{
    zip_input *input = stream;
    (void)unused;
    len = (uLong)NL_MIN(len, input->file->length - input->offset);
    if (input->file->read(input->file, input->offset, out, len) != NILAS_OK) return 0;
    input->offset += len;
    return len;
}

static ZPOS64_T zip_tell(voidpf unused, voidpf stream)
{
    (void)unused;
    return ((zip_input *)stream)->offset;
}

static long zip_seek(voidpf unused, voidpf stream, ZPOS64_T offset, int origin)
{
    zip_input *input = stream;
    (void)unused;
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += input->offset;
    if (origin == ZLIB_FILEFUNC_SEEK_END) offset += input->file->length;
    if (offset > input->file->length) return -1;
    input->offset = offset;
    return 0;
}

static int zip_close(voidpf unused, voidpf stream)
{
    (void)unused;
    (void)stream;
    return 0;
}

/* The end of the file is an error, or minizip would go on reading zeros. */
static int zip_error(voidpf unused, voidpf stream)
{
    (void)unused;
    (void)stream;
    return 1;
}

static nilas_status zip_load(unzFile zip, uint64_t size, nl_buf *out)
{
    out->len = 0;
    if (!nl_buf_extend(out, size)) return NILAS_NO_MEMORY;
    if (unzOpenCurrentFile(zip) != UNZ_OK) return NILAS_INVALID;
    int len = unzReadCurrentFile(zip, out->data, (unsigned)size);
    return unzCloseCurrentFile(zip) == UNZ_OK && len == (int)size ? NILAS_OK : NILAS_INVALID;
}

nilas_status nl_unpack_zip_members(nilas_archive_file *file, const char *pattern,
                                   nilas_status (*visit)(nilas_archive_file *file, nl_view content))
{
    zip_input input = {.file = file};
    zlib_filefunc64_def calls = {zip_open, zip_read, NULL, zip_tell, zip_seek, zip_close, zip_error, &input};
    nilas_status status = NILAS_INVALID;
    nl_buf content = {0};
    size_t matches = 0;
    size_t room = NL_UNPACK_MAX_MEMBER_BYTES;
    unzFile zip = unzOpen2_64("", &calls);
    if (!zip) return NILAS_INVALID;
    for (int code = unzGoToFirstFile(zip); code == UNZ_OK && status == NILAS_INVALID;
         code = unzGoToNextFile(zip)) {
        char name[512];
        unz_file_info64 info;
        if (unzGetCurrentFileInfo64(zip, &info, name, sizeof name, NULL, 0, NULL, 0) != UNZ_OK) break;
        if (info.size_filename >= sizeof name || fnmatch(pattern, name, FNM_PATHNAME) != 0) continue;
        if (++matches > MAX_ZIP_MATCHES || info.uncompressed_size > room) break;
        room -= info.uncompressed_size;
        status = zip_load(zip, info.uncompressed_size, &content);
        if (status == NILAS_OK) status = visit(file, nl_buf_view(&content));
    }
    unzClose(zip);
    nl_buf_free(&content);
    return status;
}
