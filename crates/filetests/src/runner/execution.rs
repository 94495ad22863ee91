//! `test run` and `test interpret`, which execute each function as written and optimised.

use super::session::{Session, when};
use crate::execute::{Interpreter, Machine, run_script};
use crate::{Event, Executable};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use memssa_clif::{BackEnd, Error, Result, Target};
use memssa_native::{Unavailable, availability};
use target_lexicon::Architecture;

/// What a failure calls each version of a file.
pub(super) const VERSIONS: [&str; 4] = [
    "as written",
    "optimised",
    "optimised and compiled for speed",
    "optimised for `none` and compiled for speed",
];

pub(super) fn run(session: &mut Session<'_>) -> Result<()> {
    session.for_each(session.targets(), |session, target| {
        let isa = &*target.isa()?;
        if !session.can_execute(isa)? {
            return Ok(());
        }
        session.result.ran = true;
        // Both ways, unless Cranelift can compile the file in only one.
        let [plain, fast] = ["opt_level=none", "opt_level=speed"].map(|level| {
            let other = target.clone().with(level).isa().ok();
            other.filter(|other| session.file.functions.iter().all(|f| f.compile(&**other).is_ok()))
        });
        let [plain, fast] = [&plain, &fast].map(|other| other.as_deref().unwrap_or(isa));
        let options = &session.config.options;
        let (for_plain, _) = session.optimized(plain, options)?;
        let (for_fast, _) = session.optimized(fast, &BackEnd::shielded(options))?;
        let versions = [(session.file, isa), (&for_plain, plain), (&for_fast, fast)];
        let mut executable = Executable::with_versions(&versions, session.config.timeout)
            .map_err(|(version, error)| when(VERSIONS[version])(error))?;
        session.run_natively(&mut executable, versions.len(), isa);
        Ok(())
    });
    Ok(())
}

pub(super) fn interpret(session: &mut Session<'_>) -> Result<()> {
    // The interpreter has the host's byte order, whatever the targets are. Only a function that
    // needs one of theirs, for its 32-bit pointers, is out of reach.
    let (file, isa) = (session.file, session.file.header.host().isa()?);
    if let Some(first) = file.header.targets.first()
        && !file.header.targets.iter().any(Target::is_supported)
        && file.verify(&*isa).is_err()
        && file.functions.iter().all(|f| verify_function(&f.func, isa.flags()).is_ok())
    {
        session.skip(first.unsupported());
        return Ok(());
    }
    session.result.ran = true;
    let (optimized, _) = session.optimized(&*isa, &session.config.options)?;
    let mut versions =
        [session.file, &optimized].map(|f| Interpreter::new(f, session.config.timeout));
    session
        .run_scripts("the interpreter", versions.len(), |version, run| run(&mut versions[version]));
    Ok(())
}

impl Session<'_> {
    /// Says whether code for `isa` runs here, and if not records a skip or gives a failure.
    pub fn can_execute(&mut self, isa: &dyn TargetIsa) -> Result<bool> {
        let Err(reason) = availability(isa) else { return Ok(true) };
        let architecture = isa.triple().architecture;
        let message = format!("{architecture} code was not executed: {reason}");
        let required =
            self.config.require_aarch64 && matches!(architecture, Architecture::Aarch64(_));
        if required && !matches!(reason, Unavailable::Feature(_)) {
            return Err(Error::new(message));
        }
        self.skip(message);
        Ok(false)
    }

    pub fn run_natively(
        &mut self,
        executable: &mut Executable,
        versions: usize,
        isa: &dyn TargetIsa,
    ) {
        let place = isa.triple().architecture.to_string();
        self.run_scripts(&place, versions, |version, run| run(&mut executable.version(version)));
    }

    /// Runs each function's lines in each version, whose machine `lend` provides. Once a version
    /// has failed, later ones can add nothing.
    fn run_scripts(
        &mut self,
        place: &str,
        versions: usize,
        mut lend: impl FnMut(usize, &mut dyn FnMut(&mut dyn Machine)),
    ) {
        for index in 0..self.file.functions.len() {
            for (version, name) in VERSIONS[..versions].iter().enumerate() {
                let mut events = Vec::new();
                lend(version, &mut |machine| events = run_script(self.file, index, machine));
                let failed = events.iter().any(|event| matches!(event, Event::Failed(_)));
                for event in events {
                    match event {
                        Event::Failed(error) => self.fail(when(name)(error)),
                        Event::Printed(line) => {
                            self.result.printed.push(format!("{line}  ({name}, on {place})"));
                        }
                        Event::Passed if version + 1 == versions => {
                            *self.result.run_lines.entry(place.to_owned()).or_default() += 1;
                        }
                        Event::Passed => {}
                    }
                }
                if failed {
                    break;
                }
            }
        }
    }
}
