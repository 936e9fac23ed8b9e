"""Has unittest leave a report for Lonca. Python imports a module of this name as it starts.

Until a program imports unittest itself, this imports nothing that could slow it or change it.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any
    from unittest import TestCase, TestResult

FOLDER = os.path.dirname(os.path.abspath(__file__))
# A run that a test starts is that test's own business.
NESTING_MARKS = ("LONCA_IN_TEST_RUN", "PYTEST_CURRENT_TEST")


def report_of(started: list[TestCase], result: TestResult) -> object:
    """Returns the run in the form of Jest's report."""
    endings = {test.id(): ("passed", "") for test in started}
    for test, _ in result.skipped + result.expectedFailures:
        endings[test.id()] = ("pending", "")
    for test, trace in result.failures + result.errors:
        _, _, message = trace.rpartition('\n  File "')
        lines = [line for line in message.splitlines()[1:] if not line.startswith(" ")]
        endings[getattr(test, "test_case", test).id()] = ("failed", " ".join(lines))
    tests = []
    for name, (status, message) in endings.items():
        suite, _, title = name.rpartition(".")
        tests.append({"ancestorTitles": [suite], "title": title, "status": status, "failureMessages": [message]})
    return {"testResults": [{"assertionResults": tests}]}


def watch(unittest: Any) -> None:
    """Wraps the runner that unittest and the frameworks on top of it share."""
    run, start_test = unittest.TextTestRunner.run, unittest.TestResult.startTest

    def noting_start(result: TestResult, test: TestCase) -> None:
        vars(result).setdefault("_lonca_started", []).append(test)
        start_test(result, test)

    def reporting_run(runner: object, suite: object) -> Any:
        if any(mark in os.environ for mark in NESTING_MARKS):
            return run(runner, suite)
        import json
        import tempfile

        os.environ[NESTING_MARKS[0]] = "1"
        # It stays empty if the run does not get to its end.
        handle, _ = tempfile.mkstemp(".json", dir=os.path.dirname(FOLDER))
        with os.fdopen(handle, "w") as file:
            result = run(runner, suite)
            json.dump(report_of(vars(result).get("_lonca_started", []), result), file)
        os.environ.pop(NESTING_MARKS[0], None)
        return result

    unittest.TextTestRunner.run, unittest.TestResult.startTest = reporting_run, noting_start


class UnittestFinder:
    """Waits for the import of unittest. `python -m` looks for it once before it imports it."""

    is_finding = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "unittest" or self.is_finding:
            return None
        from importlib.util import find_spec

        self.is_finding = True
        spec = find_spec(name)
        self.is_finding = False
        loader: Any = spec and spec.loader
        if loader:
            execute = loader.exec_module

            def execute_and_watch(module: ModuleType) -> None:
                execute(module)
                if hasattr(module, "TextTestRunner"):
                    watch(module)

            loader.exec_module = execute_and_watch
        return spec


def import_the_hidden_one() -> None:
    """Imports the module of this name that Python would have found without Lonca."""
    sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = own


sys.meta_path.insert(0, UnittestFinder())
import_the_hidden_one()
