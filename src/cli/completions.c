/* Shell completion scripts, from the table of commands. */
#include "cli/frame.h"

static int first_word_len(const cli_command *command)
{
    return (int)strcspn(command->name, " ");
}

/* Whether no earlier command begins with the same word. */
static bool starts_group(size_t index)
{
    const cli_command *command = cli_command_at(index, NULL);
    size_t len = (size_t)first_word_len(command) + 1;
    while (index--)
        if (strncmp(cli_command_at(index, NULL)->name, command->name, len) == 0) return false;
    return true;
}

static void put_choices(nl_buf *out, const cli_option *option)
{
    for (const char *c = option->value; *c; c++) nl_buf_put_u8(out, *c == '|' ? ' ' : (uint8_t)*c);
}

static void put_bash_command(nl_buf *out, const cli_command *command)
{
    const cli_option *option;
    for (size_t i = 0; (option = cli_option_at(command, i)); i++) {
        if (!cli_option_has_choices(option)) continue;
        nl_buf_printf(out, "    '%s '*'--%s ') words='", command->name, option->name);
        put_choices(out, option);
        nl_buf_put_str(out, "' ;;\n");
    }
    nl_buf_printf(out, "    '%s '*) [[ $word == -* ]] && words='", command->name);
    for (size_t i = 0; (option = cli_option_at(command, i)); i++)
        nl_buf_printf(out, "%s--%s", i ? " " : "", option->name);
    nl_buf_put_str(out, "' ;;\n");
}

void cli_put_bash_completions(nl_buf *out)
{
    nl_buf_put_str(out, "_nilas() {\n"
                        "    local word=${COMP_WORDS[COMP_CWORD]} words= line= i\n"
                        "    for ((i = 1; i < COMP_CWORD; i++)); do\n"
                        "        case ${COMP_WORDS[i]} in\n"
                        "        -w | --warehouse | --ref) i=$((i + 1)) ;;\n"
                        "        *) line=\"$line${COMP_WORDS[i]} \" ;;\n"
                        "        esac\n"
                        "    done\n"
                        "    case $line in\n");
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i, NULL)); i++) put_bash_command(out, command);
    nl_buf_put_str(out, "    *) for i in");
    for (size_t i = 0; (command = cli_command_at(i, NULL)); i++) nl_buf_printf(out, " '%s'", command->name);
    nl_buf_put_str(out, "; do\n"
                        "        [[ $i == \"$line\"* ]] || continue\n"
                        "        i=${i#\"$line\"}\n"
                        "        [[ \"$words \" == *\" ${i%% *} \"* ]] || words=\"$words ${i%% *}\"\n"
                        "    done ;;\n"
                        "    esac\n"
                        "    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n"
                        "}\n"
                        "complete -o default -F _nilas nilas\n");
}

void cli_put_zsh_completions(nl_buf *out)
{
    nl_buf_put_str(out, "#compdef nilas\nautoload -U +X bashcompinit && bashcompinit\n");
    cli_put_bash_completions(out);
    /* Loaded from fpath, this file is itself the first completion, and has to finish it. */
    nl_buf_put_str(out, "[[ -z $compstate ]] || _bash_complete -o default -F _nilas\n");
}

static void put_fish_description(nl_buf *out, const char *text)
{
    nl_buf_put_str(out, " -d '");
    for (; *text; text++) nl_buf_printf(out, "%s%c", *text == '\'' || *text == '\\' ? "\\" : "", *text);
    nl_buf_put_str(out, "'\n");
}

static void put_fish_option(nl_buf *out, const cli_command *command, const cli_option *option)
{
    nl_buf_printf(out, "complete -c nilas -n '__nilas_after \"%s *\"' -l %s", command->name, option->name);
    if (option->letter) nl_buf_printf(out, " -s %c", option->letter);
    if (cli_option_has_choices(option)) {
        nl_buf_put_str(out, " -x -a '");
        put_choices(out, option);
        nl_buf_put_u8(out, '\'');
    } else if (option->value) {
        nl_buf_put_str(out, " -r");
    }
    put_fish_description(out, option->help);
}

void cli_put_fish_completions(nl_buf *out)
{
    nl_buf_put_str(out, "function __nilas_after\n"
                        "    set -l words (commandline -opc)\n"
                        "    string match -q -- $argv[1] (string join ' ' -- $words[2..-1] '')\n"
                        "end\n");
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i, NULL)); i++) {
        int len = first_word_len(command);
        bool grouped = command->name[len];
        if (grouped && starts_group(i))
            nl_buf_printf(out, "complete -c nilas -f -n __fish_use_subcommand -a %.*s\n", len, command->name);
        if (grouped)
            nl_buf_printf(out, "complete -c nilas -f -n '__nilas_after \"%.*s \"' -a%s", len, command->name,
                          command->name + len);
        else
            nl_buf_printf(out, "complete -c nilas -f -n __fish_use_subcommand -a %s", command->name);
        put_fish_description(out, command->summary);
        const cli_option *option;
        for (size_t j = 0; (option = cli_option_at(command, j)); j++) put_fish_option(out, command, option);
    }
}
