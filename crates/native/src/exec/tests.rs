//! Every test runs on each architecture that this machine can run.

use super::*;
use cranelift_codegen::data_value::DataValue::{self, F64, I32, I64};
use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::isa;

struct Loaded {
    program: Program,
    entry: Entry,
}

impl Loaded {
    fn call_with(
        &mut self,
        args: &[DataValue],
        mut host: impl FnMut(HostCall) -> Reply,
    ) -> Outcome {
        self.program.call(self.entry, args, Duration::from_millis(200), &mut host).unwrap()
    }

    fn call(&mut self, args: &[DataValue]) -> Outcome {
        self.call_with(args, |_| Reply::Return(vec![]))
    }
}

/// Loads `text` for each architecture, ready to call its last function.
fn load(text: &str) -> impl Iterator<Item = Loaded> {
    let functions = cranelift_reader::parse_functions(text).unwrap();
    ["x86_64", "aarch64"].into_iter().filter_map(move |name| {
        let isa =
            isa::lookup_by_name(name).unwrap().finish(Flags::new(settings::builder())).unwrap();
        availability(&*isa).inspect_err(|reason| eprintln!("skipped {name}: {reason}")).ok()?;
        let mut linker = Linker::new(&*isa).unwrap();
        let entry = linker.add(&*isa, &functions).unwrap().pop().unwrap();
        Some(Loaded { program: linker.load().unwrap(), entry })
    })
}

#[test]
fn a_call_can_return_trap_crash_or_hang_and_the_next_still_runs() {
    let text = "
        function %f(i32, i64) -> i32 {
            fn0 = colocated %f(i32, i64) -> i32
            fn1 = %tick()
        block0(v0: i32, v1: i64):
            br_table v0, block1, [block2, block3, block4, block5, block6, block7]
        block1:
            return v0
        block2:
            v2 = udiv v0, v0
            return v2
        block3:
            v3 = load.i32 user7 v1
            return v3
        block4:
            v4 = load.i32 notrap v1
            return v4
        block5:
            jump block5
        block6:
            v6 = call fn0(v0, v1)
            return v6
        block7:
            call fn1()
            jump block7
        }";
    for mut loaded in load(text) {
        let unmapped = I64(loaded.program.memory().heap().end as i64);
        let expected = [
            Outcome::Trapped(TrapCode::INTEGER_DIVISION_BY_ZERO),
            Outcome::Trapped(TrapCode::unwrap_user(7)),
            Outcome::Crashed("SIGSEGV"),
            Outcome::TimedOut,
            Outcome::Crashed("SIGSEGV"),
            Outcome::TimedOut,
            Outcome::Returned(vec![I32(6)]),
        ];
        for (case, expected) in (0..).zip(expected) {
            assert_eq!(loaded.call(&[I32(case), unmapped.clone()]), expected, "case {case}");
        }
    }
}

#[test]
fn the_host_sees_arguments_symbols_and_the_stack_maps_of_every_frame() {
    let text = "
        function %inner() -> i64 {
            gv0 = symbol colocated %data+8
            fn0 = %collect(i64, f64) -> i64
        block0:
            v0 = symbol_value.i64 gv0
            v1 = f64const 0x1.8p0
            v2 = call fn0(v0, v1)
            v3 = load.i64 v0
            v4 = iadd v2, v3
            return v4
        }
        function %outer(i64) -> i64, i64 {
            ss0 = explicit_slot 32, align = 8
            fn0 = %inner() -> i64
        block0(v0: i64):
            v1 = stack_addr.i64 ss0+16
            store v0, v1
            v2 = call fn0(), stack_map=[i64 @ ss0+16]
            v3 = load.i64 v1
            return v2, v3
        }";
    for mut loaded in load(text) {
        let data = loaded.program.symbols()["%data"] + 8;
        let outcome = loaded.call_with(&[I64(5)], |call| {
            assert_eq!(call.name, "%collect");
            assert_eq!(call.arguments, [I64(data as i64), F64(1.5.into())]);
            let &[(_, root)] = call.roots else { panic!("roots: {:?}", call.roots) };
            assert_eq!(call.memory.word(root), Some(5));
            call.memory.write(root, &[6]).unwrap();
            call.memory.write(data, &[30]).unwrap();
            Reply::Return(vec![I64(100)])
        });
        assert_eq!(outcome, Outcome::Returned(vec![I64(130), I64(6)]));
    }
}

#[test]
fn an_exception_restores_the_registers_that_inner_frames_saved() {
    let text = "
        function %inner(i64, f64) -> i64, f64 system_v {
            fn0 = %throw() system_v
        block0(v0: i64, v1: f64):
            v2 = imul v0, v0
            v3 = fmul v1, v1
            call fn0()
            return v2, v3
        }
        function %outer(i64, f64) -> i64, f64, i64 system_v {
            sig0 = (i64, f64) -> i64, f64 system_v
            fn0 = %inner sig0
        block0(v0: i64, v1: f64):
            try_call fn0(v0, v1), sig0, block1(ret0), [tag3: block2(exn0, exn1)]
        block1(v2: i64):
            return v0, v1, v2
        block2(v4: i64, v5: i64):
            v6 = isub v4, v5
            return v0, v1, v6
        }";
    for mut loaded in load(text) {
        let (args, payload) = ([I64(9), F64(2.5.into())], [11, 12]);
        let returned = |last| Outcome::Returned([&args[..], &[I64(last)]].concat());
        assert_eq!(loaded.call(&args), returned(81));
        assert_eq!(loaded.call_with(&args, |_| Reply::Throw { tag: 3, payload }), returned(-1));
        let uncaught = loaded.call_with(&args, |_| Reply::Throw { tag: 4, payload });
        assert_eq!(uncaught, Outcome::Threw { tag: 4, payload });
        assert_eq!(loaded.call_with(&args, |_| Reply::Stop), Outcome::Stopped);
    }
}

#[test]
fn the_memory_libcalls_fill_move_and_compare() {
    let text = "
        function %f(i64, i64, i64) -> i32 system_v {
            fn0 = %Memmove(i64, i64, i64) -> i64 system_v
            fn1 = %Memset(i64, i32, i64) system_v
            fn2 = %Memcmp(i64, i64, i64) -> i32 system_v
        block0(v0: i64, v1: i64, v2: i64):
            v3 = call fn0(v0, v1, v2)
            v4 = iconst.i32 0x109
            v5 = iconst.i64 1
            call fn1(v3, v4, v5)
            v6 = call fn2(v0, v1, v2)
            return v6
        }";
    for mut loaded in load(text) {
        let heap = loaded.program.memory().heap().start;
        for (to, from, expected) in [(1, 0, [1, 9, 2, 3, 5]), (0, 1, [9, 3, 4, 4, 5])] {
            loaded.program.memory().write(heap, &[1, 2, 3, 4, 5]).unwrap();
            let outcome = loaded.call(&[I64(heap as i64 + to), I64(heap as i64 + from), I64(3)]);
            assert_eq!(loaded.program.memory().bytes(heap, 5).unwrap(), expected);
            assert_eq!(
                outcome,
                Outcome::Returned(vec![I32(9 - i32::from(expected[from as usize]))])
            );
        }
    }
}
