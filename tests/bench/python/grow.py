"""Brings the store at a URL up to a size with older copies of its tasks. Sending so many would take an hour."""

import sqlite3
import subprocess
import sys

url, stored, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
steps = []
while stored < size:
    count, mark = min(stored, size - stored), f"'-{stored}'"
    steps.append(f"""
        CREATE TEMPORARY TABLE copied AS SELECT * FROM toolnexus_tasks ORDER BY id LIMIT {count};
        INSERT INTO toolnexus_tasks SELECT id || {mark}, scope, context || {mark}, message_key || {mark}, version, state,
            status_at - 3600000000, touched, changed_at, snapshot, record, wake_at FROM copied;
        INSERT INTO toolnexus_events SELECT task_id || {mark}, from_version, to_version, e.state, e.status_at, is_settled, events,
            e.wake_at FROM copied JOIN toolnexus_events AS e ON task_id = id;
        DROP TABLE copied;""")
    stored += count
steps.append("""
    DELETE FROM toolnexus_counts;
    INSERT INTO toolnexus_counts SELECT scope, substr(id, length(id) - 1), count(*) FROM toolnexus_tasks
    GROUP BY 1, 2;""")

# The triggers are off meanwhile, since the copies are up to date already.
if url.startswith("file:"):
    database = sqlite3.connect(f"{url.removeprefix('file:')}/toolnexus.db")
    triggers = database.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'").fetchall()
    before, after = [f"DROP TRIGGER {name};" for name, _ in triggers], [f"{sql};" for _, sql in triggers]
    database.executescript("".join(["PRAGMA cache_size = -2000000; BEGIN;", *before, *steps, *after, "COMMIT;"]))
    database.close()
else:
    script = "".join(["SET session_replication_role = replica;", *steps, "ANALYZE; CHECKPOINT;"])
    subprocess.run(["psql", "--quiet", "--set", "ON_ERROR_STOP=1", url], input=script, text=True, check=True)
