#include "formats/input/names.h"

#include "base/map.h"
#include "base/str.h"

#define SEVERAL (-1)

/* For the Latin, Greek and Cyrillic letters that UTF-8 writes in two bytes. */
static uint32_t small_letter(uint32_t code)
{
    if ((code >= 0xc0 && code <= 0xde && code != 0xd7) || (code >= 0x391 && code <= 0x3ab) ||
        (code >= 0x410 && code <= 0x42f))
        return code + 0x20;
    if (code >= 0x400 && code <= 0x40f) return code + 0x50;
    if ((code >= 0x100 && code <= 0x137) || (code >= 0x14a && code <= 0x177)) return code | 1;
    if ((code >= 0x139 && code <= 0x148) || (code >= 0x179 && code <= 0x17e)) return code + (code & 1);
    return code == 0xa0 ? '_' : code;
}

static nl_view loose_form(const char *name, nl_buf *out)
{
    nl_view text = nl_view_trim(nl_view_str(name));
    out->len = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.data[i];
        if ((byte & 0xe0) == 0xc0 && i + 1 < text.len)
            nl_buf_put_utf8(out, small_letter((byte & 0x1fU) << 6 | (text.data[++i] & 0x3fU)));
        else if (byte == ' ' || byte == '-')
            nl_buf_put_u8(out, '_');
        else
            nl_buf_put_u8(out, byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
    }
    return nl_buf_view(out);
}

typedef struct matcher {
    const char *const *names;
    size_t count;
    const char *const *targets;
    size_t target_count;
    int *result;
    bool *taken;
} matcher;

static bool match_round(const matcher *self, bool loose)
{
    nl_map free_targets = {0};
    nl_buf form = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < self->target_count; i++) {
        if (self->taken[i]) continue;
        bool added;
        nl_view key = loose ? loose_form(self->targets[i], &form) : nl_view_str(self->targets[i]);
        nl_map_entry *entry = nl_map_put(&free_targets, key, &added);
        ok = entry;
        if (entry) entry->number = added ? (int64_t)i : SEVERAL;
    }
    for (size_t i = 0; ok && i < self->count; i++) {
        if (self->result[i] >= 0) continue;
        const nl_map_entry *entry = nl_map_find(&free_targets, loose ? loose_form(self->names[i], &form)
                                                                     : nl_view_str(self->names[i]));
        if (!entry || entry->number == SEVERAL || self->taken[entry->number]) continue;
        self->result[i] = (int)entry->number;
        self->taken[entry->number] = true;
    }
    ok = ok && !form.failed;
    nl_map_free(&free_targets);
    nl_buf_free(&form);
    return ok;
}

int *nl_names_match(const char *const *names, size_t count, const char *const *targets, size_t target_count,
                    nl_arena *arena)
{
    matcher self = {names,
                    count,
                    targets,
                    target_count,
                    NL_ARENA_NEW(arena, int, count),
                    NL_ARENA_NEW(arena, bool, target_count)};
    if (!self.result || !self.taken) return NULL;
    size_t missing = 0;
    for (size_t i = 0; i < count; i++) {
        bool in_place = i < target_count && strcmp(names[i], targets[i]) == 0;
        self.result[i] = in_place ? (int)i : -1;
        if (in_place) self.taken[i] = true;
        missing += !in_place;
    }
    return !missing || (match_round(&self, false) && match_round(&self, true)) ? self.result : NULL;
}
