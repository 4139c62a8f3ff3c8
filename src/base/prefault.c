#include "base/prefault.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/block.h"

#define LEAST_BYTES ((size_t)128 << 10)

#ifdef MADV_POPULATE_WRITE
/* For the whole units within the range. Advice that the kernel does not take only costs time. */
static void advise(uint8_t *start, size_t len, size_t unit, int advice)
{
    size_t skip = (unit - (uintptr_t)start % unit) % unit;
    if (len >= skip + unit) (void)madvise(start + skip, (len - skip) / unit * unit, advice);
}

static void prefault(uint8_t *start, size_t len)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *last = start + len - page;
    unsigned char resident = 0;
    if (mincore(last - (uintptr_t)last % page, page, &resident) != 0 || resident & 1) return;
    advise(start, len, NL_HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    advise(start, len, page, MADV_POPULATE_WRITE);
}
#endif

bool nl_buf_reserve_to_fill(nl_buf *buf, size_t extra)
{
    if (!nl_buf_reserve(buf, extra)) return false;
#ifdef MADV_POPULATE_WRITE
    if (extra >= LEAST_BYTES) prefault(buf->data + buf->len, extra);
#endif
    return true;
}
