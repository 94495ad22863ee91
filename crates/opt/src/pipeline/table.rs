//! The table of passes, and lists of them.

use super::long_blocks::Cuts;
use super::sharing::Sharing;
use crate::Level;
use crate::context::Context;
use crate::passes::{
    checks, coalesce, copies, dce, dse, gvn, inline, layout, licm, place, pre, rotate, shield,
    slots, spill, thread, widen,
};
use Role::*;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;
use memssa_ir::facts::FunctionFacts;

/// A row of the table: a pass's name, and how to run it with the buffers that it keeps between functions.
pub(crate) struct Row {
    pass: Pass,
    pub name: &'static str,
    /// It makes accesses with flags derived from those of others.
    pub makes_flags: bool,
    /// It may insert very many instructions into one block.
    pub inserts: bool,
    pub role: Role,
    pub run: Run,
}

/// What the passes keep between functions, so that a warm pipeline hardly allocates.
#[derive(Default)]
pub(crate) struct Buffers {
    inline: inline::Inliner,
    /// What `inline` has just made of the function's facts, if it has inlined anything.
    pub new_facts: Option<FunctionFacts>,
    pub cuts: Cuts,
    pub sharing: Sharing,
    slots: slots::Promotion,
    thread: thread::Threader,
    rotate: rotate::Rotator,
    gvn: gvn::Gvn,
    checks: checks::Checks,
    copies: copies::Copies,
    licm: licm::Licm,
    pre: pre::Pre,
    dse: dse::Dse,
    coalesce: coalesce::Coalescer,
    dce: dce::Dce,
    widen: widen::Widener,
    layout: layout::Layout,
    place: place::Placer,
    spill: spill::Spiller,
}

/// What a pass is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It leaves the function honest.
    Optimises,
    /// So does this one, but it changes the function's facts, and so starts the run afresh.
    Inlines,
    /// It shapes the function for the back end.
    Finishes,
    /// It hides the function from Cranelift's mid-end, and runs on every one.
    Shields,
}

type Run = fn(&mut Buffers, &mut Context<'_>);

impl Row {
    const fn new(pass: Pass, name: &'static str, role: Role, run: Run) -> Self {
        Self { pass, name, role, makes_flags: false, inserts: false, run }
    }

    const fn inserting(self) -> Self {
        Self { inserts: true, ..self }
    }

    const fn making_flags(self) -> Self {
        Self { makes_flags: true, ..self }
    }
}

/// Makes [`Pass`] and the table of them, which are in the same order.
macro_rules! passes {
    ($($pass:ident $name:literal $role:ident $run:expr $(, $more:ident)*;)+) => {
        /// A pass, for building [`Passes`]. The manual's design page says what each does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Pass { $(#[doc = concat!("`", $name, "`")] $pass),+ }

        static TABLE: &[Row] = &[$(Row::new(Pass::$pass, $name, $role, $run)$(.$more())*),+];
    };
}

passes! {
    Inline "inline" Inlines |b, cx| b.new_facts = b.inline.run(cx), making_flags;
    Slots "slots" Optimises |b, cx| b.slots.run(cx), inserting, making_flags;
    Thread "thread" Optimises |b, cx| b.thread.run(cx);
    Rotate "rotate" Optimises |b, cx| b.rotate.run(cx);
    Gvn "gvn" Optimises |b, cx| b.gvn.run(cx), inserting;
    Checks "checks" Optimises |b, cx| b.checks.run(cx);
    Copies "copies" Optimises |b, cx| b.copies.run(cx), making_flags;
    Licm "licm" Optimises |b, cx| b.licm.run(cx), making_flags;
    Pre "pre" Optimises |b, cx| b.pre.run(cx), making_flags;
    Dse "dse" Optimises |b, cx| b.dse.run(cx);
    Coalesce "coalesce" Optimises |b, cx| b.coalesce.run(cx), making_flags;
    Dce "dce" Optimises |b, cx| b.dce.run(cx);
    Widen "widen" Optimises |b, cx| b.widen.run(cx), inserting, making_flags;
    Layout "layout" Finishes |b, cx| b.layout.run(cx);
    Place "place" Finishes |b, cx| b.place.run(cx), inserting, making_flags;
    Spill "spill" Finishes |b, cx| b.spill.run(cx), inserting, making_flags;
    Shield "shield" Shields |_, cx| shield::run(cx);
}

const DEFAULT: &str = "slots,thread,rotate,gvn,checks,copies,slots,licm,pre,dse,coalesce,dce,widen,layout,place,spill,shield";

/// The passes to run, in order.
///
/// Parse one from names separated by commas, such as `gvn,shield`, or from `none`. The default is
/// the whole pipeline. Or collect one from [`Pass`]es. Unless Cranelift runs at `opt_level=none`,
/// the list must be [shielded](Self::is_shielded).
#[derive(Clone, PartialEq, Eq)]
pub struct Passes {
    list: Vec<Pass>,
    /// Those that run, and how many of them leave the function honest.
    schedule: Vec<Pass>,
    honest: usize,
    inlines: bool,
}

impl Passes {
    /// The name of every pass that exists.
    pub fn available() -> impl Iterator<Item = &'static str> {
        TABLE.iter().map(|pass| pass.name)
    }

    /// The names in this list, in order.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.iter().map(|pass| pass.row().name)
    }

    /// The passes in this list, in order.
    pub fn iter(&self) -> impl Iterator<Item = Pass> + '_ {
        self.list.iter().copied()
    }

    /// Whether it ends in `shield`. If not, Cranelift's own mid-end may miscompile the output, and
    /// each run for an ISA that has that turned on logs a warning.
    pub fn is_shielded(&self) -> bool {
        self.list.last() == Some(&Pass::Shield)
    }

    /// The usual list for `level`.
    pub(crate) fn for_level(level: Level) -> Self {
        let list = if level == Level::O1 { DEFAULT.into() } else { format!("inline,{DEFAULT}") };
        list.parse().expect("the usual lists name only real passes")
    }

    /// The passes to run before callers learn from the function, and after.
    #[inline]
    pub(crate) fn halves(&self) -> (&[Pass], &[Pass]) {
        self.schedule.split_at(self.honest)
    }
}

