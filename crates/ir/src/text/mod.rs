//! Functions and facts as text that means the same. `docs/facts.md` gives the syntax of facts.

mod facts;
mod function;
mod words;

pub use facts::{Names, can_be_volatile, is_memory_libcall, module_facts, preamble_facts};
pub use function::{MAX_BLOCKS, NAMELESS, Unprintable, without_aliases, write_function};
pub use words::{Region, WORDS, Word, call_words};
