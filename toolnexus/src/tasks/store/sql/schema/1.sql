-- Times are milliseconds since 1970 by the database's clock, but `status_at` is in microseconds.
-- `scope`, `context` and each `key` are hashes, since callers choose what they stand for.
-- `touched` is a job's lease, and 0 once that is released.

CREATE TABLE toolnexus_tasks (
    id {key} PRIMARY KEY,
    scope {key} NOT NULL,
    context {key} NOT NULL,
    message_key {key} NOT NULL UNIQUE,
    version BIGINT NOT NULL,
    state TEXT NOT NULL,
    status_at BIGINT NOT NULL,
    -- NULL while the task has ended or waits for input.
    touched BIGINT,
    changed_at BIGINT NOT NULL,
    -- The record as of the version `snapshot`. The events after that bring it up to date.
    snapshot BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX toolnexus_tasks_listed ON toolnexus_tasks (scope, status_at, id);
CREATE INDEX toolnexus_tasks_by_state ON toolnexus_tasks (scope, state, status_at, id);
CREATE INDEX toolnexus_tasks_by_context ON toolnexus_tasks (context, scope, status_at, id);
CREATE INDEX toolnexus_tasks_due ON toolnexus_tasks (touched) WHERE touched IS NOT NULL;
CREATE INDEX toolnexus_tasks_idle ON toolnexus_tasks (changed_at) WHERE touched IS NULL;
CREATE INDEX toolnexus_tasks_waiting ON toolnexus_tasks (changed_at) WHERE state IN ('input-required', 'auth-required');

-- A listing gives its total, which would otherwise be a scan. A scope's count is spread over rows by
-- the start of each id, so that writers seldom wait for one another.
CREATE TABLE toolnexus_counts (
    scope {key} NOT NULL,
    shard {key} NOT NULL,
    tasks BIGINT NOT NULL,
    PRIMARY KEY (scope, shard)
);

-- A row is one append. The key lets only one writer go on from each version.
CREATE TABLE toolnexus_events (
    task_id {key} NOT NULL REFERENCES toolnexus_tasks ON DELETE CASCADE,
    from_version BIGINT NOT NULL,
    to_version BIGINT NOT NULL,
    -- The last status among the events, if any has one.
    state TEXT,
    status_at BIGINT,
    is_settled BIGINT NOT NULL,
    events TEXT NOT NULL,
    PRIMARY KEY (task_id, from_version)
);

CREATE TABLE toolnexus_webhooks (
    task_id {key} NOT NULL REFERENCES toolnexus_tasks ON DELETE CASCADE,
    key {key} PRIMARY KEY,
    next_version BIGINT NOT NULL,
    task_version BIGINT NOT NULL,
    touched BIGINT NOT NULL,
    -- The scope, the task's id and the webhook's id.
    job TEXT NOT NULL,
    delivery TEXT NOT NULL
);
CREATE INDEX toolnexus_webhooks_of_task ON toolnexus_webhooks (task_id);
CREATE INDEX toolnexus_webhooks_due ON toolnexus_webhooks (touched) WHERE next_version <= task_version;

CREATE TABLE toolnexus_conversations (
    key {key} PRIMARY KEY,
    -- The run that may add to it, while it keeps `changed_at` fresh.
    holder TEXT,
    changed_at BIGINT NOT NULL,
    messages TEXT NOT NULL
);
CREATE INDEX toolnexus_conversations_idle ON toolnexus_conversations (changed_at);

CREATE TABLE toolnexus_tickets (
    key {key} PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    value TEXT NOT NULL
);

-- With this an append is one statement, so a replica that is paused never holds a lock.
{after each append}
    UPDATE toolnexus_tasks
    SET version = NEW.to_version, state = COALESCE(NEW.state, state), status_at = COALESCE(NEW.status_at, status_at),
        touched = CASE WHEN NEW.state IS NULL AND touched IS NULL OR NEW.is_settled = 1 THEN NULL ELSE {now} END,
        changed_at = {now}
    WHERE id = NEW.task_id;
    UPDATE toolnexus_webhooks SET task_version = NEW.to_version WHERE task_id = NEW.task_id;
{end of append}

{after each new task}
    INSERT INTO toolnexus_counts VALUES (NEW.scope, substr(NEW.id, 1, 2), 1)
    ON CONFLICT (scope, shard) DO UPDATE SET tasks = toolnexus_counts.tasks + 1;
{end of new task}

{after each pruned task}
    UPDATE toolnexus_counts SET tasks = tasks - 1 WHERE scope = OLD.scope AND shard = substr(OLD.id, 1, 2);
    DELETE FROM toolnexus_counts WHERE scope = OLD.scope AND shard = substr(OLD.id, 1, 2) AND tasks = 0;
{end of pruned task}