impl Pass {
    #[inline]
    pub(crate) fn row(self) -> &'static Row {
        &TABLE[self as usize]
    }
}

/// The usual list for `level`. It is no method, as those of [`Passes`] are public.
pub fn passes_for(level: Level) -> Passes {
    Passes::for_level(level)
}

/// Whether `passes` include `inline`.
#[inline]
pub fn inlines(passes: &Passes) -> bool {
    passes.inlines
}

impl Default for Passes {
    fn default() -> Self {
        Self::for_level(Level::O1)
    }
}

impl FromIterator<Pass> for Passes {
    fn from_iter<I: IntoIterator<Item = Pass>>(passes: I) -> Self {
        let list: Vec<Pass> = passes.into_iter().collect();
        let rows = list.iter().map(|pass| pass.row());
        // A pass that asks about memory would take a spilled difference of pointers for an index.
        let mut after_spill = rows.clone().skip_while(|row| row.pass != Pass::Spill);
        let may_spill = !after_spill.any(|row| matches!(row.role, Optimises | Inlines));
        let mut schedule: Vec<_> =
            rows.filter(|row| may_spill || row.pass != Pass::Spill).collect();
        // Finishing starts at the first `shield`, or the end, less the finishing passes just before.
        let shield = schedule.iter().position(|row| row.role == Shields).unwrap_or(schedule.len());
        let honest =
            schedule[..shield].iter().rposition(|row| row.role != Finishes).map_or(0, |at| at + 1);
        let finishing = schedule.split_off(honest);
        schedule.extend(finishing.into_iter().filter(|row| row.role != Inlines));
        let schedule = schedule.iter().map(|row| row.pass).collect();
        Self { inlines: list.contains(&Pass::Inline), list, schedule, honest }
    }
}

impl fmt::Debug for Passes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Passes").field(&self.list).finish()
    }
}

impl FromStr for Passes {
    type Err = UnknownPass;

    fn from_str(list: &str) -> Result<Self, UnknownPass> {
        if list.trim() == "none" {
            return Ok(Self::from_iter([]));
        }
        let find = |name: &str| {
            let row = TABLE.iter().find(|row| row.name == name);
            row.map(|row| row.pass).ok_or_else(|| UnknownPass(name.to_string()))
        };
        list.split(',').map(str::trim).map(find).collect()
    }
}

impl fmt::Display for Passes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.list.is_empty() {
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
