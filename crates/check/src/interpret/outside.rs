//! The world outside the program: unknown callees, other threads and the collector.
//!
//! It sees all memory but the slots, and those slots whose address it has been given or can find.
//! Within what the facts allow, it reads all that it sees and rewrites some.

use super::access::{Mode, span};
use super::address::{Window, is_forged};
use super::hints::{Hint, NO_HINT};
use super::loans::{self, Loan};
use super::machine::{Frame, Machine, Step};
use super::memory::Scope;
use super::subject::Promises;
use super::trace::{Event, Response, Stop, What};
use crate::rng::mix;
use cranelift_codegen::ir::{Inst, Type, types};
use memssa_ir::facts::{function_tables, module_tables};

/// The most events in one run. A loop that polls or calls would otherwise log thousands.
const MAX_EVENTS: usize = 150;

impl<'a> Machine<'a> {
    /// Logs an event and has `respond` answer it, or, in a replay, compares it and repeats the answer.
    pub fn event(
        &mut self,
        what: What,
        values: Vec<u128>,
        scope: &Scope,
        respond: impl FnOnce(&mut Self) -> Response,
    ) -> Step<Response> {
        self.postponed.take().map_or(Ok(()), Err)?;
        self.audit_action()?;
        // Any bytes will do for garbage, so both runs show zeros.
        let garbage = self.past.map_or_else(
            || self.memory.garbage(scope),
            |past| past.events[self.event_count].1.garbage.clone(),
        );
        for &address in &garbage {
            // No instruction made this change, so it belies no claim.
            let changed_at = self.memory.peek(address).changed_at;
            self.write_from_outside(address, 0);
            self.memory.cell(address).changed_at = changed_at;
        }
        let event = Event { what, values, changes: self.memory.observe(scope) };
        self.event_count += 1;
        self.progress += 1;
        let response = match self.past {
            None if self.event_count > MAX_EVENTS => return Err(Stop::OutOfFuel),
            None => {
                let response = Response { garbage, ..respond(self) };
                self.events.push((event, response.clone()));
                self.places.push(self.place());
                response
            }
            Some(past) => {
                let (expected, response) = &past.events[self.event_count - 1];
                if *expected != event {
                    return Err(Stop::Diverged(expected.contrast(&event) + &self.position()));
                } else if self.event_count == past.events.len() {
                    return Err(Stop::Finished);
                }
                response.clone()
            }
        };
        for &(address, value) in &response.writes {
            self.audit_privacy(address)?;
            self.audit_reach(address, 1, Mode::Write)?;
            self.write_from_outside(address, value);
        }
        Ok(response)
    }

    /// Logs an event that gets no answer.
    pub fn notify(&mut self, what: What, values: Vec<u128>, scope: &Scope) -> Step {
        self.event(what, values, scope, |_| Response::default()).map(drop)
    }

    /// Ends the run with a last event.
    pub fn finish<T>(&mut self, what: What, values: Vec<u128>) -> Step<T> {
        if self.frames.iter().any(|frame| frame.must_return) {
            return Err(Stop::Undefined("a call that always returns does not"));
        }
        self.audit_stop(0)?;
        self.watches.clear();
        self.spoilt.clone().for_each(|address| self.write_from_outside(address, 0));
        self.notify(what, values, &self.sight(self.exclusive_objects().collect()))?;
        Err(Stop::Finished)
    }

    pub fn keep(&mut self, window: Window) {
        if self.live_slot(window).is_some() && !self.kept.contains(&window) {
            self.kept.push(window);
        }
    }

    /// All that the outside can reach if it is also handed `objects`.
    fn sight(&self, mut objects: Vec<Window>) -> Scope {
        objects.extend(&self.kept);
        let mut scope = Scope { heap: true, objects };
        self.memory.follow_pointers(&mut scope);
        scope
    }

    fn own_slots(&self) -> Vec<Window> {
        let original = &self.subject.program.functions[self.frame().index];
        original.sized_stack_slots.keys().map(|slot| self.own_slot(slot)).collect()
    }

    /// Lets another thread run or, `with_slots`, a debugger.
    pub fn barrier(&mut self, values: Vec<u128>, with_slots: bool) -> Step {
        let scope = self.sight(if with_slots { self.own_slots() } else { Vec::new() });
        let respond = |machine: &mut Self| {
            let writes = machine.meddle(&scope, &Promises::default(), &[]);
            Response { writes, ..Response::default() }
        };
        self.event(What::Barrier, values, &scope, respond)?;
        self.note_writer();
        Ok(())
    }

    fn note_writer(&mut self) {
        let meddles = self.past.is_none() && self.temper.meddles > 0;
        self.last_writer = meddles.then(|| self.events.len() - 1);
    }

