//! Has glibc's allocator give freed memory back to the system.
//!
//! It keeps what a thread has freed for that thread. So a few large messages in a row, each handled
//! by another thread, would take as much memory as if they had come at once. Other C libraries
//! return memory by themselves, and so do the allocators that a program may choose instead.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Less than this is not counted, so that ordinary requests never pay for a trim.
const MIN_BYTES: usize = 64 * 1024;
/// The heap is trimmed whenever this much has been asked for.
const TRIM_INTERVAL_BYTES: usize = 32 * 1024 * 1024;

static BYTES_SINCE_TRIM: AtomicUsize = AtomicUsize::new(0);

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
    let before = BYTES_SINCE_TRIM.fetch_add(bytes, Ordering::Relaxed);
    if before.saturating_add(bytes) >= TRIM_INTERVAL_BYTES {
        BYTES_SINCE_TRIM.store(0, Ordering::Relaxed);
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        glibc::malloc_trim(0);
    }
}

/// Limits what each thread keeps at the end of its heap, which a trim does not reach and which
/// could otherwise grow to 64 MiB. It holds for the whole process, so only `serve!()` calls it.
#[cfg(feature = "cli")]
pub(crate) fn limit_thread_heaps() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        const M_TRIM_THRESHOLD: i32 = -1;
        const M_MMAP_THRESHOLD: i32 = -3;
        glibc::mallopt(M_MMAP_THRESHOLD, 1024 * 1024);
        glibc::mallopt(M_TRIM_THRESHOLD, 2 * 1024 * 1024);
    }
}
