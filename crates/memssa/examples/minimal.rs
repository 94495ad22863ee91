//! Builds a function with cranelift-frontend, compiles it through memssa and calls it.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, default_libcall_names};

fn main() -> anyhow::Result<()> {
    let jit = JITBuilder::new(default_libcall_names())?;
    let mut module = memssa::OptimizingModule::new(JITModule::new(jit));

    // fn resize(size: &mut [i64; 2], w: i64, h: i64) -> i64 { *size = [w, h]; size[0] * size[1] }
    let mut ctx = module.make_context();
    let pointer = module.target_config().pointer_type();
    ctx.func.signature.params = [pointer, I64, I64].map(AbiParam::new).into();
    ctx.func.signature.returns = vec![AbiParam::new(I64)];

    let mut buffers = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut ctx.func, &mut buffers);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let [size, width, height] = builder.block_params(entry).try_into()?;
    let flags = MemFlagsData::trusted();
    builder.ins().store(flags, width, size, 0);
    builder.ins().store(flags, height, size, 8);
    let width = builder.ins().load(I64, flags, size, 0);
    let height = builder.ins().load(I64, flags, size, 8);
    let area = builder.ins().imul(width, height);
    builder.ins().return_(&[area]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());

    let id = module.declare_function("resize", Linkage::Export, &ctx.func.signature)?;
    module.define_function(id, &mut ctx)?;
    module.inner_mut().finalize_definitions()?;

    let code = module.inner().get_finalized_function(id);
    // SAFETY: the function has this signature, and the host's calling convention.
    let resize: extern "C" fn(&mut [i64; 2], i64, i64) -> i64 =
        unsafe { std::mem::transmute(code) };
    let mut size = [0; 2];
    println!("resize gave {} and left {size:?}", resize(&mut size, 6, 7));
    println!("memssa removed {} loads", module.stats().loads_removed());
    Ok(())
}
