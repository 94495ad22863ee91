//! Shapes with awkward flow graphs. Most store word 0 of an object first, and read it throughout.

use super::{Body, N, P, X, field};
use std::fmt::Display;

/// Reads word 0 and writes another.
fn step(body: &mut Body, index: usize) {
    body.read(P);
    body.write_sum(field(P, index + 1));
}

/// Blocks that each jump to the next.
pub fn block_chain(body: &mut Body, count: usize) {
    body.write_sum(P);
    for index in 0..count {
        let next = body.block();
        body.jump(next);
        body.enter(next);
        step(body, index);
    }
}

/// Blocks that each go on or leave for one exit, which so has as many predecessors.
pub fn dominator_chain(body: &mut Body, count: usize) {
    body.write_sum(P);
    let exit = body.block();
    for index in 0..count {
        let next = body.block();
        body.branch(next, body.to(exit));
        body.enter(next);
        step(body, index);
    }
    body.jump(body.to(exit));
    body.join(exit);
    body.read(P);
}

/// Writes `place` in one arm of a branch, and does nothing in the other.
fn diamond(body: &mut Body, place: &str) {
    let [left, right, join] = [(); 3].map(|()| body.block());
    body.branch(left, right);
    body.enter(left);
    body.write_sum(place);
    body.jump(join);
    body.enter(right);
    body.jump(join);
    body.enter(join);
}

/// Diamonds that each write a field of their own.
pub fn diamonds(body: &mut Body, count: usize) {
    body.write_sum(P);
    for index in 0..count {
        diamond(body, &field(P, index + 1));
        body.read(P);
    }
}

/// Diamonds that each write a slot of their own. Every slot is live across all of them.
pub fn slot_diamonds(body: &mut Body, count: usize) {
    let slots: Vec<_> = (0..count).map(|index| body.slot(index, 8).to_string()).collect();
    slots.iter().for_each(|slot| body.write_sum(slot));
    body.read(P);
    slots.iter().for_each(|slot| diamond(body, slot));
    slots.iter().for_each(|slot| body.read(slot));
}

/// Diamonds that each test a field of their own, and add to the word at `place` in one arm.
fn sum_diamonds(body: &mut Body, count: usize, place: impl Display) {
    body.write_sum(&place);
    for index in 0..count {
        let [left, right, join] = [(); 3].map(|()| body.block());
        let condition = body.value(format!("load.i64 {}", field(P, index + 1)));
        body.inst(format!("brif {condition}, {left}, {right}"));
        body.enter(left);
        body.sum = X.to_owned();
        body.read(&place);
        body.write_sum(&place);
        body.jump(join);
        body.enter(right);
        body.jump(join);
        body.enter(join);
    }
    body.sum = X.to_owned();
    body.read(place);
}

/// Diamonds that each add to one word, through a pointer.
pub fn word_diamonds(body: &mut Body, count: usize) {
    sum_diamonds(body, count, P);
}

/// Diamonds that each add to one word in a slot.
pub fn local_diamonds(body: &mut Body, count: usize) {
    let slot = body.slot(0, 8);
    sum_diamonds(body, count, slot);
}

/// An interpreter: one `br_table` in a loop, whose arms each write a field of their own.
pub fn switch(body: &mut Body, count: usize) {
    body.write_sum(P);
    let (header, exit) = (body.block(), body.block());
    let arms: Vec<_> = (0..count).map(|_| body.block()).collect();
    body.jump(body.to(header));
    body.join(header);
    let sum = body.sum.clone();
    let selector = body.value(format!("ireduce.i32 {sum}"));
    let table: Vec<_> = arms.iter().map(ToString::to_string).collect();
    body.inst(format!("br_table {selector}, {exit}, [{}]", table.join(", ")));
    for (index, arm) in arms.into_iter().enumerate() {
        body.enter(arm);
        step(body, index);
        body.jump(body.to(header));
        body.sum.clone_from(&sum);
    }
    body.enter(exit);
}

/// Loops one after another, each testing at the top and counting in a field of its own.
pub fn loops(body: &mut Body, count: usize) {
    body.write_sum(P);
    for index in 0..count {
        let [header, inside, exit] = [(); 3].map(|()| body.block());
        body.jump(body.to(header));
        body.join(header);
        let sum = body.sum.clone();
        body.branch(inside, exit);
        body.enter(inside);
        body.read(field(P, index + 1));
        step(body, index);
        body.jump(body.to(header));
        body.enter(exit);
        body.sum = sum;
    }
}

