//! Which calls can be inlined where they stand, and which of those are worth it.

use super::{Site, gains};
use crate::context::{Context, Counter, Level, Note};
use alloc::sync::Arc;
use alloc::vec::Vec;
use cranelift_codegen::ir::{
    ExceptionTable, ExceptionTableItem, FuncRef, Function, Inst, InstructionData, Opcode,
    Signature, SourceLoc,
};
use cranelift_codegen::isa::CallConv;
use memssa_ir::facts::{
    Inlinable, Inlining, NameRef, Refusal, declared, function_tables, module_tables,
};
use memssa_ir::{Environment, direct_callee, passes_struct};
use memssa_ssa::Graph;

/// What a call takes besides its arguments and results: itself, and keeping values out of its way.
const CALL_SIZE: usize = 3;
/// The instructions that any caller may gain, and how many times its own number besides.
const BASE_GROWTH: u32 = 600;
const GROWTH_FACTOR: u32 = 3;
/// What forced inlining may add to a caller, beyond the usual.
const FORCED_GROWTH: u32 = 20_000;
/// The bytes of slots that a callee may have, beyond as many as its caller has.
const FRAME_GROWTH: u32 = 1024;
/// The same for a caller that makes an indirect call.
const OPEN_FRAME_GROWTH: u32 = 64;
/// The same for a recursive caller, beyond half as many.
const RECURSIVE_FRAME_GROWTH: u32 = 16;
/// The bytes that forced inlining may add.
const FORCED_FRAME_GROWTH: u32 = 16 << 20;
/// The largest callee for a recursive caller, whose frame would grow by the callee's spills.
const MAX_SIZE_IN_RECURSION: u32 = 24;

/// By how much a call may grow its caller, if that is outside every loop or inside one.
fn limits(level: Level) -> [i32; 2] {
    match level {
        Level::O1 => [i32::MIN; 2],
        Level::O2 => [3, 6],
        Level::O3 => [26, 100],
    }
}

/// By how much a body of this `size` grows a caller, if `gain` of it is optimised away there.
pub fn growth(signature: &Signature, size: u32, gain: u32) -> i32 {
    size.saturating_sub(gain) as i32
        - (CALL_SIZE + signature.params.len() + signature.returns.len()) as i32
}

/// Whether some call might be worth this much growth.
pub fn could_pay(level: Level, growth: i32) -> bool {
    growth <= limits(level)[1]
}

/// What is left for one caller.
pub struct Allowance {
    size: u32,
    forced_size: u32,
    frame: u32,
    forced_frame: u32,
}

impl Allowance {
    pub fn new(cx: &Context<'_>) -> Self {
        let slots = cx.editor.func().sized_stack_slots.values();
        let own = slots.fold(0, |bytes: u32, slot| bytes.saturating_add(slot.size));
        let size = BASE_GROWTH + GROWTH_FACTOR * cx.survey.insts as u32;
        let Graph { body, flow, .. } = cx.editor.graph();
        let mut ops = flow.order().iter().flat_map(|&block| body.ops(block));
        let frame = match cx.may_recurse {
            true => own / 2 + RECURSIVE_FRAME_GROWTH,
            // It may be recursive, for all that we can see.
            false if ops.any(|(_, op)| op.is_indirect()) => own.saturating_add(OPEN_FRAME_GROWTH),
            false => own.saturating_add(FRAME_GROWTH),
        };
        Self { size, forced_size: size + FORCED_GROWTH, frame, forced_frame: FORCED_FRAME_GROWTH }
    }

    fn spend(&mut self, size: u32, frame: u32) {
        for (left, spent) in [
            (&mut self.size, size),
            (&mut self.forced_size, size),
            (&mut self.frame, frame),
            (&mut self.forced_frame, frame),
        ] {
            *left = left.saturating_sub(spent);
        }
    }
}

