#include "formats/parquet/format.h"

void nl_pq_layout_free(nl_pq_layout *layout)
{
    nl_field_free(layout->schema);
    free((void *)layout->leaves.items);
    nl_arena_free(&layout->arena);
}

nl_pq_node nl_pq_node_below(const nl_pq_node *parent, const nl_field *field, bool optional)
{
    bool repeats = parent->field->kind == NL_LIST || parent->field->kind == NL_MAP;
    return (nl_pq_node){
        .field = field,
        .parent = parent,
        .depth = parent->depth + 1,
        .rep = (uint8_t)(parent->rep + repeats),
        .slot_def = repeats ? (uint8_t)(parent->def + 1) : parent->slot_def,
        .def = (uint8_t)(parent->def + repeats + optional),
    };
}

void nl_pq_node_path(const nl_pq_node *leaf, const nl_pq_node *path[NL_MAX_NESTING])
{
    for (const nl_pq_node *node = leaf; node->parent; node = node->parent) path[node->depth - 1] = node;
}

void nl_pq_blame(nilas_error *err, const nl_pq_node *node)
{
    const nl_pq_node *path[NL_MAX_NESTING];
    nl_pq_node_path(node, path);
    nl_buf name = {0};
    for (size_t i = 0; i < node->depth; i++) nl_buf_printf(&name, "%s%s", i ? "." : "", path[i]->field->name);
    nl_error_prefix(err, "column '%.200s'", nl_buf_cstr(&name));
    nl_buf_free(&name);
}

size_t nl_pq_type_width(nl_pq_type type)
{
    static const uint8_t widths[] = {1, 4, 8, 12, 4, 8, 0, 0};
    return widths[type];
}

#define LZO 3

static const nl_codec codecs[] = {NL_CODEC_NONE,   NL_CODEC_SNAPPY,     NL_CODEC_GZIP, [LZO] = NL_CODEC_NONE,
                                  NL_CODEC_BROTLI, NL_CODEC_LZ4_HADOOP, NL_CODEC_ZSTD, NL_CODEC_LZ4_RAW};

int nl_pq_codec_number(nl_codec codec)
{
    for (size_t i = 0; i < NL_COUNT(codecs); i++)
        if (codecs[i] == codec) return (int)i;
    return -1;
}

nilas_status nl_pq_codec_of(int number, nl_codec *out, nilas_error *err)
{
    if (number == LZO) return nl_fail(err, NILAS_UNSUPPORTED, "LZO compression is not supported");
    if (number < 0 || (size_t)number >= NL_COUNT(codecs))
        return nl_fail(err, NILAS_UNSUPPORTED, "compression codec %d is not supported", number);
    *out = codecs[number];
    return NILAS_OK;
}

const char *nl_pq_edge_name(int number)
{
    static const char *const names[] = {"spherical", "vincenty", "thomas", "andoyer", "karney"};
    return number >= 0 && (size_t)number < NL_COUNT(names) ? names[number] : NULL;
}
