/* What a pass had given out when a value made it fail, so that the next need not parse all of that again. */
#ifndef NL_FORMATS_INPUT_REPEAT_H
#define NL_FORMATS_INPUT_REPEAT_H

#include "base/map.h"
#include "formats/input/layout.h"

/* Starts as {0}, with no rows. */
typedef struct nl_input_repeat {
    uint64_t rows;
    size_t file;                /* They end in this one, */
    uint64_t offset;            /* and here in its text. */
    struct nl_column_way *ways; /* How each column was read. */
    size_t way_count;
    nl_map by_name;
    /* Those of the next pass. */
    struct {
        bool same;    /* It has the values that it had in those rows. */
        bool skipped; /* And the caller has kept them. */
    } * columns;
} nl_input_repeat;

/* Call it before the guesses change. If memory runs out, `repeat` has no rows. */
void nl_input_repeat_note(nl_input_repeat *repeat, const nl_input_files *files, const nl_input_layout *layout,
                          const nl_pass_fault *failure);
/* Sets `columns` for the next layout, likewise. */
void nl_input_repeat_compare(nl_input_repeat *repeat, const nl_input_files *files,
                             const nl_input_layout *layout);
/* Makes `out`, in `arena`, a plan that leaves the skipped columns null. False when memory ran out. */
bool nl_input_repeat_plan(const nl_input_repeat *repeat, const nl_conversion *whole, nl_arena *arena,
                          nl_conversion *out);
/* Of a file's tally, keeps only what a pass by that plan would not see again. */
void nl_input_repeat_tally(const nl_input_repeat *repeat, const nl_conversion *whole, nl_csv_tally *tally);
void nl_input_repeat_reset(nl_input_repeat *repeat);

#endif
