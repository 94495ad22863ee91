//! Each rule of `gvn` fires and nearly does, and the interpreter finds the result unchanged: on every
//! input at 8 bits, and on edge values at the other widths.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{Function, InstructionData, Type, Value};
use cranelift_interpreter::environment::{FuncIndex, FunctionStore};
use cranelift_interpreter::interpreter::{Interpreter, InterpreterState};
use cranelift_interpreter::step::ControlFlow;
use memssa::{FunctionFacts, Optimizer, Options};
use memssa_clif::Target;
use memssa_ir::{mask, signed};

const ALL: &[Type] = &[I8, I16, I32, I64];

/// The types of `x` and `y`, an expression in prefix form, what it becomes, and one that stays.
#[rustfmt::skip]
const RULES: &[(&[Type], &str, &str, &str)] = &[
    (ALL, "iadd x 0", "x", "iadd x 1"),
    (ALL, "ishl x 64", "x", "ishl x 1"),
    (ALL, "imul x 1", "x", "imul x 3"),
    (ALL, "imul x 0", "0", "imul x 5"),
    (ALL, "isub x 3", "iadd x -3", "isub 3 x"),
    (ALL, "iadd iadd x 3 4", "iadd x 7", "iadd bxor x 3 4"),
    (ALL, "imul x 8", "ishl x 3", "imul x -8"),
    (&[I8], "imul x -128", "ishl x 7", "imul x 127"),
    (ALL, "imul x -1", "ineg x", "imul x -3"),
    (ALL, "imul imul x 3 5", "imul x 15", "imul iadd x 3 5"),
    (ALL, "imul ishl x 2 5", "imul x 20", "imul ushr x 2 5"),
    (ALL, "imul ineg x 5", "imul x -5", "imul bnot x 5"),
    (ALL, "band band x 3 12", "0", "band bor x 3 12"),
    (ALL, "band band x 3 7", "band x 3", "band bor x 3 7"),
    (ALL, "band band x 6 3", "band x 2", "band bxor x 6 3"),
    (&[I64], "band x 4294967295", "uextend.i64 ireduce.i32 x", "band x 2147483647"),
    (ALL, "bor bor x 6 3", "bor x 7", "bor band x 6 3"),
    (ALL, "bxor bxor x 6 3", "bxor x 5", "bxor bor x 6 3"),
    (ALL, "bxor x -1", "bnot x", "bxor x -2"),
    (ALL, "bxor slt x y 1", "sge x y", "bxor slt x y 2"),
    (ALL, "ishl ishl x 2 3", "ishl x 5", "ishl ushr x 2 3"),
    (&[I8], "ishl ishl x 3 4", "ishl x 7", "ishl ishl x 4 4"),
    (ALL, "ishl imul x 3 2", "imul x 12", "ishl iadd x 3 2"),
    (ALL, "ishl sshr x 3 3", "band x -8", "ishl sshr x 3 2"),
    (ALL, "ushr band x 7 3", "0", "ushr band x 15 3"),
    (ALL, "ushr ushr x 2 3", "ushr x 5", "ushr sshr x 2 3"),
    (&[I8], "ushr ishl x 3 3", "band x 31", "ushr ishl x 3 2"),
    (ALL, "sshr band x 127 2", "ushr band x 127 2", "sshr band x -2 2"),
    (ALL, "sshr sshr x 2 3", "sshr x 5", "sshr ishl x 2 3"),
    (&[I8], "sshr sshr x 5 6", "sshr x 7", "sshr ishl x 5 5"),
    (&[I32], "sshr ishl x 24 24", "sextend.i32 ireduce.i8 x", "sshr ishl x 23 23"),
    (&[I64], "sshr ishl x 32 32", "sextend.i64 ireduce.i32 x", "sshr ishl x 32 31"),
    (ALL, "sdiv band x 127 4", "ushr band x 127 2", "sdiv x -1"),
    (ALL, "srem band x 127 4", "band x 3", "srem x 0"),

    (ALL, "isub x x", "0", "isub x y"),
    (ALL, "umin x x", "x", "umin x y"),
    (ALL, "isub 0 x", "ineg x", "isub 1 x"),
    (ALL, "isub iadd x y x", "y", "isub x iadd x y"),
    (ALL, "isub iadd x y y", "x", "isub bxor x y y"),
    (ALL, "isub iadd x 5 x", "5", "isub iadd x 5 y"),
    (ALL, "isub x ineg y", "iadd x y", "isub ineg x y"),
    (ALL, "iadd x ineg y", "isub x y", "iadd x bnot y"),
    (ALL, "iadd ineg x bnot y", "isub bnot y x", "iadd bnot x bnot y"),
    (&[I8], "bor ishl x 3 ushr x 5", "rotl x 3", "bor ishl x 3 ushr x 4"),
    (&[I32], "bor ushr x 25 ishl x 7", "rotl x 7", "bor ushr x 25 ishl y 7"),
    (&[I64], "bor ishl x 31 ushr x 33", "rotl x 31", "bor ishl x 31 sshr x 33"),
    (&[I8, I16, I32], "ishl x sextend.i64 y", "ishl x y", "ishl x bnot y"),
    (ALL, "ushr x band y 63", "ushr x y", "ushr x band y 3"),

    (&[I8, I16, I32], "sextend.i64 band x 127", "uextend.i64 band x 127", "sextend.i64 band x -2"),
    (&[I32], "uextend.i32 ireduce.i8 ushr x 24", "ushr x 24", "uextend.i32 ireduce.i8 ushr x 23"),
    (&[I32], "ireduce.i32 iadd uextend.i64 x 20", "iadd x 20", "ireduce.i32 ushr sextend.i64 x 20"),
    (&[I32], "ireduce.i32 imul uextend.i64 x sextend.i64 y", "imul x y", "ireduce.i32 umulhi uextend.i64 x sextend.i64 y"),
    (ALL, "ineg isub x y", "isub y x", "ineg iadd x y"),

    (ALL, "ult band x 7 8", "1", "ult band x 7 7"),
    (ALL, "eq band x 7 8", "0", "eq band x 7 7"),
    (ALL, "uge x 0", "1", "sge x 0"),
    (ALL, "ugt x 0", "ne x 0", "sgt x 0"),
    (ALL, "ult x 1", "eq x 0", "slt x 1"),
    (ALL, "slt ushr x 1 9", "ult ushr x 1 9", "slt sshr x 1 9"),
    (&[I8, I32], "ugt uextend.i64 x 9", "ugt x 9", "sgt uextend.i64 x -9"),
    (&[I8, I32], "ult sextend.i64 x -9", "ult x -9", "ult sextend.i64 x 4294967287"),
    (ALL, "eq bxor x y 0", "eq x y", "sgt bxor x y 0"),
    (&[I8, I32], "slt uextend.i64 x uextend.i64 y", "ult x y", "slt uextend.i64 x sextend.i64 y"),
    (&[I8, I32], "ugt sextend.i64 x sextend.i64 y", "ugt x y", "ugt sextend.i64 x uextend.i64 y"),
];

