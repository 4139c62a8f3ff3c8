/* --help, and the commands that describe the program. */
#include "base/str.h"
#include "cli/frame.h"
#include "nilas.h"

#define WIDTH 100
#define OPTION_COLUMN 30

/* Appends `text` to a line that has reached `indent`, breaking it between words. */
static void put_wrapped(nl_buf *out, const char *text, size_t indent)
{
    for (size_t column = indent, len; *text; text += len + (text[len] != 0)) {
        len = strcspn(text, " \n");
        if (column > indent && column + 1 + len > WIDTH) {
            nl_buf_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        nl_buf_printf(out, "%s%.*s%s", column > indent ? " " : "", (int)len, text,
                      text[len] == '\n' ? "\n" : "");
        column = text[len] == '\n' ? indent : column + (column > indent) + len;
    }
    nl_buf_put_u8(out, '\n');
}

static void put_heading(cli_call *cli, nl_buf *out, const char *heading)
{
    nl_buf_printf(out, "\n%s%s%s\n", cli_colour(cli, CLI_BOLD), heading, cli_colour(cli, CLI_PLAIN));
}

void cli_put_synopsis(nl_buf *out, const cli_command *command)
{
    const char *arguments = command->arguments ? command->arguments : "";
    nl_buf_printf(out, "nilas %s [OPTIONS]%s%s", command->name, *arguments ? " " : "", arguments);
}

static void put_option(nl_buf *out, const cli_option *option)
{
    size_t start = out->len;
    if (option->letter)
        nl_buf_printf(out, "  -%c, --%s", option->letter, option->name);
    else
        nl_buf_printf(out, "      --%s", option->name);
    if (option->value) nl_buf_printf(out, " %s", option->value);
    size_t used = out->len - start;
    if (used + 2 > OPTION_COLUMN) nl_buf_put_u8(out, '\n');
    nl_buf_fill(out, ' ', OPTION_COLUMN - (used + 2 > OPTION_COLUMN ? 0 : used));
    put_wrapped(out, option->help, OPTION_COLUMN);
}

static void put_command_help(cli_call *cli, nl_buf *out, const cli_command *command)
{
    nl_buf_printf(out, "%s.\n\nUsage: ", command->summary);
    cli_put_synopsis(out, command);
    nl_buf_put_str(out, command->details ? "\n\n" : "\n");
    if (command->details) put_wrapped(out, command->details, 0);
    put_heading(cli, out, "Options");
    const cli_option *option;
    for (size_t i = 0; (option = cli_option_at(command, i)); i++) put_option(out, option);
    put_heading(cli, out, strchr(command->example, '\n') ? "Examples" : "Example");
    for (const char *line = command->example; *line;) {
        size_t len = strcspn(line, "\n");
        nl_buf_printf(out, "  %.*s\n", (int)len, line);
        line += len + (line[len] != 0);
    }
}

static void put_overview(cli_call *cli, nl_buf *out)
{
    const char *group = cli->group;
    if (!*group)
        nl_buf_put_str(
            out,
            "nilas keeps Apache Iceberg tables under git-like history, streams their changes into FalkorDB,\n"
            "and archives trees of files.\n\n");
    nl_buf_printf(out, "Usage: nilas %s%sCOMMAND [OPTIONS] [ARGUMENTS]\n", group, *group ? " " : "");
    const cli_section *shown = NULL;
    const cli_section *section = NULL;
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i, &section)); i++) {
        if (*group && !cli_command_in_group(command, group)) continue;
        if (section != shown) put_heading(cli, out, section->heading);
        shown = section;
        nl_buf_printf(out, "  %-20s%s\n", command->name, command->summary);
    }
    put_heading(cli, out, "Example");
    nl_buf_put_str(out, "  nilas init lake && cd lake\n  nilas load shop.orders ../orders.csv\n  nilas table "
                        "show shop.orders\n\n"
                        "`nilas COMMAND --help` shows a command's options and examples.\n");
}

static nilas_status print_take(cli_call *cli, nl_buf *text, nilas_error *err)
{
    cli_print(cli, "%s", nl_buf_cstr(text));
    bool failed = text->failed;
    nl_buf_free(text);
    return failed ? nl_no_memory(err) : NILAS_OK;
}

nilas_status cli_print_help(cli_call *cli, nilas_error *err)
{
    nl_buf text = {0};
    if (cli->command)
        put_command_help(cli, &text, cli->command);
    else
        put_overview(cli, &text);
    return print_take(cli, &text, err);
}

static nilas_status run_help(cli_call *cli, nilas_error *err)
{
    cli->command = NULL;
    if (cli_argument_count(cli))
        NL_TRY(cli_find_command(cli, cli_argument(cli, 0), cli_argument(cli, 1), err));
    return cli_print_help(cli, err);
}

static nilas_status run_version(cli_call *cli, nilas_error *err)
{
    if (cli_wants_json(cli))
        return cli_print_json_take(cli, json_pack("{ss}", "version", NILAS_VERSION), err);
    cli_print(cli, "nilas %s\n", NILAS_VERSION);
    return NILAS_OK;
}

static nilas_status run_man(cli_call *cli, nilas_error *err)
{
    nl_buf text = {0};
    cli_put_manual(&text);
    return print_take(cli, &text, err);
}

static nilas_status run_completions(cli_call *cli, nilas_error *err)
{
    const char *shell = cli_argument(cli, 0);
    nl_buf text = {0};
    if (strcmp(shell, "bash") == 0)
        cli_put_bash_completions(&text);
    else if (strcmp(shell, "zsh") == 0)
        cli_put_zsh_completions(&text);
    else if (strcmp(shell, "fish") == 0)
        cli_put_fish_completions(&text);
    else
        return cli_usage(cli, err, "the shell is bash, zsh or fish, not '%.100s'", shell);
    return print_take(cli, &text, err);
}

const cli_command cli_help_commands[] = {
    {.name = "help",
     .arguments = "[COMMAND]",
     .max_arguments = 2,
     .summary = "Show a command's options and examples",
     .example = "nilas help table alter",
     .run = run_help},
    {.name = "version", .summary = "Print the version", .example = "nilas --version", .run = run_version},
    {.name = "man", .summary = "Print the manual page", .example = "nilas man | man -l -", .run = run_man},
    {.name = "completions",
     .arguments = "bash|zsh|fish",
     .min_arguments = 1,
     .max_arguments = 1,
     .summary = "Print a shell's completion script",
     .example = "source <(nilas completions bash)",
     .run = run_completions},
    {0},
};
