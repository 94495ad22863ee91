//! Puts compiled functions into an object file.

use crate::Compiled;
use crate::compile::spell;
use crate::line::{self, MachReloc, RelocTarget};
use anyhow::{Result, bail};
use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData, Signature};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_module::{FuncId, Linkage, Module, ModuleReloc, ModuleRelocTarget};
use cranelift_object::{ObjectBuilder, ObjectModule};

/// Gives the bytes of an object file that exports `functions` and imports all else that they name.
///
/// The symbol for `%name` is `name`, and that for `u0:3` is `u0_3`.
pub fn write_object(functions: &[Compiled], isa: OwnedTargetIsa) -> Result<Vec<u8>> {
    let builder = ObjectBuilder::new(isa, "memssa", cranelift_module::default_libcall_names())?;
    let mut module = ObjectModule::new(builder);
    let mut ids = Vec::new();
    for Compiled { func, .. } in functions {
        let name = symbol(&func.name.to_string());
        if name.is_empty() || module.get_name(&name).is_some() {
            bail!("each function of an object file needs a name of its own, unlike {}", func.name);
        }
        ids.push(module.declare_function(&name, Linkage::Export, &func.signature)?);
    }
    for (Compiled { func, code }, id) in functions.iter().zip(ids) {
        let relocs =
            code.buffer.relocs().iter().map(|reloc| relocate(&mut module, func, id, reloc));
        let relocs = relocs.collect::<Result<Vec<_>>>()?;
        let alignment = line::alignment(code).into();
        module.define_function_bytes(id, alignment, code.code_buffer(), &relocs)?;
    }
    Ok(module.finish().emit()?)
}

fn symbol(name: &str) -> String {
    name.trim_start_matches('%').replace(':', "_")
}

fn relocate(
    module: &mut ObjectModule,
    func: &Function,
    id: FuncId,
    reloc: &MachReloc,
) -> Result<ModuleReloc> {
    match &reloc.target {
        RelocTarget::ExternalName(name @ (ExternalName::User(_) | ExternalName::TestCase(_))) => {
            let name = declare(module, func, name)?;
            Ok(ModuleReloc { offset: reloc.offset, kind: reloc.kind, name, addend: reloc.addend })
        }
        _ => Ok(ModuleReloc::from_mach_reloc(reloc, func, id)),
    }
}

fn declare(
    module: &mut ObjectModule,
    func: &Function,
    name: &ExternalName,
) -> Result<ModuleRelocTarget> {
    let symbol = symbol(&spell(func, name));
    if let Some(known) = module.get_name(&symbol) {
        return Ok(known.into());
    }
    let tls = func.global_values.values().find_map(|global| match global {
        GlobalValueData::Symbol { name: other, tls, .. } if other == name => Some(*tls),
        _ => None,
    });
    Ok(match tls {
        Some(tls) => module.declare_data(&symbol, Linkage::Import, true, tls)?.into(),
        None => {
            // An object file records no signatures.
            let signature = Signature::new(func.signature.call_conv);
            module.declare_function(&symbol, Linkage::Import, &signature)?.into()
        }
    })
}
