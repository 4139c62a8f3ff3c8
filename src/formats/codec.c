#include "formats/codec.h"

#include <brotli/decode.h>
#include <brotli/encode.h>
#include <libdeflate.h>
#include <limits.h>
#include <lz4.h>
#include <lz4frame.h>
#include <pthread.h>
#include <snappy-c.h>
#include <xxhash.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/prefault.h"
#include "formats/snappy.h"

/* A claimed size is believed up to this many bytes, plus this many for each byte of input. */
#define BELIEVED_BYTES ((size_t)8 << 20)
#define BELIEVED_RATIO 64
/* No block can grow by more. */
#define LZ4_MAX_RATIO 256
/* Flags of a frame's descriptor. */
#define ZSTD_ONE_SEGMENT_OF_32_BIT_SIZE 0xa0
#define ZSTD_HAS_CHECKSUM 0x04
/* A decoder may refuse a longer segment. */
#define ZSTD_PORTABLE_WINDOW_BYTES ((size_t)8 << 20)

typedef struct thread_state {
    ZSTD_CCtx *zstd_encoder;
    ZSTD_DCtx *zstd_decoder;
    struct libdeflate_compressor *deflater;
    int deflater_level;
    struct libdeflate_decompressor *inflater;
} thread_state;

static pthread_key_t state_key;
static bool have_state_key;

static void state_free(void *arg)
{
    thread_state *state = arg;
    ZSTD_freeCCtx(state->zstd_encoder);
    ZSTD_freeDCtx(state->zstd_decoder);
    libdeflate_free_compressor(state->deflater);
    libdeflate_free_decompressor(state->inflater);
    free(state);
}

static void state_key_create(void)
{
    have_state_key = pthread_key_create(&state_key, state_free) == 0;
}

static thread_state *state_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, state_key_create);
    if (!have_state_key) return NULL;
    thread_state *state = pthread_getspecific(state_key);
    if (state) return state;
    state = calloc(1, sizeof *state);
    if (state && pthread_setspecific(state_key, state) == 0) return state;
    free(state);
    return NULL;
}

const char *nl_codec_name(nl_codec codec)
{
    static const char *const names[] = {"uncompressed", "zstd", "snappy", "gzip", "deflate",
                                        "brotli",       "lz4",  "lz4",    "lz4"};
    return names[codec];
}

static int clamp_level(int level, int usual, int lowest, int highest)
{
    return level ? NL_MAX(lowest, NL_MIN(level, highest)) : usual;
}

static int zstd_level(int level)
{
    return clamp_level(level, ZSTD_CLEVEL_DEFAULT, -100, ZSTD_maxCLevel());
}

/* Each encoder appends to `out`, and is false when memory ran out. */
static bool encode_zstd(thread_state *state, int level, nl_view input, nl_buf *out)
{
    size_t bound = ZSTD_compressBound(input.len);
    if (!state->zstd_encoder) state->zstd_encoder = ZSTD_createCCtx();
    if (!state->zstd_encoder || !nl_buf_reserve(out, bound)) return false;
    size_t size = ZSTD_compressCCtx(state->zstd_encoder, out->data + out->len, bound, input.data, input.len,
                                    zstd_level(level));
    if (ZSTD_isError(size)) return false;
    out->len += size;
    return true;
}

static bool encode_deflate(thread_state *state, bool gzip, int level, nl_view input, nl_buf *out)
{
    level = clamp_level(level, 6, 1, 12);
    if (!state->deflater || state->deflater_level != level) {
        libdeflate_free_compressor(state->deflater);
        state->deflater = libdeflate_alloc_compressor(level);
        state->deflater_level = level;
        if (!state->deflater) return false;
    }
    size_t bound = libdeflate_gzip_compress_bound(state->deflater, input.len);
    if (!nl_buf_reserve(out, bound)) return false;
    size_t size = (gzip ? libdeflate_gzip_compress : libdeflate_deflate_compress)(
        state->deflater, input.data, input.len, out->data + out->len, bound);
    out->len += size;
    return size > 0;
}

static bool encode_snappy(nl_view input, nl_buf *out)
{
    size_t size = snappy_max_compressed_length(input.len);
    if (!nl_buf_reserve(out, size)) return false;
    if (snappy_compress((const char *)input.data, input.len, (char *)out->data + out->len, &size) !=
        SNAPPY_OK)
        return false;
    out->len += size;
    return true;
}