/// Writes an expression as instructions.
struct Writer<'a> {
    words: std::str::Split<'a, char>,
    lines: Vec<String>,
    ty: Type,
}

impl Writer<'_> {
    /// Gives the next value and its type. A constant takes the type `beside` it.
    fn value(&mut self, beside: Type) -> (String, Type) {
        let word = self.words.next().unwrap();
        let (text, ty) = match (word, word.split_once(".i")) {
            ("x", _) => return ("v0".into(), self.ty),
            ("y", _) => return ("v1".into(), self.ty),
            _ if let Ok(bits) = word.parse::<i64>() => {
                (format!("iconst.{beside} {}", signed(bits as u64, beside)), beside)
            }
            (_, Some((_, bits))) => (
                format!("{word} {}", self.value(self.ty).0),
                Type::int(bits.parse().unwrap()).unwrap(),
            ),
            ("ineg" | "bnot", _) => {
                let (x, ty) = self.value(self.ty);
                (format!("{word} {x}"), ty)
            }
            _ => {
                let (x, ty) = self.value(self.ty);
                let (y, _) = self.value(ty);
                match word.parse::<cranelift_codegen::ir::condcodes::IntCC>() {
                    Ok(_) => (format!("icmp {word} {x}, {y}"), I8),
                    Err(()) => (format!("{word} {x}, {y}"), ty),
                }
            }
        };
        let name = format!("v{}", self.lines.len() + 2);
        self.lines.push(format!("{name} = {text}\n"));
        (name, ty)
    }
}

fn function(expression: &str, ty: Type) -> Function {
    let mut writer = Writer { words: expression.split(' '), lines: Vec::new(), ty };
    let (result, returns) = writer.value(ty);
    let head = format!("function %f({ty}, {ty}) -> {returns} {{\nblock0(v0: {ty}, v1: {ty}):\n");
    let text = format!("{head}{}return {result}\n}}", writer.lines.concat());
    cranelift_reader::parse_functions(&text).unwrap().remove(0)
}

