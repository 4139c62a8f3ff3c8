/* The memory behind nl_buf. The C library returns large blocks to the kernel as they are freed, and a
 * scan would then spend more time faulting pages in than decoding; so a few are kept for the next batch. */
#ifndef NL_BASE_BLOCK_H
#define NL_BASE_BLOCK_H

#include <stddef.h>

#define NL_HUGE_PAGE_BYTES ((size_t)2 << 20)

/* The size of block to ask for when `size` bytes are needed. */
size_t nl_block_round(size_t size);
/* Like realloc(), for rounded sizes; only the first `used` bytes are kept. */
void *nl_block_resize(void *block, size_t old_size, size_t used, size_t new_size);
void nl_block_free(void *block, size_t size);

#endif
