//! memssa's place in Wasmtime's compiler: after inlining, before Cranelift.

use crate::facts;
use crate::setup::Setup;
use crate::tally::{Compiled, Tally, timed};
use memssa::Optimizer;
use memssa::cranelift_codegen::isa::{Builder, OwnedTargetIsa, TargetIsa};
use memssa::cranelift_codegen::settings::{self, Configurable, Flags};
use memssa::cranelift_codegen::{CompiledCode, Context};
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard};
use wasmtime::error::Context as _;
use wasmtime::{Engine, Result, bail, format_err};
use wasmtime_internal_cranelift::hook::{Compile, CompileError, HOOK};

/// The hook is a plain function, and a script may compile on threads of its own.
static PIPELINE: Mutex<Option<Pipeline>> = Mutex::new(None);

struct Pipeline {
    setup: Setup,
    optimizer: Optimizer,
    /// Where a comparison compiles the function as it arrived.
    stock: Context,
    /// The engine's target at `speed`, from the first comparison on.
    stock_isa: Option<OwnedTargetIsa>,
    tally: Tally,
    /// The first function that failed in memssa. A script that expects a module to be rejected
    /// would hide the error itself.
    failure: Option<String>,
}

/// Runs `work` with an engine that compiles as `setup` says. Calls must not overlap.
pub fn with_engine<T>(setup: &Setup, work: impl FnOnce(&Engine) -> T) -> Result<(T, Tally)> {
    HOOK.get_or_init(|| hook);
    let engine = Engine::new(&setup.config()?)?;
    *current() = Some(Pipeline {
        setup: setup.clone(),
        optimizer: Optimizer::new(setup.memssa.clone().unwrap_or_default()),
        stock: Context::new(),
        stock_isa: None,
        tally: Tally { stock: setup.compare.then(Compiled::default), ..Tally::default() },
        failure: None,
    });
    let result = work(&engine);
    let Pipeline { tally, failure, .. } = current().take().expect("calls do not overlap");
    match failure {
        Some(failure) => bail!("{failure}"),
        None => Ok((result, tally)),
    }
}

fn current() -> MutexGuard<'static, Option<Pipeline>> {
    PIPELINE.lock().expect("a panic in the hook is caught")
}

fn hook(
    context: &mut Context,
    isa: &dyn TargetIsa,
    symbol: &str,
    compile: &mut Compile<'_>,
) -> Result<CompiledCode, CompileError> {
    let mut pipeline = current();
    let pipeline = pipeline.as_mut().expect("every engine comes from `with_engine`");
    catch_unwind(AssertUnwindSafe(|| pipeline.function(context, isa, symbol, compile)))
        .unwrap_or_else(|_| Err(format_err!("the compiler panicked")))
        .map_err(|error| {
            let message = format!("{symbol}: {error:#}");
            pipeline.failure.get_or_insert_with(|| message.clone());
            CompileError::Codegen(message)
        })
}

impl Pipeline {
    fn function(
        &mut self,
        context: &mut Context,
        isa: &dyn TargetIsa,
        symbol: &str,
        compile: &mut Compile<'_>,
    ) -> Result<CompiledCode> {
        let Self { setup, optimizer, stock, stock_isa, tally, .. } = self;
        tally.functions += 1;
        if let Some(folder) = &setup.emit_clif {
            let path = folder.join(format!("{}.clif", tally.functions));
            let text = facts::annotated(&context.func, setup.threads);
            fs::write(&path, format!("; {symbol}\n{}\n{text}", facts::header(isa)))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        if setup.gather_clif {
            if tally.clif.is_empty() {
                tally.clif = facts::header(isa);
            }
            let text = facts::annotated(&context.func, setup.threads);
            tally.clif += &format!("\n; {symbol}\n{text}");
        }
        if setup.compare && stock_isa.is_none() {
            *stock_isa = Some(at_speed(isa)?);
        }
        let compile_stock = &mut |context: &mut Context| {
            let isa = stock_isa.as_deref().expect("only a comparison compiles twice");
            let compiled = context.compile(isa, &mut Default::default());
            compiled.map_err(|error| CompileError::Codegen(error.inner.to_string()))?;
            Ok(context.take_compiled_code().expect("it has just been compiled"))
        };

        // Whichever side compiles a function second finds warm caches, so they take turns.
        let stock_first = tally.functions.is_multiple_of(2);
        if let Some(totals) = &mut tally.stock {
            stock.clear();
            stock.func.clone_from(&context.func);
            if stock_first {
                counted(compile_stock, stock, totals)?;
            }
        }
        if setup.memssa.is_some() {
            let (stats, time) = timed(|| {
                let facts = facts::of(&context.func, setup.threads);
                optimizer.run_function(&mut context.func, isa, &facts)
            });
            tally.stats += &stats?;
            tally.memssa += time;
        }
        let code = counted(compile, context, &mut tally.compiled)?;
        if let Some(totals) = tally.stock.as_mut().filter(|_| !stock_first) {
            counted(compile_stock, stock, totals)?;
        }
        Ok(code)
    }
}

fn at_speed(isa: &dyn TargetIsa) -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    for flag in isa.flags().iter() {
        flags.set(flag.name, &flag.value_string())?;
    }
    flags.set("opt_level", "speed")?;
    Ok(Builder::from_target_isa(isa).finish(Flags::new(flags))?)
}

fn counted(
    compile: &mut Compile<'_>,
    context: &mut Context,
    totals: &mut Compiled,
) -> Result<CompiledCode> {
    let (code, time) = timed(|| compile(context));
    let code = code?;
    totals.add(&context.func, code.code_buffer().len(), time);
    Ok(code)
}
