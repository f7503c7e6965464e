import os
import re
import subprocess
import sys

import pytest

GLOG_LINE = r"[IWEF]\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+:\d+\] "
SAY = "caffelite.log('note'); logging.getLogger('caffelite').warning('careful')"
SILENCE = "import os; os.environ['GLOG_minloglevel'] = '2'"


def stderr_of(code, **variables):
    env = {k: v for k, v in os.environ.items() if k != "GLOG_minloglevel"} | variables
    command = [sys.executable, "-c", f"import caffelite, logging; {code}"]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize(
    ("code", "variables", "shown"),
    [
        (SAY, {}, ["careful"]),
        (f"caffelite.init_log(); {SAY}", {}, ["note", "careful"]),
        (SAY, {"GLOG_minloglevel": "0"}, ["note", "careful"]),
        (f"caffelite.init_log(); {SAY}", {"GLOG_minloglevel": "2"}, []),
        (f"caffelite.init_log(); {SILENCE}; {SAY}", {}, []),
        (f"{SILENCE}; caffelite.init_log(0); {SAY}", {}, ["note", "careful"]),
        ("caffelite.init_log(); caffelite.log('a\\nb\\x1b')", {}, ["a\\nb\\x1b"]),
    ],
)
def test_what_reaches_stderr(code, variables, shown):
    lines = stderr_of(code, **variables).splitlines()
    assert [re.fullmatch(f"{GLOG_LINE}(.*)", line)[1] for line in lines] == shown


def test_a_program_with_its_own_logging_sees_each_line_once():
    assert stderr_of(f"logging.basicConfig(format='%(message)s'); {SAY}") == "careful\n"
