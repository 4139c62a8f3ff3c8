#include "formats/input/schema.h"

#include <limits.h>

#include "base/str.h"
#include "formats/input/names.h"

typedef struct builder {
    const nl_input_files *files;
    nl_input_schema *out;
    nl_habits habits; /* Of the file being taken in. */
    nl_arena scratch;
} builder;

static void free_slot(nl_column_guess *slot);

static void clear_slot(nl_column_guess *slot)
{
    for (size_t i = 0; i < slot->known.len; i++) free_slot(slot->known.items[i]);
    free_slot(slot->element);
    free((void *)slot->known.items);
    free((void *)slot->used.items);
    *slot = (nl_column_guess){.name = slot->name};
}

static void free_slot(nl_column_guess *slot)
{
    if (slot) clear_slot(slot);
    free(slot);
}

static nl_column_guess *add_slot(nl_column_guess *parent, const char *name)
{
    nl_column_guess *slot = NL_VEC_RESERVE(&parent->known, 1) ? calloc(1, sizeof *slot) : NULL;
    if (!slot) return NULL;
    slot->name = name;
    return parent->known.items[parent->known.len++] = slot;
}

static bool use_slot(nl_column_guess *parent, nl_column_guess *slot)
{
    if (!slot || slot->is_used) return slot;
    slot->is_used = true;
    return NL_VEC_PUSH(&parent->used, slot);
}

static void set_type(nl_column_guess *slot, const nl_field *type, nl_type_origin origin)
{
    slot->typed = true;
    slot->origin = origin;
    slot->type = (nl_field){.kind = type->kind,
                            .precision = type->precision,
                            .scale = type->scale,
                            .length = type->length,
                            .parameters = type->parameters};
}

static bool give_type(const builder *self, nl_column_guess *slot, const nl_field *type, nl_type_origin origin)
{
    if (self->files->options.is_empty && nl_str_equal(type->doc, NL_INPUT_UNTYPED)) {
        slot->untyped = type;
        return true;
    }
    set_type(slot, type, origin);
    for (size_t i = 0; i < type->child_count; i++) {
        nl_column_guess *child = add_slot(slot, type->children[i]->name);
        if (!use_slot(slot, child) || !give_type(self, child, type->children[i], origin)) return false;
    }
    return true;
}

static bool members_of_field(const nl_field *field, nl_arena *arena, nl_members *out)
{
    size_t count = field->child_count;
    *out = (nl_members){NL_ARENA_NEW(arena, const char *, count), NL_ARENA_NEW(arena, int, count), count};
    for (size_t i = 0; out->names && i < count; i++) out->names[i] = field->children[i]->name;
    return out->names && out->roles;
}

/* The slot of each member, added if need be; NULL for those that are left out. */
static nl_column_guess **find_slots(builder *self, nl_column_guess *parent, const nl_members *members)
{
    const int *found = nl_members_match(members, parent->known.items, parent->known.len, &self->scratch);
    nl_column_guess **slots = NL_ARENA_NEW(&self->scratch, nl_column_guess *, members->count);
    for (size_t i = 0; found && slots && i < members->count; i++) {
        if (found[i] < 0 && found[i] != INT_MIN) continue;
        slots[i] = found[i] >= 0 ? parent->known.items[found[i]] : add_slot(parent, members->names[i]);
        if (!slots[i]) return NULL;
    }
    return found ? slots : NULL;
}

static bool take_hints(builder *self, nl_column_guess *root)
{
    const nl_field *table = self->files->options.table;
    const nl_field *types = self->files->types;
    nl_members members;
    for (size_t i = 0; table && i < table->child_count; i++) {
        nl_column_guess *slot = add_slot(root, table->children[i]->name);
        nl_type_origin origin = self->files->options.evolve ? NL_TYPE_ORIGIN_GROWING : NL_TYPE_ORIGIN_GIVEN;
        if (!slot || !give_type(self, slot, table->children[i], origin)) return false;
    }
    if (!types) return true;
    nl_column_guess **slots =
        members_of_field(types, &self->scratch, &members) ? find_slots(self, root, &members) : NULL;
    for (size_t i = 0; slots && i < members.count; i++) {
        bool in_table = slots[i]->typed || slots[i]->untyped;
        clear_slot(slots[i]);
        slots[i]->named_by_types = !in_table;
        if (!give_type(self, slots[i], types->children[i], NL_TYPE_ORIGIN_GIVEN)) return false;
    }
    return slots;
}

