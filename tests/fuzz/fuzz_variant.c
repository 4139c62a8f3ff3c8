/* Joins a shredded field to an object whose metadata and other fields are any bytes. */
#include "formats/variant.h"

#define GROUP "struct<metadata:binary,value:binary,typed_value:struct<a:struct<typed_value:long>>>"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    nl_cursor in = nl_cursor_of(nl_view_of(data, size));
    nl_value metadata = {.kind = NL_BINARY, .bytes = nl_cursor_bytes(&in, nl_cursor_u8(&in))};
    nl_value rest = {.kind = NL_BINARY, .bytes = nl_cursor_bytes(&in, nl_cursor_left(&in))};
    nl_field *group = NULL, *variant = nl_field_new("v", NL_VARIANT);
    if (nl_type_parse(nl_view_str(GROUP), "v", &group, NULL) != NILAS_OK) abort();
    nl_column *column = nl_column_new(group), *object = column->children[2], *joined = NULL;
    if (!nl_column_append(column->children[0], &metadata) || !nl_column_append(column->children[1], &rest) ||
        !nl_column_append(object->children[0]->children[0], &(nl_value){.kind = NL_LONG}) ||
        !nl_column_end_row(object->children[0]) || !nl_column_end_row(object) || !nl_column_end_row(column))
        abort();
    if (nl_variant_unshred(group, column, variant, &joined, NULL) == NILAS_OK && joined->length != 1) abort();
    nl_column_release(joined);
    nl_column_release(column);
    nl_field_free(group);
    nl_field_free(variant);
    return 0;
}
