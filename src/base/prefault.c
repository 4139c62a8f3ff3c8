#include "base/prefault.h"

#include <sys/mman.h>
#include <unistd.h>

#define LEAST_BYTES ((size_t)128 << 10)

/* Huge pages are not asked for: a virtual machine gives idle ones back to its host, and fetching those takes
 * far longer than they save. Advice that the kernel does not take only costs time. */
static void prefault(uint8_t *start, size_t len)
{
#ifdef MADV_POPULATE_WRITE
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t skip = page - (uintptr_t)start % page;
    size_t whole = (len - skip) / page * page;
    unsigned char resident = 0;
    if (mincore(start + skip + whole - page, page, &resident) == 0 && !(resident & 1))
        (void)madvise(start + skip, whole, MADV_POPULATE_WRITE);
#else
    (void)start, (void)len;
#endif
}

bool nl_buf_reserve_to_fill(nl_buf *buf, size_t extra)
{
    if (!nl_buf_reserve(buf, extra)) return false;
    if (extra >= LEAST_BYTES) prefault(buf->data + buf->len, extra);
    return true;
}
