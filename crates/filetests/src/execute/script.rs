//! The `; run:`, `; print:` and `; memory:` lines of a function.
//!
//! Cranelift's reader parses the values. We add addresses (`heap+8`, `%symbol`), calls that must
//! trap, and the lines that set and check memory.

use cranelift_codegen::data_value::{DataValue, DisplayDataValues};
use cranelift_codegen::ir::immediates::Offset32;
use cranelift_codegen::ir::{AbiParam, Signature, TrapCode, Type};
use cranelift_codegen::isa::CallConv;
use cranelift_reader::{Comparison, RunCommand, parse_functions, parse_run_command};
use memssa_clif::{ClifFile, Comment, Error, Result};
use memssa_native::{HEAP_BYTES, Outcome, Program, SYMBOL_BYTES, catch_panic};

/// Something that can call the functions of a file.
pub(crate) trait Machine {
    /// Makes the call that a line after function `index` asks for; the line says `%name`.
    fn call(
        &mut self,
        index: usize,
        name: &str,
        arguments: &[DataValue],
    ) -> Result<Outcome, String>;

    /// The program whose memory the functions use, if they have any.
    fn program(&mut self) -> Result<&mut Program, String>;
}

/// What came of one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A `; run:` line held.
    Passed,
    /// A `; print:` line gave this.
    Printed(String),
    /// A line did not hold, or makes no sense.
    Failed(Error),
}

/// Runs the lines of function `index` in order, starting with zeroed memory.
pub(crate) fn run_script(file: &ClifFile, index: usize, machine: &mut dyn Machine) -> Vec<Event> {
    let function = &file.functions[index];
    if let Ok(program) = machine.program() {
        clear(program);
    }
    let run = |comment: &Comment| {
        let result = match comment.memory() {
            Some(line) => memory_line(line, machine).map(|()| None),
            None if comment.is_call() => {
                call_line(comment.body(), index, &function.func.signature, machine).map(Some)
            }
            None => Ok(None),
        };
        result.unwrap_or_else(|cause| {
            let error = Error::at(comment.line, format!("`{}`: {cause}", comment.body()));
            Some(Event::Failed(error.in_file(&file.name)))
        })
    };
    function.comments.iter().filter_map(run).collect()
}

fn clear(program: &mut Program) {
    let symbols = program.symbols().values().map(|&address| (address, SYMBOL_BYTES));
    let symbols: Vec<_> = symbols.collect();
    let memory = program.memory();
    for (start, length) in symbols.into_iter().chain([(memory.heap().start, HEAP_BYTES)]) {
        memory.bytes_mut(start, length).unwrap_or_default().fill(0);
    }
}

fn call_line(
    line: &str,
    index: usize,
    signature: &Signature,
    machine: &mut dyn Machine,
) -> Result<Event, String> {
    let line = line.split(';').next().unwrap_or_default();
    let Some((head, rest)) = line.split_once('(') else {
        return run_command(&parse_command(line, signature)?, index, machine);
    };
    let (arguments, tail) = rest.split_once(')').ok_or("expected `)` after the arguments")?;
    let arguments = resolve_addresses(arguments, machine)?;
    let trap = tail.trim().strip_prefix("traps").map(str::trim);
    let callee = head.strip_prefix("run:").filter(|_| trap.is_some() || tail.trim().is_empty());
    let Some(callee) = callee else {
        let line = format!("{head}({arguments}){}", resolve_addresses(tail, machine)?);
        return run_command(&parse_command(&line, signature)?, index, machine);
    };
    let trap =
        trap.map(|code| code.parse::<TrapCode>().map_err(|()| format!("no trap code `{code}`")));
    let trap = trap.transpose()?;
    let params: Vec<_> = signature.params.iter().map(|param| param.value_type).collect();
    let arguments = parse_values(&arguments, &params, machine)?;
    match (machine.call(index, callee.trim().trim_start_matches('%'), &arguments)?, trap) {
        (Outcome::Trapped(code), Some(expected)) if code == expected => Ok(Event::Passed),
        (Outcome::Returned(_), None) if signature.returns.is_empty() => Ok(Event::Passed),
        (outcome @ Outcome::Returned(_), None) => Err(format!("it {outcome}; say what to expect")),
        (outcome, _) => Err(format!("it {outcome}")),
    }
}

fn parse_command(line: &str, signature: &Signature) -> Result<RunCommand, String> {
    let command = catch_panic(|| parse_run_command(line, signature))?;
    command.map_err(|error| error.message)?.ok_or_else(|| "expected `run` or `print`".to_owned())
}

