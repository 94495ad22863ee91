//! Shapes with one block and many places.

use super::{Body, P, Q, X, field, scatter};

/// Stores and reloads through two pointers that may alias, so that half of the loads must stay.
pub fn one_block(body: &mut Body, repeats: usize) {
    for index in 0..repeats {
        body.write_sum(field(P, index % 16));
        body.write_sum(field(P, index % 16 + 16));
        body.read(field(P, index % 16));
        body.read(field(Q, index % 16));
    }
}

/// Writes every field of one object, then reads them all.
pub fn fields(body: &mut Body, count: usize) {
    for index in 0..count {
        let constant = body.value(format!("iconst.i64 {index}"));
        body.inst(format!("store {constant}, {}", field(P, index)));
    }
    (0..count).for_each(|index| body.read(field(P, index)));
}

/// Writes every slot, then reads them all. Every other one escapes.
pub fn slots(body: &mut Body, pairs: usize) {
    let slots: Vec<_> = (0..2 * pairs).map(|index| body.slot(index, 8)).collect();
    for (index, slot) in slots.iter().enumerate().step_by(2) {
        body.inst(format!("store {slot}, {}", field(P, index)));
    }
    slots.iter().for_each(|slot| body.write_sum(slot));
    slots.iter().for_each(|slot| body.read(slot));
}

/// Writes through an unknown pointer in each region, then reads them all.
pub fn regions(body: &mut Body, count: usize) {
    let mut address = P.to_owned();
    let mut addresses = Vec::new();
    for index in 0..count {
        body.declare(format!("region{index} = {index} \"r{index}\""));
        address = body.value(format!("imul {address}, {X}")).to_string();
        body.inst(format!("store region{index} {X}, {address}"));
        addresses.push(format!("region{index} {address}"));
    }
    addresses.iter().for_each(|address| body.read(address));
}

/// Each slot holds the address of the one before, and the chain is then followed.
pub fn slot_chain(body: &mut Body, count: usize) {
    let mut held = X.to_owned();
    for index in 0..count {
        let slot = body.slot(index, 8);
        body.inst(format!("store {held}, {slot}"));
        held = slot.to_string();
    }
    for _ in 0..count {
        held = body.value(format!("load.i64 {held}")).to_string();
    }
    body.sum = held;
}

/// Each slot is a copy of the one before, and has one word read.
pub fn copy_chain(body: &mut Body, count: usize) {
    const WORDS: usize = 32;
    body.declare("sig0 = (i64, i64, i64) -> i64 system_v");
    body.declare("fn0 = %Memcpy sig0");
    let size = body.value(format!("iconst.i64 {}", 8 * WORDS));
    let mut source = P.to_owned();
    for index in 0..count {
        let slot = body.slot(index, 8 * WORDS);
        body.value(format!("call fn0({slot}, {source}, {size})"));
        body.read(field(slot, 0));
        source = slot.to_string();
    }
    body.read(field(source, WORDS - 1));
}

/// A struct of 16 words moves from slot to slot, and is read from the last.
pub fn move_chain(body: &mut Body, moves: usize) {
    const WORDS: usize = 16;
    body.declare("sig0 = (i64, i64, i64) -> i64 system_v");
    body.declare("fn0 = %Memcpy sig0");
    let size = body.value(format!("iconst.i64 {}", 8 * WORDS));
    let mut source = body.slot(0, 8 * WORDS);
    for word in 0..WORDS {
        let value = body.value(format!("load.i64 {}", field(P, word)));
        body.inst(format!("store notrap {value}, {}", field(source, word)));
    }
    for index in 1..=moves {
        let slot = body.slot(index, 8 * WORDS);
        body.value(format!("call fn0({slot}, {source}, {size})"));
        source = slot;
    }
    (0..WORDS).for_each(|word| body.read(format!("notrap {}", field(source, word))));
}

/// Words are stored and loaded at every byte offset of one slot, so each load spans several stores.
pub fn overlapping_fields(body: &mut Body, count: usize) {
    body.declare(format!("ss0 = explicit_slot {}, align = 8", count + 16));
    for offset in 0..count {
        let address = body.value(format!("stack_addr.i64 ss0+{offset}"));
        body.inst(format!("store.i64 notrap {}, {address}", body.sum));
        let address = body.value(format!("stack_addr.i64 ss0+{}", scatter(offset) % count));
        body.read(format!("notrap {address}"));
    }
}
