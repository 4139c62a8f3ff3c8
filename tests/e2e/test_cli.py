"""What all commands share: parsing, help, the manual, completions, and behaviour on terminals and pipes."""

import contextlib
import itertools
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import time

import pytest

from support import needs


@pytest.fixture
def commands(cli):
    listed = re.findall(r"^  ([a-z-]+(?: [a-z-]+)?) {2,}[A-Z]", cli("--help").stdout, re.MULTILINE)
    assert {"load", "table cherry-pick", "graph sync", "archive seal", "serve"} <= set(listed)
    return listed


def test_each_commands_help_has_an_example_that_parses(cli, commands):
    for command in commands:
        examples = cli(*command.split(), "--help").stdout.split("\nExample")[1].splitlines()[1:]
        own = [line for line in examples if f"nilas {command}" in line or "--version" in line]
        assert own, command
        for example in own:
            tokens = shlex.split(example[example.index("nilas ") :].removesuffix(")"), comments=True)
            words = list(itertools.takewhile(lambda word: word not in ("|", ">", "&", "&&", "--"), tokens))
            assert cli(*words[1:], "--help").stdout


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["laod"], "did you mean 'load'?"),
        (["table", "shwo", "a.b"], "did you mean 'table show'?"),
        (["sync"], "did you mean 'graph sync'?"),
        (["scan", "a.b", "--colums", "x"], "did you mean --columns?"),
        (["load", "a.b", "f", "--mode", "merge"], "append|overwrite|upsert"),
        (["load", "a.b"], "load needs TABLE FILE..."),
        (["scan", "a.b", "--limit"], "--limit needs a value"),
        (["scan", "a.b", "--limit", "1", "--limit", "2"], "given twice"),
        (["log", "a", "b"], "unexpected argument 'b'"),
        (["table"], "nilas table --help"),
    ],
)
def test_wrong_usage_exits_2_with_advice(nilas, words, advice):
    assert advice in nilas.fails(*words, code=2)


def test_options_go_anywhere(cli):
    cli("init", "w")
    cli("-w", "w", "load", "--mode=append", "a.b", "-", "-m", "hello", input="id\n1\n")
    assert cli("--json", "log", "--warehouse=w").stdout == cli("log", "-ww", "--json").stdout
    assert cli.json("-w", "w", "log")[0]["message"] == "hello"


def test_the_manual_has_every_command_and_no_warning(cli, commands):
    if not shutil.which("man"):
        needs.missing("man")
    shown = subprocess.run(
        ["man", "--warnings", "-l", "-"], input=cli("man").stdout, capture_output=True, text=True, check=True
    )
    assert shown.stderr == ""
    assert [command for command in commands if f"nilas {command}" not in shown.stdout] == []


def complete(cli, shell, line):
    if not shutil.which(shell):
        needs.missing(shell)
    words = shlex.split(line) + [""] * line.endswith(" ")
    script = {
        "bash": f"source <(nilas completions bash); COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}; "
        '_nilas; printf "%s\\n" "${COMPREPLY[@]}"',
        "zsh": "autoload -U compinit; compinit -uD; source <(nilas completions zsh); "
        f"COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}; compgen -F _nilas",
        "fish": f"nilas completions fish | source; complete -C {shlex.quote(line)}",
    }[shell]
    done = subprocess.run(
        [shell, "-c", script],
        env={**cli.env, "HOME": str(cli.cwd)},
        cwd=cli.cwd,
        capture_output=True,
        text=True,
        check=True,
    )
    offered = {line.split()[0] for line in done.stdout.splitlines() if line.strip()}
    # zsh matches the typed word itself, after the script has run.
    return {word for word in offered if shell != "zsh" or word.startswith(words[-1])}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_offer_commands_options_and_choices(cli, shell):
    assert complete(cli, shell, "nilas arch") == {"archive"}
    assert {"compact", "create"} <= complete(cli, shell, "nilas table c")
    assert "--partition-by" in complete(cli, shell, "nilas load a.b f.csv --par")
    assert complete(cli, shell, "nilas load a.b --mode ") == {"append", "overwrite", "upsert"}


def test_a_closed_pipe_is_quiet_and_a_full_disk_is_not(nilas):
    nilas.load("a.b", "id\n" + "".join(f"{i}\n" for i in range(200_000)))
    with nilas.start("scan", "a.b") as scan:
        assert scan.stdout.readline() == "id\n"
        scan.stdout.close()
        assert (scan.stderr.read(), scan.wait()) == ("", 0)
    for words in (["scan", "a.b"], ["log"]):
        with open("/dev/full", "w") as full, nilas.start(*words, stdout=full) as command:
            assert "No space left" in command.stderr.read()
            assert command.wait() == 1


def test_output_to_dev_stdout_adds_to_a_redirected_file(nilas):
    nilas.load("a.b", "id\n1\n")
    with nilas.file("out.txt", "before\n").open("a") as out:
        subprocess.run(
            nilas.command("scan", "a.b", "-o", "/dev/stdout"), env=nilas.env, stdout=out, check=True
        )
    assert (nilas.cwd / "out.txt").read_text() == "before\nid\n1\n"


def on_terminal(nilas, *words, env=None, feed=None):
    ours, theirs = pty.openpty()
    options = {
        "stdout": theirs,
        "stderr": theirs,
        "stdin": subprocess.PIPE,
        "env": {**nilas.env, "TERM": "xterm", **(env or {})},
    }
    with nilas.start(*words, **options) as process:
        os.close(theirs)
        if feed:
            feed(process)
        process.stdin.close()
        shown = b""
        with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while piece := screen.read(65536):
                shown += piece
    return shown.decode()


def test_terminals_get_colour_but_never_a_users_control_characters(nilas):
    nilas.load("a.b", "id\n1\n", "-m", "title \x1b]0;x\x07")
    assert "\x1b[33m" in on_terminal(nilas, "log")
    assert "\x1b" not in on_terminal(nilas, "log", env={"NO_COLOR": "1"})
    assert "\x1b[" not in nilas("log").stdout


def test_long_work_shows_progress_on_a_terminal(nilas):
    def trickle(process):
        process.stdin.write("id,text\n")
        for _ in range(12):
            process.stdin.write(f"1,{'x' * 100}\n" * 40_000)
            time.sleep(0.1)

    assert re.search(r"MiB/s", on_terminal(nilas, "load", "a.b", "-", feed=trickle))


def test_an_interrupt_stops_a_load_that_waits_for_input_and_leaves_nothing(nilas):
    with nilas.start("load", "a.b", "-", stdin=subprocess.PIPE) as load:
        load.stdin.write("id,text\n" + f"1,{'x' * 100}\n" * 200_000)
        load.stdin.flush()
        load.send_signal(signal.SIGINT)
        try:
            assert load.wait(30) == -signal.SIGINT
        finally:
            load.kill()
    assert nilas.json("table", "list") == []
    assert list(nilas.warehouse.rglob("*.parquet")) == []
