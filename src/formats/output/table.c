/* Rows in aligned columns. The first rows set the widths; a later, longer value pushes its row's other
 * cells aside, so that a number is never cut. */
#include <inttypes.h>
#include <locale.h>
#include <wchar.h>

#include "arrow/text.h"
#include "base/str.h"
#include "formats/output/writers.h"

#define SAMPLE_ROWS 1000
#define SAMPLE_BYTES ((size_t)16 << 20)
#define FLUSH_BYTES ((size_t)64 * 1024)
#define NARROWEST_CUT 12
#define WIDEST_PADDING 1000
#define GAP 2

typedef struct table {
    nl_ctx *ctx;
    const nl_field *schema;
    const nl_output_options *options;
    nl_sink *sink;
    size_t *widths;
    size_t *limits; /* Where each column's text is cut. */
    nl_buf cell;
    nl_buf shown;
    nl_buf out;
    uint64_t rows;
} table;

/* Returns the length of the character at the start of `text`, or 0 if it is not UTF-8. */
static size_t decode(nl_view text, uint32_t *out)
{
    uint8_t lead = text.data[0];
    *out = lead;
    if (lead < 0x80) return 1;
    size_t len = 2 + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);
    if (len > text.len || !nl_utf8_valid(nl_view_of(text.data, len))) return 0;
    *out = lead & (0x7fU >> len);
    for (size_t i = 1; i < len; i++) *out = *out << 6 | (text.data[i] & 0x3fU);
    return len;
}

