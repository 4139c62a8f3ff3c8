/* The table of commands, and the options that they share. */
#include "base/str.h"
#include "cli/frame.h"

const cli_section cli_sections[] = {
    {"Rows", {cli_write_commands, cli_scan_commands}},
    {"Tables", {cli_table_commands, cli_table_write_commands, cli_table_history_commands}},
    {"History", {cli_ref_commands, cli_log_commands, cli_merge_commands}},
    {"Warehouse", {cli_warehouse_commands, cli_serve_commands}},
    {"Graph", {cli_graph_commands}},
    {"Archive", {cli_archive_commands}},
    {"Help", {cli_help_commands}},
    {0},
};

static const struct {
    unsigned needs;
    cli_option option;
} shared_options[] = {
    {CLI_WAREHOUSE | CLI_COMMITS,
     {"warehouse", "DIR", "The warehouse (default: NILAS_WAREHOUSE, else the nearest one at or above here)",
      'w', false}},
    {CLI_WAREHOUSE | CLI_COMMITS,
     {"ref", "REF", "The branch, tag or commit (default: NILAS_REF, else main)", 0, false}},
    {CLI_COMMITS, {"message", "TEXT", "The commit's message", 'm', false}},
    {CLI_COMMITS, {"meta", "KEY=VALUE", "A label for the commit, which meta:KEY=VALUE finds again", 0, true}},
    {0, {"json", NULL, "Print one JSON value", 0, false}},
    {0, {"threads", "N", "Use at most N threads (default: NILAS_THREADS, else all cores)", 0, false}},
    {0, {"quiet", NULL, "Print no progress and no notes", 'q', false}},
    {0, {"help", NULL, "Show this help", 'h', false}},
};

const cli_command *cli_command_at(size_t index, const cli_section **out_section)
{
    for (const cli_section *section = cli_sections; section->heading; section++) {
        for (size_t i = 0; i < NL_COUNT(section->tables); i++) {
            for (const cli_command *command = section->tables[i]; command && command->name; command++) {
                if (index--) continue;
                if (out_section) *out_section = section;
                return command;
            }
        }
    }
    return NULL;
}

static bool has_own(const cli_command *command, const char *name)
{
    for (const cli_option *own = command->options; own && own->name; own++)
        if (strcmp(own->name, name) == 0) return true;
    return false;
}

const cli_option *cli_option_at(const cli_command *command, size_t index)
{
    for (const cli_option *own = command->options; own && own->name; own++)
        if (index-- == 0) return own;
    for (size_t i = 0; i < NL_COUNT(shared_options); i++) {
        bool takes = !shared_options[i].needs || (shared_options[i].needs & command->shared);
        if (takes && !has_own(command, shared_options[i].option.name) && index-- == 0)
            return &shared_options[i].option;
    }
    return NULL;
}

bool cli_command_in_group(const cli_command *command, const char *group)
{
    return nl_starts_with(command->name, group) && command->name[strlen(group)] == ' ';
}

bool cli_option_has_choices(const cli_option *option)
{
    const char *value = option->value;
    return value && strchr(value, '|') && !value[strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789-|")];
}
