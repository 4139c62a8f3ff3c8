/* The memory behind nl_buf. The C library returns large blocks to the kernel as they are freed, and a
 * scan would then spend more time faulting pages in than decoding; so a few are kept for the next batch. */
#ifndef NL_BASE_BLOCK_H
#define NL_BASE_BLOCK_H

#include <stddef.h>

/* Like realloc(), but only the first `used` bytes are kept, and *size is raised to the new block's. */
void *nl_block_resize(void *block, size_t old_size, size_t used, size_t *size);
void nl_block_free(void *block, size_t size);
/* Gives freed memory back to the system, between stages of long work that need it in other sizes or threads.
 */
void nl_blocks_trim(void);

#endif