/* Controls, line separators, and the marks that turn text around. */
static bool steers_terminal(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Appends one character as it is shown. Returns how many bytes it took, and adds to *width. */
static size_t show_character(nl_buf *out, nl_view text, size_t *width)
{
    uint32_t code;
    size_t len = decode(text, &code);
    if (len && !steers_terminal(code)) {
        int cells = code < 0x80 ? 1 : wcwidth((wchar_t)code);
        *width += cells < 0 ? 1 : (size_t)cells;
        nl_buf_put(out, text.data, len);
        return len;
    }
    size_t start = out->len;
    const char *named = code ? strchr("\n\r\t", (int)NL_MIN(code, 0x7fU)) : NULL;
    if (named)
        nl_buf_printf(out, "\\%c", "nrt"[3 - strlen(named)]);
    else
        nl_buf_printf(out, len > 1 ? "\\u%04" PRIx32 : "\\x%02" PRIx32, code);
    *width += out->len - start;
    return NL_MAX(len, (size_t)1);
}

/* Sets self->shown to `text`, harmless and at most `limit` wide. Returns its width. */
static size_t show(table *self, nl_view text, size_t limit)
{
    size_t width = 0;
    size_t fitting_len = 0;
    size_t fitting_width = 0;
    self->shown.len = 0;
    for (size_t at = 0; at < text.len && width <= limit;) {
        at += show_character(&self->shown, nl_view_of(text.data + at, text.len - at), &width);
        if (width >= limit) continue;
        fitting_len = self->shown.len;
        fitting_width = width;
    }
    if (width <= limit) return width;
    self->shown.len = fitting_len;
    nl_buf_put_str(&self->shown, "…");
    return fitting_width + 1;
}

static nl_view cell_text(table *self, const nl_column *batch, size_t index, size_t row)
{
    if (nl_column_is_null(batch->children[index], row)) return nl_view_str("NULL");
    self->cell.len = 0;
    nl_buf_put_cell(&self->cell, self->schema->children[index], batch->children[index], row);
    return nl_buf_view(&self->cell);
}

static bool may_cut(const table *self, size_t index)
{
    return self->options->width && self->schema->children[index]->kind >= NL_FIXED;
}

static void measure(table *self, const nl_column *batch, size_t rows)
{
    for (size_t i = 0; i < batch->child_count; i++) {
        for (size_t row = 0; row < rows; row++) {
            size_t width = show(self, cell_text(self, batch, i, row), WIDEST_PADDING);
            self->widths[i] = NL_MAX(self->widths[i], width);
        }
    }
}

static size_t width_when_cut(const table *self, size_t limit)
{
    size_t total = 0;
    for (size_t i = 0; i < self->schema->child_count; i++)
        total += (i ? GAP : 0) + (may_cut(self, i) ? NL_MIN(self->widths[i], limit) : self->widths[i]);
    return total;
}

/* Cuts the widest text columns, all to the same width, until a row fits. */
static void fit(table *self)
{
    size_t limit = WIDEST_PADDING;
    while (self->options->width && limit > NARROWEST_CUT &&
           width_when_cut(self, limit) > self->options->width)
        limit--;
    for (size_t i = 0; i < self->schema->child_count; i++) {
        self->limits[i] = may_cut(self, i) ? limit : SIZE_MAX;
        self->widths[i] = NL_MIN(self->widths[i], self->limits[i]);
    }
}

static void put_cell(table *self, size_t index, nl_view text, const char *style)
{
    nl_kind kind = self->schema->children[index]->kind;
    bool right = kind >= NL_INT && kind <= NL_DECIMAL;
    bool last = index + 1 == self->schema->child_count;
    bool styled = style && self->options->colour;
    size_t width = show(self, text, self->limits[index]);
    size_t padding = self->widths[index] - NL_MIN(width, self->widths[index]);
    nl_buf_fill(&self->out, ' ', (index ? GAP : 0) + (right ? padding : 0));
    if (styled) nl_buf_put_str(&self->out, style);
    nl_buf_put_view(&self->out, nl_buf_view(&self->shown));
    if (styled) nl_buf_put_str(&self->out, "\033[0m");
    if (!right && !last) nl_buf_fill(&self->out, ' ', padding);
}

static void put_header(table *self)
{
    for (size_t i = 0; i < self->schema->child_count; i++)
        put_cell(self, i, nl_view_str(self->schema->children[i]->name), "\033[1m");
    nl_buf_put_u8(&self->out, '\n');
    for (size_t i = 0; i < self->schema->child_count; i++) {
        nl_buf_fill(&self->out, ' ', i ? GAP : 0);
        nl_buf_fill(&self->out, '-', self->widths[i]);
    }
    nl_buf_put_u8(&self->out, '\n');
}

static nilas_status flush(table *self, nilas_error *err)
{
    NL_TRY(nl_ctx_check(self->ctx, err));
    NL_TRY_ALLOC(!self->out.failed && !self->cell.failed && !self->shown.failed);
    if (self->out.len) NL_TRY(nl_sink_write(self->sink, self->out.data, self->out.len, err));
    self->out.len = 0;
    return NILAS_OK;
}

static nilas_status put_batch(void *arg, const nl_column *batch, nilas_error *err)
{
    table *self = arg;
    for (size_t row = 0; row < batch->length; row++) {
        for (size_t i = 0; i < batch->child_count; i++) {
            const char *style = nl_column_is_null(batch->children[i], row) ? "\033[2m" : NULL;
            put_cell(self, i, cell_text(self, batch, i, row), style);
        }
        nl_buf_put_u8(&self->out, '\n');
        if (self->out.len >= FLUSH_BYTES) NL_TRY(flush(self, err));
    }
    self->rows += batch->length;
    return NILAS_OK;
}

static nilas_status print_table(table *self, nl_stream *stream, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    NL_VEC(nl_column *) sample = {0};
    bool ended = false;
    for (size_t i = 0; i < self->schema->child_count; i++)
        self->widths[i] = show(self, nl_view_str(self->schema->children[i]->name), WIDEST_PADDING);
    for (size_t rows = 0, bytes = 0; rows < SAMPLE_ROWS && bytes < SAMPLE_BYTES;) {
        nl_column *batch = NULL;
        NL_CHECK_ALLOC(NL_VEC_RESERVE(&sample, 1));
        NL_CHECK(nl_stream_next(stream, &batch, err));
        if ((ended = !batch)) break;
        sample.items[sample.len++] = batch;
        measure(self, batch, NL_MIN(batch->length, SAMPLE_ROWS - rows));
        rows += batch->length;
        bytes += nl_column_size(batch);
    }
    fit(self);
    put_header(self);
    for (size_t i = 0; i < sample.len; i++) NL_CHECK(put_batch(self, sample.items[i], err));
    if (!ended) NL_CHECK(nl_stream_each(stream, put_batch, self, err));
    NL_CHECK(flush(self, err));
cleanup:
    for (size_t i = 0; i < sample.len; i++) nl_column_release(sample.items[i]);
    free((void *)sample.items);
    return status;
}

nilas_status nl_output_table(nl_ctx *ctx, nl_stream *stream, const nl_output_options *options, nl_sink *sink,
                             uint64_t *rows, nilas_error *err)
{
    size_t count = stream->schema->child_count;
    table self = {.ctx = ctx, .schema = stream->schema, .options = options, .sink = sink};
    self.widths = calloc(2 * count + 1, sizeof *self.widths);
    NL_TRY_ALLOC(self.widths);
    self.limits = self.widths + count;

    /* wcwidth() knows Unicode only in a UTF-8 locale. This sets one for this thread alone. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t former = uselocale(utf8);
    nilas_status status = print_table(&self, stream, err);
    uselocale(former);
    if (utf8) freelocale(utf8);

    *rows = self.rows;
    nl_buf_free(&self.cell);
    nl_buf_free(&self.shown);
    nl_buf_free(&self.out);
    free(self.widths);
    return status;
}
