//! Has Cranelift turn a file into an object or into assembly.

use crate::file::has_nameless_symbol;
use crate::{ClifFile, ClifFunction, Error, Result, Target};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use memssa_native::{Compiled, catch_panic, write_object};

/// What to make of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emit {
    /// An object file.
    Object,
    /// The disassembly of each function.
    Assembly,
}

impl Target {
    /// The target for code that a linker will see: position-independent, unless a setting says
    /// otherwise.
    #[must_use]
    pub fn for_objects(self) -> Self {
        self.with_object_format().with_default("is_pic=true")
    }
}

impl ClifFile {
    /// Compiles every function, which must pass the verifier.
    pub fn emit(&self, isa: OwnedTargetIsa, what: Emit) -> Result<Vec<u8>> {
        match what {
            Emit::Assembly => {
                let listings = self.for_each_function(|function| function.assembly(&*isa))?;
                Ok(listings.join("\n").into_bytes())
            }
            Emit::Object => {
                let compiled = self.for_each_function(|function| function.linkable(&*isa))?;
                let write = || write_object(&compiled, isa).map_err(|error| format!("{error:#}"));
                catch_panic(write).flatten().map_err(|cause| {
                    Error::new(format!("cannot write an object: {cause}")).in_file(&self.name)
                })
            }
        }
    }
}

impl ClifFunction {
    /// Compiles it as it stands.
    pub fn compile(&self, isa: &dyn TargetIsa) -> Result<Compiled> {
        Compiled::new(self.func.clone(), isa).map_err(|error| Error::at(self.line, error))
    }

    fn linkable(&self, isa: &dyn TargetIsa) -> Result<Compiled> {
        if has_nameless_symbol(&self.func) {
            return Err(
                self.error("cannot link a `userextname`: write the symbol's name, as `u1:0`")
            );
        }
        self.compile(isa)
    }

    fn assembly(&self, isa: &dyn TargetIsa) -> Result<String> {
        let listing = self.compile(isa)?.disassemble(isa).map_err(|error| self.error(error))?;
        Ok(format!("; function {}\n{listing}", self.func.name))
    }
}
