//! Turns Cranelift's panics into errors.
//!
//! Its reader, verifier, back ends and interpreter all panic on some input that a user can write.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static MESSAGE: Cell<String> = const { Cell::new(String::new()) };
}

/// Runs `work`, and gives the message of its panic, if it has one, in place of printing it.
///
/// Whatever `work` was changing when it panicked must be thrown away.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CATCHING.get() {
                return previous(info);
            }
            let message = info.payload_as_str().unwrap_or("no message");
            let place = info.location().map(|place| {
                let file = place.file().rsplit(['/', '\\']).next().unwrap_or_default();
                format!(" (at {file}:{})", place.line())
            });
            MESSAGE.set(format!("{message}{}", place.unwrap_or_default()));
        }));
    });
    let outer = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    result.map_err(|_| MESSAGE.take())
}
