"""Prints "N passed, N failed, N skipped" for meson's testlog.json.

A program written with check counts once for each of its cases, and any other program once.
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
        if test["result"] == "SKIP":
            skipped += 1
        elif test["result"] != "OK":
            failed += max(failures + errors, 1)
        elif not tally:
            passed += 1
print(f"{passed} passed, {failed} failed, {skipped} skipped")
