/* Guessing types. Each value rules out some readings of its column; the column takes the narrowest that is
 * left, and else stays text. A guess is a tree that follows the nesting of one file. Guesses of a file's
 * chunks are made apart and merged. */
#ifndef NL_FORMATS_TEXT_GUESS_H
#define NL_FORMATS_TEXT_GUESS_H

#include "base/map.h"
#include "formats/text/chunk.h"

typedef enum nl_token {
    NL_TOKEN_FIELD,  /* Of a CSV file: anything. */
    NL_TOKEN_STRING, /* Of JSON: text, a date, or NaN. */
    NL_TOKEN_WORD    /* Of JSON, with no quotes: a number or a boolean. */
} nl_token;

/* Readings. Those of numbers are with a decimal point; shifted by NL_COMMA_SHIFT, with a comma. */
enum {
    NL_AS_BOOL = 1,
    NL_AS_DATE = 2,
    NL_AS_TIME = 4,
    NL_AS_TIMESTAMP = 8,
    NL_AS_LONG = 16,
    NL_AS_DOUBLE = 32,
    NL_AS_DECIMAL = 64,
    NL_AS_MOMENT = NL_AS_DATE | NL_AS_TIME | NL_AS_TIMESTAMP,
    NL_AS_NUMBER = NL_AS_LONG | NL_AS_DOUBLE | NL_AS_DECIMAL,
    NL_COMMA_SHIFT = 3,
    NL_AS_ANYTHING = 1023
};

enum { NL_POINT = 1, NL_COMMA = 2, NL_EITHER_MARK = 3 };

/* What at least one value was or had. */
enum {
    NL_SAW_SCALAR = 1,
    NL_SAW_OBJECT = 2,
    NL_SAW_ARRAY = 4,
    NL_SAW_ANY = 7,
    NL_SAW_MANY_KEYS = 8, /* The objects are maps, and their members are not kept. */
    NL_SAW_USUAL_NUMBER = 16,
    NL_SAW_PAST_INT = 32,
    NL_SAW_OFFSET = 64,
    NL_SAW_SHORT_YEAR = 128,
    NL_SAW_NANOS = 256,
    NL_SAW_CURRENCY = 8192,
    NL_SAW_FRACTION = 16384,      /* One that is not zero, with either mark. */
    NL_SAW_CODE = 512,            /* Digits that stay text on purpose. */
    NL_SAW_DOUBTFUL_POINT = 1024, /* 1.234 */
    NL_SAW_DOUBTFUL_COMMA = 2048, /* 1,234 */
    NL_SAW_DOUBTFUL_ORDER = 4096  /* 01/02/2024 */
};

/* What one value shows, or several together. {0} is no value at all. */
typedef struct nl_evidence {
    uint16_t ruled_out; /* Readings */
    uint16_t seen;
    /* What numbers and dates rule out. Other text says nothing of these, and one of each always remains. */
    uint8_t marks_ruled_out;
    uint8_t orders_ruled_out;
    uint8_t whole_digits[2]; /* The most, with a point and with a comma. */
    uint8_t fraction_digits[2];
} nl_evidence;

/* `text` is not padded. */
nl_evidence nl_evidence_of(nl_view text, nl_token token, const nl_text_settings *settings);
void nl_evidence_merge(nl_evidence *into, const nl_evidence *from);
/* The evidence once the decimal mark is known: all readings of numbers are those with a point. */
nl_evidence nl_evidence_with_mark(const nl_evidence *evidence, uint8_t mark);
/* The narrowest type that is left, after nl_evidence_with_mark(). Only the type's members are set. */
nl_field nl_evidence_type(const nl_evidence *evidence, const nl_text_settings *settings);

/* A value for a message. */
typedef struct nl_example {
    uint64_t offset;
    char text[32]; /* Empty when there is none. */
} nl_example;

typedef struct nl_guess {
    nl_evidence evidence;
    uint32_t typed_count; /* Of the values looked at, those that could be other than text, */
    uint32_t text_count;  /* and those that could not. */
    nl_example culprit;   /* The value that left no reading. */
    nl_example narrower;  /* The last that left fewer. */
    nl_example doubt;     /* The first that depends on the mark or the order. */
    nl_map members;       /* By name: a guess each. */
    struct nl_guess *element;
} nl_guess;

/* A guess starts as {0}. This frees what it holds, and leaves it so. */
void nl_guess_reset(nl_guess *guess);
void nl_guess_value(nl_guess *guess, nl_view text, nl_token token, uint64_t offset,
                    const nl_text_settings *settings);
/* These find or add a child. NULL when memory ran out. */
nl_guess *nl_guess_member(nl_guess *guess, nl_view name);
nl_guess *nl_guess_element(nl_guess *guess);
/* For objects below the root: past 1,000 keys, takes them as maps and drops their members. */
void nl_guess_limit_members(nl_guess *guess);
/* Adds what `from`, a guess of later rows, has seen. False when memory ran out. */
bool nl_guess_merge(nl_guess *into, const nl_guess *from);
/* How many guesses lie below this one. */
size_t nl_guess_size(const nl_guess *guess);

/* Whether further values are of no interest. Of a column that is text, some are still looked at: to tell a
 * stray word among numbers from a column of words. */
static inline bool nl_guess_is_text(const nl_guess *guess)
{
    return guess->text_count >= 64;
}

static inline nl_guess *nl_guess_at(const nl_guess *guess, size_t index)
{
    return guess->members.entries[index].pointer;
}

static inline const char *nl_guess_name_at(const nl_guess *guess, size_t index)
{
    return (const char *)guess->members.entries[index].key.data;
}

#endif
