//! The words of a fact, and how those that describe a call add up.

use cranelift_codegen::ir::{AliasRegion, LibCall, Signature, types};
use memssa::CallFacts;
use memssa_ir::bulk_kind;
use memssa_ir::facts::{Inlining, declared};
use std::fmt;

/// One word, with its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Word {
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
pub(super) enum Region {
    /// `region0`, which the function declares.
    Declared(AliasRegion),
    /// A bare number, which means the same in every function.
    UserId(u32),
}

static WORDS: [(&str, Word); 24] = [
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
    /// Parses the word that `text` starts with, and gives what follows it.
    pub fn parse(text: &str) -> Result<(Self, &str), String> {
        let end = text.find(|c: char| c.is_whitespace() || c == '(').unwrap_or(text.len());
        let (name, rest) = text.split_at(end);
        let Some((_, word)) = WORDS.iter().find(|(known, _)| *known == name) else {
            let name: String = name.chars().take(40).collect();
            let nearest = WORDS.iter().min_by_key(|(known, _)| strsim::levenshtein(known, &name));
            let nearest = nearest.map_or("", |(known, _)| known);
            return Err(format!("unknown fact `{name}`; the nearest is `{nearest}`"));
        };
        let indices = |word: fn(Vec<usize>) -> Self| {
            let found = arguments(rest, |index| index.parse().ok())
                .filter(|(indices, _)| !indices.is_empty());
            found
                .map(|(indices, rest)| (word(indices), rest))
                .ok_or_else(|| format!("write the arguments as in `{name}(0, 2)`"))
        };
        match word {
            Self::OnlyRegions(_) => arguments(rest, Region::parse)
                .map(|(regions, rest)| (Self::OnlyRegions(regions), rest))
                .ok_or_else(|| "write the regions as in `only-regions(region0, region1)`".into()),
            Self::DoesNotKeep(_) => indices(Self::DoesNotKeep),
            Self::Exclusive(_) => indices(Self::Exclusive),
            Self::Bytes(..) => arguments(rest, |item| Some(item.to_owned()))
                .and_then(|(items, rest)| match &items[..] {
                    [offset, digits] => {
                        Some((Self::Bytes(offset.parse().ok()?, hex::decode(digits).ok()?), rest))
                    }
                    _ => None,
                })
                .ok_or_else(|| {
                    "write an offset and pairs of hex digits, as in `bytes(8, 01ff)`".into()
                }),
            _ if rest.trim_start().starts_with('(') => Err(format!("`{name}` takes no arguments")),
            _ => Ok((word.clone(), rest)),
        }
    }

    /// The word for what the embedder wants of the inliner, if it wants anything.
    pub fn for_inlining(wish: Inlining) -> Option<Self> {
        match wish {
            Inlining::Open => None,
            Inlining::Always => Some(Self::AlwaysInline),
            Inlining::Never => Some(Self::NeverInline),
        }
    }

    /// Checks that this word, which is about inlining, can be added to `wish`.
    pub fn check_agrees(&self, wish: Inlining) -> Result<(), String> {
        match Self::for_inlining(wish) {
            Some(earlier) if earlier != *self => Err(format!("`{earlier}` contradicts `{self}`")),
            _ => Ok(()),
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

fn arguments<T>(text: &str, parse: impl Fn(&str) -> Option<T>) -> Option<(Vec<T>, &str)> {
    let (list, rest) = text.trim_start().strip_prefix('(')?.split_once(')')?;
    let items = list.trim().split_terminator(',').map(|item| parse(item.trim()));
    Some((items.collect::<Option<_>>()?, rest))
}

impl Region {
    fn parse(text: &str) -> Option<Self> {
        let Some(number) = text.strip_prefix("region") else {
            return text.parse().ok().map(Self::UserId);
        };
        let number = number.parse().ok().filter(|&number| number != u32::MAX)?;
        Some(Self::Declared(AliasRegion::from_u32(number)))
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
        let kind = std::mem::discriminant(self);
        let entry = WORDS
            .iter()
            .find(|(_, word)| word == self)
            .or_else(|| WORDS.iter().find(|(_, word)| std::mem::discriminant(word) == kind));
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

/// What a call's words are checked against.
pub(super) struct CallShape<'a> {
    /// How many arguments it takes.
    pub arguments: usize,
    /// The signatures that it is declared with.
    pub signatures: &'a [&'a Signature],
    /// Gives the `user_id` of a declared region.
    pub user_id: &'a dyn Fn(AliasRegion) -> Result<u32, String>,
}

impl CallShape<'_> {
    /// Adds `word` to `facts`, or gives `None` if it does not describe calls.
    pub fn add(&self, facts: CallFacts, word: &Word) -> Result<Option<CallFacts>, String> {
        let facts = match word {
            Word::Pure => facts.pure(),
            Word::OnlyReads => facts.only_reads(),
            Word::OnlyArguments => facts.only_arguments(),
            Word::OnlyRegions(regions) => {
                let ids = regions.iter().map(|&region| match region {
                    Region::Declared(region) => (self.user_id)(region),
                    Region::UserId(id) => Ok(id),
                });
                facts.only_regions(ids.collect::<Result<Vec<_>, _>>()?)
            }
            Word::DoesNotKeep(indices) => {
                if let Some(index) = indices.iter().find(|&&index| index >= self.arguments) {
                    let count = self.arguments;
                    return Err(format!(
                        "there is no argument {index}: the signature has {count}, counted from 0"
                    ));
                }
                indices.iter().fold(facts, |facts, &index| facts.does_not_keep(index))
            }
            Word::AlwaysReturns => facts.always_returns(),
            Word::CannotCollect => facts.cannot_collect(),
            Word::ReturnsTwice => facts.returns_twice(),
            Word::AlwaysInline | Word::NeverInline => {
                word.check_agrees(declared(&facts).inlining)?;
                if *word == Word::AlwaysInline {
                    facts.always_inline()
                } else {
                    facts.never_inline()
                }
            }
            &Word::Libcall(libcall) => {
                let fits = |signature: &&Signature| {
                    [types::I64, types::I32]
                        .into_iter()
                        .any(|pointer| bulk_kind(libcall, signature, pointer).is_some())
                };
                if let Some(earlier) =
                    declared(&facts).libcall.filter(|&earlier| earlier != libcall)
                {
                    return Err(format!("`{}` contradicts `{word}`", Word::Libcall(earlier)));
                } else if !self.signatures.iter().all(fits) {
                    return Err(format!("this callee does not have the signature of `{word}`"));
                }
                match libcall {
                    LibCall::Memcpy => facts.memcpy(),
                    LibCall::Memmove => facts.memmove(),
                    LibCall::Memset => facts.memset(),
                    _ => facts.memcmp(),
                }
            }
            _ => return Ok(None),
        };
        check_consistent(&facts)?;
        Ok(Some(facts))
    }
}

fn check_consistent(facts: &CallFacts) -> Result<(), String> {
    let contradicts = |first: &Word, second: &Word| match first {
        Word::ReturnsTwice => !matches!(second, Word::ReturnsTwice | Word::NeverInline),
        Word::Pure => {
            matches!(second, Word::OnlyArguments | Word::OnlyRegions(_) | Word::Libcall(_))
        }
        Word::OnlyReads => matches!(second, Word::Libcall(libcall) if *libcall != LibCall::Memcmp),
        _ => false,
    };
    let words = call_words(facts, Region::UserId);
    for first in &words {
        if let Some(second) = words.iter().find(|second| contradicts(first, second)) {
            return Err(format!("`{first}` contradicts `{second}`"));
        }
    }
    Ok(())
}

/// The words that add up to `facts`, with each region's `user_id` spelt by `region`.
pub(super) fn call_words(facts: &CallFacts, region: impl Fn(u32) -> Region) -> Vec<Word> {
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
