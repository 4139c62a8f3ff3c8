/* The tree of guesses. */
#include "formats/text/guess.h"

#include "base/str.h"

#define MAX_MEMBERS 1000
#define SAW_DOUBT (NL_SAW_DOUBTFUL_POINT | NL_SAW_DOUBTFUL_COMMA | NL_SAW_DOUBTFUL_ORDER)

static void free_child(nl_guess *guess)
{
    if (guess) nl_guess_reset(guess);
    free(guess);
}

static void drop_members(nl_guess *guess)
{
    for (size_t i = 0; i < guess->members.len; i++) free_child(nl_guess_at(guess, i));
    nl_map_free(&guess->members);
}

void nl_guess_reset(nl_guess *guess)
{
    drop_members(guess);
    free_child(guess->element);
    *guess = (nl_guess){0};
}

static void keep_example(nl_example *example, nl_view text, uint64_t offset)
{
    size_t len = 0;
    while (len < text.len && len < sizeof example->text - 4 && text.data[len] >= ' ') len++;
    len = nl_utf8_valid_len(nl_view_of(text.data, len));
    example->offset = offset;
    stpcpy(mempcpy(example->text, text.data, len), len < text.len ? "..." : "");
}

void nl_guess_value(nl_guess *guess, nl_view text, nl_token token, uint64_t offset,
                    const nl_text_settings *settings)
{
    unsigned ruled_out = guess->evidence.ruled_out;
    if (nl_guess_is_text(guess)) return;
    nl_evidence evidence = nl_evidence_of(text, token, settings);
    bool is_text = evidence.ruled_out == NL_AS_ANYTHING && !(evidence.seen & (NL_SAW_CODE | NL_SAW_NANOS));
    guess->text_count += is_text;
    guess->typed_count += !is_text;
    nl_evidence_merge(&guess->evidence, &evidence);
    if (guess->evidence.ruled_out != ruled_out)
        keep_example(guess->evidence.ruled_out == NL_AS_ANYTHING ? &guess->culprit : &guess->narrower, text,
                     offset);
    if (evidence.seen & SAW_DOUBT && !*guess->doubt.text) keep_example(&guess->doubt, text, offset);
}

nl_guess *nl_guess_member(nl_guess *guess, nl_view name)
{
    nl_map_entry *entry = nl_map_put(&guess->members, name, NULL);
    if (entry && !entry->pointer) entry->pointer = calloc(1, sizeof *guess);
    return entry ? entry->pointer : NULL;
}

nl_guess *nl_guess_element(nl_guess *guess)
{
    if (!guess->element) guess->element = calloc(1, sizeof *guess);
    return guess->element;
}

void nl_guess_limit_members(nl_guess *guess)
{
    if (guess->members.len > MAX_MEMBERS) guess->evidence.seen |= NL_SAW_MANY_KEYS;
    if (guess->evidence.seen & NL_SAW_MANY_KEYS) drop_members(guess);
}

static uint32_t add_counts(uint32_t a, uint32_t b)
{
    return (uint32_t)NL_MIN((uint64_t)a + b, (uint64_t)UINT32_MAX);
}

bool nl_guess_merge(nl_guess *into, const nl_guess *from)
{
    nl_evidence_merge(&into->evidence, &from->evidence);
    into->typed_count = add_counts(into->typed_count, from->typed_count);
    into->text_count = add_counts(into->text_count, from->text_count);
    if (!*into->culprit.text) into->culprit = from->culprit;
    if (!*into->culprit.text && into->evidence.ruled_out == NL_AS_ANYTHING) into->culprit = from->narrower;
    if (!*into->doubt.text) into->doubt = from->doubt;
    for (size_t i = 0; i < from->members.len; i++) {
        nl_guess *member = nl_guess_member(into, from->members.entries[i].key);
        if (!member || !nl_guess_merge(member, nl_guess_at(from, i))) return false;
        nl_guess_limit_members(member);
    }
    if (!from->element) return true;
    if (!nl_guess_element(into) || !nl_guess_merge(into->element, from->element)) return false;
    nl_guess_limit_members(into->element);
    return true;
}

size_t nl_guess_size(const nl_guess *guess)
{
    size_t size = guess->element ? 1 + nl_guess_size(guess->element) : 0;
    for (size_t i = 0; i < guess->members.len; i++) size += 1 + nl_guess_size(nl_guess_at(guess, i));
    return size;
}
