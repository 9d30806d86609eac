"""Usage: man_page.py TEMPLATE TIERCE

Prints the man page: the template, filled in with what the tierce command says of itself.
"""
import re
import subprocess
import sys
from pathlib import Path


def ask(*arguments: str) -> str:
    return subprocess.check_output([sys.argv[2], *arguments], encoding="utf-8")


def escaped(text: str) -> str:
    """Text that roff prints as it stands, and that can be pasted into a shell."""
    for plain, escape in ("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga"):
        text = text.replace(plain, escape)
    return re.sub(r"^\.", r"\\&.", text, flags=re.MULTILINE)


def section(name: str, summary: str) -> str:
    return f'.SS "{name} \\- {escaped(summary)}"\n.nf\n{escaped(ask(name, "--help").strip())}\n.fi'


def main() -> None:
    commands = re.findall(r"^  ([a-z]+) +(.+)$", ask("--help"), flags=re.MULTILINE)
    page = Path(sys.argv[1]).read_text(encoding="utf-8")
    page = page.replace("@VERSION@", ask("--version").strip())
    print(page.replace("@COMMANDS@", "\n".join(section(*c) for c in commands)), end="")


if __name__ == "__main__":
    main()
