//! The words in which PostgreSQL's SQL differs from SQLite's.

use crate::tasks::store::sql::statement::Dialect;

/// Ends the body of a trigger function, and creates the trigger of the same name.
macro_rules! trigger {
    ($name:literal, $change:literal) => {
        concat!(
            "RETURN NULL; END $$; CREATE TRIGGER ",
            $name,
            " AFTER ",
            $change,
            " FOR EACH ROW EXECUTE FUNCTION ",
            $name,
            "();"
        )
    };
}

pub(super) const DIALECT: Dialect = &[
    (
        "{after each append}",
        "CREATE FUNCTION toolnexus_appended() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN",
    ),
    (
        "{after each new task}",
        "CREATE FUNCTION toolnexus_created() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN",
    ),
    (
        "{after each pruned task}",
        "CREATE FUNCTION toolnexus_pruned() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN",
    ),
    (
        "{after each write of messages}",
        "CREATE FUNCTION toolnexus_written() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN",
    ),
    (
        "{drop the append trigger}",
        "DROP FUNCTION toolnexus_appended CASCADE;",
    ),
    (
        "{drop the count triggers}",
        "DROP FUNCTION toolnexus_created, toolnexus_pruned CASCADE;",
    ),
    (
        "{end of write of messages}",
        trigger!("toolnexus_written", "INSERT ON toolnexus_messages"),
    ),
    (
        "{end of append}",
        trigger!("toolnexus_appended", "INSERT ON toolnexus_events"),
    ),
    (
        "{end of new task}",
        trigger!("toolnexus_created", "INSERT ON toolnexus_tasks"),
    ),
    (
        "{end of pruned task}",
        trigger!("toolnexus_pruned", "DELETE ON toolnexus_tasks"),
    ),
    // Two prunes at once could deadlock, each locking a row of counts that the other needs.
    (
        "{no other prunes}",
        "(SELECT pg_try_advisory_xact_lock(hashtext('toolnexus_prune')))",
    ),
    ("{key}", r#"TEXT COLLATE "C""#),
    ("{now}", "CAST(extract(epoch FROM now()) * 1000 AS BIGINT)"),
    (
        "{items of $1}",
        "(SELECT json_array_elements_text(CAST($1 AS json)))",
    ),
    ("{rows of $1}", "json_array_elements(CAST($1 AS json))"),
    ("{skip locked}", "FOR NO KEY UPDATE SKIP LOCKED"),
    ("{for share}", "FOR SHARE"),
];
