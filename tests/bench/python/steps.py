"""Workflows of DBOS on the database in the argument. For each line on stdin it runs that many, and prints a line."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS

STEPS = 100


@DBOS.step()
def count(number: int) -> int:
    return number


@DBOS.workflow()
def stepper(_run: int) -> int:
    return sum(count(number) for number in range(STEPS))


DBOS(config={"name": "bench", "system_database_url": sys.argv[1], "log_level": "ERROR"})
DBOS.launch()
print("listening on stdin", flush=True)
with ThreadPoolExecutor(int(os.environ["CONNECTIONS"])) as threads:
    for line in sys.stdin:
        assert set(threads.map(stepper, range(int(line)))) == {sum(range(STEPS))}
        print("done", flush=True)