static bool encode_brotli(int level, nl_view input, nl_buf *out)
{
    size_t size = BrotliEncoderMaxCompressedSize(input.len);
    if (!nl_buf_reserve(out, size)) return false;
    if (!BrotliEncoderCompress(clamp_level(level, 5, 1, BROTLI_MAX_QUALITY), BROTLI_DEFAULT_WINDOW,
                               BROTLI_MODE_GENERIC, input.len, input.data, &size, out->data + out->len))
        return false;
    out->len += size;
    return true;
}

static bool encode_lz4_block(int level, nl_view input, nl_buf *out)
{
    int bound = LZ4_compressBound((int)input.len);
    if (!nl_buf_reserve(out, (size_t)bound)) return false;
    int size = LZ4_compress_fast((const char *)input.data, (char *)out->data + out->len, (int)input.len,
                                 bound, 1 - NL_MAX(NL_MIN(level, 0), -100));
    out->len += (size_t)size;
    return size > 0;
}

static bool encode_lz4_frame(nl_view input, nl_buf *out)
{
    LZ4F_preferences_t preferences = {.frameInfo.contentSize = input.len};
    size_t bound = LZ4F_compressFrameBound(input.len, &preferences);
    if (!nl_buf_reserve(out, bound)) return false;
    size_t size = LZ4F_compressFrame(out->data + out->len, bound, input.data, input.len, &preferences);
    if (LZ4F_isError(size)) return false;
    out->len += size;
    return true;
}

nilas_status nl_codec_compress(nl_codec codec, int level, nl_view input, nl_buf *out, nilas_error *err)
{
    if ((codec == NL_CODEC_SNAPPY || codec == NL_CODEC_LZ4_RAW) && input.len > LZ4_MAX_INPUT_SIZE)
        return nl_fail(err, NILAS_INVALID, "%zu bytes are too many for %s", input.len, nl_codec_name(codec));
    thread_state *state = state_get();
    NL_TRY_ALLOC(state);
    if (!input.len) input = nl_view_str("");
    bool ok = true;
    switch (codec) {
    case NL_CODEC_NONE: nl_buf_put_view(out, input); break;
    case NL_CODEC_ZSTD: ok = encode_zstd(state, level, input, out); break;
    case NL_CODEC_SNAPPY: ok = encode_snappy(input, out); break;
    case NL_CODEC_GZIP:
    case NL_CODEC_DEFLATE: ok = encode_deflate(state, codec == NL_CODEC_GZIP, level, input, out); break;
    case NL_CODEC_BROTLI: ok = encode_brotli(level, input, out); break;
    case NL_CODEC_LZ4_RAW: ok = encode_lz4_block(level, input, out); break;
    case NL_CODEC_LZ4_FRAME: ok = encode_lz4_frame(input, out); break;
    case NL_CODEC_LZ4_HADOOP: return nl_fail(err, NILAS_UNSUPPORTED, "Hadoop's LZ4 framing is not written");
    }
    NL_TRY_ALLOC(ok && !out->failed);
    return NILAS_OK;
}

/* The start of a frame that states its size, and blocks that hold `noise` as it is (RFC 8878, 3.1.1). */
static void put_zstd_opening(nl_buf *out, nl_view noise, size_t frame_bytes)
{
    nl_buf_put_u32(out, ZSTD_MAGICNUMBER);
    nl_buf_put_u8(out, ZSTD_ONE_SEGMENT_OF_32_BIT_SIZE | ZSTD_HAS_CHECKSUM);
    nl_buf_put_u32(out, (uint32_t)frame_bytes);
    for (size_t at = 0, len = 0; at < noise.len; at += len) {
        len = NL_MIN(noise.len - at, (size_t)ZSTD_BLOCKSIZE_MAX);
        uint32_t header = (uint32_t)len << 3;
        nl_buf_put(out, &header, 3);
        nl_buf_put(out, noise.data + at, len);
    }
}

