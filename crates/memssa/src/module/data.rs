//! Learning the bytes of read-only data.

use super::OptimizingModule;
use crate::Level;
use alloc::borrow::Cow;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_module::{
    DataDescription, DataId, FuncOrDataId, Init, Linkage, Module, ModuleError, ModuleResult,
};

/// How many bytes of one definition are remembered.
const MAX_BYTES: usize = 64 << 10;

impl<M: Module> OptimizingModule<M> {
    pub(super) fn learn_data(&mut self, id: DataId, data: &DataDescription) {
        let (declared, options) = (self.declarations().get_data_decl(id), self.options());
        let is_constant = !declared.writable && !declared.tls && declared.linkage.is_final();
        if !is_constant || options.level() < Level::O2 || !options.inference() {
            return;
        }
        let bytes = match &data.init {
            Init::Bytes { contents } => Cow::from(&contents[..contents.len().min(MAX_BYTES)]),
            Init::Zeros { size } => vec![0; MAX_BYTES.min(*size)].into(),
            Init::Uninitialized => Cow::default(),
        };
        let (functions, others) = (data.function_relocs.iter(), data.data_relocs.iter());
        let mut relocations: Vec<_> =
            functions.map(|at| at.0).chain(others.map(|at| at.0)).map(|at| at as usize).collect();
        relocations.sort_unstable();

        let width = usize::from(self.isa().pointer_bytes());
        let mut start = 0;
        for end in relocations.into_iter().chain([bytes.len()]) {
            let run = bytes.get(start..end.min(bytes.len())).unwrap_or_default();
            self.facts_mut().constant_bytes(id, start as u64, run);
            start = end + width;
        }
        self.constants.insert(id);
    }

    /// Declarations merge, and only an export outranks a preemptible one.
    pub(super) fn check_stays_constant(
        &self,
        name: &str,
        linkage: Linkage,
        writable: bool,
    ) -> ModuleResult<()> {
        let Some(FuncOrDataId::Data(id)) = self.get_name(name) else { return Ok(()) };
        let is_weakened = linkage == Linkage::Preemptible
            && self.declarations().get_data_decl(id).linkage != Linkage::Export;
        match self.constants.contains(id) && (writable || is_weakened) {
            true => Err(ModuleError::IncompatibleDeclaration(name.into())),
            false => Ok(()),
        }
    }
}
