/* Delimited text in any dialect and encoding. */
#include "text_rows.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 1 && data[1] != '{' && data[1] != '[') fuzz_text_rows(data, size);
    return 0;
}
