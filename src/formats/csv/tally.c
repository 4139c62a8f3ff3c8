/* Counting what may have been meant otherwise than it was read. */
#include "formats/csv/rows.h"
#include "formats/csv/sniff.h"

#define MAX_BACKSLASHES 64

void nl_csv_table_see(nl_csv_table *table, nl_csv_sight sight, size_t field)
{
    if (!table->tally.seen[sight].count++)
        table->tally.seen[sight].offset = table->chunk->offset + nl_csv_starts(&table->fields)[field];
}

void nl_csv_table_see_backslashes(nl_csv_table *table)
{
    const nl_csv_fields *fields = &table->fields;
    const nl_csv_dialect *dialect = &fields->dialect;
    const uint32_t *starts = nl_csv_starts(fields);
    nl_view text = table->chunk->text;
    size_t field = 0;
    if (dialect->escape ? !dialect->escapes_only_quoted : table->settings->has_escape) return;
    for (size_t at = 0, count = 0; at < text.len && count < MAX_BACKSLASHES; count++) {
        const uint8_t *found = memchr(text.data + at, '\\', text.len - at);
        if (!found) break;
        at = (size_t)(found - text.data);
        while (starts[field + 1] <= at) field++;
        nl_view raw = nl_csv_field(fields, field);
        bool quoted = nl_csv_is_quoted(fields, field);
        at += 2;
        if ((quoted && dialect->escape) || nl_view_equal(raw, table->settings->null_text)) continue;
        /* A writer that doubles quotes has no use for escapes: these are the value's own, as in JSON. */
        bool doubles = quoted && memchr(raw.data + 1, dialect->quote, raw.len - 2);
        bool like = !doubles && nl_csv_is_like_escape(found[1], dialect);
        nl_csv_table_see(table, like ? NL_CSV_LIKE_ESCAPE : NL_CSV_NO_ESCAPE, field);
        if (!like) break;
    }
}

bool nl_csv_tally_add(nl_csv_tally *tally, const nl_csv_tally *later)
{
    tally->rows += later->rows;
    for (size_t i = 0; i < NL_CSV_SIGHTS; i++) {
        if (!tally->seen[i].count || (later->seen[i].count && later->seen[i].offset < tally->seen[i].offset))
            tally->seen[i].offset = later->seen[i].offset;
        tally->seen[i].count += later->seen[i].count;
    }
    if (tally->shapes.len < later->shapes.len)
        nl_buf_fill(&tally->shapes, 0, later->shapes.len - tally->shapes.len);
    for (size_t i = 0; !tally->shapes.failed && i < later->shapes.len; i++)
        tally->shapes.data[i] |= later->shapes.data[i];
    return !tally->shapes.failed;
}

void nl_csv_tally_reset(nl_csv_tally *tally)
{
    nl_buf_free(&tally->shapes);
    *tally = (nl_csv_tally){0};
}
