//! Overlap, against the bytes that two accesses touch for every 8-bit index.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{Function, InstBuilder, Value};
use memssa_alias::{Addresses, Alias, Class, Escapes, Oracle, Raw, Symbols};
use memssa_ir::{Body, Environment, Size, Target};

/// `pointer + scale * extend((index & mask) + bias) + offset`, for `size` bytes.
#[derive(Clone, Copy, Debug)]
struct Access {
    mask: u8,
    bias: u8,
    signed: bool,
    scale: i64,
    offset: i64,
    size: i64,
}

impl Access {
    fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for (mask, bias) in [(0xff, 0), (0xff, 1), (0xff, 0x81), (3, 0), (3, 0x7e), (3, 0xfe)] {
            for (signed, scale) in
                [(false, 0), (false, 1), (false, 8), (false, 12), (true, 8), (true, -4)]
            {
                for (offset, size) in
                    [(0, 1), (0, 4), (0, 8), (3, 2), (4, 4), (-4, 8), (32, 4), (2048, 8)]
                {
                    all.push(Self { mask, bias, signed, scale, offset, size });
                }
            }
        }
        all
    }

    fn start(self, index: u8) -> i64 {
        let narrow = (index & self.mask).wrapping_add(self.bias);
        self.scale * if self.signed { i64::from(narrow as i8) } else { narrow.into() } + self.offset
    }

    fn address(self, at: &mut FuncCursor<'_>, pointer: Value, masked: Value) -> Value {
        let bias = at.ins().iconst(I8, i64::from(self.bias));
        let narrow = at.ins().iadd(masked, bias);
        let wide =
            if self.signed { at.ins().sextend(I64, narrow) } else { at.ins().uextend(I64, narrow) };
        let [scale, offset] = [self.scale, self.offset].map(|bits| at.ins().iconst(I64, bits));
        let scaled = at.ins().imul(wide, scale);
        let sum = at.ins().iadd(pointer, scaled);
        at.ins().iadd(sum, offset)
    }
}

#[test]
fn every_answer_holds_for_every_index() {
    let (accesses, mut func) = (Access::all(), Function::new());
    let block = func.dfg.make_block();
    let [pointer, index] = [I64, I8].map(|ty| func.dfg.append_block_param(block, ty));
    let mut at = FuncCursor::new(&mut func);
    at.insert_block(block);
    let three = at.ins().iconst(I8, 3);
    let masked = at.ins().band(index, three);
    let address =
        |a: &Access| a.address(&mut at, pointer, if a.mask == 3 { masked } else { index });
    let values: Vec<_> = accesses.iter().map(address).collect();
    at.ins().return_(&[]);

    let (module, function) = (&Default::default(), &Default::default());
    let env = Environment { target: Target::default(), module, function, distinct_symbols: true };
    let (mut body, mut addresses) = (Body::default(), Addresses::default());
    body.read(&func, &env);
    addresses.clear();
    let (escapes, symbols) = (&Escapes::default(), &Symbols::default());
    let (oracle, raw) = (Oracle { func: &func, body: &body, escapes, symbols }, Raw(&body));
    let locate = |(access, value): (Access, Value)| {
        let address = addresses.of(oracle, &raw, raw.term(value));
        (access, addresses.locate(oracle, address, Size::of(access.size as u64), Class::Untagged))
    };
    let located: Vec<_> = accesses.into_iter().zip(values).map(locate).collect();

    let (mut apart, mut overlapping) = (0, 0);
    for ((a, here), (b, there)) in located.iter().flat_map(|a| located.iter().map(move |b| (a, b)))
    {
        let answer = addresses.alias(oracle, here, there);
        apart += usize::from(answer == Alias::No && here.base != there.base);
        overlapping += usize::from(answer.distance().is_some());
        for index in 0..=u8::MAX {
            let distance = b.start(index) - a.start(index);
            let meets = -b.size < distance && distance < a.size;
            let holds = match answer {
                Alias::No => !meets,
                Alias::Must => distance == 0 && a.size == b.size,
                Alias::Overlap(claimed) => meets && distance == claimed.into(),
                Alias::May => true,
            };
            assert!(holds, "{answer:?} for {a:?} and {b:?} at {index}");
        }
    }
    assert!(apart > 1000 && overlapping > 1000, "{apart} apart and {overlapping} overlapping");
}
