"""The completions in their real shells, and the manual page in a real formatter."""

import os
import pty
import re
import select
import shlex

import pytest

from example import ROOT, run, tool

FLAG = r"--[a-z][a-z0-9-]+"
COMMANDS = ["", "verify", "run", "inspect", "calibrate"]


def flags_in_help(command):
    lines = tool(*command.split(), "--help").stdout
    return set(re.findall(rf"^ +(?:-\w, ?)?({FLAG})", lines, re.MULTILINE))


def in_bash(script, line):
    words = re.split(r" |(=)", line)
    words = [word for word in words if word is not None]
    call = f"COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}; _quantize_model"
    printed = run("bash", "-c", f'source {script}; {call}; printf "%s\\n" "${{COMPREPLY[@]}}"')
    return printed.stdout.splitlines()


def in_fish(script, line):
    printed = run("fish", "--no-config", "-c", f"source {script}; complete -C {shlex.quote(line)}")
    return [offer.split("\t")[0].split("=")[-1] for offer in printed.stdout.splitlines()]


# zsh completes only in its line editor. This has it print each match that it would offer.
ZSH_SETUP = """
autoload -U compinit && compinit -u -D
compadd() {
  if [[ ${@[1,(i)(-|--)]} == *-(O|A|D)\\ * ]]; then builtin compadd "$@"; return; fi
  local -a matches
  builtin compadd -O matches "$@"
  print -rl -- ${(Q)matches} >>offers
  builtin compadd "$@"
}
finish() { zle complete-word; exit }
LISTMAX=1000
zle -N finish && bindkey '^I' finish
PS1=READY
"""


def in_zsh(script, line):
    with open(".zshrc", "w") as setup, open("offers", "w+") as offers:
        print(ZSH_SETUP, f"source {script}", file=setup, flush=True)
        child, terminal = pty.fork()
        if child == 0:
            os.execvpe("zsh", ["zsh", "-di"], os.environ | {"ZDOTDIR": ".", "TERM": "dumb"})
        try:
            while select.select([terminal], [], [], 30)[0]:
                if b"READY" in os.read(terminal, 1 << 16) and line:
                    os.write(terminal, f"{line}\t".encode())
                    line = ""
        except OSError:
            pass  # The shell has ended.
        os.close(terminal)
        os.waitpid(child, 0)
        return offers.read().splitlines()


@pytest.fixture(params=["bash", "fish", "zsh"])
def offers(request, tmp_path, monkeypatch):
    """What the shell offers after `quantize_model TEXT`."""
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "script"
    script.write_text(tool("--completion", request.param).stdout)
    (tmp_path / "my model.tflite").touch()
    # fish completes only commands that exist.
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "quantize_model").touch(0o755)
    complete = {"bash": in_bash, "fish": in_fish, "zsh": in_zsh}[request.param]
    return lambda text: set(complete(script, f"quantize_model {text}")) - {""}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_offered_its_own_flags(offers, command):
    assert offers(f"{command} --".lstrip()) == flags_in_help(command) > {"--help"}


def test_commands_and_values_are_offered(offers):
    assert offers("ver") == {"verify"}
    assert offers("--effort ") == {"fast", "normal", "best"}
    assert offers("--mode=int") == {"int8", "int16x8"}


def test_files_are_offered_only_where_a_path_goes(offers):
    assert offers("--calib my") == offers("inspect my") == {"my model.tflite"}
    assert not offers("--threads my")


def test_an_unknown_shell_is_wrong_usage():
    assert "bash, zsh or fish" in tool("--completion", "csh", status=2).stderr


def test_the_manual_page_is_well_formed_and_has_every_flag():
    page = tool("--manual").stdout
    complaints = run("mandoc", "-T", "lint", "-W", "error", input=page)
    assert not complaints.stdout
    text = re.sub(".\b", "", run("mandoc", "-T", "ascii", input=page).stdout)
    entries = set(re.findall(rf"^ {{7}}(?:-\w, )?({FLAG})", text, re.MULTILINE))
    assert entries == set().union(*map(flags_in_help, COMMANDS))
    assert "EXIT STATUS" in text


def test_the_program_carries_its_licence():
    assert (ROOT / "LICENSE").read_text() in tool("--licenses").stdout
