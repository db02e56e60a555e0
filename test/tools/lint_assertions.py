#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Reports shell commands whose failure would go unnoticed, in tests and in documentation.

    lint_assertions.py FILE...

A FILE is a test script, Markdown with sh and console blocks, or a manual page with examples.
Scripts inside those, such as the argument of `sh -c`, are checked too. shfmt parses them.
The comment `# lint: allow RULE: REASON` exempts the next line from one rule.
"""
import enum
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Node = dict[str, Any]

MESSAGES = {
    "negation": "-e ignores `! command`; assert its status with `exits`, `refuses` or `lacks`",
    "and-list": "-e ignores a failure on the left of `&&`; use separate statements, or `if`",
    "optional-status": "`|| test $? = N` also accepts status 0; use `exits N`, or save the status",
    "ignored-status": "`|| true` accepts every status; use `exits` or `refuses`",
    "any-failure": "`fails` also accepts this command's errors; use `lacks`, `exits` or `refuses`",
    "any-message": "this pattern matches every error message; name the cause",
    "no-errexit": "the script continues if this command fails; use `sh -e`, or `&&`",
    "pipeline": "without pipefail, this pipeline has only the status of its last filter",
    "syntax": "shfmt cannot parse this script",
}
# shellcheck's codes for a lost status, and for a condition that is constant.
SHELLCHECK_CODES = "2251,2155,2319,2320,2050,2055,2056,2077,2078,2157"
# Commands with one failure status for a negative result or a refusal, and another for an error.
SEVERAL_FAILURE_STATUSES = {"grep", "pgrep", "cmp", "diff", "test", "[", "jq", "ublk", "wait"}
MUST_SUCCEED = re.compile(r"mkfs.*|mount|cd|test|\[|grep|cmp|diff")
FILTERS = {"cat", "tee", "head", "tail", "sort", "wc", "tr", "sed", "xargs"}


class Status(enum.Enum):
    """What becomes of a statement's exit status."""
    TESTED = enum.auto()  # by a condition, which also turns -e off inside the statement
    RETURNED = enum.auto()  # as that of a function, subshell or script
    DISCARDED = enum.auto()  # unless -e acts on it


@dataclass(frozen=True)
class Script:
    path: str
    first_line: int
    text: str
    errexit: bool
    pipefail: bool = False


@dataclass(frozen=True, order=True)
class Finding:
    path: str
    line: int
    rule: str
    message: str


def get_literal(word: Node, quoted: bool = False) -> str:
    """Returns the word without its quoting, and with a placeholder for each expansion."""
    text = ""
    for part in word.get("Parts", []):
        if part["Type"] == "SglQuoted":
            text += part.get("Value", "")
        elif part["Type"] == "DblQuoted":
            text += get_literal(part, quoted=True)
        elif part["Type"] == "Lit":
            text += re.sub(r'\\([$`"\\])' if quoted else r"\\(.)", r"\1", part["Value"])
        else:
            text += "${expansion}"
    return text


def get_arguments(statement: Node) -> list[str]:
    """Returns the words of a simple command, or one empty string for any other statement."""
    command = statement.get("Cmd", {})
    words = command.get("Args", []) if command.get("Type") == "CallExpr" else []
    return [get_literal(word) for word in words] or [""]


