-- The schema that format version 1 made on PostgreSQL.

CREATE TABLE toolnexus_tasks (
    id TEXT COLLATE "C" PRIMARY KEY,
    scope TEXT COLLATE "C" NOT NULL,
    context TEXT COLLATE "C" NOT NULL,
    message_key TEXT COLLATE "C" NOT NULL UNIQUE,
    version BIGINT NOT NULL,
    state TEXT NOT NULL,
    status_at BIGINT NOT NULL,
    touched BIGINT,
    changed_at BIGINT NOT NULL,
    snapshot BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX toolnexus_tasks_listed ON toolnexus_tasks (scope, status_at, id);
CREATE INDEX toolnexus_tasks_by_state ON toolnexus_tasks (scope, state, status_at, id);
CREATE INDEX toolnexus_tasks_by_context ON toolnexus_tasks (context, scope, status_at, id);
CREATE INDEX toolnexus_tasks_due ON toolnexus_tasks (touched) WHERE touched IS NOT NULL;
CREATE INDEX toolnexus_tasks_idle ON toolnexus_tasks (changed_at) WHERE touched IS NULL;
CREATE INDEX toolnexus_tasks_waiting ON toolnexus_tasks (changed_at) WHERE state IN ('input-required', 'auth-required');

CREATE TABLE toolnexus_counts (
    scope TEXT COLLATE "C" NOT NULL,
    shard TEXT COLLATE "C" NOT NULL,
    tasks BIGINT NOT NULL,
    PRIMARY KEY (scope, shard)
);

CREATE TABLE toolnexus_events (
    task_id TEXT COLLATE "C" NOT NULL REFERENCES toolnexus_tasks ON DELETE CASCADE,
    from_version BIGINT NOT NULL,
    to_version BIGINT NOT NULL,
    state TEXT,
    status_at BIGINT,
    is_settled BIGINT NOT NULL,
    events TEXT NOT NULL,
    PRIMARY KEY (task_id, from_version)
);

CREATE TABLE toolnexus_webhooks (
    task_id TEXT COLLATE "C" NOT NULL REFERENCES toolnexus_tasks ON DELETE CASCADE,
    key TEXT COLLATE "C" PRIMARY KEY,
    next_version BIGINT NOT NULL,
    task_version BIGINT NOT NULL,
    touched BIGINT NOT NULL,
    job TEXT NOT NULL,
    delivery TEXT NOT NULL
);
CREATE INDEX toolnexus_webhooks_of_task ON toolnexus_webhooks (task_id);
CREATE INDEX toolnexus_webhooks_due ON toolnexus_webhooks (touched) WHERE next_version <= task_version;

CREATE TABLE toolnexus_conversations (
    key TEXT COLLATE "C" PRIMARY KEY,
    holder TEXT,
    changed_at BIGINT NOT NULL,
    messages TEXT NOT NULL
);
CREATE INDEX toolnexus_conversations_idle ON toolnexus_conversations (changed_at);

CREATE TABLE toolnexus_tickets (
    key TEXT COLLATE "C" PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    value TEXT NOT NULL
);

CREATE FUNCTION toolnexus_appended() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE toolnexus_tasks
    SET version = NEW.to_version, state = COALESCE(NEW.state, state), status_at = COALESCE(NEW.status_at, status_at),
        touched = CASE WHEN NEW.state IS NULL AND touched IS NULL OR NEW.is_settled = 1 THEN NULL ELSE CAST(extract(epoch FROM now()) * 1000 AS BIGINT) END,
        changed_at = CAST(extract(epoch FROM now()) * 1000 AS BIGINT)
    WHERE id = NEW.task_id;
    UPDATE toolnexus_webhooks SET task_version = NEW.to_version WHERE task_id = NEW.task_id;
RETURN NULL; END $$;
CREATE TRIGGER toolnexus_appended AFTER INSERT ON toolnexus_events FOR EACH ROW EXECUTE FUNCTION toolnexus_appended();

CREATE FUNCTION toolnexus_created() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO toolnexus_counts VALUES (NEW.scope, substr(NEW.id, 1, 2), 1)
    ON CONFLICT (scope, shard) DO UPDATE SET tasks = toolnexus_counts.tasks + 1;
RETURN NULL; END $$;
CREATE TRIGGER toolnexus_created AFTER INSERT ON toolnexus_tasks FOR EACH ROW EXECUTE FUNCTION toolnexus_created();

CREATE FUNCTION toolnexus_pruned() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE toolnexus_counts SET tasks = tasks - 1 WHERE scope = OLD.scope AND shard = substr(OLD.id, 1, 2);
    DELETE FROM toolnexus_counts WHERE scope = OLD.scope AND shard = substr(OLD.id, 1, 2) AND tasks = 0;
RETURN NULL; END $$;
CREATE TRIGGER toolnexus_pruned AFTER DELETE ON toolnexus_tasks FOR EACH ROW EXECUTE FUNCTION toolnexus_pruned();

CREATE TABLE toolnexus_schema (version BIGINT NOT NULL);
INSERT INTO toolnexus_schema VALUES (1);