/// Sums up inlining `body` at `call`, unless it cannot be done or is not worth it.
pub fn assess(
    cx: &Context<'_>,
    env: &Environment<'_>,
    call: Inst,
    callee: FuncRef,
    body: Arc<Inlinable>,
) -> Result<Site, Refusal> {
    let graph @ Graph { func, body: caller, flow, .. } = cx.editor.graph();
    let wish = wish(func, env, call, callee)?.max(body.wish);
    if wish == Inlining::Never {
        return Err("a fact forbids it");
    }
    // Most calls are settled without a look at the callee, which is not in the cache.
    if wish != Inlining::Always && !could_pay(cx.level, body.least_growth) && cx.level != Level::O1
    {
        return Err("its callee is too large");
    }
    let handlers = check_fit(graph, call, &body)?;

    let (gain, has_constants) = gains::at(graph, call, &body);
    let growth =
        growth(&body.func.signature, body.size, gain) + (handlers * body.calls.len()) as i32;

    let block = caller.block(call).expect("the call is in a block");
    let (depth, is_forced) = (flow.depth(block), wish == Inlining::Always);
    // A loop pays for the call that leads to it, and needs the registers for itself.
    let limit = limits(cx.level)[usize::from(depth > 0)] / if body.has_loop { 2 } else { 1 };
    let comes_back = |&inner: &Inst| !body.func.dfg.insts[inner].opcode().is_return();
    match () {
        _ if is_forced => {}
        _ if cx.level == Level::O1 => {
            return Err("at this level only a fact has a call inlined");
        }
        _ if body.may_recurse => return Err("its callee is recursive"),
        _ if func.is_effectively_cold(block) && growth > 0 => return Err("it is cold"),
        _ if caller[call].opcode.is_return() && body.calls.iter().any(comes_back) => {
            return Err("its caller's frame would outlive a tail call");
        }
        _ if growth > limit => return Err("its callee is too large"),
        _ if cx.may_recurse && body.size > MAX_SIZE_IN_RECURSION => {
            return Err("the frame of a recursive function would grow");
        }
        _ => {}
    }
    Ok(Site { call, callee, body, rank: 0, is_forced, growth, depth, has_constants })
}

/// What the facts about `call` ask for.
fn wish(
    func: &Function,
    env: &Environment<'_>,
    call: Inst,
    callee: FuncRef,
) -> Result<Inlining, Refusal> {
    let (module, own) = (module_tables(env.module), function_tables(env.function));
    let signature = func.dfg.call_signature(call).expect("a call has a signature");
    let name = NameRef::of(func, &func.dfg.ext_funcs[callee].name);
    let by_name = [
        own.calls.get(&call),
        own.callees.get(&callee),
        name.and_then(|name| module.declared(name)),
    ];
    let by_signature =
        [own.signatures.get(&signature), module.signature(&func.dfg.signatures[signature])];
    let [by_name, by_signature] = [&by_name[..], &by_signature]
        .map(|facts| facts.iter().flatten().map(|facts| declared(facts)));
    if by_name.clone().chain(by_signature.clone()).any(|facts| facts.returns_twice) {
        return Err("it may return twice");
    }
    let forbidden = by_signature.filter(|facts| facts.inlining == Inlining::Never);
    Ok(by_name.chain(forbidden).map(|facts| facts.inlining).max().unwrap_or_default())
}

