//! The stores, and what becomes of tasks when processes and databases die.
//!
//! Most of these tests run real processes, which `cluster` starts. A test that needs PostgreSQL is
//! ignored by default. It has `postgres` in its name, by which `tests/interop/postgres` finds it.

mod backups;
mod batches;
#[cfg(unix)]
mod chaos;
mod cluster;
mod contents;
mod damage;
pub(crate) mod databases;
mod leases;
mod model;
mod opening;
mod postgres;
mod replicas;
#[cfg(unix)]
mod restarts;
mod scripts;
mod sqlite;
mod suite;
mod versions;

pub(crate) use databases::{create_postgres, execute};