class ScriptChecker:
    """Collects the findings of one script, and the scripts that are embedded in it."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.source = script.text.encode()
        self.findings: list[Finding] = []
        self.embedded: list[Script] = []
        result = subprocess.run(["shfmt", "-ln=bash", "--to-json"], input=self.source,
                                capture_output=True, check=False)
        if result.returncode:
            self.findings.append(Finding(script.path, script.first_line, "syntax",
                                         f"{MESSAGES['syntax']}: {result.stderr.decode().strip()}"))
            return
        statements = json.loads(result.stdout).get("Stmts", [])
        errexit = script.errexit or bool(re.match(r"\s*set -\w*e", script.text))
        self.check_list(statements, Status.RETURNED, errexit)

    def get_line(self, node: Node) -> int:
        return self.script.first_line + int(node["Pos"]["Line"]) - 1

    def get_source(self, node: Node) -> str:
        return self.source[node["Pos"]["Offset"]:node["End"]["Offset"]].decode()

    def get_operator(self, command: Node) -> str:
        """Reads it from the source, since its number depends on the version of shfmt."""
        offset = command["OpPos"]["Offset"]
        return self.source[offset:offset + 2].decode(errors="replace")

    def report(self, node: Node, rule: str) -> None:
        self.findings.append(Finding(self.script.path, self.get_line(node), rule, MESSAGES[rule]))

    def add_embedded(self, node: Node, text: str, errexit: bool) -> None:
        self.embedded.append(Script(self.script.path, self.get_line(node), text, errexit))

    def check_list(self, statements: list[Node], status: Status, errexit: bool) -> None:
        errexit = errexit and status != Status.TESTED
        for statement in statements:
            self.check_statement(
                statement, status if statement is statements[-1] else Status.DISCARDED, errexit)

    def check_statement(self, statement: Node, status: Status, errexit: bool) -> None:
        command = statement.get("Cmd", {})
        kind = command.get("Type")
        if statement.get("Background"):
            status = Status.DISCARDED
        if statement.get("Negated") and status == Status.DISCARDED:
            self.report(statement, "negation")
        self.check_redirections(statement)

        if kind == "BinaryCmd":
            self.check_binary(command, status, errexit)
        elif kind == "CallExpr":
            self.check_call(statement, status, errexit)
        elif kind == "Block":
            self.check_list(command.get("Stmts", []), status, errexit)
        elif kind == "Subshell":
            self.check_list(command.get("Stmts", []),
                            Status.RETURNED if status == Status.DISCARDED else status, errexit)
        elif kind == "FuncDecl":
            self.check_statement(command["Body"], Status.RETURNED, errexit)
        elif kind == "IfClause":
            while command:
                self.check_list(command.get("Cond", []), Status.TESTED, errexit)
                self.check_list(command.get("Then", []), status, errexit)
                command = command.get("Else", {})
        elif kind in ("WhileClause", "ForClause"):
            self.check_words(command.get("Loop"), errexit)
            self.check_list(command.get("Cond", []), Status.TESTED, errexit)
            self.check_list(command.get("Do", []), Status.DISCARDED, errexit)
        elif kind == "CaseClause":
            self.check_words(command["Word"], errexit)
            for item in command.get("Items", []):
                self.check_list(item.get("Stmts", []), status, errexit)
        else:
            self.check_words(command, errexit)

    def check_binary(self, command: Node, status: Status, errexit: bool) -> None:
        operator, left, right = self.get_operator(command), command["X"], command["Y"]
        if operator not in ("&&", "||"):
            if not self.script.pipefail and get_arguments(right)[0] in FILTERS and (
                    status == Status.DISCARDED and errexit):
                self.report(right, "pipeline")
            for element in (left, right):
                self.check_statement(element, Status.RETURNED, errexit)
            return
        if operator == "&&" and status == Status.DISCARDED:
            self.report(left, "and-list")
        if operator == "||" and get_arguments(right) in (["true"], [":"]):
            self.report(right, "ignored-status")
        if operator == "||" and re.match(r"(test |\[|\(\().*\$\?", self.get_source(right)):
            self.report(right, "optional-status")
        self.check_statement(left, Status.TESTED, errexit)
        self.check_statement(right, status, errexit)

    def check_call(self, statement: Node, status: Status, errexit: bool) -> None:
        arguments = get_arguments(statement)
        if arguments[0] == "fails" and SEVERAL_FAILURE_STATUSES.intersection(arguments[1:2]):
            self.report(statement, "any-failure")
        if arguments[0] == "refuses" and len(arguments) > 2 and re.fullmatch(
                r"\^?(ublk:? ?)?(\.[*+]?)?", arguments[2]):
            self.report(statement, "any-message")
        if status == Status.DISCARDED and not errexit and MUST_SUCCEED.fullmatch(arguments[0]):
            self.report(statement, "no-errexit")

        self.check_words(statement["Cmd"].get("Assigns"), errexit)
        for index, word in enumerate(statement["Cmd"].get("Args", [])):
            shell = re.search(r"(?:^|[ /])(?:ba|da)?sh((?: -[a-z]+)* -[a-z]*c)$",
                              " ".join(arguments[:index]))
            if shell:
                self.add_embedded(word, arguments[index], "e" in shell[1])
            else:
                self.check_words(word, errexit)

    def check_redirections(self, statement: Node) -> None:
        """A here-document that becomes a .sh file is taken for a script that `sh -e` runs."""
        redirections = statement.get("Redirs", [])
        is_script = any(get_literal(item["Word"]).endswith(".sh") for item in redirections)
        for item in redirections:
            self.check_words(item["Word"], self.script.errexit)
            if is_script and "Hdoc" in item:
                self.add_embedded(item["Hdoc"], get_literal({"Parts": [
                    {**part, "Type": "SglQuoted"} if part["Type"] == "Lit" else part
                    for part in item["Hdoc"]["Parts"]]}), errexit=True)

    def check_words(self, node: Any, errexit: bool) -> None:
        """Finds substitutions, and quoted scripts that a variable or a function passes on."""
        if isinstance(node, list):
            for child in node:
                self.check_words(child, errexit)
        elif isinstance(node, dict):
            if node.get("Type") in ("CmdSubst", "ProcSubst"):
                self.check_list(node.get("Stmts", []), Status.RETURNED, errexit)
            elif node.get("Type") == "SglQuoted" and "$UBLK_DEV" in node.get("Value", ""):
                self.add_embedded(node, node["Value"], errexit=True)
            else:
                self.check_words(list(node.values()), errexit)


def extract_commands(transcript: str) -> str:
    """Keeps the commands after each root prompt, and blanks the lines of output."""
    lines: list[str] = []
    for line in transcript.splitlines():
        is_continuation = bool(lines) and lines[-1].endswith("\\")
        lines.append(line if is_continuation else line[2:] if line.startswith("# ") else "")
    return "\n".join(lines)


def read_scripts(path: str) -> Iterator[Script]:
    """An sh block may be pasted into a shell without -e. A transcript's reader stops by hand."""
    text = Path(path).read_text()
    if path.endswith(".md"):
        pattern = r"^```(sh|console)\n(.*?)^```"
    elif path.endswith(".8"):
        pattern = r"^\.(EX)\n(.*?)^\.EE"
        text = text.replace(r"\-", "-").replace(r"\(aq", "'").replace(r"\(dq", '"')
    else:
        yield Script(path, 1, text, errexit=True, pipefail=True)
        return
    for block in re.finditer(pattern, text, re.MULTILINE | re.DOTALL):
        first_line = text.count("\n", 0, block.start(2)) + 1
        if block[1] == "sh":
            yield Script(path, first_line, block[2], errexit=False)
        else:
            yield Script(path, first_line, extract_commands(block[2]), errexit=True)


