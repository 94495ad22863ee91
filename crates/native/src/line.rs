//! What differs between lines of Cranelift in the code that it emits.

pub use which::*;

#[cfg(not(feature = "since-0-137"))]
mod which {
    use cranelift_codegen::CompiledCode;
    pub use cranelift_codegen::FinalizedRelocTarget::Func as Inside;
    pub use cranelift_codegen::{
        FinalizedMachExceptionHandler as Handler, FinalizedMachReloc as MachReloc,
        FinalizedRelocTarget as RelocTarget,
    };

    /// The offset in its function of a handler, or of a relocation's target.
    pub fn offset(place: u32) -> u32 {
        place
    }

    pub fn alignment(code: &CompiledCode) -> u32 {
        code.buffer.alignment
    }
}

#[cfg(feature = "since-0-137")]
mod which {
    pub use cranelift_codegen::RelocTarget::Label as Inside;
    use cranelift_codegen::{CompiledCode, LabelOrOffset};
    pub use cranelift_codegen::{MachExceptionHandler as Handler, MachReloc, RelocTarget};

    pub fn offset(place: LabelOrOffset) -> u32 {
        place.as_offset()
    }

    pub fn alignment(code: &CompiledCode) -> u32 {
        code.buffer.min_alignment
    }
}
