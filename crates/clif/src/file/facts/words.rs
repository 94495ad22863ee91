//! Reads the words of a fact, and adds up those that describe a call.

use cranelift_codegen::ir::{AliasRegion, LibCall, Signature, types};
use memssa::CallFacts;
use memssa_ir::bulk_kind;
use memssa_ir::facts::{Inlining, declared};
use memssa_ir::text::{Region, WORDS, Word, call_words};

/// Parses the word that `text` starts with, and gives what follows it.
pub(super) fn parse_word(text: &str) -> Result<(Word, &str), String> {
    let end = text.find(|c: char| c.is_whitespace() || c == '(').unwrap_or(text.len());
    let (name, rest) = text.split_at(end);
    let Some((_, word)) = WORDS.iter().find(|(known, _)| *known == name) else {
        let name: String = name.chars().take(40).collect();
        let nearest = WORDS.iter().min_by_key(|(known, _)| strsim::levenshtein(known, &name));
        let nearest = nearest.map_or("", |(known, _)| known);
        return Err(format!("unknown fact `{name}`; the nearest is `{nearest}`"));
    };
    let indices = |word: fn(Vec<usize>) -> Word| {
        let found =
            arguments(rest, |index| index.parse().ok()).filter(|(indices, _)| !indices.is_empty());
        found
            .map(|(indices, rest)| (word(indices), rest))
            .ok_or_else(|| format!("write the arguments as in `{name}(0, 2)`"))
    };
    match word {
        Word::OnlyRegions(_) => arguments(rest, parse_region)
            .map(|(regions, rest)| (Word::OnlyRegions(regions), rest))
            .ok_or_else(|| "write the regions as in `only-regions(region0, region1)`".into()),
        Word::DoesNotKeep(_) => indices(Word::DoesNotKeep),
        Word::Exclusive(_) => indices(Word::Exclusive),
        Word::Bytes(..) => arguments(rest, |item| Some(item.to_owned()))
            .and_then(|(items, rest)| match &items[..] {
                [offset, digits] => {
                    Some((Word::Bytes(offset.parse().ok()?, hex::decode(digits).ok()?), rest))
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

/// Checks that `word`, which is about inlining, can be added to `wish`.
pub(super) fn check_agrees(word: &Word, wish: Inlining) -> Result<(), String> {
    match Word::for_inlining(wish) {
        Some(earlier) if earlier != *word => Err(format!("`{earlier}` contradicts `{word}`")),
        _ => Ok(()),
    }
}

fn arguments<T>(text: &str, parse: impl Fn(&str) -> Option<T>) -> Option<(Vec<T>, &str)> {
    let (list, rest) = text.trim_start().strip_prefix('(')?.split_once(')')?;
    let items = list.trim().split_terminator(',').map(|item| parse(item.trim()));
    Some((items.collect::<Option<_>>()?, rest))
}

fn parse_region(text: &str) -> Option<Region> {
    let Some(number) = text.strip_prefix("region") else {
        return text.parse().ok().map(Region::UserId);
    };
    let number = number.parse().ok().filter(|&number| number != u32::MAX)?;
    Some(Region::Declared(AliasRegion::from_u32(number)))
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
                check_agrees(word, declared(&facts).inlining)?;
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