def run_shellcheck(scripts: list[Script]) -> Iterator[Finding]:
    """Each script gets a first line of `set -e`, without which SC2251 is off."""
    with tempfile.TemporaryDirectory() as directory:
        for index, script in enumerate(scripts):
            Path(directory, str(index)).write_text(f"set -e\n{script.text}\n")
        result = subprocess.run(
            ["shellcheck", "--norc", "--shell=bash", "--format=json1",
             f"--include={SHELLCHECK_CODES}", *map(str, range(len(scripts)))],
            cwd=directory, stdout=subprocess.PIPE, check=False)
    for comment in json.loads(result.stdout)["comments"]:
        script = scripts[int(comment["file"])]
        rule = "negation" if comment["code"] == 2251 else f"SC{comment['code']}"
        yield Finding(script.path, script.first_line + comment["line"] - 2, rule,
                      MESSAGES.get(rule, comment["message"]))


def is_allowed(finding: Finding) -> bool:
    previous_line = ["", *Path(finding.path).read_text().splitlines()][finding.line - 1]
    return bool(re.match(rf"\s*# lint: allow {finding.rule}: \S", previous_line))


def main(paths: list[str]) -> int:
    if not paths:
        print(__doc__, file=sys.stderr)
        return 2
    pending = [script for path in paths for script in read_scripts(path)]
    scripts: list[Script] = []
    findings: set[Finding] = set()
    while pending:
        scripts.append(pending.pop())
        checker = ScriptChecker(scripts[-1])
        findings.update(checker.findings)
        pending += checker.embedded
    if scripts:
        findings.update(run_shellcheck(scripts))
    reported = sorted(finding for finding in findings if not is_allowed(finding))
    for finding in reported:
        print(f"{finding.path}:{finding.line}: {finding.rule}: {finding.message}")
    return 1 if reported else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
