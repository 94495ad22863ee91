//! What the embedder knows and CLIF cannot say.
//!
//! [`Facts`] and [`FunctionFacts`] are public through the `memssa` crate, so their methods are
//! promises. Our own crates read them through the free functions here, which are not.

mod bodies;
mod call;
mod constant;
mod learnt;
mod name;

use crate::pack_arguments;
use crate::{Map, direct_callee};
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
pub use bodies::{Bodies, Decision, Gains, Inlinable, Refusal};
pub use call::{Arguments, Behaviour, CallFacts, Declared, Inlining, Reach, Span, declared};
pub use constant::Constant;
use cranelift_codegen::ir::{AliasRegion, FuncRef, Function, Inst, SigRef, Signature, StackSlot};
pub use learnt::Learnt;
pub use name::{NAMELESS_NAMESPACE, Name, NameRef};

/// Facts that last for a whole module. They name callees by external name and alias regions by
/// `user_id`.
///
/// memssa trusts them: a false fact that allows something makes wrong code. Cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct Facts(Arc<ModuleTables>);

/// The contents of [`Facts`].
#[derive(Clone, Debug, Default)]
pub struct ModuleTables {
    declared: Map<Name, CallFacts>,
    inferred: Map<Name, (Signature, Arc<Behaviour>)>,
    signatures: Map<Signature, CallFacts>,
    /// The `user_id` of each volatile region.
    pub volatile_regions: BTreeSet<u32>,
    /// Outside code reads or writes every slot of every function.
    pub all_slots_exposed: bool,
    /// Any call may run a collector that moves objects.
    pub collects: bool,
    /// A region's `user_id` means the same in every function.
    pub has_module_wide_regions: bool,
    /// No load or store of any function traps.
    pub never_traps: bool,
    constants: Map<Name, Arc<Constant>>,
    /// What is kept for the inliner.
    pub bodies: Bodies,
}

impl Facts {
    /// Says that an alias region's `user_id` means the same bytes in every function, so that
    /// inlined accesses keep their regions.
    pub fn module_wide_regions(&mut self) -> &mut Self {
        Arc::make_mut(&mut self.0).has_module_wide_regions = true;
        self
    }

    /// Says that no load or store traps, as if all were `notrap`, and that no memory libcall faults.
    pub fn accesses_never_trap(&mut self) -> &mut Self {
        Arc::make_mut(&mut self.0).never_traps = true;
        self
    }

    /// Says that the data symbol `name` can always be read, and never changes.
    pub fn constant(&mut self, name: impl Into<Name>) -> &mut Self {
        self.constant_bytes(name, 0, &[])
    }

    /// Says that `name` is [constant](Self::constant), and has `bytes` from `offset` on. Leave out
    /// those that a relocation fills in.
    pub fn constant_bytes(
        &mut self,
        name: impl Into<Name>,
        offset: u64,
        bytes: &[u8],
    ) -> &mut Self {
        let constant = Arc::make_mut(&mut self.0).constants.entry(name.into()).or_default();
        Arc::make_mut(constant).add(offset, bytes);
        self
    }

    /// Describes every direct call to `name`, replacing what was declared for it before.
    pub fn callee(&mut self, name: impl Into<Name>, facts: CallFacts) -> &mut Self {
        Arc::make_mut(&mut self.0).declared.insert(name.into(), facts);
        self
    }

    /// Describes every call, direct or indirect, that has this signature.
    pub fn signature(&mut self, signature: Signature, facts: CallFacts) -> &mut Self {
        let signatures = &mut Arc::make_mut(&mut self.0).signatures;
        // The warning must still be found if a function is optimised again.
        if declared(&facts).returns_twice {
            let mut packed = signature.clone();
            pack_arguments(&mut packed);
            let known = signatures.entry(packed).or_default();
            *known = core::mem::take(known).returns_twice();
        }
        signatures.insert(signature, facts);
        self
    }

    /// Makes every access to the alias region with this `user_id` volatile: it is never removed,
    /// merged or moved. Use it for polled flags, device memory and memory that threads race on.
    pub fn volatile_region(&mut self, user_id: u32) -> &mut Self {
        Arc::make_mut(&mut self.0).volatile_regions.insert(user_id);
        self
    }

