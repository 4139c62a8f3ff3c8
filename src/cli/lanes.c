/* The graph beside a log. Each lane is a column that leads down to one commit. A lane never moves sideways,
 * and no two wait for the same commit: where they would, the right one joins the left. */
#include "base/str.h"
#include "cli/show.h"

#define NO_LANE SIZE_MAX

static size_t find_lane(const cli_graph_lanes *graph, const char *id, size_t from)
{
    for (size_t i = from; i < graph->lanes.len; i++)
        if (nl_str_equal(graph->lanes.items[i], id)) return i;
    return NO_LANE;
}

/* The first gap at or after `from`, or a new lane. */
static size_t open_lane(cli_graph_lanes *graph, const char *id, size_t from, nl_buf *rows)
{
    size_t lane = find_lane(graph, NULL, from);
    if (lane != NO_LANE) {
        graph->lanes.items[lane] = id;
        return lane;
    }
    if (NL_VEC_PUSH(&graph->lanes, id)) return graph->lanes.len - 1;
    rows->failed = true;
    return NO_LANE;
}

void cli_lanes_put_commit(cli_graph_lanes *graph, const json_t *commit, nl_buf *rows)
{
    const char *id = nl_json_str(commit, "commit", "");
    size_t own = find_lane(graph, id, 0);
    if (own == NO_LANE) own = open_lane(graph, id, 0, rows);
    for (size_t i = 0; i < graph->lanes.len; i++)
        nl_buf_put_str(rows, i == own ? "* " : (graph->lanes.items[i] ? "| " : "  "));
}

/* A line on which an edge runs between two lanes: "|\" or "|/" for neighbours, and "|_|/" past others. */
static void put_edge(const cli_graph_lanes *graph, size_t left, size_t right, char slant, size_t unborn,
                     nl_buf *rows)
{
    for (size_t i = 0; i < graph->lanes.len; i++) {
        bool crossed = i >= left && i < right;
        char across = slant == '/' ? '_' : '-';
        char lane = crossed ? across : ' ';
        char gap = lane;
        if (graph->lanes.items[i] && i != unborn) lane = '|';
        if (i + 1 == right) gap = slant;
        nl_buf_printf(rows, "%c%c", lane, gap);
    }
    while (rows->len && rows->data[rows->len - 1] == ' ') rows->len--;
    nl_buf_put_u8(rows, '\n');
}

static void join_twins(cli_graph_lanes *graph, const char *id, nl_buf *rows)
{
    size_t left = id ? find_lane(graph, id, 0) : NO_LANE;
    size_t right = left == NO_LANE ? NO_LANE : find_lane(graph, id, left + 1);
    if (right == NO_LANE) return;
    graph->lanes.items[right] = NULL;
    put_edge(graph, left, right, '/', NO_LANE, rows);
}

void cli_lanes_put_parents(cli_graph_lanes *graph, const json_t *commit, nl_buf *rows)
{
    const json_t *parents = json_object_get(commit, "parents");
    const char *first = json_string_value(json_array_get(parents, 0));
    const char *second = json_string_value(json_array_get(parents, 1));
    size_t own = find_lane(graph, nl_json_str(commit, "commit", ""), 0);
    if (own == NO_LANE) return;
    size_t other = second ? open_lane(graph, second, own + 1, rows) : NO_LANE;
    if (other != NO_LANE) put_edge(graph, own, other, '\\', other, rows);
    graph->lanes.items[own] = first;
    join_twins(graph, second, rows);
    join_twins(graph, first, rows);
    while (graph->lanes.len && !graph->lanes.items[graph->lanes.len - 1]) graph->lanes.len--;
}
