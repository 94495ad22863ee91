//! The table of passes, and lists of them.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

const NAMES: [&str; 2] = ["gvn", "shield"];
const DEFAULT: &str = "gvn,shield";

/// The passes to run, in order.
///
/// Parse one from names separated by commas, such as `gvn,shield`, or from `none`. The default is
/// the whole pipeline. Unless Cranelift runs at `opt_level=none`, the list must end in `shield`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passes(Vec<&'static str>);

impl Passes {
    /// The name of every pass that exists.
    pub fn available() -> impl Iterator<Item = &'static str> {
        NAMES.into_iter()
    }

    /// The names in this list, in order.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.0.iter().copied()
    }
}

impl Default for Passes {
    fn default() -> Self {
        DEFAULT.parse().expect("the default pipeline names only real passes")
    }
}

impl FromStr for Passes {
    type Err = UnknownPass;

    fn from_str(list: &str) -> Result<Self, UnknownPass> {
        if list.trim() == "none" {
            return Ok(Self(Vec::new()));
        }
        let find = |name: &str| {
            Self::available()
                .find(|&pass| pass == name)
                .ok_or_else(|| UnknownPass(name.to_string()))
        };
        list.split(',').map(str::trim).map(find).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Passes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.is_empty() {
            true => f.write_str("none"),
            false => f.write_str(&self.names().collect::<Vec<_>>().join(",")),
        }
    }
}

/// A list of passes named one that does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownPass(String);

impl fmt::Display for UnknownPass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = Passes::available().collect::<Vec<_>>().join(", ");
        write!(f, "unknown pass `{}`; give `none` or a list of: {known}", self.0)
    }
}

impl core::error::Error for UnknownPass {}