/// Loops one inside another.
pub fn loop_nest(body: &mut Body, depth: usize) {
    body.write_sum(P);
    let headers: Vec<_> = (0..depth).map(|_| body.block()).collect();
    for (index, &header) in headers.iter().enumerate() {
        body.jump(body.to(header));
        body.join(header);
        step(body, index);
    }
    for &header in headers.iter().rev() {
        let exit = body.block();
        body.read(P);
        body.branch(body.to(header), exit);
        body.enter(exit);
    }
}

/// An irreducible graph: each block goes to the next, or to one far away in either direction.
pub fn tangle(body: &mut Body, count: usize) {
    body.write_sum(P);
    let blocks: Vec<_> = (0..=count).map(|_| body.block()).collect();
    body.branch(body.to(blocks[0]), body.to(blocks[count / 2]));
    for index in 0..count {
        body.join(blocks[index]);
        step(body, index);
        let far = (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        body.branch(body.to(blocks[index + 1]), body.to(blocks[far as usize % count]));
    }
    body.join(blocks[count]);
}

/// A pointer that is handed from each block's parameter to the next block's, and back.
pub fn parameter_chain(body: &mut Body, count: usize) {
    body.write_sum(P);
    let blocks: Vec<_> = (0..=count).map(|_| body.block()).collect();
    body.jump(format!("{}({P})", blocks[0]));
    for (index, block) in blocks.iter().enumerate() {
        let pointer = body.fresh();
        body.enter_with(*block, pointer);
        body.read(pointer);
        if let Some(next) = blocks.get(index + 1) {
            let previous = blocks[index.saturating_sub(1)];
            body.branch(format!("{next}({pointer})"), format!("{previous}({pointer})"));
        }
    }
}

/// A loop whose parameters shift along by one each time round. They all start equal, and an
/// optimistic analysis learns of one more that differs in each pass.
pub fn parameter_ring(body: &mut Body, count: usize) {
    let (header, exit) = (body.block(), body.block());
    let pointers: Vec<_> = (0..count).map(|_| body.fresh().to_string()).collect();
    body.jump(format!("{header}({})", vec![P; count].join(", ")));
    body.code += &format!("{header}({}: i64):\n", pointers.join(": i64, "));
    for pointer in &pointers {
        body.read(pointer);
        body.read(pointer);
    }
    let last = body.value(format!("iadd {}, {X}", pointers[count - 1]));
    body.inst(format!("brif {N}, {header}({}, {last}), {exit}", pointers[1..].join(", ")));
    body.enter(exit);
}

/// One loop of diamonds, each after a trap on a condition that never changes.
pub fn checked_diamonds(body: &mut Body, count: usize) {
    let tests: Vec<_> =
        (0..count).map(|index| body.value(format!("load.i64 {}", field(P, index)))).collect();
    let [header, exit] = [(); 2].map(|()| body.block());
    body.jump(body.to(header));
    body.join(header);
    for test in tests {
        body.inst(format!("trapz.i64 {test}, user1"));
        let [arm, join] = [(); 2].map(|()| body.block());
        body.branch(arm, body.to(join));
        body.enter(arm);
        body.sum = body.value(format!("imul.i64 {0}, {0}", body.sum)).to_string();
        body.jump(body.to(join));
        body.join(join);
    }
    body.branch(body.to(header), exit);
    body.enter(exit);
}

/// A loop round one wide switch, of which a single arm updates some fields.
pub fn counting_switch(body: &mut Body, count: usize) {
    let [header, updates, latch, exit] = [(); 4].map(|()| body.block());
    body.jump(body.to(header));
    body.join(header);
    let (arms, sum): (Vec<_>, _) = ((0..count).map(|_| body.block()).collect(), body.sum.clone());
    let index = body.value(format!("ireduce.i32 {sum}"));
    let table = arms.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    body.inst(format!("br_table {index}, {updates}, [{table}]"));
    for (number, arm) in arms.into_iter().enumerate() {
        body.enter(arm);
        let value = body.value(format!("iconst.i64 {number}"));
        let next = body.value(format!("imul.i64 {sum}, {value}"));
        body.jump(format!("{latch}({next})"));
    }
    body.enter(updates);
    for place in (0..16).map(|index| field(P, index)) {
        body.read(format!("notrap {place}"));
        body.inst(format!("store.i64 notrap {}, {place}", body.sum));
    }
    body.jump(body.to(latch));
    body.join(latch);
    body.branch(body.to(header), exit);
    body.enter(exit);
}
