//! Gathers everything declared or inferred about each call of one function.

use crate::facts::{Behaviour, FunctionTables, ModuleTables, NameRef};
use crate::{BulkKind, Map, Target, direct_callee};
use alloc::sync::Arc;
use alloc::vec::Vec;
use cranelift_codegen::ir::{
    ArgumentPurpose, ExternalName, FuncRef, Function, Inst, LibCall, SigRef, Signature, Type,
};
use cranelift_entity::SecondaryMap;

/// An index into `Callees::behaviours`. The default is the unknown call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CalleeId(u32);

#[derive(Clone, Default)]
pub struct Callees {
    /// Most are inferred and need no change, so they are shared with the module.
    behaviours: Vec<Arc<Behaviour>>,
    by_signature: SecondaryMap<SigRef, CalleeId>,
    by_callee: SecondaryMap<FuncRef, CalleeId>,
    by_site: Map<Inst, CalleeId>,
    bulk: SecondaryMap<FuncRef, Option<BulkKind>>,
    any_returns_twice: bool,
}

impl Callees {
    pub fn compute(
        &mut self,
        func: &Function,
        target: &Target,
        module: &ModuleTables,
        facts: &FunctionTables,
    ) {
        self.behaviours.resize_with(1, || Arc::new(Behaviour::UNKNOWN));
        self.by_signature.clear();
        self.by_callee.clear();
        self.by_site.clear();
        self.bulk.clear();

        let dfg = &func.dfg;
        self.by_callee.resize(dfg.ext_funcs.len());
        if module.describes_signatures() || !facts.signatures.is_empty() {
            for (reference, signature) in &dfg.signatures {
                let declared = [module.signature(signature), facts.signatures.get(&reference)];
                for declared in declared.into_iter().flatten() {
                    self.by_signature[reference] =
                        self.narrow(self.by_signature[reference], &declared.into());
                }
            }
        }
        for (reference, callee) in &dfg.ext_funcs {
            // Text that skips a number declares a callee with no signature.
            let Some(signature) = dfg.signatures.get(callee.signature) else { continue };
            let name = NameRef::of(func, &callee.name);
            let mut known = self.by_signature[callee.signature];
            let declared =
                [name.and_then(|name| module.declared(name)), facts.callees.get(&reference)];
            for declared in declared.into_iter().flatten() {
                known = self.narrow(known, &declared.into());
            }
            let kind = |libcall| bulk_kind(libcall, signature, target.pointer);
            let said = declared
                .into_iter()
                .flatten()
                .find_map(|facts| crate::facts::declared(facts).libcall);
            if callee.patchable {
                known = self.distrust(known);
            } else if let kind @ Some(_) = said.and_then(kind) {
                self.bulk[reference] = kind.filter(|_| !self.behaviour(known).returns_twice);
            } else if let Some(inferred) = name.and_then(|name| module.inferred(name, signature)) {
                known = if known == CalleeId::default() {
                    self.add(inferred.clone())
                } else {
                    self.narrow(known, inferred)
                };
            } else if let ExternalName::LibCall(libcall) = callee.name {
                self.bulk[reference] =
                    kind(libcall).filter(|_| !self.behaviour(known).returns_twice);
            }
            self.by_callee[reference] = known;
        }
        for (&call, declared) in &facts.calls {
            let mut known = self.narrow(self.find(func, call), &declared.into());
            if direct_callee(func, call).is_some_and(|callee| dfg.ext_funcs[callee].patchable) {
                known = self.distrust(known);
            }
            self.by_site.insert(call, known);
        }

        self.any_returns_twice = false;
        for behaviour in self.behaviours.iter_mut().filter(|behaviour| behaviour.returns_twice) {
            *behaviour = Arc::new(Behaviour { returns_twice: true, ..Behaviour::UNKNOWN });
            self.any_returns_twice = true;
        }
        if self.behaviours.len() > 1 {
            self.add_implicit_accesses(func, facts, target.pointer);
        }
    }

    /// Takes in that a call may move objects, unless it is known not to.
    pub fn assume_collector(&mut self) {
        for behaviour in self.behaviours[1..].iter_mut().filter(|behaviour| behaviour.may_collect) {
            let Behaviour { captures, returns_twice, .. } = **behaviour;
            *behaviour = Arc::new(Behaviour { captures, returns_twice, ..Behaviour::UNKNOWN });
        }
    }

