//! The functions that are mutated: the project's filetests, and any others on offer.

use super::insts;
use crate::Program;
use anyhow::{Context, Result, ensure};
use arbitrary::Unstructured;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use memssa_clif::ClifFile;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Names more `.clif` files, or folders of them, separated as in `PATH`.
const VARIABLE: &str = "MEMSSA_CORPUS";
/// In a larger function, a few mutations seldom meet each other or get run.
const MAX_INSTS: usize = 250;
/// In a larger file, a function is tested without its callees.
const MAX_FUNCTIONS: usize = 64;

/// Valid functions. Each source is drawn from as often as the other, however large it is.
pub struct Corpus {
    sources: Vec<Vec<Sample>>,
}

/// One function, and the functions of its file that it is tested with.
pub struct Sample {
    file: Rc<Program>,
    function: usize,
    company: Vec<usize>,
}

impl Corpus {
    pub fn load(isa: &dyn TargetIsa) -> Result<Self> {
        let filetests = checkout().join("filetests");
        let mut sources = vec![samples(&[filetests], isa).context("cannot read the filetests")?];
        if let Some(paths) = std::env::var_os(VARIABLE).filter(|paths| !paths.is_empty()) {
            let paths: Vec<_> = std::env::split_paths(&paths).collect();
            sources.push(samples(&paths, isa).with_context(|| format!("cannot use {VARIABLE}"))?);
        }
        Ok(Self { sources })
    }

    pub fn choose(&self, input: &mut Unstructured<'_>) -> &Sample {
        let source = input.choose(&self.sources).unwrap_or(&self.sources[0]);
        input.choose(source).unwrap_or(&source[0])
    }
}

/// The checkout that this was built from. A package of `lines/` lies deeper in it than the others.
pub fn checkout() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().find(|folder| folder.join("crates").is_dir()).unwrap_or(package)
}

fn samples(paths: &[PathBuf], isa: &dyn TargetIsa) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for path in memssa_clif::files(paths, "tests", None)? {
        let mut file = ClifFile::read(&path)?;
        file.functions.retain(|f| insts(&f.func).len() <= MAX_INSTS && f.verify(isa).is_ok());
        file.functions.iter_mut().for_each(|f| f.func.dfg.resolve_all_aliases());
        let file = Rc::new(Program::from(&file));
        let count = file.functions.len();
        let reach = (count <= MAX_FUNCTIONS).then(|| file.reach());
        samples.extend((0..count).map(|function| {
            let company = match &reach {
                Some(reach) => reach[function].iter().copied().collect(),
                None => vec![function],
            };
            Sample { file: file.clone(), function, company }
        }));
    }
    ensure!(!samples.is_empty(), "no function there is valid and small enough");
    Ok(samples)
}

impl Sample {
    pub fn function(&self) -> &Function {
        &self.file.functions[self.function]
    }

    pub fn program(&self) -> Program {
        self.file.subset(self.company.iter().copied())
    }

    /// Where the function is in [`program`](Self::program).
    pub fn position(&self) -> usize {
        self.company.partition_point(|&other| other < self.function)
    }
}
