#include "formats/input/content.h"

#include "arrow/digits.h"
#include "base/str.h"

#define GLANCE_BYTES ((size_t)2048)
#define LITERAL(text)                             \
    {                                             \
        (const uint8_t *)(text), sizeof(text) - 1 \
    }

static bool starts_with(nl_view text, nl_view prefix)
{
    return text.len >= prefix.len && memcmp(text.data, prefix.data, prefix.len) == 0;
}

const char *nl_content_wide_encoding(nl_view head)
{
    static const struct {
        nl_view mark;
        const char *name;
    } marks[] = {{LITERAL("\xff\xfe\0\0"), "UTF-32LE"},
                 {LITERAL("\0\0\xfe\xff"), "UTF-32BE"},
                 {LITERAL("\xff\xfe"), "UTF-16LE"},
                 {LITERAL("\xfe\xff"), "UTF-16BE"}};
    for (size_t i = 0; i < NL_COUNT(marks); i++) {
        if (starts_with(head, marks[i].mark)) return marks[i].name;
    }
    size_t pairs = NL_MIN(head.len, GLANCE_BYTES) / 2;
    size_t zeros[2] = {0, 0};
    for (size_t i = 0; i < 2 * pairs; i++) zeros[i % 2] += !head.data[i];
    if (pairs >= 2 && zeros[1] > pairs / 4 && zeros[0] <= zeros[1] / 10) return "UTF-16LE";
    if (pairs >= 2 && zeros[0] > pairs / 4 && zeros[1] <= zeros[0] / 10) return "UTF-16BE";
    return NULL;
}

bool nl_content_is_parquet(nl_view head)
{
    /* Thrift follows the magic, where a header such as PAR1,PAR2 has text. */
    bool magic = starts_with(head, nl_view_str("PAR1")) || starts_with(head, nl_view_str("PARE"));
    return magic && memchr(head.data, 0, NL_MIN(head.len, GLANCE_BYTES));
}

static bool is_binary(nl_view head)
{
    size_t len = NL_MIN(head.len, GLANCE_BYTES);
    size_t controls = 0;
    for (size_t i = 0; i < len; i++) {
        uint8_t byte = head.data[i];
        controls += byte && byte < 0x1a && (byte < '\t' || byte > '\r') && byte != 1;
    }
    return controls > 2 + len / 50 || (len && !head.data[0]);
}

const char *nl_content_foreign(nl_view head)
{
    static const struct {
        nl_view magic;
        const char *what;
    } kinds[] = {
        {LITERAL("\xd0\xcf\x11\xe0"),
         "an Excel spreadsheet (.xls) or another Office file; save the sheet as CSV"},
        {LITERAL("\xfd"
                 "7zXZ"),
         "compressed with xz; unpack it, or pipe it in with `xzcat FILE | nilas load TABLE -`"},
        {LITERAL("BZh91AY"),
         "compressed with bzip2; unpack it, or pipe it in with `bzcat FILE | nilas load TABLE -`"},
        {LITERAL("\x04\x22\x4d\x18"), "compressed with LZ4; unpack it first"},
        {LITERAL("7z\xbc\xaf"), "a 7-Zip archive; unpack it first"},
        {LITERAL("\x1f\x8b"), "compressed twice; unpack it first"},
        {LITERAL("Obj\x01"), "an Avro file; convert it to Parquet"},
        {LITERAL("ARROW1\0"), "an Arrow file; convert it to Parquet, or load it from Python"},
        {LITERAL("SQLite format 3\0"), "an SQLite database; export a table as CSV"},
        {LITERAL("%PDF-"), "a PDF document"},
        {LITERAL("\x89PNG"), "a PNG image"},
        {LITERAL("\xff\xd8\xff"), "a JPEG image"},
        {LITERAL("{\\rtf"), "an RTF document; save it as plain text"},
        {LITERAL("<?xml"), "an XML document; save it as CSV or JSON Lines"},
        {LITERAL("<!DOCTYPE"), "a web page"},
        {LITERAL("<!doctype"), "a web page"},
        {LITERAL("<html"), "a web page"},
        {LITERAL("version https://git-lfs"), "a Git LFS pointer; fetch its content with `git lfs pull`"},
    };
    for (size_t i = 0; i < NL_COUNT(kinds); i++) {
        if (starts_with(head, kinds[i].magic)) return kinds[i].what;
    }
    if (starts_with(head, nl_view_str("PK\x03\x04"))) {
        if (memmem(head.data, head.len, "xl/", 3))
            return "an Excel spreadsheet (.xlsx); save the sheet as CSV";
        if (memmem(head.data, head.len, "opendocument.spreadsheet", 24))
            return "a spreadsheet (.ods); save the sheet as CSV";
        return "a ZIP archive or a spreadsheet; unpack it, or save the sheet as CSV";
    }
    if (head.len > 512 && memcmp(head.data + 257, "ustar", 5) == 0 && !head.data[511])
        return "a tar archive; unpack it first";
    if (!is_binary(head)) return NULL;
    return starts_with(head, nl_view_str("ORC")) ? "an ORC file; convert it to Parquet" : "binary data";
}

static bool is_small(uint8_t byte)
{
    return byte >= 'a' && byte <= 'z';
}

/* Whether a byte, read as Windows-1252, is out of place between these neighbours. */
static bool is_odd(uint8_t before, uint8_t byte, uint8_t after)
{
    bool capital = (byte >= 0xc0 && byte <= 0xde && byte != 0xd7) || strchr("\x8a\x8c\x8e\x9f", byte);
    bool small = (byte >= 0xdf && byte != 0xf7) || strchr("\x9a\x9c\x9e", byte);
    if (strchr("\x81\x8d\x8f\x90\x9d", byte)) return true;
    if (capital) return is_small(before) || (nl_is_letter(before) && is_small(after));
    if (small || strchr("\x85\x92\x96\x97\x99\xa0\xad\xae\xb0\xb2\xb4\xb5\xb7\xd7", byte)) return false;
    /* Low and opening quotation marks never end a word, but they are accented letters on DOS and the Mac. */
    return nl_is_letter(before) && (nl_is_letter(after) || strchr("\x82\x83\x84\x88\x8b\x91", byte));
}

static size_t count_run(nl_byte_census *census, nl_view piece, size_t start)
{
    size_t end = start;
    size_t letters = 0;
    bool odd = false;
    for (; end < piece.len && piece.data[end] >= 0x80; end++) {
        letters += piece.data[end] != 0xa0;
        odd |= is_odd(end ? piece.data[end - 1] : 0, piece.data[end],
                      end + 1 < piece.len ? piece.data[end + 1] : 0);
    }
    nl_view run = nl_view_of(piece.data + start, end - start);
    if (nl_utf8_valid(run)) {
        census->valid++;
        return end;
    }
    if (!census->runs++) census->first_invalid = census->size + start;
    census->odd_runs += odd || letters > 3;
    return end;
}

size_t nl_byte_census_add(nl_byte_census *census, nl_view piece, bool last)
{
    size_t len = piece.len;
    while (!last && len && piece.data[len - 1] >= 0x80) len--;
    if (len) piece.len = len;
    for (size_t at = 0; at < piece.len;) at = piece.data[at] < 0x80 ? at + 1 : count_run(census, piece, at);
    census->size += piece.len;
    return piece.len;
}

bool nl_byte_census_is_western(const nl_byte_census *census)
{
    return census->runs && 20 * (census->valid + census->odd_runs) <= census->runs;
}