/* Widens `type` to hold `other` too, if Iceberg allows that of a column. */
static bool promote(nl_field *type, const nl_field *other)
{
    if ((type->kind == NL_INT && other->kind == NL_LONG) ||
        (type->kind == NL_FLOAT && other->kind == NL_DOUBLE))
        type->kind = other->kind;
    if (type->kind == NL_DECIMAL && other->kind == NL_DECIMAL && type->scale == other->scale)
        type->precision = NL_MAX(type->precision, other->precision);
    return type->kind == other->kind && type->scale == other->scale && type->length == other->length;
}

/* The same between two files, where values are checked as they are cast. */
static bool reconcile(nl_field *type, const nl_field *other)
{
    nl_kind low = NL_MIN(type->kind, other->kind);
    nl_kind high = NL_MAX(type->kind, other->kind);
    if (promote(type, other)) return true;
    if (low == NL_DECIMAL && high == NL_DECIMAL) {
        int32_t whole = NL_MAX(type->precision - type->scale, other->precision - other->scale);
        type->scale = NL_MAX(type->scale, other->scale);
        type->precision = NL_MIN(whole + type->scale, 38);
        return true;
    }
    if (low < NL_INT || high > NL_DOUBLE) return false;
    type->kind = high == NL_LONG ? NL_LONG : NL_DOUBLE;
    return true;
}

/* A table's whole numbers give way to a type with fractions. */
static void admit_fractions(nl_field *type, const nl_field *other)
{
    if (type->kind != NL_INT && type->kind != NL_LONG) return;
    if (other->kind == NL_FLOAT || other->kind == NL_DOUBLE) type->kind = NL_DOUBLE;
    if (other->kind == NL_DECIMAL && other->scale)
        *type = (nl_field){.kind = NL_DECIMAL, .precision = 38, .scale = other->scale};
}

static nilas_status take_field(builder *self, nl_column_guess *slot, const nl_field *field, nilas_error *err)
{
    nl_members members;
    if (field->kind == NL_UNKNOWN) return NILAS_OK;
    if (!slot->typed) {
        set_type(slot, field, NL_TYPE_ORIGIN_GIVEN);
        slot->from_parquet = true;
    } else if (slot->origin == NL_TYPE_ORIGIN_GROWING) {
        promote(&slot->type, field);
        admit_fractions(&slot->type, field);
    } else if (slot->from_parquet && !reconcile(&slot->type, field)) {
        char type[NL_TYPE_TEXT_SIZE];
        return nl_fail(
            err, NILAS_INVALID,
            "%s: column '%s' is %s, but %s in an earlier file; choose one with " NL_OPTION("types"),
            self->habits.file->name, field->name, nl_type_text(field, type), nl_kind_name(slot->type.kind));
    }
    if (slot->type.kind != field->kind || !field->child_count) return NILAS_OK;
    NL_TRY_ALLOC(members_of_field(field, &self->scratch, &members));
    nl_column_guess **slots = find_slots(self, slot, &members);
    NL_TRY_ALLOC(slots);
    for (size_t i = 0; i < members.count; i++) {
        NL_TRY_ALLOC(use_slot(slot, slots[i]));
        NL_TRY(take_field(self, slots[i], field->children[i], err));
    }
    return NILAS_OK;
}

static void grow(nl_field *type, const nl_evidence *evidence)
{
    if (type->kind == NL_INT && evidence->seen & NL_SAW_PAST_INT) type->kind = NL_LONG;
    if (type->kind == NL_DECIMAL)
        type->precision = NL_MIN(NL_MAX(type->precision, evidence->whole_digits[0] + type->scale), 38);
}

static bool take_guess(builder *self, nl_column_guess *slot, const nl_guess *guess)
{
    bool in_doubt;
    nl_members members;
    nl_evidence evidence = nl_evidence_with_mark(
        &guess->evidence, nl_choose_mark(&self->habits, &guess->evidence, slot->typed, &in_doubt));
    nl_evidence_merge(&slot->evidence, &evidence);
    if (slot->typed && slot->origin == NL_TYPE_ORIGIN_GROWING) grow(&slot->type, &evidence);
    if (guess->element && slot->typed && slot->type.kind == NL_LIST)
        return take_guess(self, slot->used.items[0], guess->element);
    if (guess->element && !slot->typed) {
        if (!slot->element) slot->element = calloc(1, sizeof *slot);
        if (!slot->element || !take_guess(self, slot->element, guess->element)) return false;
    }
    if (!guess->members.len || (slot->typed && slot->type.kind != NL_STRUCT)) return true;
    nl_column_guess **slots =
        nl_members_of_guess(guess, &self->scratch, &members) ? find_slots(self, slot, &members) : NULL;
    for (size_t i = 0; slots && i < members.count; i++) {
        if (!use_slot(slot, slots[i]) || !take_guess(self, slots[i], nl_guess_at(guess, i))) return false;
    }
    return slots;
}

