/* Reads any bytes as a Roaring bitmap. One that reads must write, and read back the same. */
#include "formats/roaring.h"

static void check(const nl_bitmap *bitmap)
{
    nl_buf bytes = {0};
    nl_bitmap again = {0};
    nl_buf_put_roaring64(&bytes, bitmap);
    if (nl_roaring64_read(nl_buf_view(&bytes), &again, NULL) != NILAS_OK) abort();
    if (nl_bitmap_count(&again) != nl_bitmap_count(bitmap)) abort();
    uint64_t first[16];
    size_t count = nl_bitmap_list(bitmap, 0, first, NL_COUNT(first));
    for (size_t i = 0; i < count; i++)
        if (!nl_bitmap_contains(&again, first[i]) || nl_bitmap_count_range(&again, first[i], 1) != 1) abort();
    if (!nl_bitmap_subtract(&again, bitmap) || nl_bitmap_count(&again) != 0) abort();
    nl_bitmap_free(&again);
    nl_buf_free(&bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    nl_bitmap bitmap = {0};
    if (nl_roaring32_read(nl_view_of(data, size), &bitmap, NULL) == NILAS_OK) check(&bitmap);
    nl_bitmap_free(&bitmap);
    if (nl_roaring64_read(nl_view_of(data, size), &bitmap, NULL) == NILAS_OK) check(&bitmap);
    nl_bitmap_free(&bitmap);
    return 0;
}
