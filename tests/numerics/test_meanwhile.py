import subprocess
import sys

# Only a process with no other thread forks, which a test's own may not be.
SCRIPT = """
import multiprocessing, os
from lowfold.numerics import jobs

jobs.available_threads = lambda: 2
parent = os.getpid()
with jobs.meanwhile(os.getpid) as result:
    assert (result() != parent) == (multiprocessing.get_all_start_methods()[0] == "fork")
with jobs.meanwhile(lambda: os._exit(1) if os.getpid() != parent else "again") as result:
    assert result() == "again"
with jobs.meanwhile(lambda: 1 / 0) as result:
    result()
"""


def test_a_task_that_fails_in_its_fork_is_run_again():
    printed = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stderr
    assert printed.count("Traceback") == 1
    assert printed.endswith("ZeroDivisionError: division by zero\n")