/* Graph exports declare types in the header. Heeding "code:string" keeps such a column's text as it is. */
static bool is_declared_text(const char *name)
{
    const char *colon = strrchr(name, ':');
    return colon && nl_view_equal_fold(nl_view_str(colon), nl_view_str(":string"));
}

static nilas_status take_columns(builder *self, const nl_input_file *file, bool of_folders, nilas_error *err)
{
    nl_column_guess *root = self->out->root;
    nl_members members;
    self->habits = nl_habits_of(file, &self->files->settings);
    NL_TRY_ALLOC(nl_members_of_file(self->files, file, of_folders, &self->scratch, &members));
    nl_column_guess **slots = find_slots(self, root, &members);
    NL_TRY_ALLOC(slots);
    for (size_t i = 0; i < members.count; i++) {
        nl_column_guess *slot = slots[i];
        if (!slot) continue;
        NL_TRY_ALLOC(use_slot(root, slot));
        if (slot->named_by_types) slot->name = members.names[i];
        slot->named_by_types = false;
        if (!of_folders && file->format == NL_INPUT_PARQUET) {
            nl_field field = *file->parquet_schema->children[i];
            if (self->files->settings.zone && field.kind == NL_TIMESTAMP) field.kind = NL_TIMESTAMPTZ;
            if (self->files->settings.zone && field.kind == NL_TIMESTAMP_NS) field.kind = NL_TIMESTAMPTZ_NS;
            NL_TRY(take_field(self, slot, &field, err));
            continue;
        }
        if (!slot->typed && is_declared_text(slot->name))
            set_type(slot, &(nl_field){.kind = NL_STRING}, NL_TYPE_ORIGIN_GIVEN);
        NL_TRY_ALLOC(take_guess(self, slot, nl_guess_at(of_folders ? &file->folder_guess : &file->guess, i)));
    }
    nl_arena_free(&self->scratch);
    return NILAS_OK;
}

static bool become_map(nl_column_guess *slot)
{
    static const char *const names[] = {"key", "value"};
    slot->used.len = 0;
    for (size_t i = 0; i < NL_COUNT(names); i++) {
        nl_column_guess *child = add_slot(slot, names[i]);
        if (!use_slot(slot, child)) return false;
        set_type(child, &(nl_field){.kind = NL_STRING}, NL_TYPE_ORIGIN_GIVEN);
    }
    slot->type.kind = NL_MAP;
    return true;
}

static bool decide(builder *self, nl_column_guess *slot)
{
    unsigned seen = slot->evidence.seen;
    unsigned shapes = seen & NL_SAW_ANY;
    slot->type = nl_evidence_type(&slot->evidence, &self->files->settings);
    slot->origin = shapes ? NL_TYPE_ORIGIN_GUESSED : NL_TYPE_ORIGIN_VACANT;
    if (shapes == NL_SAW_OBJECT && seen & NL_SAW_MANY_KEYS) return become_map(slot);
    if (shapes == NL_SAW_OBJECT && slot->used.len) {
        slot->type.kind = NL_STRUCT;
        return true;
    }
    /* So far only {}, or only values such as NaN. */
    self->out->premature |=
        shapes == NL_SAW_OBJECT || (shapes == NL_SAW_SCALAR && !(seen & NL_SAW_USUAL_NUMBER) &&
                                    !(slot->evidence.ruled_out & NL_AS_DOUBLE));
    slot->used.len = 0;
    if (shapes != NL_SAW_ARRAY) return true;
    slot->type.kind = NL_LIST;
    slot->element->name = "element";
    return use_slot(slot, slot->element);
}

