//! Creates a QuickJS runtime that obeys a [`Guard`], and loads our own JavaScript into it.
//!
//! The engine's own limits are not enough, and what replaces them needs `unsafe`:
//!
//! - Its limit on memory knows nothing of the budget that callers share. And in a full heap it
//!   cannot make the error that interrupts a script, so a loop with a `try` would never end. The
//!   runtime therefore gets an allocator of ours.
//! - A few built-in functions, such as the constructor of `Promise`, catch even that error. A
//!   script that survives it loses its stack, so that it can no longer call any function.
//!
//! So does loading bytecode, without which compiling our own code is half of a script's start.

#![expect(unsafe_code, reason = "rquickjs has no safe form of these")]

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use rquickjs::allocator::{Allocator, RustAllocator};
use rquickjs::module::{Evaluated, WriteOptions};
use rquickjs::{Context, Ctx, Module, Runtime, qjs};

use super::guard::Guard;

/// Creates a runtime with one context. It must be used on this thread.
pub(super) fn new_context(guard: &Arc<Guard>) -> rquickjs::Result<Context> {
    let runtime = Runtime::new_with_alloc(Heap {
        guard: guard.clone(),
        blocks: HashMap::default(),
    })?;
    runtime.set_max_stack_size(guard.stack_bytes);
    let context = Context::full(&runtime)?;

    // The handler must be `Send` if another crate turns on rquickjs's feature `parallel`.
    let raw_runtime = AtomicPtr::new(context.get_runtime_ptr());
    let guard = guard.clone();
    let mut has_interrupted = false;
    runtime.set_interrupt_handler(Some(Box::new(move || {
        guard.check_cpu_time();
        if guard.stop_cause().is_none() {
            return false;
        }
        if has_interrupted {
            // SAFETY: Only this runtime calls the handler, so it is alive, and is in use by this
            // thread alone. The function does nothing but set two numbers.
            unsafe { qjs::JS_SetMaxStackSize(raw_runtime.load(Ordering::Relaxed), 1) };
        }
        has_interrupted = true;
        guard.make_room_for_error();
        true
    })));
    Ok(context)
}

/// One of our own JavaScript modules, which is compiled once for the whole process.
pub(super) struct OwnModule {
    name: &'static str,
    source: &'static str,
    bytecode: OnceLock<Vec<u8>>,
}

impl OwnModule {
    pub(super) const fn new(name: &'static str, source: &'static str) -> Self {
        Self {
            name,
            source,
            bytecode: OnceLock::new(),
        }
    }

    pub(super) fn run<'js>(
        &'static self,
        js: &Ctx<'js>,
    ) -> rquickjs::Result<Module<'js, Evaluated>> {
        let module = match self.bytecode.get() {
            // SAFETY: This same engine has written the bytecode, which is never changed or freed.
            Some(bytecode) => unsafe { Module::load(js.clone(), bytecode) }?,
            None => {
                let module = Module::declare(js.clone(), self.name, self.source)?;
                let options = WriteOptions {
                    strip_source: true,
                    ..WriteOptions::default()
                };
                let _ = self.bytecode.set(module.write(options)?);
                module
            }
        };
        let (module, running) = module.eval()?;
        running.finish::<()>()?;
        Ok(module)
    }
}

/// The memory of one runtime.
struct Heap {
    guard: Arc<Guard>,
    /// Each block that has not been freed, with the size that the guard has counted for it.
    blocks: HashMap<*mut u8, usize>,
}

impl Heap {
    /// Gets a block of `size` bytes from `allocate`, if the guard allows that.
    fn add(&mut self, size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        if !self.guard.take_memory(size) {
            return ptr::null_mut();
        }
        let block = allocate();
        if block.is_null() {
            self.guard.return_memory(size);
        } else {
            self.blocks.insert(block, size);
        }
        block
    }
}

// SAFETY: Every block is one of `RustAllocator`, which meets the contract, and any other result is
// null.
unsafe impl Allocator for Heap {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.add(size, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        match count.checked_mul(size) {
            Some(total) => self.add(total, || RustAllocator.calloc(count, size)),
            None => ptr::null_mut(),
        }
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        if let Some(size) = self.blocks.remove(&block) {
            self.guard.return_memory(size);
            // SAFETY: The block is one of `RustAllocator`, and has not been freed.
            unsafe { RustAllocator.dealloc(block) };
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        let Some(&old_size) = self.blocks.get(&block) else {
            return self.alloc(size);
        };
        let growth = size.saturating_sub(old_size);
        if growth > 0 && !self.guard.take_memory(growth) {
            return ptr::null_mut();
        }

        // SAFETY: The block is one of `RustAllocator`, and has not been freed.
        let moved = unsafe { RustAllocator.realloc(block, size) };
        if moved.is_null() {
            self.guard.return_memory(growth);
        } else {
            self.guard.return_memory(old_size.saturating_sub(size));
            self.blocks.remove(&block);
            self.blocks.insert(moved, size);
        }
        moved
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: The caller promises that the block is one of ours.
        unsafe { RustAllocator::usable_size(block) }
    }
}

impl Drop for Heap {
    /// Frees what the engine has leaked, as it may once it has been refused memory.
    fn drop(&mut self) {
        for (block, _) in self.blocks.drain() {
            // SAFETY: The block has not been freed, and rquickjs drops its allocator only after the
            // runtime, so nothing points to it.
            unsafe { RustAllocator.dealloc(block) };
        }
    }
}
