"""Prints "N passed, N failed, N skipped" for meson's testlog.json.

A program written with check counts once for each of its cases, and any other program once. A
program that leaves out some of its cases says so in a line that starts with "Skipped".
"""
import json
import re
import sys

passed = failed = skipped = 0
with open(sys.argv[1], encoding="utf-8") as log:
    for test in map(json.loads, log):
        tally = re.findall(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)", test["stdout"])
        cases, failures, errors = map(int, tally[-1]) if tally else (0, 0, 0)
        passed += cases - failures - errors
        skips = len(re.findall(r"^Skipped", test["stdout"], re.MULTILINE))
        skipped += max(skips, test["result"] == "SKIP")
        if test["result"] not in ("OK", "SKIP"):
            failed += max(failures + errors, 1)
        elif test["result"] == "OK" and not tally:
            passed += 1
print(f"{passed} passed, {failed} failed, {skipped} skipped")
