/* Fresh memory costs a fault for each page, which can take longer than decoding into it. */
#ifndef NL_BASE_PREFAULT_H
#define NL_BASE_PREFAULT_H

#include "base/buf.h"

/* nl_buf_reserve() for bytes that are all about to be written: asks the kernel for their pages at once. */
bool nl_buf_reserve_to_fill(nl_buf *buf, size_t extra);

#endif
