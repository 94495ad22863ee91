//! Cranelift's commands that check text or the verifier.
//!
//! Their expectations describe stock Cranelift, so they are matched against the function as
//! written. The optimised function must then verify and compile too.

use super::session::{Session, flags, when};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::FlagsOrIsa;
use cranelift_codegen::verify_function;
use cranelift_reader::TestCommand;
use memssa_clif::{ClifFunction, Error, Result, optimizer_with};
use memssa_native::{Compiled, catch_panic};

pub(super) fn cat(session: &mut Session<'_>) -> Result<()> {
    session.result.ran = true;
    for (index, function) in session.file.functions.iter().enumerate() {
        session.check_text(index, &function.func.to_string(), false);
    }
    Ok(())
}

pub(super) fn alias_analysis(session: &mut Session<'_>) -> Result<()> {
    check_each(session, false, |function, _| {
        let func = function.transformed(|context| {
            context.flowgraph();
            context.replace_redundant_loads()
        })?;
        Ok(Some(func.to_string()))
    });
    Ok(())
}

pub(super) fn optimize(session: &mut Session<'_>, command: &TestCommand<'_>) -> Result<()> {
    let [precise] = flags(command, ["precise-output"])?;
    check_each(session, precise, |function, isa| {
        Ok(Some(function.after_mid_end(isa)?.to_string()))
    });
    Ok(())
}

pub(super) fn compile(session: &mut Session<'_>, command: &TestCommand<'_>) -> Result<()> {
    let [precise, must_fail] = flags(command, ["precise-output", "expect-fail"])?;
    check_each(session, precise, |function, isa| {
        let compiled = match Compiled::with_vcode(function.func.clone(), isa) {
            Err(_) if must_fail => return Ok(None),
            Ok(_) if must_fail => return Err(function.error("it compiles, but should not")),
            compiled => compiled.map_err(|error| Error::at(function.line, error))?,
        };
        let vcode = compiled.code.vcode.clone().unwrap_or_default();
        if !precise {
            return Ok(Some(vcode));
        }
        let listing = compiled.disassemble(isa).map_err(|error| function.error(error))?;
        Ok(Some(format!("VCode:\n{vcode}\nDisassembled:\n{listing}")))
    });
    Ok(())
}

/// For each target, checks the text that `output` makes of each function, if it makes any.
fn check_each(
    session: &mut Session<'_>,
    precise: bool,
    output: impl Fn(&ClifFunction, &dyn TargetIsa) -> Result<Option<String>>,
) {
    session.for_each(session.targets(), |session, target| {
        session.result.ran = true;
        let (file, isa) =
            (session.file, &*target.with_default("machine_code_cfg_info=true").isa()?);
        file.verify(isa)?;
        for (index, function) in file.functions.iter().enumerate() {
            match output(function, isa) {
                Ok(Some(text)) => session.check_text(index, &text, precise),
                Ok(None) => {}
                Err(error) => session.fail(error),
            }
        }
        let (optimized, _) = session.optimized(isa, &session.config.options)?;
        for (before, after) in file.functions.iter().zip(&optimized.functions) {
            session.note(still_compiles(before, after, isa));
        }
        Ok(())
    });
}

/// The optimised function must compile, unless Cranelift cannot lower it as written either.
pub(super) fn still_compiles(
    before: &ClifFunction,
    after: &ClifFunction,
    isa: &dyn TargetIsa,
) -> Result<()> {
    match after.compile(isa) {
        Err(error) if before.compile(isa).is_ok() => Err(when("optimised")(error)),
        _ => Ok(()),
    }
}

pub(super) fn verifier(session: &mut Session<'_>) -> Result<()> {
    // As in Cranelift's runner, the verifier knows the ISA only if the file names exactly one.
    let header = &session.file.header;
    let unique = header.targets.len() == 1;
    let targets = if unique { session.targets() } else { vec![header.host()] };
    session.for_each(targets, |session, target| {
        session.result.ran = true;
        let isa = &*target.with("enable_verifier=true").isa()?;
        for function in &session.file.functions {
            session.note(expect_errors(
                function,
                if unique { isa.into() } else { isa.flags().into() },
            ));
            session.note(optimizer_agrees(session, function, isa));
        }
        Ok(())
    });
    Ok(())
}

/// The verifier must make exactly the complaints in the `; error:` comments.
fn expect_errors(function: &ClifFunction, isa: FlagsOrIsa<'_>) -> Result<()> {
    let verdict =
        catch_panic(|| verify_function(&function.func, isa)).map_err(|e| function.error(e))?;
    let mut errors = verdict.err().map(|errors| errors.0).unwrap_or_default();
    for comment in &function.comments {
        let Some(expected) = comment.directive("error") else { continue };
        let found = errors
            .iter()
            .position(|e| e.location == comment.entity && e.message.contains(expected));
        let Some(found) = found else {
            let instead = errors.first().map_or("nothing".to_owned(), |error| format!("`{error}`"));
            let cause = format!("expected the error `{expected}`, but the verifier says {instead}");
            return Err(Error::at(comment.line, cause));
        };
        errors.remove(found);
    }
    errors.first().map_or(Ok(()), |error| {
        let line = function.line_of(error.location).unwrap_or(function.line);
        Err(Error::at(line, format!("unexpected error: {error}")))
    })
}

/// The optimiser must refuse an invalid function, and keep a valid one valid.
fn optimizer_agrees(
    session: &Session<'_>,
    function: &ClifFunction,
    isa: &dyn TargetIsa,
) -> Result<()> {
    let options = session.config.options.clone().with_self_checks(true);
    let mut optimizer = optimizer_with(&options, session.file.facts.clone());
    let mut after = function.clone();
    let result = catch_panic(|| optimizer.run_function(&mut after.func, isa, &function.facts))
        .map_err(|cause| function.error(format!("bug in memssa: {cause}")))?;
    match (function.verify(isa), result) {
        (Ok(()), Ok(_)) => after.verify(isa).map_err(when("optimised")),
        (Ok(()), Err(error)) => Err(function.error(error)),
        (Err(_), Err(memssa::Error::InvalidFunction(_))) => Ok(()),
        (Err(_), _) => Err(function.error("the optimiser did not refuse this invalid function")),
    }
}
