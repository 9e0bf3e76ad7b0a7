//! Has glibc's allocator give freed memory back to the system.
//!
//! It keeps what a thread has freed for that thread. So a few large messages in a row, each handled
//! by another thread, would take as much memory as if they had come at once. Other C libraries
//! return memory by themselves, and so do the allocators that a program may choose instead.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Less than this is not counted, so that ordinary requests never pay for a trim.
const MIN_BYTES: usize = 64 * 1024;
/// Whenever this much has been asked for, it is time to see whether the process has grown.
const CHECK_INTERVAL_BYTES: usize = 16 * 1024 * 1024;

static BYTES_SINCE_CHECK: AtomicUsize = AtomicUsize::new(0);

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "only glibc itself can release its free memory")]
mod glibc {
    use std::ffi::c_int;

    // SAFETY: These are the signatures in `malloc.h`, and neither function takes a pointer.
    unsafe extern "C" {
        pub(super) safe fn malloc_trim(padding: usize) -> c_int;
        #[cfg(feature = "cli")]
        pub(super) safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
}

/// Announces that about `bytes` are going to be allocated, and makes room for them if it is time.
pub(super) fn prepare_for(bytes: usize) {
    if bytes < MIN_BYTES {
        return;
    }
    let before = BYTES_SINCE_CHECK.fetch_add(bytes, Ordering::Relaxed);
    if before.saturating_add(bytes) >= CHECK_INTERVAL_BYTES {
        BYTES_SINCE_CHECK.store(0, Ordering::Relaxed);
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        trim_if_grown(bytes);
    }
}

/// Trims the heap if it has grown since the last trim, or is about to by `coming` bytes.
///
/// Memory that is given back must be faulted in again, which costs more than all else that a
/// gateway does for a large result. So a process that only reuses what it has is left alone.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn trim_if_grown(coming: usize) {
    const MAX_GROWTH_BYTES: usize = 32 * 1024 * 1024;
    /// The least that the process has had since the last trim.
    static LOWEST_RESIDENT: AtomicUsize = AtomicUsize::new(usize::MAX);

    let has_room = |resident: usize| {
        let lowest = LOWEST_RESIDENT.fetch_min(resident, Ordering::Relaxed);
        resident.saturating_sub(lowest).saturating_add(coming) < MAX_GROWTH_BYTES
    };
    if !resident_bytes().is_some_and(has_room) {
        glibc::malloc_trim(0);
        LOWEST_RESIDENT.store(resident_bytes().unwrap_or(0), Ordering::Relaxed);
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn resident_bytes() -> Option<usize> {
    let sizes = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: usize = sizes.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size())
}

/// Limits what each thread keeps at the end of its heap, which a trim does not reach and which
/// could otherwise grow to 64 MiB. It holds for the whole process, so only `serve!()` calls it.
#[cfg(feature = "cli")]
pub(crate) fn limit_thread_heaps() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        const M_TRIM_THRESHOLD: i32 = -1;
        const M_MMAP_THRESHOLD: i32 = -3;
        glibc::mallopt(M_MMAP_THRESHOLD, 4 * 1024 * 1024);
        glibc::mallopt(M_TRIM_THRESHOLD, 8 * 1024 * 1024);
    }
}