    /// Says that outside code, such as a conservative collector, reads or writes every stack slot.
    pub fn all_slots_exposed(&mut self) -> &mut Self {
        Arc::make_mut(&mut self.0).all_slots_exposed = true;
        self
    }

    /// Says that a call may run a moving collector, and so rewrite any memory, whatever its other
    /// facts, unless it [cannot collect](CallFacts::cannot_collect). memssa assumes this anyway
    /// in a function that has a stack map.
    pub fn calls_can_collect(&mut self) -> &mut Self {
        Arc::make_mut(&mut self.0).collects = true;
        self
    }
}

impl ModuleTables {
    /// What the embedder declared about a callee.
    pub fn declared(&self, name: NameRef<'_>) -> Option<&CallFacts> {
        if self.declared.is_empty() { None } else { self.declared.get(&name) }
    }

    /// What was worked out from a callee's body. It says nothing of a call with other parameters.
    pub fn inferred(&self, name: NameRef<'_>, called_as: &Signature) -> Option<&Arc<Behaviour>> {
        let (signature, behaviour) = self.inferred.get(&name)?;
        (signature == called_as).then_some(behaviour)
    }

    /// What is known of the bytes of a symbol, if it is constant.
    pub fn constant(&self, name: NameRef<'_>) -> Option<&Arc<Constant>> {
        if self.constants.is_empty() { None } else { self.constants.get(&name) }
    }

    /// Whether anything was declared by signature.
    pub fn describes_signatures(&self) -> bool {
        !self.signatures.is_empty()
    }

    /// What the embedder declared about calls with a signature.
    pub fn signature(&self, signature: &Signature) -> Option<&CallFacts> {
        self.signatures.get(signature)
    }
}

/// Facts that name one function's instructions, slots and references.
///
/// They add to the module's [`Facts`], and may be passed again with the optimised function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FunctionFacts(FunctionTables);

/// The contents of [`FunctionFacts`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FunctionTables {
    /// Facts by callee.
    pub callees: BTreeMap<FuncRef, CallFacts>,
    /// Facts by signature.
    pub signatures: BTreeMap<SigRef, CallFacts>,
    /// Facts by call site.
    pub calls: BTreeMap<Inst, CallFacts>,
    /// Loads, stores and memory libcalls that must stay as they are.
    pub volatile_accesses: BTreeSet<Inst>,
    /// Regions whose accesses must stay as they are.
    pub volatile_regions: BTreeSet<AliasRegion>,
    /// Slots that outside code reads or writes.
    pub exposed_slots: BTreeSet<StackSlot>,
    /// Outside code reads or writes every slot.
    pub all_slots_exposed: bool,
    /// Any call may run a collector that moves objects.
    pub collects: bool,
    /// Another definition may take this one's place.
    pub replaceable: bool,
    /// Whether calls to this function are to be inlined.
    pub inlining: Inlining,
    /// None of its own loads and stores traps.
    pub never_traps: bool,
    /// The arguments whose memory is reached through no other pointer.
    pub exclusive_arguments: BTreeSet<usize>,
}

impl FunctionTables {
    /// Whether no fact names a part of the function, as is usual.
    #[inline]
    pub fn names_nothing(&self) -> bool {
        self.callees.is_empty()
            && self.signatures.is_empty()
            && self.calls.is_empty()
            && self.volatile_accesses.is_empty()
            && self.volatile_regions.is_empty()
            && self.exposed_slots.is_empty()
            && self.exclusive_arguments.is_empty()
    }

    /// The callees of `func` that some fact says to inline.
    pub fn forced_callees<'a>(&'a self, func: &'a Function) -> impl Iterator<Item = FuncRef> + 'a {
        let forces = |facts| declared(facts).inlining == Inlining::Always;
        let callees = self.callees.iter().filter(move |(_, facts)| forces(facts)).map(|(&f, _)| f);
        let calls = self
            .calls
            .iter()
            .filter(move |(call, facts)| forces(facts) && func.dfg.inst_is_valid(**call));
        let all = callees.chain(calls.filter_map(|(&call, _)| direct_callee(func, call)));
        all.filter(|&callee| func.dfg.ext_funcs.is_valid(callee))
    }

