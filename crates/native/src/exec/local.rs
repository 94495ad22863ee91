//! Runs code in this process.
//!
//! The signal handler does all the switching. To enter the code, the thread raises a signal, and
//! the handler trades the thread's registers for the code's. At the code's next signal it trades
//! them back, so that `raise` seems to return only then.

use super::registers::Registers;
use super::{Cpu, Memory, Stop};
use anyhow::{Context, Result};
use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, SIGVTALRM, c_int, c_void, siginfo_t};
use std::cell::Cell;
use std::sync::OnceLock;
use std::time::Duration;
use std::{io, mem, ptr, slice};

const SIGNALS: [c_int; 6] = [SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGVTALRM];

/// The handlers that ours replaced, in the order of [`SIGNALS`].
static PREVIOUS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

#[derive(Clone, Copy)]
enum State {
    /// The thread runs its own code; this is the signal that last brought it back.
    Outside(c_int),
    Entering(*mut Registers),
    Inside(*mut Registers),
}

thread_local! {
    static STATE: Cell<State> = const { Cell::new(State::Outside(0)) };
    static TIMED_OUT: Cell<bool> = const { Cell::new(false) };
}

/// The host's own processor.
#[derive(Default)]
pub(super) struct Local {
    /// During a call, the signal stack that the thread had before.
    outer_stack: Option<libc::stack_t>,
    timer: Option<libc::timer_t>,
}

impl Cpu for Local {
    fn begin(&mut self, memory: &Memory, timeout: Duration) -> Result<()> {
        PREVIOUS.get_or_init(|| SIGNALS.map(install));
        TIMED_OUT.set(false);
        let stack = memory.signal_stack();
        let timeout = timeout.max(Duration::from_nanos(1));
        // SAFETY: these C structures are valid when zeroed, every pointer is to a live one, and
        // `end` takes the signal stack back before its memory goes.
        unsafe {
            let (mut ours, mut outer): (libc::stack_t, _) = mem::zeroed();
            ours.ss_sp = ptr::with_exposed_provenance_mut(stack.start as usize);
            ours.ss_size = (stack.end - stack.start) as usize;
            check(libc::sigaltstack(&ours, &mut outer)).context("cannot set a signal stack")?;
            self.outer_stack = Some(outer);

            let (mut event, mut timer, mut time): (libc::sigevent, _, libc::itimerspec) =
                mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = SIGVTALRM;
            event.sigev_notify_thread_id = libc::gettid();
            time.it_value.tv_sec = timeout.as_secs().min(i32::MAX as u64) as _;
            time.it_value.tv_nsec = timeout.subsec_nanos().into();
            check(libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &mut event, &mut timer))
                .context("cannot create a timer")?;
            self.timer = Some(timer);
            check(libc::timer_settime(timer, 0, &time, ptr::null_mut()))
                .context("cannot set a timer")
        }
    }

    fn resume(&mut self, _: &mut Memory, registers: &mut Registers) -> Result<Stop> {
        STATE.set(State::Entering(registers));
        // SAFETY: `begin` installed the handler, which comes back with every register that a call
        // preserves. The code has a stack of its own; that it writes only its own memory, and what
        // it was given, is the promise of whoever called `Program::call`.
        unsafe { libc::raise(SIGILL) };
        match STATE.replace(State::Outside(0)) {
            State::Outside(SIGVTALRM) => Ok(Stop::TimedOut),
            State::Outside(signal) => Ok(Stop::Signal(signal)),
            _ => anyhow::bail!("SIGILL is blocked, or its handler was replaced"),
        }
    }

    fn end(&mut self) {
        if let Some(timer) = self.timer.take() {
            // SAFETY: `begin` created it.
            unsafe { libc::timer_delete(timer) };
        }
        if let Some(outer) = self.outer_stack.take() {
            // SAFETY: this is the stack that the thread had, and we are not running on ours.
            unsafe { libc::sigaltstack(&outer, ptr::null_mut()) };
        }
    }
}

/// A host that panics leaves its call unfinished.
impl Drop for Local {
    fn drop(&mut self) {
        self.end();
    }
}

fn check(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn install(signal: c_int) -> libc::sigaction {
    // SAFETY: `sigaction` is valid when zeroed, and `handle` has the type that `SA_SIGINFO` needs.
    unsafe {
        let (mut ours, mut previous): (libc::sigaction, _) = mem::zeroed();
        ours.sa_sigaction = handle as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigfillset(&mut ours.sa_mask);
        libc::sigaction(signal, &ours, &mut previous);
        previous
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let exchange = |registers: *mut Registers| {
        // SAFETY: `resume` holds the registers until the state is `Outside` again, and the kernel
        // gave us a whole `ucontext_t` of their architecture.
        unsafe {
            let words = (*registers).abi.context_words();
            (*registers).exchange(slice::from_raw_parts_mut(context.cast(), words));
        }
    };
    match (STATE.get(), signal) {
        (State::Inside(registers), _) => {
            exchange(registers);
            STATE.set(State::Outside(signal));
        }
        (_, SIGVTALRM) => TIMED_OUT.set(true),
        (State::Entering(_), SIGILL) if TIMED_OUT.get() => STATE.set(State::Outside(SIGVTALRM)),
        (State::Entering(registers), SIGILL) => {
            exchange(registers);
            STATE.set(State::Inside(registers));
        }
        // SAFETY: the arguments are the kernel's.
        _ => unsafe { pass_on(signal, info, context) },
    }
}

/// Gives a signal that did not come from compiled code to the handler that ours replaced.
unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    let index = SIGNALS.iter().position(|&known| known == signal);
    let Some((previous, index)) = PREVIOUS.get().zip(index) else { return };
    let previous = &previous[index];
    // SAFETY: with `SA_SIGINFO` the field holds such a function. Otherwise the old disposition is
    // put back, and gets the signal once we return.
    unsafe {
        if previous.sa_flags & libc::SA_SIGINFO != 0 {
            mem::transmute::<usize, Handler>(previous.sa_sigaction)(signal, info, context);
        } else {
            libc::sigaction(signal, previous, ptr::null_mut());
            libc::raise(signal);
        }
    }
}
