//! The `memssa` command.

fn main() {}
