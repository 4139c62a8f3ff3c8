#include "formats/text/words.h"

#include "base/str.h"

bool nl_is_one_of(nl_view text, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (nl_view_equal_fold(text, nl_view_str(words[i]))) return true;
    }
    return false;
}

void nl_line_count_add(nl_line_count *count, nl_view text)
{
    if (!text.len) return;
    uint64_t ends = text.data[0] == '\r' || (text.data[0] == '\n' && !count->after_return);
    for (size_t i = 1; i < text.len; i++)
        ends += (unsigned)(text.data[i] == '\r') +
                (unsigned)((text.data[i] == '\n') & (text.data[i - 1] != '\r'));
    count->ends += ends;
    count->after_return = text.data[text.len - 1] == '\r';
}