    /// The calling convention copies a struct argument and fills a struct result, whatever the
    /// callee's body does. And a wide argument may hold pointers, which could point anywhere.
    fn add_implicit_accesses(&mut self, func: &Function, facts: &FunctionTables, pointer: Type) {
        let dfg = &func.dfg;
        let signatures = self.by_signature.iter().map(|(signature, &known)| (signature, known));
        let callees = self.by_callee.iter().map(|(f, &known)| (dfg.ext_funcs[f].signature, known));
        let sites = facts.calls.keys();
        let sites = sites.filter_map(|call| Some((dfg.call_signature(*call)?, self.by_site[call])));
        for (signature, known) in signatures.chain(callees).chain(sites) {
            if known == CalleeId::default() {
                continue;
            }
            for (index, param) in dfg.signatures[signature].params.iter().enumerate() {
                match param.purpose {
                    ArgumentPurpose::StructArgument(_) => {
                        let behaviour = Arc::make_mut(&mut self.behaviours[known.0 as usize]);
                        behaviour.reads.arguments.insert(index);
                        behaviour.spans.retain(|span| usize::from(span.argument) != index);
                    }
                    ArgumentPurpose::StructReturn => {
                        Arc::make_mut(&mut self.behaviours[known.0 as usize])
                            .writes
                            .arguments
                            .insert(index)
                    }
                    _ if may_hold_pointers(param.value_type, pointer) => {
                        let Behaviour { reads, writes, .. } =
                            Arc::make_mut(&mut self.behaviours[known.0 as usize]);
                        for reach in [reads, writes] {
                            reach.anywhere |= reach.arguments.contains(index);
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    fn narrow(&mut self, known: CalleeId, more: &Behaviour) -> CalleeId {
        let mut behaviour = self.behaviour(known).clone();
        behaviour.narrow(more);
        self.add(Arc::new(behaviour))
    }

    /// A patchable call may come to do anything, so only a fact that forbids is kept.
    fn distrust(&mut self, known: CalleeId) -> CalleeId {
        match self.behaviour(known).returns_twice {
            true => known,
            false => CalleeId::default(),
        }
    }

    fn add(&mut self, behaviour: Arc<Behaviour>) -> CalleeId {
        self.behaviours.push(behaviour);
        CalleeId(self.behaviours.len() as u32 - 1)
    }

    #[inline]
    pub fn find(&self, func: &Function, call: Inst) -> CalleeId {
        if !self.by_site.is_empty()
            && let Some(&known) = self.by_site.get(&call)
        {
            return known;
        }
        match direct_callee(func, call) {
            Some(callee) => self.by_callee[callee],
            None => {
                func.dfg.call_signature(call).map_or(CalleeId::default(), |s| self.by_signature[s])
            }
        }
    }

    #[inline]
    pub fn behaviour(&self, known: CalleeId) -> &Behaviour {
        &self.behaviours[known.0 as usize]
    }

    #[inline]
    pub fn bulk(&self, callee: FuncRef) -> Option<BulkKind> {
        self.bulk[callee]
    }

    pub fn any_returns_twice(&self) -> bool {
        self.any_returns_twice
    }
}

/// Recognises a memory libcall that is declared as the C library defines it.
pub fn bulk_kind(libcall: LibCall, signature: &Signature, pointer: Type) -> Option<BulkKind> {
    let kind = match libcall {
        LibCall::Memcpy => BulkKind::Copy,
        LibCall::Memmove => BulkKind::Move,
        LibCall::Memset => BulkKind::Fill,
        LibCall::Memcmp => BulkKind::Compare,
        _ => return None,
    };
    let [first, second, size] = &signature.params[..] else { return None };
    let is_pointer = |ty| ty == pointer;
    let fits = is_pointer(first.value_type)
        && is_pointer(size.value_type)
        && match kind {
            BulkKind::Fill => second.value_type.is_int() && second.value_type.bits() <= 64,
            _ => is_pointer(second.value_type),
        }
        && match &signature.returns[..] {
            [] => true,
            [result] => kind == BulkKind::Compare || is_pointer(result.value_type),
            _ => false,
        }
        && signature.params.iter().all(|param| param.purpose == ArgumentPurpose::Normal);
    fits.then_some(kind)
}

fn may_hold_pointers(ty: Type, pointer: Type) -> bool {
    ty.is_dynamic_vector() || (ty != pointer && !ty.is_float() && ty.bits() >= pointer.bits())
}
