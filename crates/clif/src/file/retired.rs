//! What older Cranelifts wrote, and this one no longer reads. Each list goes with the last minor
//! version that had its words, from 0.80 on.

const SETTINGS: &[(u32, &str)] = &[
    (83, "regalloc"),
    (86, "baldrdash_prologue_words emit_all_ones_funcaddrs"),
    (91, "use_pinned_reg_as_heap_base"),
    (94, "avoid_div_traps"),
    (95, "use_egraphs"),
    (97, "enable_simd"),
    (107, "probestack_func_adjusts_sp"),
    (124, "enable_atomics enable_float enable_jump_tables enable_safepoints"),
    (130, "enable_pcc"),
];

const OPCODES: &[(u32, &str)] = &[
    (82, "load_complex store_complex"),
    (86, "fallthrough_return ifcmp_sp"),
    (87, "const_addr"),
    (89, "bconst bextend bint br_icmp breduce brff copy imax imin raw_bitcast"),
    (89, "selectif selectif_spectre_guard trapff trapif trueff trueif"),
    (91, "ffcmp heap_addr heap_load heap_store ifcmp ifcmp_imm vconcat vsplit"),
    (91, "iadd_ifcarry iadd_ifcin iadd_ifcout isub_ifbin isub_ifborrow isub_ifbout"),
    (92, "brnz brz"),
    (93, "widening_pairwise_dot_product_s"),
    (94, "vselect"),
    (95, "iadd_cout isub_bout"),
    (97, "fcvt_low_from_sint"),
    (99, "fmax_pseudo fmin_pseudo"),
    (106, "table_addr"),
    (109, "resumable_trap resumable_trapnz"),
    (111, "is_invalid is_null null"),
    (112, "iadd_carry iadd_cin isub_bin isub_borrow"),
    (127, "patchable_call"),
    (128, "x86_blendv"),
    (132, "band_imm bor_imm bxor_imm iadd_imm icmp_imm imul_imm irsub_imm ishl_imm rotl_imm"),
    (132, "rotr_imm sdiv_imm srem_imm sshr_imm udiv_imm urem_imm ushr_imm"),
    (133, "band_not bor_not bxor_not global_value stack_load stack_store"),
    (133, "dynamic_stack_load dynamic_stack_store"),
];

fn last_version(table: &[(u32, &str)], word: &str) -> Option<u32> {
    let entry = table.iter().find(|(_, words)| words.split(' ').any(|old| old == word));
    entry.map(|&(version, _)| version)
}

/// The warning for `NAME=VALUE`, if that setting is retired.
pub(super) fn setting(text: &str) -> Option<String> {
    let name = text.split('=').next()?;
    let version = last_version(SETTINGS, name)?;
    Some(format!("`{name}` is ignored: Cranelift retired that setting after 0.{version}"))
}

/// The error for a line that did not parse, if that is because it has a retired opcode.
pub(super) fn syntax(line: &str) -> Option<String> {
    let code = line.split([';', '%', '"']).next()?;
    let mut words = code.split([' ', '\t', '.', '=']);
    let (word, version) = words.find_map(|word| Some((word, last_version(OPCODES, word)?)))?;
    Some(format!(
        "`{word}` is syntax from an older Cranelift: 0.{version} was the last to have it, \
         and this memssa reads that of {}",
        cranelift_codegen::VERSION.rsplit_once('.')?.0
    ))
}
