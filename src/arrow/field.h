/* Types and schemas. One tree describes a column in memory, in Parquet and in Iceberg: the types are
 * Iceberg's, and every reader maps what it finds onto them. A schema is a field of kind NL_STRUCT. */
#ifndef NL_ARROW_FIELD_H
#define NL_ARROW_FIELD_H

#include "base/buf.h"

/* Readers refuse schemas past these, so code that walks a schema may recurse. */
#define NL_MAX_NESTING 64
#define NL_MAX_FIELDS 100000
#define NL_NO_FIELD_ID (-1)

/* With each, what a column's `data` holds. */
typedef enum nl_kind {
    NL_UNKNOWN,        /* Nothing: every row is null. */
    NL_BOOL,           /* Bits. */
    NL_INT,            /* int32_t */
    NL_LONG,           /* int64_t */
    NL_FLOAT,          /* float */
    NL_DOUBLE,         /* double */
    NL_DECIMAL,        /* nl_i128, unscaled */
    NL_DATE,           /* int32_t days since 1970 */
    NL_TIME,           /* int64_t microseconds since midnight */
    NL_TIMESTAMP,      /* int64_t microseconds since 1970 */
    NL_TIMESTAMPTZ,    /* The same, in UTC. */
    NL_TIMESTAMP_NS,   /* int64_t nanoseconds since 1970 */
    NL_TIMESTAMPTZ_NS, /* The same, in UTC. */
    NL_UUID,           /* 16 bytes, big-endian */
    NL_FIXED,          /* `length` bytes */
    NL_STRING,         /* Bytes, by `offsets`. */
    NL_BINARY,         /* The same. */
    NL_GEOMETRY,       /* The same: WKB. */
    NL_GEOGRAPHY,      /* The same: WKB. */
    NL_VARIANT,        /* As a struct with the binary children "metadata" and "value", which have no ids. */
    NL_STRUCT,         /* Nothing; each child is as long as the struct, also under its null rows. */
    NL_LIST,           /* Nothing; `offsets` index the one child, "element". */
    NL_MAP             /* Nothing; `offsets` index both children, "key" and "value". */
} nl_kind;

/* Aligned to 8, which is all that Arrow promises. */
__extension__ typedef __int128 nl_i128 __attribute__((aligned(8)));
__extension__ typedef unsigned __int128 nl_u128 __attribute__((aligned(8)));

/* A field owns its strings (from malloc) and its children. */
typedef struct nl_field {
    char *name;
    int32_t id; /* NL_NO_FIELD_ID when it has none. */
    nl_kind kind;
    bool required;
    int32_t precision; /* NL_DECIMAL: 1 to 38. */
    int32_t scale;     /* NL_DECIMAL */
    int32_t length;    /* NL_FIXED */
    char *parameters;  /* NL_GEOMETRY, NL_GEOGRAPHY: what the type's name has in brackets, or NULL. */
    char *doc;
    char *initial_default; /* Iceberg's single-value JSON, as text; or NULL. */
    char *write_default;   /* The same. */
    struct nl_field **children;
    size_t child_count;
} nl_field;

/* Optional, with no id and no children (but a variant's two). NULL when memory ran out. */
nl_field *nl_field_new(const char *name, nl_kind kind);
nl_field *nl_field_copy(const nl_field *field);
void nl_field_free(nl_field *field);
/* Makes `child` the last child and returns it. If it is NULL or memory runs out: frees it, returns NULL. */
nl_field *nl_field_add_take(nl_field *parent, nl_field *child);
/* nl_field_add_take() of a new field. */
nl_field *nl_field_add(nl_field *parent, const char *name, nl_kind kind, int32_t id, bool required);
/* Frees a child and closes the gap. */
void nl_field_remove(nl_field *parent, size_t index);
bool nl_field_rename(nl_field *field, const char *name);

/* The index of a direct child, or -1. */
int nl_field_index(const nl_field *parent, const char *name);
int nl_field_index_of_id(const nl_field *parent, int32_t id);
/* The direct child that a user means by `name`: the exact name, else the only one that differs in case. */
int nl_field_index_loose(const nl_field *parent, const char *name);
/* The same, but NILAS_INVALID suggests a close name or lists the columns. */
nilas_status nl_field_resolve(const nl_field *parent, const char *name, size_t *out_index, nilas_error *err);
/* At any depth below `root`, or NULL. */
nl_field *nl_field_find_id(const nl_field *root, int32_t id);
/* The highest id below `root`, or 0. */
int32_t nl_field_max_id(const nl_field *root);
/* Numbers everything below `root` from *last_id + 1 on, siblings before their children as Iceberg does. */
void nl_field_assign_ids(nl_field *root, int32_t *last_id);
/* The same kinds and sizes, and the same names of struct members; ids and `required` are ignored. */
bool nl_field_same_type(const nl_field *a, const nl_field *b);

static inline void nl_field_take_type(nl_field *field, const nl_field *flat)
{
    field->kind = flat->kind;
    field->precision = flat->precision;
    field->scale = flat->scale;
    field->length = flat->length;
}

/* The same in every member, at every depth. */
bool nl_field_equal(const nl_field *a, const nl_field *b);

/* Bytes per row in a column's `data`; 0 for kinds whose rows are bits, vary in length, or nest. */
size_t nl_field_width(const nl_field *field);

static inline bool nl_kind_is_bytes(nl_kind kind)
{
    return kind >= NL_STRING && kind <= NL_GEOGRAPHY;
}

static inline bool nl_kind_is_nested(nl_kind kind)
{
    return kind >= NL_VARIANT;
}

static inline bool nl_kind_has_offsets(nl_kind kind)
{
    return nl_kind_is_bytes(kind) || kind == NL_LIST || kind == NL_MAP;
}

/* "long", "decimal", "struct": Iceberg's word, with no parameters. */
const char *nl_kind_name(nl_kind kind);
/* Iceberg's spelling: "long", "decimal(9, 2)", "fixed[16]"; and "list<long>", "map<string, long>",
 * "struct<a: long>", which nl_type_parse() reads back. */
void nl_buf_put_type(nl_buf *buf, const nl_field *field);
/* The same for a message, cut to fit. Returns `out`. */
#define NL_TYPE_TEXT_SIZE 96
const char *nl_type_text(const nl_field *field, char out[NL_TYPE_TEXT_SIZE]);
/* Reads Iceberg's type names, common SQL ones ("bigint", "varchar") and the nested forms, into a new
 * field called `name`. */
nilas_status nl_type_parse(nl_view text, const char *name, nl_field **out, nilas_error *err);
/* The same for a type at *text, which moves past it. */
nilas_status nl_type_take(const char **text, const char *name, nl_field **out, nilas_error *err);
/* Reads `id:long not null, "dist:int":int, tags:list<string>` into a schema with no ids. */
nilas_status nl_schema_parse(const char *text, nl_field **out, nilas_error *err);

/* Reads one name at *text and moves past it and the spaces after it: in double quotes as in SQL, or else
 * up to a character of `stops`, trimmed. *out is for free(). */
nilas_status nl_name_parse(const char **text, const char *stops, char **out, nilas_error *err);
/* In double quotes, unless it is letters, digits and underscores. */
void nl_buf_put_name(nl_buf *buf, const char *name);

/* Starts as {0}; owns its strings. */
typedef NL_VEC(char *) nl_names;
/* Appends the names of `a, "b,c"`. */
nilas_status nl_names_parse(const char *text, nl_names *names, nilas_error *err);
/* Appends a copy. */
bool nl_names_add(nl_names *names, const char *name);
void nl_names_free(nl_names *names);

#endif