fn spell(func: &Function, value: Value) -> String {
    let (dfg, value) = (&func.dfg, func.dfg.resolve_aliases(value));
    let Some(inst) = dfg.value_def(value).inst() else {
        return ["x", "y"][value.as_u32() as usize].into();
    };
    let (ty, operands) = (dfg.value_type(value), dfg.inst_args(inst));
    let name = match dfg.insts[inst] {
        InstructionData::UnaryImm { imm, .. } => signed(imm.bits() as u64, ty).to_string(),
        InstructionData::IntCompare { cond, .. } => cond.to_string(),
        InstructionData::Unary { opcode, arg } if dfg.value_type(arg) != ty => {
            format!("{opcode}.{ty}")
        }
        other => other.opcode().to_string(),
    };
    operands.iter().fold(name, |text, &operand| format!("{text} {}", spell(func, operand)))
}

fn edge_values(ty: Type) -> Vec<u64> {
    if ty == I8 {
        return (0..256).collect();
    }
    let powers = [0, 1, 3, 7, 8, 15, 16, 31, 32, 62, 63].map(|shift| 1u64 << shift);
    let near = powers.into_iter().flat_map(|power| [power - 1, power, power + 1]);
    let others = [6, 10, 14, 100, 641, 1_000_000_007, 0x5555_5555_5555_5555, 0x1234_5678_9abc_def0];
    let mut all: Vec<_> = near
        .chain(others)
        .flat_map(|bits| [bits, bits.wrapping_neg()])
        .map(|bits| bits & mask(ty))
        .collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// Optimises `expression`, compares the two forms on these values of `x`, and spells the result.
fn simplified(expression: &str, ty: Type, xs: &[u64]) -> String {
    let (before, isa) =
        (function(expression, ty), "x86_64".parse::<Target>().unwrap().isa().unwrap());
    let mut after = before.clone();
    let options = Options::default().with_passes("gvn".parse().unwrap()).with_self_checks(true);
    Optimizer::new(options).run_function(&mut after, &*isa, &FunctionFacts::default()).unwrap();
    after.dfg.resolve_all_aliases();

    let ys = if expression.contains('y') && after != before { edge_values(ty) } else { vec![0] };
    let [old, new] = [&before, &after].map(|func| {
        let start = || {
            Interpreter::new(
                InterpreterState::default().with_function_store(FunctionStore::from(func)),
            )
        };
        let mut interpreter = start();
        let run = |arguments: [u64; 2]| {
            let arguments =
                arguments.map(|bits| DataValue::from_integer(signed(bits, ty).into(), ty).unwrap());
            match interpreter.call_by_index(FuncIndex::from_u32(0), &arguments).unwrap() {
                ControlFlow::Return(results) => Some(results[0].clone()),
                _ => None,
            }
        };
        xs.iter().flat_map(|&x| ys.iter().map(move |&y| [x, y])).map(run).collect::<Vec<_>>()
    });
    let differs = old.iter().zip(&new).position(|(old, new)| old != new);
    assert_eq!(
        differs.map(|at| (xs[at / ys.len()], ys[at % ys.len()])),
        None,
        "{expression} at {ty}:\n{after}"
    );
    let last = after.layout.last_inst(after.layout.entry_block().unwrap()).unwrap();
    spell(&after, after.dfg.inst_args(last)[0])
}

#[test]
fn each_rule_fires_and_nearly_does() {
    for &(types, fires, becomes, stays) in RULES {
        for &ty in types {
            assert_eq!(simplified(fires, ty, &edge_values(ty)), becomes, "{fires} at {ty}");
            assert_eq!(simplified(stays, ty, &edge_values(ty)), stays, "at {ty}");
        }
    }
}

#[test]
fn no_division_by_a_constant_is_left_unless_it_can_trap() {
    for (&ty, opcode) in
        ALL.iter().flat_map(|ty| ["udiv", "urem", "sdiv", "srem"].map(|op| (ty, op)))
    {
        for divisor in edge_values(ty) {
            // A reciprocal goes wrong first at the last multiples of the divisor.
            let limits =
                [mask(ty), mask(ty) / 2].map(|most| most - most.checked_rem(divisor).unwrap_or(0));
            let near = limits
                .into_iter()
                .flat_map(|x| [x, x.wrapping_sub(1), x.wrapping_neg(), 1u64.wrapping_sub(x)]);
            let mut xs: Vec<_> = edge_values(ty).into_iter().chain(near).collect();
            let by = signed(divisor, ty);
            // The interpreter takes this remainder to overflow. In compiled code it is zero.
            xs.retain(|&x| (opcode, by) != ("srem", -1) || x & mask(ty) != mask(ty) / 2 + 1);
            let is_left = simplified(&format!("{opcode} x {by}"), ty, &xs).contains(opcode);
            assert_eq!(is_left, by == 0 || (opcode, by) == ("sdiv", -1), "{opcode}.{ty} by {by}");
        }
    }
}