fn run_command(
    command: &RunCommand,
    index: usize,
    machine: &mut dyn Machine,
) -> Result<Event, String> {
    let (RunCommand::Print(call) | RunCommand::Run(call, ..)) = command;
    let outcome = machine.call(index, &call.func, &call.args)?;
    match (command, &outcome) {
        (RunCommand::Print(_), Outcome::Returned(values)) => {
            Ok(Event::Printed(format!("{call} -> {}", DisplayDataValues(values))))
        }
        (RunCommand::Run(_, comparison, expected), Outcome::Returned(_))
            if (outcome == Outcome::Returned(expected.clone()))
                == (*comparison == Comparison::Equals) =>
        {
            Ok(Event::Passed)
        }
        _ => Err(format!("it {outcome}")),
    }
}

/// `TYPE ADDRESS = VALUE, ...` stores consecutive values, and with `==` checks them.
fn memory_line(line: &str, machine: &mut dyn Machine) -> Result<(), String> {
    let usage = "expected `TYPE ADDRESS = VALUE, ...`, or the same with `==`";
    let (place, values) = line.split_once('=').ok_or(usage)?;
    let (ty, address) = place.trim().split_once(char::is_whitespace).ok_or(usage)?;
    let (ty, checks) = (parse_type(ty)?, values.starts_with('='));
    let address = resolve_addresses(address, machine)?.trim().parse().map_err(|_| usage)?;
    let values = values.trim_start_matches('=');
    let values = parse_values(values, &vec![ty; values.split(',').count()], machine)?;

    let size = ty.bytes() as usize;
    let memory = machine.program()?.memory();
    let bytes =
        memory.bytes_mut(address, (size * values.len()) as u64).ok_or("it is not mapped")?;
    if !checks {
        bytes.chunks_mut(size).zip(&values).for_each(|(at, value)| value.write_to_slice_le(at));
        return Ok(());
    }
    let found: Vec<_> =
        bytes.chunks(size).map(|at| DataValue::read_from_slice_le(at, ty)).collect();
    match found.iter().zip(&values).all(|(found, expected)| found.bitwise_eq(expected)) {
        true => Ok(()),
        false => Err(format!("it holds {}", DisplayDataValues(&found))),
    }
}

/// Only the reader knows the names of types, and only in a function.
fn parse_type(name: &str) -> Result<Type, String> {
    let parsed = catch_panic(|| parse_functions(&format!("function %f({name}) {{}}")).ok());
    let ty =
        parsed.ok().flatten().and_then(|f| Some(f.first()?.signature.params.first()?.value_type));
    ty.ok_or_else(|| format!("no type `{name}`"))
}

/// Parses a list of values, which may be addresses, with these types.
pub(super) fn parse_values(
    text: &str,
    types: &[Type],
    machine: &mut dyn Machine,
) -> Result<Vec<DataValue>, String> {
    let params = types.iter().map(|&ty| AbiParam::new(ty)).collect();
    let signature = Signature { params, ..Signature::new(CallConv::Fast) };
    let line = format!("print: %values({})", resolve_addresses(text, machine)?);
    let (RunCommand::Print(call) | RunCommand::Run(call, ..)) = parse_command(&line, &signature)
        .map_err(|cause| {
            let types: Vec<_> = types.iter().map(Type::to_string).collect();
            format!("cannot read `{}` as ({}): {cause}", text.trim(), types.join(", "))
        })?;
    Ok(call.args)
}

/// Replaces each `heap` or `%symbol`, with any offset after it, by its address.
fn resolve_addresses(text: &str, machine: &mut dyn Machine) -> Result<String, String> {
    let is_separator = |c: char| c.is_whitespace() || ",[]=".contains(c);
    let resolve = |piece: &str| {
        let word = piece.trim_end_matches(is_separator);
        let (name, offset) = word.split_at(word.find(['+', '-']).unwrap_or(word.len()));
        let base = match name {
            "heap" => machine.program()?.memory().heap().start,
            _ if name.starts_with('%') => *(machine.program()?.symbols().get(name))
                .ok_or_else(|| format!("no function uses a symbol {name}"))?,
            _ => return Ok(piece.to_owned()),
        };
        let offset: Offset32 = match offset {
            "" => 0.into(),
            _ => offset.parse().map_err(|_| format!("bad offset in `{word}`"))?,
        };
        Ok(format!("{}{}", base.wrapping_add_signed(offset.into()), &piece[word.len()..]))
    };
    text.split_inclusive(is_separator).map(resolve).collect()
}
