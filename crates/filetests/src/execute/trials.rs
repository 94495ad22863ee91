//! Calls every version of a function with the same generated arguments, and compares what happens:
//! how the call ends, the calls that it makes, and the memory at each of them and at the end.

use super::Executable;
use super::arguments::{Random, generate};
use super::callees::{Observation, View, World, describe};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Signature;
use memssa_native::{Memory, Outcome};
use std::time::Duration;

const TRIALS: u64 = 40;
/// Counts are small, so a call that takes this long is in an endless loop.
const ENDLESS: Duration = Duration::from_millis(100);
/// Waiting for such calls is slow, so the trials end after this many.
const MAX_ENDLESS: usize = 3;

struct Behaviour {
    arguments: String,
    outcome: Outcome,
    calls: Vec<Observation>,
    view: View,
}

/// Compares each later version of `function` with the first, on arguments that `words` describe.
/// An error comes with the index of the version at fault.
pub(crate) fn compare_on_arguments(
    executable: &mut Executable,
    function: usize,
    signature: &Signature,
    words: &str,
) -> Result<(), (usize, String)> {
    let words: Vec<_> = words.split_whitespace().collect();
    if words.len() != signature.params.len() {
        let cause =
            format!("`args` needs a word for each of {} parameters", signature.params.len());
        return Err((0, cause));
    }
    let mut endless = 0;
    for seed in 0..TRIALS {
        let versions = executable.versions.len();
        let mut run = |version| {
            behaviour(executable, (version, function), signature, &words, seed)
                .map_err(|cause| (version, cause))
        };
        let expected = run(0)?;
        let given = |cause: String| format!("given ({}), {cause}", expected.arguments);
        if let Outcome::Crashed(_) = expected.outcome {
            return Err((0, given(format!("it {}", expected.outcome))));
        }
        for version in 1..versions {
            if let Some(cause) = difference(&expected, &run(version)?) {
                return Err((version, given(cause)));
            }
        }
        endless += usize::from(expected.outcome == Outcome::TimedOut);
        if endless == MAX_ENDLESS {
            break;
        }
    }
    Ok(())
}

fn behaviour(
    executable: &mut Executable,
    which: (usize, usize),
    signature: &Signature,
    words: &[&str],
    seed: u64,
) -> Result<Behaviour, String> {
    let (program, mut random) = (&mut executable.program, Random(seed));
    let mut world = World::new(program, true);
    world.scramble(program.memory(), &mut random);
    let arguments = (words.iter().zip(&signature.params))
        .map(|(word, param)| generate(word, param.value_type, &mut random, program))
        .collect::<Result<Vec<_>, _>>()?;
    let mut outcome = executable.call_in(&mut world, which, &arguments, ENDLESS)?;

    let memory = executable.program.memory();
    if let Outcome::Returned(results) = &mut outcome {
        let in_stack =
            |r: &&mut _| matches!(r, DataValue::I64(w) if memory.stack().contains(&(*w as u64)));
        results.iter_mut().filter(in_stack).for_each(|result| *result = DataValue::I64(0));
    }
    let (arguments, view) = (spell(&arguments, memory), world.view(memory));
    Ok(Behaviour { arguments, outcome, view, calls: world.observations.unwrap_or_default() })
}

fn spell(values: &[DataValue], memory: &Memory) -> String {
    let spell = |value: &DataValue| match *value {
        DataValue::I64(word) => describe(memory, word as u64),
        _ => value.to_string(),
    };
    values.iter().map(spell).collect::<Vec<_>>().join(", ")
}

fn difference(expected: &Behaviour, found: &Behaviour) -> Option<String> {
    for (number, (ours, theirs)) in (1..).zip(found.calls.iter().zip(&expected.calls)) {
        if ours.call != theirs.call {
            return Some(format!("call {number} is {}, not {}", ours.call, theirs.call));
        }
        if let Some(byte) = first_difference(&theirs.view, &ours.view) {
            return Some(format!("at call {number}, {}, {byte}", ours.call));
        }
    }
    if found.outcome != expected.outcome {
        return Some(format!("it {}, but as written it {}", found.outcome, expected.outcome));
    }
    if found.calls.len() != expected.calls.len() {
        return Some(format!("it makes {} calls, not {}", found.calls.len(), expected.calls.len()));
    }
    first_difference(&expected.view, &found.view).map(|byte| format!("at the end, {byte}"))
}

fn first_difference(expected: &View, found: &View) -> Option<String> {
    let byte = expected.iter().zip(found).find_map(|((name, expected), (_, found))| {
        let at = expected.iter().zip(found).position(|(expected, found)| expected != found)?;
        Some(format!("byte {at} of {name} is {:#04x}, not {:#04x}", found[at], expected[at]))
    });
    byte.or_else(|| (expected != found).then(|| "other memory is within reach".to_owned()))
}