static ZSTD_CCtx *start_zstd_frame(thread_state *state, int level, ZSTD_cParameter flag, bool on)
{
    if (!state->zstd_encoder) state->zstd_encoder = ZSTD_createCCtx();
    if (!state->zstd_encoder) return NULL;
    ZSTD_CCtx_reset(state->zstd_encoder, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(state->zstd_encoder, ZSTD_c_compressionLevel, zstd_level(level));
    ZSTD_CCtx_setParameter(state->zstd_encoder, flag, on);
    return state->zstd_encoder;
}

static bool encode_zstd_whole(thread_state *state, int level, nl_view input, nl_buf *out)
{
    size_t bound = ZSTD_compressBound(input.len);
    ZSTD_CCtx *encoder = start_zstd_frame(state, level, ZSTD_c_checksumFlag, true);
    if (!encoder || !nl_buf_reserve(out, bound)) return false;
    size_t size = ZSTD_compress2(encoder, out->data + out->len, bound, input.data, input.len);
    if (ZSTD_isError(size)) return false;
    out->len += size;
    return true;
}

/* The library makes a frame of what follows the noise, and its blocks move into ours. They mean the same
 * there, because raw blocks leave a decoder's tables and recent offsets as they are at a frame's start. */
static bool encode_zstd_parts(thread_state *state, int level, nl_view input, nl_codec_parts parts,
                              nl_buf *out)
{
    size_t rest = input.len - parts.noise_bytes;
    size_t bound = ZSTD_compressBound(rest) + 8 * (rest / parts.part_bytes + 1);
    ZSTD_CCtx *encoder = start_zstd_frame(state, level, ZSTD_c_contentSizeFlag, false);
    if (!encoder || !nl_buf_reserve(out, parts.noise_bytes + bound + 256)) return false;
    put_zstd_opening(out, nl_view_of(input.data, parts.noise_bytes), input.len);
    if (out->failed || !nl_buf_reserve(out, bound)) return false;
    ZSTD_CCtx_setPledgedSrcSize(encoder, rest);
    ZSTD_outBuffer to = {out->data + out->len, bound, 0};
    for (ZSTD_inBuffer from = {input.data + parts.noise_bytes, 0, 0}; from.size < rest;) {
        from.size += (rest - from.size - 1) % parts.part_bytes + 1;
        if (ZSTD_compressStream2(encoder, &to, &from, from.size < rest ? ZSTD_e_flush : ZSTD_e_end))
            return false;
    }
    /* With no size, dictionary or checksum, a header is the magic number, a zero and the window's size. */
    enum { HEADER_BYTES = 6 };
    uint8_t *frame = to.dst;
    if (frame[4] != 0) return false;
    memmove(frame, frame + HEADER_BYTES, to.pos - HEADER_BYTES);
    out->len += to.pos - HEADER_BYTES;
    nl_buf_put_u32(out, (uint32_t)XXH64(input.data, input.len, 0));
    return !out->failed;
}

nilas_status nl_codec_compress_parts(nl_codec codec, int level, nl_view input, nl_codec_parts parts,
                                     nl_buf *out, nilas_error *err)
{
    if (codec != NL_CODEC_ZSTD) return nl_codec_compress(codec, level, input, out, err);
    thread_state *state = state_get();
    NL_TRY_ALLOC(state);
    bool in_parts =
        parts.part_bytes && parts.noise_bytes < input.len && input.len <= ZSTD_PORTABLE_WINDOW_BYTES;
    NL_TRY_ALLOC(in_parts ? encode_zstd_parts(state, level, input, parts, out)
                          : encode_zstd_whole(state, level, input, out));
    return NILAS_OK;
}

bool nl_codec_has_checksum(nl_codec codec, nl_view input)
{
    return codec == NL_CODEC_ZSTD && input.len > 4 && nl_load_u32(input.data) == ZSTD_MAGICNUMBER &&
           input.data[4] & ZSTD_HAS_CHECKSUM;
}

typedef enum outcome { DECODED, NEEDS_ROOM, DAMAGED, NO_MEMORY } outcome;

/* Where one attempt at decoding goes. */
typedef struct target {
    uint8_t *data;
    size_t room;
    size_t len;
    bool intact; /* The input is known to be. */
} target;

static outcome decode_zstd(thread_state *state, nl_view input, target *to)
{
    if (!state->zstd_decoder) state->zstd_decoder = ZSTD_createDCtx();
    if (!state->zstd_decoder) return NO_MEMORY;
    /* ZSTD_d_forceIgnoreChecksum. A library that lacks it only takes longer. */
    ZSTD_DCtx_reset(state->zstd_decoder, ZSTD_reset_session_only);
    ZSTD_DCtx_setParameter(state->zstd_decoder, ZSTD_d_experimentalParam3, to->intact);
    to->len = ZSTD_decompressDCtx(state->zstd_decoder, to->data, to->room, input.data, input.len);
    if (!ZSTD_isError(to->len)) return DECODED;
    return ZSTD_getErrorCode(to->len) == ZSTD_error_dstSize_tooSmall ? NEEDS_ROOM : DAMAGED;
}

static outcome decode_deflate(thread_state *state, bool framed, nl_view input, target *to)
{
    if (!state->inflater) state->inflater = libdeflate_alloc_decompressor();
    if (!state->inflater) return NO_MEMORY;
    /* Some writers put zlib's framing where gzip's belongs, and other readers take it. */
    __typeof__(libdeflate_gzip_decompress_ex) *inflate = libdeflate_deflate_decompress_ex;
    if (framed)
        inflate = input.data[0] == 0x1f ? libdeflate_gzip_decompress_ex : libdeflate_zlib_decompress_ex;
    do {
        size_t used = 0;
        size_t made = 0;
        enum libdeflate_result result = inflate(state->inflater, input.data, input.len, to->data + to->len,
                                                to->room - to->len, &used, &made);
        if (result != LIBDEFLATE_SUCCESS)
            return result == LIBDEFLATE_INSUFFICIENT_SPACE ? NEEDS_ROOM : DAMAGED;
        input = nl_view_of(input.data + used, input.len - used);
        to->len += made;
    } while (framed && input.len);
    return DECODED;
}

static outcome decode_snappy(nl_view input, target *to)
{
    if (!nl_snappy_take_size(&input, &to->len)) return DAMAGED;
    if (to->len > to->room) return NEEDS_ROOM;
    return nl_snappy_decode(input, to->data, to->len) ? DECODED : DAMAGED;
}

static outcome decode_brotli(nl_view input, target *to)
{
    BrotliDecoderState *decoder = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    if (!decoder) return NO_MEMORY;
    size_t room = to->room;
    uint8_t *next = to->data;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(decoder, &input.len, &input.data, &room, &next, NULL);
    BrotliDecoderDestroyInstance(decoder);
    to->len = to->room - room;
    if (result == BROTLI_DECODER_RESULT_SUCCESS) return DECODED;
    return result == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT ? NEEDS_ROOM : DAMAGED;
}

/* Appends. The library does not tell a lack of room from damage. */
static outcome decode_lz4_block(nl_view input, target *to)
{
    if (input.len > INT_MAX) return DAMAGED;
    size_t room = NL_MIN(to->room - to->len, (size_t)INT_MAX);
    int size =
        LZ4_decompress_safe((const char *)input.data, (char *)to->data + to->len, (int)input.len, (int)room);
    if (size < 0) return room / LZ4_MAX_RATIO <= input.len ? NEEDS_ROOM : DAMAGED;
    to->len += (size_t)size;
    return DECODED;
}

static outcome decode_lz4_frame(nl_view input, target *to)
{
    LZ4F_dctx *decoder = NULL;
    if (LZ4F_isError(LZ4F_createDecompressionContext(&decoder, LZ4F_VERSION))) return NO_MEMORY;
    size_t wanted = 0;
    size_t used = 0;
    size_t made = 0;
    do {
        used = input.len;
        made = to->room - to->len;
        wanted = LZ4F_decompress(decoder, to->data + to->len, &made, input.data, &used, NULL);
        if (LZ4F_isError(wanted)) break;
        input = nl_view_of(input.data + used, input.len - used);
        to->len += made;
    } while ((used || made) && (wanted || input.len));
    LZ4F_freeDecompressionContext(decoder);
    if (LZ4F_isError(wanted)) return DAMAGED;
    if (!wanted) return DECODED;
    return to->len == to->room ? NEEDS_ROOM : DAMAGED;
}

/* Hadoop's blocks: a big-endian size, then pieces with big-endian lengths until that size is reached. */
static outcome decode_lz4_blocks(nl_view input, target *to)
{
    nl_cursor cursor = nl_cursor_of(input);
    while (nl_cursor_left(&cursor)) {
        size_t end = to->len + __builtin_bswap32(nl_cursor_u32(&cursor));
        do {
            nl_view piece = nl_cursor_bytes(&cursor, __builtin_bswap32(nl_cursor_u32(&cursor)));
            if (cursor.failed) return DAMAGED;
            outcome result = decode_lz4_block(piece, to);
            if (result != DECODED) return result;
        } while (to->len < end);
        if (to->len != end) return DAMAGED;
    }
    return DECODED;
}

static outcome decode_lz4_any(nl_view input, target *to)
{
    if (input.len >= 4 && nl_load_u32(input.data) == 0x184D2204) return decode_lz4_frame(input, to);
    outcome framed = decode_lz4_blocks(input, to);
    if (framed == DECODED) return DECODED;
    to->len = 0;
    outcome bare = decode_lz4_block(input, to);
    return bare == DAMAGED ? framed : bare;
}

static outcome decode(thread_state *state, nl_codec codec, nl_view input, target *to)
{
    switch (codec) {
    case NL_CODEC_ZSTD: return decode_zstd(state, input, to);
    case NL_CODEC_SNAPPY: return decode_snappy(input, to);
    case NL_CODEC_GZIP: return decode_deflate(state, true, input, to);
    case NL_CODEC_DEFLATE: return decode_deflate(state, false, input, to);
    case NL_CODEC_BROTLI: return decode_brotli(input, to);
    case NL_CODEC_LZ4_RAW: return decode_lz4_block(input, to);
    case NL_CODEC_LZ4_FRAME: return decode_lz4_frame(input, to);
    case NL_CODEC_LZ4_HADOOP: return decode_lz4_any(input, to);
    case NL_CODEC_NONE: break;
    }
    if (input.len > to->room) return NEEDS_ROOM;
    memcpy(to->data, input.data, input.len);
    to->len = input.len;
    return DECODED;
}

/* Starts again with more room each time that `guess` proves too small. */
static nilas_status decompress(nl_codec codec, nl_view input, bool intact, size_t guess, size_t max_bytes,
                               nl_buf *out, nilas_error *err)
{
    thread_state *state = state_get();
    NL_TRY_ALLOC(state);
    size_t room = NL_MIN(NL_MIN(guess, max_bytes), BELIEVED_BYTES + input.len * BELIEVED_RATIO);
    for (;;) {
        bool claimed = room == guess && guess == max_bytes;
        NL_TRY_ALLOC(claimed ? nl_buf_reserve_to_fill(out, room + 1) : nl_buf_reserve(out, room + 1));
        target to = {out->data + out->len, room, 0, intact};
        outcome result = codec == NL_CODEC_NONE ? DECODED : DAMAGED;
        if (input.len) result = decode(state, codec, input, &to);
        if (result == DECODED) {
            out->len += to.len;
            return NILAS_OK;
        }
        NL_TRY_ALLOC(result != NO_MEMORY);
        if (result == DAMAGED)
            return nl_fail(err, NILAS_CORRUPT, "the %s data is damaged", nl_codec_name(codec));
        if (room == max_bytes)
            return nl_fail(err, NILAS_CORRUPT, "the %s data is damaged or holds more than %zu bytes",
                           nl_codec_name(codec), max_bytes);
        room = room >= max_bytes / 4 ? max_bytes : NL_MIN(room * 4 + 64, max_bytes);
    }
}

nilas_status nl_codec_decompress(nl_codec codec, nl_view input, size_t max_bytes, nl_buf *out,
                                 nilas_error *err)
{
    size_t guess = codec == NL_CODEC_NONE ? input.len : input.len * 12 + 4096;
    if (codec == NL_CODEC_ZSTD) {
        unsigned long long claimed = ZSTD_getFrameContentSize(input.data, input.len);
        if (claimed < ZSTD_CONTENTSIZE_ERROR) guess = (size_t)claimed;
    }
    return decompress(codec, input, false, guess, max_bytes, out, err);
}

static nilas_status decompress_exact(nl_codec codec, nl_view input, bool intact, size_t size, nl_buf *out,
                                     nilas_error *err)
{
    size_t start = out->len;
    NL_TRY(decompress(codec, input, intact, size, size, out, err));
    size_t made = out->len - start;
    if (made == size) return NILAS_OK;
    out->len = start;
    return nl_fail(err, NILAS_CORRUPT, "the %s data holds %zu bytes instead of %zu", nl_codec_name(codec),
                   made, size);
}

nilas_status nl_codec_decompress_exact(nl_codec codec, nl_view input, size_t size, nl_buf *out,
                                       nilas_error *err)
{
    return decompress_exact(codec, input, false, size, out, err);
}

nilas_status nl_codec_decompress_intact(nl_codec codec, nl_view input, size_t size, nl_buf *out,
                                        nilas_error *err)
{
    return decompress_exact(codec, input, true, size, out, err);
}