/// Checks that `body` can stand where `call` does, and gives the size of the call's handlers.
fn check_fit(
    Graph { func, body: caller, .. }: Graph<'_>,
    call: Inst,
    body: &Inlinable,
) -> Result<usize, Refusal> {
    let (dfg, theirs) = (&func.dfg, &body.func.dfg);
    let signature = &dfg.signatures[dfg.call_signature(call).expect("a call has a signature")];
    if *signature != body.func.signature {
        return Err("its callee has another signature");
    }
    // What its callee clobbers, it would save and restore: even the pinned register.
    if func.signature.call_conv == CallConv::PreserveAll && !body.calls.is_empty() {
        return Err("its caller would restore what a call in its callee clobbers");
    }
    // Cranelift asserts that a call with a map is one safepoint, and the struct's `memcpy` is another.
    let copies_struct = |&inner: &Inst| {
        theirs.call_signature(inner).is_some_and(|inner| passes_struct(&theirs.signatures[inner]))
    };
    if dfg.user_stack_map_entries(call).is_some() && body.calls.iter().any(copies_struct) {
        return Err("a call in its callee passes a struct, and so cannot take its stack map");
    }
    let is_far_tail_call = |&inner: &Inst| matches!(theirs.insts[inner], InstructionData::Call { opcode: Opcode::ReturnCall, func_ref, .. } if !theirs.ext_funcs[func_ref].colocated);
    if caller.target().calls_host_if_far()
        && !caller[call].opcode.is_return()
        && body.calls.iter().any(is_far_tail_call)
    {
        return Err("a tail call in its callee would become a call to the host");
    }
    // Locations count from the caller's first, and the one just before that would mean "none".
    let (ours, base) = (func.params.base_srcloc(), body.func.params.base_srcloc());
    let is_lost = |place: SourceLoc| !place.is_default() && place.bits() + 1 == ours.bits();
    if !ours.is_default() && body.func.srclocs.values().any(|place| is_lost(place.expand(base))) {
        return Err("a source location of its callee would be lost");
    }
    let Some(table) = dfg.insts[call].exception_table() else { return Ok(0) };
    let items = || dfg.exception_tables[table].items();
    let is_context = |item| matches!(item, ExceptionTableItem::Context(_));
    let sets_context =
        |table: ExceptionTable| theirs.exception_tables[table].items().any(is_context);
    for &inner in &body.calls {
        let convention =
            theirs.call_signature(inner).map(|inner| theirs.signatures[inner].call_conv);
        let is_patchable =
            direct_callee(&body.func, inner).is_some_and(|f| theirs.ext_funcs[f].patchable);
        // Our handlers come after its own, and would be taken to be in its context.
        let misleads = theirs.insts[inner].exception_table().is_some_and(sets_context)
            && items().next().is_some_and(|first| !is_context(first));
        // Cranelift records no debug tags for a `try_call`.
        let loses_tags =
            theirs.insts[inner].exception_table().is_none() && body.func.debug_tags.has(inner);
        if convention != Some(signature.call_conv) || is_patchable || misleads || loses_tags {
            return Err("a call in its callee cannot take its handlers");
        }
    }
    let edges = dfg.exception_tables[table].all_branches().iter();
    Ok(edges.map(|edge| 1 + edge.len(&dfg.value_lists)).sum())
}

/// Keeps the sites that the allowance has room for, the best first, and leaves them last first.
pub fn choose(cx: &mut Context<'_>, sites: &mut Vec<Site>, allowance: &mut Allowance) {
    sites
        .sort_by_key(|site| (!site.is_forced, site.growth > 0, u32::MAX - site.depth, site.growth));
    sites.retain(|site| {
        // What is gained must be copied before it can be optimised away.
        let Inlinable { bulk, frame, shares_slots, .. } = *site.body;
        let size = bulk.max(site.growth.max(0) as u32);
        let (size_left, frame_left) = match site.is_forced {
            true => (allowance.forced_size, allowance.forced_frame),
            false => (allowance.size, allowance.frame),
        };
        let refusal = match () {
            _ if size > size_left => "its caller has grown enough",
            _ if frame > frame_left => "its caller's frame would grow too much",
            _ if !cx.log.allow_at(Counter::InlinedCall, site.call) => {
                "the limit on rewrites was reached"
            }
            _ => {
                // Slots that can share their space mostly do, or are promoted.
                allowance.spend(size, if shares_slots { frame / 4 } else { frame });
                return true;
            }
        };
        cx.log.note(site.call, Note::Refused(refusal));
        false
    });
    sites.sort_unstable_by_key(|site| usize::MAX - site.rank);
}
