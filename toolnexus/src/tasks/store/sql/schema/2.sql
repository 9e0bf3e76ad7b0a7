-- Timers. `wake_at` is when a waiting task must be woken, in milliseconds by the program's clock.
-- A task that sleeps is `working`, but its `touched` is NULL like that of a task that waits for input.
ALTER TABLE toolnexus_tasks ADD COLUMN wake_at BIGINT;
ALTER TABLE toolnexus_events ADD COLUMN wake_at BIGINT;
CREATE INDEX toolnexus_tasks_timers ON toolnexus_tasks (wake_at) WHERE wake_at IS NOT NULL;

-- A question of version 1 has its expiry only in its JSON. 0 has the store read it from there when it opens.
UPDATE toolnexus_tasks SET wake_at = 0
WHERE state IN ('input-required', 'auth-required')
    AND EXISTS (SELECT 1 FROM toolnexus_events WHERE task_id = id AND events LIKE '%"expiresAt"%');

-- Most appends bring no state. SQLite rewrites the indexes of each column that a statement sets, changed or not.
{drop the append trigger}
{after each append}
    UPDATE toolnexus_tasks
    SET version = NEW.to_version, changed_at = {now},
        touched = CASE WHEN touched IS NULL OR NEW.is_settled = 1 THEN NULL ELSE {now} END
    WHERE id = NEW.task_id AND NEW.state IS NULL;
    UPDATE toolnexus_tasks
    SET version = NEW.to_version, changed_at = {now},
        touched = CASE WHEN NEW.is_settled = 1 THEN NULL ELSE {now} END,
        state = NEW.state, status_at = COALESCE(NEW.status_at, status_at), wake_at = NEW.wake_at
    WHERE id = NEW.task_id AND NEW.state IS NOT NULL;
    UPDATE toolnexus_webhooks SET task_version = NEW.to_version WHERE task_id = NEW.task_id;
{end of append}

-- The start of a task's id tells the time, so a scope's count is spread over rows by the end of each id.
{drop the count triggers}
DELETE FROM toolnexus_counts;
INSERT INTO toolnexus_counts SELECT scope, substr(id, length(id) - 1), count(*) FROM toolnexus_tasks GROUP BY 1, 2;

{after each new task}
    INSERT INTO toolnexus_counts VALUES (NEW.scope, substr(NEW.id, length(NEW.id) - 1), 1)
    ON CONFLICT (scope, shard) DO UPDATE SET tasks = toolnexus_counts.tasks + 1;
{end of new task}

{after each pruned task}
    UPDATE toolnexus_counts SET tasks = tasks - 1 WHERE scope = OLD.scope AND shard = substr(OLD.id, length(OLD.id) - 1);
    DELETE FROM toolnexus_counts WHERE scope = OLD.scope AND shard = substr(OLD.id, length(OLD.id) - 1) AND tasks = 0;
{end of pruned task}

-- A listing sorts the tasks of a context itself, so that a change of state does not have to rewrite this index.
-- A new task's `context` has the start of its context's id before the hash.
DROP INDEX toolnexus_tasks_by_context;
CREATE INDEX toolnexus_tasks_by_context ON toolnexus_tasks (context, scope);

-- A row is one write to a conversation: it keeps the first `kept` messages, and adds its own. The messages before
-- the first row are those in `toolnexus_conversations`, where version 1 kept them all.
CREATE TABLE toolnexus_messages (
    conversation {key} NOT NULL REFERENCES toolnexus_conversations ON DELETE CASCADE,
    kept BIGINT NOT NULL,
    id {key} NOT NULL,
    messages TEXT NOT NULL,
    PRIMARY KEY (conversation, kept, id)
);

{after each write of messages}
    DELETE FROM toolnexus_messages WHERE conversation = NEW.conversation AND kept >= NEW.kept AND id <> NEW.id;
    UPDATE toolnexus_conversations SET changed_at = {now} WHERE key = NEW.conversation;
    UPDATE toolnexus_conversations SET messages = '[]' WHERE key = NEW.conversation AND NEW.kept = 0;
{end of write of messages}

-- The index of open approvals, and the encrypted logins of callers.
CREATE TABLE toolnexus_values (
    key {key} PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    value TEXT NOT NULL
);
CREATE INDEX toolnexus_values_expiry ON toolnexus_values (expires_at);

-- The audit. `at` is in microseconds by the program's clock, and `caller` and `tool` are hashes.
CREATE TABLE toolnexus_audit (
    at BIGINT NOT NULL,
    id {key} NOT NULL,
    caller {key} NOT NULL,
    tool {key} NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (at, id)
);
CREATE INDEX toolnexus_audit_by_caller ON toolnexus_audit (caller, at, id);
CREATE INDEX toolnexus_audit_by_tool ON toolnexus_audit (tool, at, id);
