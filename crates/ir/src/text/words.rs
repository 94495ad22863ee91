//! The words of a fact.

use crate::facts::{CallFacts, Inlining, declared};
use alloc::string::ToString;
use alloc::vec;
use alloc::vec::Vec;
use core::{fmt, mem};
use cranelift_codegen::ir::{AliasRegion, LibCall};

/// One word, with its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Word {
    Pure,
    OnlyReads,
    OnlyArguments,
    OnlyRegions(Vec<Region>),
    DoesNotKeep(Vec<usize>),
    AlwaysReturns,
    CannotCollect,
    ReturnsTwice,
    Volatile,
    Exposed,
    AllSlotsExposed,
    CallsCanCollect,
    Replaceable,
    AlwaysInline,
    NeverInline,
    ModuleWideRegions,
    AccessesNeverTrap,
    Exclusive(Vec<usize>),
    Constant,
    /// An offset, and the bytes from there on.
    Bytes(u64, Vec<u8>),
    Libcall(LibCall),
}

/// An argument of `only-regions`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    /// `region0`, which the function declares.
    Declared(AliasRegion),
    /// A bare number, which means the same in every function.
    UserId(u32),
}

/// Each word, by its spelling.
pub static WORDS: [(&str, Word); 24] = [
    ("pure", Word::Pure),
    ("only-reads", Word::OnlyReads),
    ("only-arguments", Word::OnlyArguments),
    ("only-regions", Word::OnlyRegions(Vec::new())),
    ("does-not-keep", Word::DoesNotKeep(Vec::new())),
    ("always-returns", Word::AlwaysReturns),
    ("cannot-collect", Word::CannotCollect),
    ("returns-twice", Word::ReturnsTwice),
    ("volatile", Word::Volatile),
    ("exposed", Word::Exposed),
    ("all-slots-exposed", Word::AllSlotsExposed),
    ("calls-can-collect", Word::CallsCanCollect),
    ("replaceable", Word::Replaceable),
    ("always-inline", Word::AlwaysInline),
    ("never-inline", Word::NeverInline),
    ("module-wide-regions", Word::ModuleWideRegions),
    ("accesses-never-trap", Word::AccessesNeverTrap),
    ("exclusive", Word::Exclusive(Vec::new())),
    ("constant", Word::Constant),
    ("bytes", Word::Bytes(0, Vec::new())),
    ("memcpy", Word::Libcall(LibCall::Memcpy)),
    ("memmove", Word::Libcall(LibCall::Memmove)),
    ("memset", Word::Libcall(LibCall::Memset)),
    ("memcmp", Word::Libcall(LibCall::Memcmp)),
];

impl Word {
    /// The word for what the embedder wants of the inliner, if it wants anything.
    pub fn for_inlining(wish: Inlining) -> Option<Self> {
        match wish {
            Inlining::Open => None,
            Inlining::Always => Some(Self::AlwaysInline),
            Inlining::Never => Some(Self::NeverInline),
        }
    }

    /// The subjects that it fits, as a phrase.
    pub fn describes(&self) -> &'static str {
        match self {
            Self::Volatile => "a region, a load, a store or a memory libcall",
            Self::Exposed => "a stack slot",
            Self::AllSlotsExposed | Self::CallsCanCollect | Self::AccessesNeverTrap => {
                "`function` or `module`"
            }
            Self::Replaceable | Self::Exclusive(_) => "`function`",
            Self::Constant | Self::Bytes(..) => "a data symbol, before the first function",
            Self::Libcall(_) => "a callee",
            Self::AlwaysInline | Self::NeverInline => "`function`, a callee or a call",
            Self::ModuleWideRegions => "`module`",
            _ => "a callee, a signature or a call",
        }
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Declared(region) => region.fmt(f),
            Self::UserId(id) => id.fmt(f),
        }
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = mem::discriminant(self);
        let entry = WORDS
            .iter()
            .find(|(_, word)| word == self)
            .or_else(|| WORDS.iter().find(|(_, word)| mem::discriminant(word) == kind));
        f.write_str(entry.ok_or(fmt::Error)?.0)?;
        let arguments: Vec<_> = match self {
            Self::OnlyRegions(regions) => regions.iter().map(ToString::to_string).collect(),
            Self::DoesNotKeep(indices) | Self::Exclusive(indices) => {
                indices.iter().map(ToString::to_string).collect()
            }
            Self::Bytes(offset, bytes) => vec![offset.to_string(), hex::encode(bytes)],
            _ => return Ok(()),
        };
        write!(f, "({})", arguments.join(", "))
    }
}

/// The words that add up to `facts`, with each region's `user_id` spelt by `region`.
pub fn call_words(facts: &CallFacts, region: impl Fn(u32) -> Region) -> Vec<Word> {
    let facts = declared(facts);
    let regions = facts.only_regions.as_ref().map(|ids| ids.iter().map(|&id| region(id)).collect());
    let not_kept: Vec<_> = facts.does_not_keep.iter().copied().collect();
    let words = [
        facts.pure.then_some(Word::Pure),
        facts.only_reads.then_some(Word::OnlyReads),
        facts.only_arguments.then_some(Word::OnlyArguments),
        regions.map(Word::OnlyRegions),
        (!not_kept.is_empty()).then_some(Word::DoesNotKeep(not_kept)),
        facts.always_returns.then_some(Word::AlwaysReturns),
        facts.cannot_collect.then_some(Word::CannotCollect),
        facts.returns_twice.then_some(Word::ReturnsTwice),
        Word::for_inlining(facts.inlining),
        facts.libcall.map(Word::Libcall),
    ];
    words.into_iter().flatten().collect()
}
