//! Which global values name the same symbol, and which symbols cannot overlap.

use alloc::sync::Arc;
use core::hash::BuildHasher;
use cranelift_codegen::ir::{Function, GlobalValue, GlobalValueData};
use cranelift_entity::SecondaryMap;
use hashbrown::HashTable;
use memssa_ir::Environment;
use memssa_ir::facts::{Constant, NameRef, module_tables};
use rustc_hash::FxBuildHasher;

/// A symbol plus an offset.
#[derive(Clone, Copy)]
pub(crate) struct Symbol {
    /// The first global value with this name. Modules declare a fresh one for each use.
    pub first: GlobalValue,
    pub first_offset: i64,
    pub offset: i64,
}

/// The symbols of one function.
#[derive(Default)]
pub struct Symbols {
    symbols: SecondaryMap<GlobalValue, Option<Symbol>>,
    /// By `Symbol::first`: whether the linker may bind another name to the same bytes.
    shared: SecondaryMap<GlobalValue, bool>,
    /// By `Symbol::first`, too. It is empty if none is constant.
    constants: SecondaryMap<GlobalValue, Option<Arc<Constant>>>,
    by_name: HashTable<GlobalValue>,
}

impl Symbols {
    /// Analyses `func`.
    pub fn compute(&mut self, func: &Function, env: &Environment<'_>) {
        self.constants.clear();
        self.symbols.clear();
        self.shared.clear();
        self.by_name.clear();
        self.symbols.resize(func.global_values.len());
        self.shared.resize(func.global_values.len());
        let name_of =
            |value: GlobalValue| NameRef::of(func, func.global_values[value].symbol_name());
        let hash = |value: &GlobalValue| FxBuildHasher.hash_one(name_of(*value));
        for (value, data) in &func.global_values {
            let GlobalValueData::Symbol { offset, colocated, tls: false, .. } = *data else {
                continue;
            };
            let name @ Some(_) = name_of(value) else { continue };
            let entry = self.by_name.entry(hash(&value), |&other| name_of(other) == name, hash);
            let first = *entry.or_insert(value).get();
            let first_offset = self.symbols[first].map_or(offset.into(), |first| first.offset);
            self.symbols[value] = Some(Symbol { first, first_offset, offset: offset.into() });
            self.shared[first] |= !(env.distinct_symbols && colocated);
            if let Some(constant) = name.and_then(|name| module_tables(env.module).constant(name)) {
                self.constants[first] = Some(constant.clone());
            }
        }
    }

    pub(crate) fn get(&self, value: GlobalValue) -> Option<Symbol> {
        self.symbols[value]
    }

    /// Whether any is constant.
    #[inline]
    pub fn has_constants(&self) -> bool {
        !self.constants.is_empty()
    }

    pub(crate) fn constant(&self, first: GlobalValue) -> Option<&Constant> {
        self.constants[first].as_deref()
    }

    pub(crate) fn is_distinct(&self, first: GlobalValue) -> bool {
        !self.shared[first]
    }
}
