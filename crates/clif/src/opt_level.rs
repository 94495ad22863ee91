//! At which `opt_level` the commands have Cranelift compile what memssa has optimised.

use crate::{ClifFile, ClifFunction, Result, Target, with_shield};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{CodegenResult, Context};
use memssa::{Options, Pass};
use memssa_native::catch_panic;

/// memssa and Cranelift, set up to work together.
pub struct Compiler {
    /// The ISA that memssa prepares for, and that Cranelift then compiles for.
    pub isa: OwnedTargetIsa,
    /// The ISA for Cranelift alone.
    pub stock: OwnedTargetIsa,
    /// The optimiser's options.
    pub options: Options,
    /// Nobody asked for `none`, so a function that needs Cranelift's mid-end may have it.
    may_fall_back: bool,
}

impl Compiler {
    /// Unless `target` has an `opt_level`, that is `none` if the passes include `place`, and
    /// otherwise `speed`.
    pub fn new(target: Target, options: Options) -> Result<Self> {
        let chooses_none =
            !target.sets_opt_level() && options.passes().iter().any(|pass| pass == Pass::Place);
        let stock = target.clone().with_default("opt_level=speed").isa()?;
        Ok(match chooses_none {
            true => {
                let options = with_shield(&options).unwrap_or(options);
                Self { isa: target.isa()?, stock, options, may_fall_back: true }
            }
            false => Self { isa: stock.clone(), stock, options, may_fall_back: false },
        })
    }

    /// The ISA at which an optimised `function` compiles.
    pub(crate) fn isa_for(&self, function: &ClifFunction) -> &dyn TargetIsa {
        let falls_back = self.may_fall_back && function.compile(&*self.isa).is_err();
        if falls_back { &*self.stock } else { &*self.isa }
    }

    /// Has `compile` do its work on the optimised `file`. If that fails, the functions that compile
    /// only at `speed` go through Cranelift's mid-end, and it tries again.
    pub fn compile<T>(
        &self,
        file: &mut ClifFile,
        compile: impl Fn(&ClifFile) -> Result<T>,
    ) -> Result<T> {
        match compile(file) {
            Err(error) if self.may_fall_back => {
                for function in file.functions.iter_mut().filter(|f| f.compile(&*self.isa).is_err())
                {
                    function.func =
                        function.after_mid_end(&*self.stock).map_err(|_| error.clone())?;
                }
                compile(file)
            }
            result => result,
        }
    }
}

impl ClifFunction {
    /// The function as Cranelift's own mid-end leaves it.
    pub fn after_mid_end(&self, isa: &dyn TargetIsa) -> Result<Function> {
        self.transformed(|context| context.optimize(isa, &mut Default::default()))
    }

    /// The function as one of Cranelift's passes leaves it.
    pub fn transformed(
        &self,
        pass: impl FnOnce(&mut Context) -> CodegenResult<()>,
    ) -> Result<Function> {
        let mut context = Context::for_function(self.func.clone());
        catch_panic(|| {
            pass(&mut context).map_err(|error| format!("{:#}", anyhow::Error::new(error)))
        })
        .flatten()
        .map_err(|cause| self.error(format!("Cranelift fails on it: {cause}")))?;
        Ok(context.func)
    }
}