    /// The slots in the stack maps of all active calls.
    fn mapped_slots(&self) -> Vec<Window> {
        let mapped = |(depth, frame): (usize, &Frame<'a>)| {
            let entries = frame.inst.and_then(|call| frame.func.dfg.user_stack_map_entries(call));
            let index = frame.index;
            entries.into_iter().flatten().map(move |entry| Window::slot(depth, index, entry.slot))
        };
        self.frames.iter().enumerate().flat_map(mapped).collect()
    }

    /// Calls an unknown function.
    pub fn call_outside(
        &mut self,
        call: Inst,
        callee: u64,
        args: Vec<u128>,
        promises: &Promises<'_>,
    ) -> Step<Response> {
        let (frame, program) = (self.frame(), self.subject.program);
        let may_collect = !promises.any(|p| p.cannot_collect);
        // What is said of one function does not stay with its calls once they are inlined.
        let is_declared = frame.collects || function_tables(&frame.declared.facts).collects;
        let has_collector =
            module_tables(&program.facts).collects || (is_declared && !self.subject.may_inline);
        let params =
            &frame.func.dfg.signatures[frame.func.dfg.call_signature(call).expect("a call")];
        let pointers: Vec<(usize, u64)> = (params.params.iter().zip(&args).enumerate())
            .filter(|&(_, (param, &arg))| param.value_type == types::I64 && arg >> 32 != 0)
            .map(|(position, (_, &arg))| (position, arg as u64))
            .filter(|&(_, pointer)| !is_forged(pointer))
            .collect();
        let kept: Vec<u64> = (pointers.iter())
            .filter(|(position, _)| !promises.any(|p| p.does_not_keep.contains(position)))
            .map(|&(_, pointer)| pointer)
            .collect();
        let mut lent: Vec<Window> = (pointers.iter().map(|&(_, pointer)| Window::of(pointer)))
            .filter(|_| promises.may_touch_arguments())
            .collect();
        if promises.any(|p| p.returns_twice) {
            self.own_slots().into_iter().for_each(|window| self.keep(window));
        }
        let collects = may_collect && has_collector;
        let mut reach = if promises.may_touch_anything() {
            lent.extend(self.mapped_slots().into_iter().filter(|_| may_collect));
            self.sight(lent.clone())
        } else {
            Scope { heap: false, objects: lent.clone() }
        };

        if promises.any(|p| p.pure || p.only_reads) && !collects {
            // A pure callee gives the same answer after the slot has become known.
            let known = if promises.any(|p| p.pure) { &[][..] } else { &self.kept };
            let loans = self.loans(&pointers, promises, known);
            reach.objects.retain(|&window| loans.iter().all(|loan| loan.window(&args) != window));
            self.memory
                .garbage(&reach)
                .into_iter()
                .try_for_each(|address| self.refuse_garbage(address, 1))?;
            let key = loans::without(&loans, &args)
                .iter()
                .fold(mix(callee, self.memory.digest(&reach)), |key, &arg| {
                    mix(mix(key, arg as u64), (arg >> 64) as u64)
                });
            return self.consult(call, (key, loans), &args, promises, &kept);
        }

        let unconfined = Promises::default();
        let mut writer = promises;
        if collects {
            reach.objects.extend(self.sight(self.mapped_slots()).objects);
            (reach.heap, writer) = (true, &unconfined);
        }
        let mut seen = Scope { heap: reach.heap, objects: reach.objects.clone() };
        if !promises.any(|p| p.always_returns) {
            seen.objects.extend(self.sight(self.exclusive_objects().collect()).objects);
            seen.heap = true;
        }
        let acts = !promises.any(|p| p.pure || p.only_reads);
        if acts {
            kept.iter().for_each(|&pointer| self.keep(Window::of(pointer)));
        }
        let writable = if acts { reach } else { self.sight(self.mapped_slots()) };
        let mut loans = match self.past {
            None => self.loans(&pointers, promises, &self.sight(self.mapped_slots()).objects),
            Some(past) => past.events[self.event_count].1.loans.clone(),
        };
        self.check_loans(&loans, &args)?;
        seen.objects.retain(|&window| loans.iter().all(|loan| loan.window(&args) != window));
        let response =
            self.event(What::Call(callee), loans::without(&loans, &args), &seen, |machine| {
                let mut writes = machine.meddle(&writable, writer, &lent);
                loans.iter_mut().for_each(|loan| loan.take_writes(&args, &mut writes));
                Response { writes, loans, ..machine.answer(call, promises, &kept) }
            })?;
        self.return_loans(&response.loans, &args)?;
        if acts && promises.may_touch_anything() {
            // It may remember any pointer that it came across.
            let found = writable.objects.into_iter().filter(|window| !lent.contains(window));
            found.for_each(|window| self.keep(window));
            self.epoch += 1;
            self.note_writer();
        }
        Ok(response)
    }