static nl_field *make_field(builder *self, nl_column_guess *slot)
{
    const nl_input_options *options = &self->files->options;
    if (!slot->typed && !decide(self, slot)) return NULL;
    if (slot->origin == NL_TYPE_ORIGIN_GROWING && slot->evidence.seen & NL_SAW_FRACTION &&
        (slot->type.kind == NL_INT || slot->type.kind == NL_LONG)) {
        nl_field guessed = nl_evidence_type(&slot->evidence, &self->files->settings);
        /* What would keep a new column text, such as 007, is a number in this one, or else is refused. */
        if (guessed.kind != NL_DECIMAL) guessed.kind = NL_DOUBLE;
        admit_fractions(&slot->type, &guessed);
        slot->origin = NL_TYPE_ORIGIN_GROWN;
    }
    if (slot->untyped && slot->type.kind != NL_STRING &&
        !options->is_empty(options->is_empty_arg, slot->untyped)) {
        set_type(slot, slot->untyped, NL_TYPE_ORIGIN_GIVEN);
        slot->used.len = 0;
    }
    nl_field *field = nl_field_new(slot->name, slot->type.kind);
    if (!field) return NULL;
    field->precision = slot->type.precision;
    field->scale = slot->type.scale;
    field->length = slot->type.length;
    bool ok = !slot->type.parameters || (field->parameters = strdup(slot->type.parameters));
    if (ok && slot->origin == NL_TYPE_ORIGIN_VACANT) ok = (field->doc = strdup(NL_INPUT_UNTYPED));
    for (size_t i = 0; ok && i < slot->used.len; i++) {
        if (field->kind == NL_VARIANT)
            slot->used.items[i]->field = field->children[i];
        else
            ok = nl_field_add_take(field, make_field(self, slot->used.items[i]));
    }
    if (ok && field->kind == NL_MAP) field->children[0]->required = true;
    self->out->field_count++;
    if (ok) return slot->field = field;
    nl_field_free(field);
    return NULL;
}

/* Fails unless some file has each of `names`, which a flag gave. */
static nilas_status check_named(builder *self, const char *flag, const char *const *names, size_t count,
                                nilas_error *err)
{
    nl_input_files everything = *self->files;
    everything.options.exclude = NULL;
    for (size_t name = 0; name < count; name++) {
        const char *close = NULL;
        bool found = false;
        for (size_t i = 0; i < 2 * everything.list.len && !found; i++) {
            nl_members members;
            nl_arena_free(&self->scratch);
            NL_TRY_ALLOC(nl_members_of_file(&everything, &everything.list.items[i / 2], i % 2, &self->scratch,
                                            &members));
            const int *match = nl_names_match(&names[name], 1, members.names, members.count, &self->scratch);
            NL_TRY_ALLOC(match);
            found = *match >= 0;
            if (!close) close = nl_suggest(names[name], members.names, members.count);
        }
        if (found) continue;
        self->out->premature = true;
        nl_error_set(err, NILAS_INVALID, "%s: the input has no column '%s'", flag, names[name]);
        if (close) nl_error_append(err, "; did you mean '%s'?", close);
        return NILAS_INVALID;
    }
    return NILAS_OK;
}

static nilas_status build(builder *self, nilas_error *err)
{
    const nl_input_files *files = self->files;
    const nl_names *excluded = files->options.exclude;
    bool may_lack = files->options.piece && files->list.items[0].format == NL_INPUT_JSON;
    for (size_t i = 0; files->types && !may_lack && i < files->types->child_count; i++)
        NL_TRY(check_named(self, NL_SPELT(NL_OPTION("types")),
                           (const char *const *)&files->types->children[i]->name, 1, err));
    if (excluded)
        NL_TRY(check_named(self, NL_SPELT(NL_OPTION("exclude")), (const char *const *)excluded->items,
                           excluded->len, err));
    nl_column_guess *root = self->out->root = calloc(1, sizeof *root);
    NL_TRY_ALLOC(root && take_hints(self, root));
    root->name = "";
    set_type(root, &(nl_field){.kind = NL_STRUCT}, NL_TYPE_ORIGIN_GIVEN);
    enum { PARQUET, TEXT, FOLDERS, ROUNDS };
    for (int round = 0; round < ROUNDS; round++) {
        for (const nl_input_file *file = files->list.items; file < files->list.items + files->list.len;
             file++) {
            if (file->format == NL_INPUT_EMPTY) continue;
            if (round == FOLDERS ? file->folder_keys.len > 0
                                 : (round == PARQUET) == (file->format == NL_INPUT_PARQUET))
                NL_TRY(take_columns(self, file, round == FOLDERS, err));
        }
    }
    NL_TRY_ALLOC(self->out->fields = make_field(self, root));
    if (self->out->field_count > NL_MAX_FIELDS)
        return nl_fail(err, NILAS_INVALID, "the input has more than %d columns and members", NL_MAX_FIELDS);
    return NILAS_OK;
}

nilas_status nl_input_schema_make(const nl_input_files *files, nl_input_schema *out, nilas_error *err)
{
    builder self = {.files = files, .out = out};
    *out = (nl_input_schema){0};
    nilas_status status = build(&self, err);
    nl_arena_free(&self.scratch);
    return status;
}

void nl_input_schema_reset(nl_input_schema *schema)
{
    free_slot(schema->root);
    nl_field_free(schema->fields);
    *schema = (nl_input_schema){0};
}
