//! What Wasmtime's CLIF does not say about its memory.
//!
//! Wasmtime gives each field of its runtime an alias region, and describes the region by name.
//! Three kinds are written by another thread while Wasm code reads them with plain loads: the
//! epoch counter, a shared memory, and a shared memory's length.
//!
//! The rest needs no fact. Fuel, the epoch deadline and the frame pointers that trampolines save
//! belong to one store, whose thread reads and writes them only in a call or after a trap, and
//! memssa keeps memory exact at both. The stack limit is checked by the prologue, outside the CLIF.

use memssa::FunctionFacts;
use memssa::cranelift_codegen::ir::{AliasRegion, AliasRegionData, Function};
use memssa::cranelift_codegen::isa::TargetIsa;

/// The facts of a function. A region does not tell whether its memory is shared, so in an engine
/// with `threads` every memory is taken to be.
pub fn of(func: &Function, threads: bool) -> FunctionFacts {
    let mut facts = FunctionFacts::default();
    facts.calls_can_collect();
    for region in volatile_regions(func, threads) {
        facts.volatile_region(region);
    }
    facts
}

/// The lines that start a file for the `memssa` command.
pub fn header(isa: &dyn TargetIsa) -> String {
    let settings: String = isa.flags().iter().map(|flag| format!(" {flag}")).collect();
    let features: String = isa.isa_flags().iter().map(|flag| format!(" {flag}")).collect();
    format!("set{settings}\ntarget {}{features}\n", isa.triple())
}

/// The function and the same facts, as the `memssa` command reads them.
pub fn annotated(func: &Function, threads: bool) -> String {
    let mut facts = String::from("    ; memssa: function calls-can-collect\n");
    for region in volatile_regions(func, threads) {
        facts += &format!("    ; memssa: {region} volatile\n");
    }
    let text = func.to_string();
    let (signature, body) = text.split_once('\n').expect("a function has several lines");
    format!("{signature}\n{facts}{body}")
}

fn volatile_regions(func: &Function, threads: bool) -> impl Iterator<Item = AliasRegion> {
    let regions = func.dfg.alias_regions.iter();
    regions.filter(move |(_, data)| races(data, threads)).map(|(region, _)| region)
}

fn races(region: &AliasRegionData, threads: bool) -> bool {
    let name = &*region.description;
    match name.split_once(['+', '(']).unwrap_or((name, "")) {
        ("EpochCounter", _) => true,
        ("PublicMemory" | "DefinedMemory", _) => threads,
        // The base comes first, and that of a shared memory never changes. The other field is the
        // length.
        ("VMMemoryDefinition", offset) => threads && offset != "0x0",
        _ => false,
    }
}
