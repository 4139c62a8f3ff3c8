/* Choosing the decimal mark and the order of dates for one column of one file: by the user's word, else by
 * the column's own values, else by the file's other columns. */
#ifndef NL_FORMATS_INPUT_SPELLING_H
#define NL_FORMATS_INPUT_SPELLING_H

#include "formats/input/file.h"

/* What the columns of a file rule out between them. */
typedef struct nl_habits {
    const nl_input_file *file;
    const nl_text_settings *settings;
    uint8_t marks_ruled_out;
    uint8_t orders_ruled_out;
} nl_habits;

nl_habits nl_habits_of(const nl_input_file *file, const nl_text_settings *settings);

/* These return 0 when no value depends on the choice, and then set *in_doubt if one does but nothing
 * settles it. `numeric` says that the column is known to hold numbers. */
uint8_t nl_choose_mark(const nl_habits *habits, const nl_evidence *evidence, bool numeric, bool *in_doubt);
uint8_t nl_choose_order(const nl_habits *habits, const nl_evidence *evidence, bool *in_doubt);

#endif