    /// Answers a call without side effects, the same way whenever `key` and `loans` are the same.
    fn consult(
        &mut self,
        call: Inst,
        (key, loans): (u64, Vec<Loan>),
        args: &[u128],
        promises: &Promises<'_>,
        kept: &[u64],
    ) -> Step<Response> {
        // The key's digest took untouched bytes to be unchanged, so they have to stay that way.
        self.last_writer = None;
        let dfg = &self.frame().func.dfg;
        let returns = &dfg.signatures[dfg.call_signature(call).expect("a call")].returns;
        let key = returns.iter().fold(key, |key, ret| mix(key, ret.value_type.bits().into()));
        self.consulted.push((
            mix(key, loans.iter().fold(0, |hash, loan| mix(hash, loan.digest()))),
            self.event_count,
        ));
        let recorded = self.past.and_then(|past| past.answers.get(&key)).into_iter().flatten();
        let recorded = recorded.filter(|old| self.offers(&old.loans, args)).max_by_key(|old| {
            (old.loans == loans, old.loans.iter().map(Loan::size).sum::<usize>())
        });
        let known = recorded
            .or_else(|| self.answers.get(&key)?.iter().find(|old| old.loans == loans))
            .cloned();
        // A replay takes garbage for bytes like any other, and could not tell the two answers apart.
        if known.is_none() && self.memory.has_garbage && self.answers.contains_key(&key) {
            return Err(Stop::Undefined("a copy of bytes that were never written is read"));
        }
        let mut response = known.unwrap_or_else(|| {
            let response = Response { loans, ..self.answer(call, promises, kept) };
            self.answers.entry(key).or_default().push(response.clone());
            response
        });
        response.throws.take_if(|_| promises.any(|p| p.always_returns));
        Ok(response)
    }

    /// Invents a callee's results, or its exception.
    fn answer(&mut self, call: Inst, promises: &Promises<'_>, kept: &[u64]) -> Response {
        let dfg = &self.frame().func.dfg;
        let returns = &dfg.signatures[dfg.call_signature(call).expect("a call")].returns;
        let results = (returns.iter().enumerate())
            .map(|(position, ret)| {
                let hint = dfg.inst_results(call).get(position).map_or(&NO_HINT, |&v| self.hint(v));
                self.invent_from(ret.value_type, hint, kept)
            })
            .collect();
        let chance = if self.is_in_try_call() { 35 } else { self.temper.faults / 2 };
        let throws = !promises.any(|p| p.always_returns) && self.rng.percent(chance);
        Response {
            results,
            throws: throws.then(|| self.rng.below(3) as u32),
            ..Response::default()
        }
    }

    /// Chooses what to rewrite: some recent accesses, and the fields of the slots that are `lent`.
    fn meddle(
        &mut self,
        scope: &Scope,
        promises: &Promises<'_>,
        lent: &[Window],
    ) -> Vec<(u64, u8)> {
        let mut targets: Vec<(u64, Type, &Hint, u64)> = Vec::new();
        for (depth, slot) in lent.iter().filter_map(|&window| self.live_slot(window)) {
            let hints = &self.subject.notes[self.frames[depth].index].hints;
            let size = self.frames[depth].slot_size(slot).unwrap_or(0);
            for field in hints.fields(slot) {
                let address = self.slot_base(depth, slot) + u64::from(field.offset);
                let is_blank = !self.memory.peek(address).known;
                if field.offset.saturating_add(field.ty.bytes()) <= size && field.ty.bytes() <= 16 {
                    let chance = if is_blank { 90 } else { self.temper.meddles };
                    targets.push((address, field.ty, hints.of(field.value), chance));
                }
            }
        }
        targets.extend(self.recent.iter().map(|&(a, ty, hint)| (a, ty, hint, self.temper.meddles)));

        let known = self.kept.iter().filter(|_| promises.may_touch_anything());
        let known = known.filter_map(|&window| self.live_slot(window));
        let known: Vec<u64> = known.map(|(depth, slot)| self.slot_base(depth, slot)).collect();
        let mut writes = Vec::new();
        for (address, ty, hint, chance) in targets {
            let addresses = span(address, ty.bytes().into());
            if self.rng.percent(chance)
                && addresses.clone().all(|a| self.may_write(a, scope, promises))
            {
                writes.extend(addresses.zip(self.invent_from(ty, hint, &known).to_le_bytes()));
            }
        }
        writes
    }

    fn may_write(&self, address: u64, scope: &Scope, promises: &Promises<'_>) -> bool {
        let (cell, window) = (self.memory.peek(address), Window::of(address));
        let in_region = self.region_at(address).is_some_and(|id| promises.may_touch_region(id))
            && !window.is_exclusive()
            && (!window.is_slot() || self.kept.contains(&window));
        let exists = !window.is_slot() || self.live_slot(window).is_some();
        exists
            && !cell.promise.frozen
            && self.constant(address).is_none()
            && (in_region || scope.contains(address))
    }
}