    /// Whether some call is confined to regions, whose ids may mean something else elsewhere.
    pub fn names_regions(&self) -> bool {
        let mut calls =
            self.callees.values().chain(self.signatures.values()).chain(self.calls.values());
        !self.names_nothing() && calls.any(|facts| declared(facts).only_regions.is_some())
    }
}

impl FunctionFacts {
    /// Describes every direct call to `callee`, replacing what was declared for it before.
    pub fn callee(&mut self, callee: FuncRef, facts: CallFacts) -> &mut Self {
        self.0.callees.insert(callee, facts);
        self
    }

    /// Describes every call, direct or indirect, through `signature`.
    pub fn signature(&mut self, signature: SigRef, facts: CallFacts) -> &mut Self {
        self.0.signatures.insert(signature, facts);
        self
    }

    /// Describes one call instruction.
    pub fn call(&mut self, call: Inst, facts: CallFacts) -> &mut Self {
        self.0.calls.insert(call, facts);
        self
    }

    /// Makes one load, store or memory libcall volatile: it is never removed, merged or moved.
    pub fn volatile_access(&mut self, access: Inst) -> &mut Self {
        self.0.volatile_accesses.insert(access);
        self
    }

    /// Makes every access to `region` volatile.
    pub fn volatile_region(&mut self, region: AliasRegion) -> &mut Self {
        self.0.volatile_regions.insert(region);
        self
    }

    /// Says that outside code reads or writes `slot`, although its address is never passed on.
    pub fn exposed_slot(&mut self, slot: StackSlot) -> &mut Self {
        self.0.exposed_slots.insert(slot);
        self
    }

    /// Says that outside code reads or writes every slot of this function.
    pub fn all_slots_exposed(&mut self) -> &mut Self {
        self.0.all_slots_exposed = true;
        self
    }

    /// Like [`Facts::calls_can_collect`], for this function's calls.
    pub fn calls_can_collect(&mut self) -> &mut Self {
        self.0.collects = true;
        self
    }

    /// Says that another definition may take this one's place, so that callers learn nothing
    /// from its body.
    pub fn replaceable(&mut self) -> &mut Self {
        self.0.replaceable = true;
        self
    }

    /// Like [`Facts::accesses_never_trap`], for this function's own accesses.
    pub fn accesses_never_trap(&mut self) -> &mut Self {
        self.0.never_traps = true;
        self
    }

    /// Says that until the function returns, memory that is accessed through argument `index`, and
    /// written at all, is accessed through no pointer that was not derived from it. To free or
    /// unmap memory is to write it.
    pub fn exclusive_argument(&mut self, index: usize) -> &mut Self {
        self.0.exclusive_arguments.insert(index);
        self
    }

    /// Has the `inline` pass inline every call to this function that it can, whatever that costs.
    pub fn always_inline(&mut self) -> &mut Self {
        self.0.inlining = self.0.inlining.max(Inlining::Always);
        self
    }

    /// Keeps every call to this function a call. This overrides any `always_inline`.
    pub fn never_inline(&mut self) -> &mut Self {
        self.0.inlining = Inlining::Never;
        self
    }
}

/// Reads a module's facts.
pub fn module_tables(facts: &Facts) -> &ModuleTables {
    &facts.0
}

/// Reads a function's facts.
pub fn function_tables(facts: &FunctionFacts) -> &FunctionTables {
    &facts.0
}

/// A function's facts, for changing.
pub fn function_tables_mut(facts: &mut FunctionFacts) -> &mut FunctionTables {
    &mut facts.0
}

/// What is kept for the inliner, for changing.
pub fn bodies_mut(facts: &mut Facts) -> &mut Bodies {
    &mut Arc::make_mut(&mut facts.0).bodies
}

/// Records, or with `None` forgets, what was worked out from the body of `name`.
pub fn set_inferred(facts: &mut Facts, name: &Name, found: Option<(&Signature, &Behaviour)>) {
    let inferred = &mut Arc::make_mut(&mut facts.0).inferred;
    match found {
        Some((signature, found)) => {
            let mut behaviour = Behaviour::UNKNOWN;
            behaviour.narrow(found);
            inferred.insert(name.clone(), (signature.clone(), Arc::new(behaviour)))
        }
        None => inferred.remove(name),
    };
}
