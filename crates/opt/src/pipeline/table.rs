//! The table of passes, and lists of them.

use super::long_blocks::cut_during;
use crate::context::Context;
use crate::passes::{copies, dce, dse, gvn, licm, pre, rotate, shield, slots, thread, widen};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

/// A pass: its name, and how to run it with the buffers that it keeps between functions.
pub(crate) struct Pass {
    pub name: &'static str,
    /// It makes accesses with flags derived from those of others.
    pub makes_flags: bool,
    pub run: fn(&mut Buffers, &mut Context<'_>),
}

/// What the passes keep between functions, so that a warm pipeline hardly allocates.
#[derive(Default)]
pub(crate) struct Buffers {
    slots: slots::Promotion,
    thread: thread::Threader,
    rotate: rotate::Rotator,
    gvn: gvn::Gvn,
    copies: copies::Copies,
    licm: licm::Licm,
    pre: pre::Pre,
    dse: dse::Dse,
    dce: dce::Dce,
    widen: widen::Widener,
}

pub(crate) const SHIELD: &str = "shield";

static TABLE: &[Pass] = &[
    Pass {
        name: "slots",
        makes_flags: true,
        run: |buffers, cx| cut_during(cx, |cx| buffers.slots.run(cx)),
    },
    Pass { name: "thread", makes_flags: false, run: |buffers, cx| buffers.thread.run(cx) },
    Pass { name: "rotate", makes_flags: false, run: |buffers, cx| buffers.rotate.run(cx) },
    Pass {
        name: "gvn",
        makes_flags: false,
        run: |buffers, cx| cut_during(cx, |cx| buffers.gvn.run(cx)),
    },
    Pass { name: "copies", makes_flags: true, run: |buffers, cx| buffers.copies.run(cx) },
    Pass { name: "licm", makes_flags: true, run: |buffers, cx| buffers.licm.run(cx) },
    Pass { name: "pre", makes_flags: true, run: |buffers, cx| buffers.pre.run(cx) },
    Pass { name: "dse", makes_flags: false, run: |buffers, cx| buffers.dse.run(cx) },
    Pass { name: "dce", makes_flags: false, run: |buffers, cx| buffers.dce.run(cx) },
    Pass {
        name: "widen",
        makes_flags: true,
        run: |buffers, cx| cut_during(cx, |cx| buffers.widen.run(cx)),
    },
    Pass { name: SHIELD, makes_flags: false, run: |_, cx| shield::run(cx) },
];

const DEFAULT: &str = "slots,thread,rotate,gvn,copies,slots,licm,pre,dse,dce,widen,shield";

/// The passes to run, in order.
///
/// Parse one from names separated by commas, such as `gvn,shield`, or from `none`. The default is
/// the whole pipeline. Unless Cranelift runs at `opt_level=none`, the list must end in `shield`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passes(Vec<usize>);

impl Passes {
    /// The name of every pass that exists.
    pub fn available() -> impl Iterator<Item = &'static str> {
        TABLE.iter().map(|pass| pass.name)
    }

    /// The names in this list, in order.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.iter().map(|pass| pass.name)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static Pass> + '_ {
        self.0.iter().map(|&index| &TABLE[index])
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
                .position(|pass| pass == name)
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
