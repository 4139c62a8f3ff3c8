/* Reads any bytes as a Puffin file. So that the fuzzer gets past the magic numbers and the checksum, the
 * bytes are also read as the footer of a file, and as the bitmap of a deletion vector. */
#include "base/hash.h"
#include "formats/puffin.h"

static void read_file(nl_view bytes)
{
    nl_file *file = NULL;
    json_t *footer = NULL;
    nl_bitmap bitmap = {0};
    if (nl_file_of_memory(bytes, "input", &file, NULL) != NILAS_OK) return;
    (void)nl_puffin_read_vector(file, 0, (int64_t)bytes.len, &bitmap, NULL);
    (void)nl_puffin_read_footer(file, &footer, NULL);
    const json_t *blobs = json_object_get(footer, "blobs");
    for (size_t i = 0; i < json_array_size(blobs); i++) {
        const json_t *blob = json_array_get(blobs, i);
        nl_bitmap_free(&bitmap);
        (void)nl_puffin_read_vector(file, nl_json_int(blob, "offset", 0), nl_json_int(blob, "length", 0),
                                    &bitmap, NULL);
    }
    nl_bitmap_free(&bitmap);
    json_decref(footer);
    nl_file_close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_file(nl_view_of(data, size));
    nl_buf framed = {0};
    nl_buf_put_str(&framed, "PFA1 some blobs PFA1");
    nl_buf_put(&framed, data, size);
    nl_buf_put_u32(&framed, (uint32_t)size);
    nl_buf_put_u32(&framed, size && data[0] == 4); /* As an LZ4 frame starts. */
    nl_buf_put_str(&framed, "PFA1");
    read_file(nl_buf_view(&framed));

    framed.len = 0;
    nl_buf_put_u32(&framed, __builtin_bswap32((uint32_t)size + 4));
    nl_buf_put_str(&framed, "\xd1\xd3\x39\x64");
    nl_buf_put(&framed, data, size);
    nl_buf_put_u32(&framed, __builtin_bswap32(nl_crc32(0, framed.data + 4, size + 4)));
    read_file(nl_buf_view(&framed));
    nl_buf_free(&framed);
    return 0;
}
